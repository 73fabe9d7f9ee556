"""A run's config with the user's changes on top. `keys` checks it against RLlib's own keys."""

import warnings
from collections.abc import Mapping
from typing import Any

from visualizer.errors import Flag, UserError
from visualizer.options.loading import LoadOptions
from visualizer.portable.merging import KEYS_THAT_MATTER, with_changes
from visualizer.rllib.checkpoints.run_config import with_whole_sizes
from visualizer.rllib.checkpoints.unpickle import as_dict


def warn_of_unused_overrides(options: LoadOptions) -> None:
    """Warn about the keys of `--config` that a replay does not read."""
    if ignored := [key for key in options.config or () if key not in KEYS_THAT_MATTER]:
        warnings.warn(
            f"{Flag('config')} sets {', '.join(ignored)}, which has no effect on a replay. A "
            f"replay reads these keys: {', '.join(KEYS_THAT_MATTER)}.",
            stacklevel=2,
        )


def config_for_play(stored: Mapping[str, Any], options: LoadOptions) -> dict[str, Any]:
    """Return the stored config, with its evaluation config and the user's changes on top."""
    evaluation = as_dict(stored.get("evaluation_config"))
    return with_whole_sizes(with_changes(stored, evaluation, options.config, options.env_config))


def soft_horizon_of(config: Mapping[str, Any]) -> int | None:
    """Return the steps after which RLlib began a new episode without resetting the env."""
    return horizon_of(config) if config.get("soft_horizon") is True else None


def horizon_of(config: Mapping[str, Any]) -> int | None:
    """Return the config's limit on an episode's steps, or None."""
    horizon = config.get("horizon")
    if horizon is not None and not isinstance(horizon, int | float):
        raise UserError(f"The config's horizon is {horizon!r}. Give a whole number.")
    # RLlib writes -1 for "unset".
    return int(horizon) if horizon and 0 < horizon < float("inf") else None

"""A run's config with the user's changes on top. `keys` checks it against RLlib's own keys."""

from collections.abc import Mapping
from typing import Any

from visualizer.errors import Flag, UserError, listed
from visualizer.options.loading import LoadOptions
from visualizer.portable.inexact import refuse_inexact
from visualizer.portable.merging import KEYS_THAT_MATTER, ON_THIS_CPU, with_changes
from visualizer.rllib.checkpoints.run_config import with_whole_sizes
from visualizer.rllib.checkpoints.unpickle import as_dict
from visualizer.rllib.config.keys import key_table


def refuse_unused_overrides(options: LoadOptions, *, is_old_stack: bool) -> None:
    """Refuse keys of `--config` that a replay does not read. It needs no workers or GPUs anyway."""
    known, table = {*KEYS_THAT_MATTER, *ON_THIS_CPU}, key_table()["config"]
    if is_old_stack:  # Its policies are rebuilt from the config.
        known.update(table["honoured"], table["refused"])
    if ignored := [key for key in options.config or () if key not in known]:
        refuse_inexact(
            f"{Flag('config')} sets {listed(ignored)}, which has no effect on a replay.",
            f"A replay reads these keys: {listed(KEYS_THAT_MATTER)}.",
        )


def changed_env_keys(stored: Mapping[str, Any], options: LoadOptions) -> list[str]:
    """Return the keys of the env config to which the user has given other values."""
    given = config_for_play({}, options)["env_config"]
    usual = as_dict(stored.get("env_config"))
    return [key for key in given if key not in usual or repr(given[key]) != repr(usual[key])]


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

"""One old-stack policy as plain data, refused here if it is of a kind that cannot be played."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple

from visualizer.checkpoints.read import Checkpoint, policy_spec, policy_state
from visualizer.checkpoints.run_config import merged
from visualizer.checkpoints.unpickle import Pickled, as_dict
from visualizer.checkpoints.values import check_finite, read_array, read_space
from visualizer.core import Array, Space
from visualizer.errors import UserError
from visualizer.restore.algorithms import algorithm_named, algorithm_with_weights
from visualizer.restore.filters import FrozenFilter, Statistics

_BUILT_IN_CONNECTORS = re.compile(
    "ObsPreprocessor|StateBuffer|ViewRequirementAgent|ClipRewardAgent|EnvSamplingAgent"
    "|(Concurrent)?MeanStdObservationFilterAgent|ConvertToNumpy|(Normalize|Clip|Immutable)Actions"
)
_UNSUPPORTED_SETTINGS = {
    "use_attention": "an attention net",
    "custom_preprocessor": "a custom preprocessor",
    "custom_action_dist": "a custom action distribution",
    "noisy": "noisy nets",
    "observation_fn": "an observation function",
    "_use_beta_distribution": "a Beta action distribution",
}


@dataclass(frozen=True)
class PolicyState:
    """One policy's weights, config, spaces and filter."""

    name: str
    arrays: dict[str, Array]
    config: dict[str, Any]
    head: str  # as in `Algorithm.head`
    policy_class: Any
    observation_space: Space | None
    action_space: Space | None
    filter: FrozenFilter | None
    clips_reward: bool | float  # True for its sign; as the previous reward, for an LSTM
    is_before_1_2: bool
    is_before_1_5: bool

    @property
    def model(self) -> dict[str, Any]:
        """The model config."""
        return as_dict(self.config.get("model"))

    def input_space(self, space: Space) -> Space:
        """As the preprocessor took it: before Ray 1.2, a MultiDiscrete was not made one-hot."""
        if isinstance(space, Dict):
            return Dict([(key, self.input_space(part)) for key, part in space.items()])
        if isinstance(space, Tuple):
            return Tuple([self.input_space(part) for part in space])
        if isinstance(space, MultiDiscrete) and self.is_before_1_2:
            return Box(0, space.nvec.astype(np.float32))
        return space

    @property
    def normalizes(self) -> bool:
        """Whether actions are unsquashed from [-1, 1]."""
        return bool(
            self.config.get("normalize_actions", self.head == "sac" or not self.is_before_1_5)
        )

    @property
    def clips(self) -> bool:
        """Whether actions are clipped to their bounds."""
        return bool(self.config.get("clip_actions", self.is_before_1_5))


def read_policy(
    checkpoint: Checkpoint,
    name: str,
    config: Mapping[str, Any],
    overrides: Mapping[str, Any],
    algorithm: str | None,
) -> PolicyState:
    """Read one policy. Its own config goes over `config`, and `overrides` over both."""
    place = f"Policy {name!r} in {checkpoint.root}"
    state = (
        checkpoint.policies[name]
        if checkpoint.root.is_file()
        else policy_state(checkpoint.policies[name])
    )
    spec = policy_spec(checkpoint, name)
    config = merged(merged(config, as_dict(spec["config"])), overrides)
    arrays = _read_arrays(state, name, place)
    head = _head(arrays, algorithm, place)
    if head == "sac":
        config["model"] = _sac_model_config(config, is_complete=not checkpoint.root.is_file())
    _refuse_settings({**config, **as_dict(config.get("model"))}, head, place)
    connectors = _read_connectors(state, place)
    clipper = connectors.get("ClipRewardAgentConnector") or {}
    filters = {str(key): each for key, each in as_dict(checkpoint.worker.get("filters")).items()}
    stored_filter = next(
        (each for key, each in connectors.items() if "MeanStd" in key), filters.get(name)
    )
    return PolicyState(
        name,
        arrays,
        config,
        head,
        spec["policy_class"],
        _read_space(spec["observation_space"], is_action=False),
        _read_space(spec["action_space"], is_action=True),
        _read_filter(
            stored_filter, config, f"The observation filter of policy {name!r} in {checkpoint.root}"
        ),
        clipper.get("sign") or clipper.get("limit") or False,
        checkpoint.is_before(1, 2),
        checkpoint.is_before(1, 5),
    )


def _read_arrays(state: Any, policy: str, place: str) -> dict[str, Array]:
    weights = state["weights"] if isinstance(state, dict) and "weights" in state else state
    if isinstance(weights, np.ndarray):
        weights = {"flat": weights}
    if isinstance(weights, list | tuple) and weights:
        raise UserError(
            f"{place} has unnamed weights, as framework tf2 saves them, which is not supported: "
            "nothing says which layer is which. Restore it with framework 'tf' in the Ray that "
            "trained it, and save it again."
        )
    _head(map(str, as_dict(weights)), None, place)  # QMIX's entries are not arrays
    arrays = {
        str(name).removeprefix(f"{policy}/"): array
        for name, value in as_dict(weights).items()
        if not isinstance(value, str) and (array := read_array(value)) is not None
    }
    check_finite(arrays, place)
    return arrays


def _head(weight_names: Iterable[str], claimed: str | None, place: str) -> str:
    """The weights have the last word: a run may mix the policies of several algorithms."""
    algorithm = algorithm_with_weights(weight_names) or algorithm_named(claimed)
    if algorithm is None:
        return "distribution"
    if algorithm.head is None:
        names = " or ".join([algorithm.name, *algorithm.variants[:1]])
        raise UserError(f"{place} is a {names} policy, which is not supported.")
    return algorithm.head


def _sac_model_config(config: Mapping[str, Any], *, is_complete: bool) -> dict[str, Any]:
    """SAC keeps its policy's model config apart. Up to Ray 2.0 it has defaults of its own."""
    shared = as_dict(config.get("model"))
    own = as_dict(config.get("policy_model_config")) or as_dict(config.get("policy_model"))
    model = {**(shared if is_complete else {"fcnet_activation": "relu"}), **own}
    return model | {"custom_model": own.get("custom_model") or shared.get("custom_model")}


def _refuse_settings(settings: Mapping[str, Any], head: str, place: str) -> None:
    for key, what in _UNSUPPORTED_SETTINGS.items():
        if settings.get(key) and settings[key] != -1:
            raise UserError(
                f"{place} uses {what} ({key}), which is not supported. See docs/support.md."
            )
    if settings.get("use_lstm") and head != "distribution":
        raise UserError(f"{place} is a recurrent DQN or SAC policy, which is not supported.")


def _read_connectors(state: Any, place: str) -> dict[str, Any]:
    connectors = {}
    for _, pipeline in as_dict(as_dict(state).get("connector_configs")).values():
        connectors.update(pipeline)
    for name in connectors:
        if not _BUILT_IN_CONNECTORS.match(name):
            raise UserError(
                f"{place} uses the old-stack connector {name}, which is not supported. Users' "
                "connectors work on the current API stack."
            )
    return connectors


def _read_space(stored: Any, *, is_action: bool) -> Space | None:
    if not isinstance(stored, str):
        return read_space(stored)
    # params.json has only the repr, which gives sizes but no reliable bounds.
    if match := re.fullmatch(r"Discrete\((\d+)\)", stored):
        return Discrete(int(match[1]))
    match = re.fullmatch(r"Box\((?:.*\()?([\d, ]+)\)(?:, \w+\))?", stored)
    if match and not is_action:
        return Box(-np.inf, np.inf, tuple(map(int, re.findall(r"\d+", match[1]))))
    return None


def _read_filter(stored: Any, config: Mapping[str, Any], place: str) -> FrozenFilter | None:
    kind = stored.kind if isinstance(stored, Pickled) else "MeanStdFilter" if stored else "NoFilter"
    if kind == "NoFilter":
        if stored is None and config.get("observation_filter", "NoFilter") != "NoFilter":
            raise UserError(f"{place} is missing. Give the whole checkpoint, not one policy of it.")
        return None
    fields = as_dict(stored)
    running = fields.get("running_stats", fields.get("rs"))
    running = running[0] if isinstance(running, list) and len(running) == 1 else running
    if "MeanStdFilter" not in kind or fields.get("no_preprocessor") or isinstance(running, list):
        raise UserError(f"{place} is a custom or nested {kind}, which is not supported.")
    statistics = Statistics.read(as_dict(running), place)
    variance = (
        statistics.squares / (statistics.count - 1) if statistics.count > 1 else statistics.mean**2
    )
    is_later = "no_preprocessor" in fields  # since then it has another epsilon, and casts back
    return FrozenFilter(
        statistics.mean if fields["demean"] else np.zeros_like(statistics.mean),
        np.sqrt(variance) + (1e-6 if is_later else 1e-8) if fields["destd"] else 1.0,
        fields["clip"],
        keeps_dtype=is_later,
    )

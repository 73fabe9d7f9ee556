"""One old-stack policy as plain data. A policy of a kind that cannot be played is refused here."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple

from visualizer.core import Array, Space
from visualizer.errors import UserError
from visualizer.portable.merging import merged
from visualizer.portable.patching import is_users_module
from visualizer.rllib.algorithms import algorithm_named, algorithm_with_weights
from visualizer.rllib.checkpoints.read import Checkpoint, policy_spec, policy_state
from visualizer.rllib.checkpoints.run_config import differences, with_whole_sizes
from visualizer.rllib.checkpoints.unpickle import Pickled, as_dict
from visualizer.rllib.checkpoints.values import check_finite, read_array, read_arrays, read_space
from visualizer.rllib.config.keys import refuse_unsupported
from visualizer.rllib.filters import FrozenFilter, Statistics
from visualizer.rllib.old_stack.exploration import Exploration, read_exploration
from visualizer.rllib.old_stack.unnamed_weights import name_weights

_BUILT_IN_CONNECTORS = re.compile(
    "ObsPreprocessor|StateBuffer|ViewRequirementAgent|ClipRewardAgent|EnvSamplingAgent"
    "|(Concurrent)?MeanStdObservationFilterAgent|ConvertToNumpy|(Normalize|Clip|Immutable)Actions"
)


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
    # how an LSTM's previous reward is clipped. True keeps only its sign.
    clips_reward: bool | float
    # tells whether a Ray older than the given version wrote the checkpoint
    is_before: Callable[[int, int], bool]
    algorithm: str | None
    weights: Any  # as they are stored
    # their names. There are none before Ray 2.3, or if connectors were switched off.
    connectors: Collection[str]
    timestep: int = 0  # how far training had come, by which an exploration is annealed

    @cached_property
    def exploration(self) -> Exploration:
        """How the policy chose its actions while it explored."""
        return read_exploration(self.config, self.head)

    @cached_property
    def preprocesses(self) -> bool:
        """Whether observations went through RLlib's preprocessors."""
        if self.connectors:
            return "ObsPreprocessorConnector" in self.connectors
        is_off = self.config.get("preprocessor_pref", "") is None and not self.is_before(2, 1)
        return not (is_off or self.config.get("_disable_preprocessor_api"))

    @property
    def is_tensorflow(self) -> bool:
        """Whether the weights are TensorFlow's."""
        return any("/" in name or name == "flat" for name in self.arrays)

    @property
    def model(self) -> dict[str, Any]:
        """The model config."""
        return as_dict(self.config.get("model"))

    def input_space(self, space: Space) -> Space:
        """The space as the preprocessor took it.

        Before Ray 1.2, a MultiDiscrete was not made one-hot.
        """
        if isinstance(space, Dict):
            keys = list(space) if self.preprocesses else sorted(space)
            return Dict([(key, self.input_space(space[key])) for key in keys])
        if isinstance(space, Tuple):
            return Tuple([self.input_space(part) for part in space])
        if isinstance(space, MultiDiscrete) and self.is_before(1, 2):
            return Box(0, space.nvec.astype(np.float32))
        return space

    @property
    def normalizes(self) -> bool:
        """Whether actions are unsquashed from [-1, 1]."""
        return bool(
            self.config.get("normalize_actions", self.head == "sac" or not self.is_before(1, 5))
        )

    @property
    def clips(self) -> bool:
        """Whether actions are clipped to their bounds."""
        return bool(self.config.get("clip_actions", self.is_before(1, 5)))


def read_policy(
    checkpoint: Checkpoint,
    name: str,
    config: Mapping[str, Any],
    overrides: Mapping[str, Any],
    algorithm: str | None,
) -> PolicyState:
    """Read one policy. Its own config overrides `config`, and `overrides` overrides both."""
    place = f"Policy {name!r} in {checkpoint.root}"
    state = (
        checkpoint.policies[name]
        if checkpoint.root.is_file()
        else policy_state(checkpoint.policies[name])
    )
    spec = policy_spec(checkpoint, name)
    # Later versions store each policy's whole config. Only the part that differs from the run's
    # config may override it.
    own = differences(with_whole_sizes(as_dict(spec["config"])), checkpoint.config)
    config = with_whole_sizes(merged(merged(config, own), overrides))
    weights = state.get("weights", state.get("_state", state)) if isinstance(state, dict) else state
    is_rule = _is_rule(weights, spec["policy_class"], checkpoint.is_before(0, 8))
    head = _head(map(str, as_dict(weights)), algorithm, place)
    arrays = {} if is_rule else _read_arrays(weights, name, head, config, place)
    if head == "sac":
        config["model"] = _sac_model_config(config, is_complete=not checkpoint.root.is_file())
    if arrays:
        _refuse_settings(config, head, place)
    else:
        refuse_unsupported("config", {"observation_fn": config.get("observation_fn")}, place)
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
        checkpoint.is_before,
        algorithm,
        weights,
        list(connectors),
        _timestep(checkpoint, state),
    )


def _timestep(checkpoint: Checkpoint, state: Any) -> int:
    stored = read_array(as_dict(state).get("global_timestep"))
    logged = as_dict(checkpoint.worker.get("global_vars")).get("timestep")
    return int(logged or 0) if stored is None else int(stored)


def _is_rule(weights: Any, policy_class: Any, is_flat_era: bool) -> bool:
    """Tell whether a policy has no network.

    The weights of a network have dotted or scoped names.
    """
    if not isinstance(policy_class, Pickled) or not is_users_module(
        policy_class.name.split(":")[0]
    ):
        return False
    if isinstance(weights, list) and len(weights) > 1:  # Framework tf2 saves its layers as a list.
        return not all(isinstance(each, np.ndarray) for each in weights)
    if isinstance(weights, np.ndarray):
        return not is_flat_era
    return not any(re.search(r"[./]|^mixer$", str(name)) for name in as_dict(weights))


def _read_arrays(
    weights: Any, policy: str, head: str, config: Mapping[str, Any], place: str
) -> dict[str, Array]:
    if isinstance(weights, np.ndarray):
        weights = {"flat": weights}
    elif isinstance(weights, list | tuple) and weights:
        unnamed = read_arrays(dict(enumerate(weights)), place).values()
        weights = name_weights(list(unnamed), config, head, place) if unnamed else {}
    elif head == "qmix":
        weights = as_dict(weights).get("model")
    arrays = read_arrays(as_dict(weights), place)
    if not (arrays or weights is None or isinstance(weights, dict | list | tuple)):
        raise UserError(f"{place} has weights that cannot be read: {weights!r:.80}.")
    arrays = {name.removeprefix(f"{policy}/"): array for name, array in arrays.items()}
    # The user's model may have an attention mask of -inf, whereas divergence soon gives NaN.
    has_masks = as_dict(config.get("model")).get("custom_model")
    check_finite({k: v for k, v in arrays.items() if not has_masks or np.isnan(v).any()}, place)
    return arrays


def _head(weight_names: Iterable[str], claimed: str | None, place: str) -> str:
    """Return the policy's kind of head. Its weights decide, since a run may mix algorithms."""
    algorithm = algorithm_with_weights(weight_names) or algorithm_named(claimed)
    if algorithm is None:
        return "distribution"
    if algorithm.head is None:
        names = " or ".join([algorithm.name, *algorithm.variants[:1]])
        raise UserError(f"{place} is a {names} policy, which is not supported.")
    return algorithm.head


def _sac_model_config(config: Mapping[str, Any], *, is_complete: bool) -> dict[str, Any]:
    """Return SAC's separate model config for the policy. Up to Ray 2.0 it had its own defaults."""
    shared = as_dict(config.get("model"))
    own = as_dict(config.get("policy_model_config")) or as_dict(config.get("policy_model"))
    model = {**(shared if is_complete else {"fcnet_activation": "relu"}), **own}
    return model | {"custom_model": own.get("custom_model") or shared.get("custom_model")}


def _refuse_settings(config: Mapping[str, Any], head: str, place: str) -> None:
    model = as_dict(config.get("model"))
    refuse_unsupported("config", config, place)
    refuse_unsupported("model", model, place)
    if (model.get("use_lstm") or model.get("use_attention")) and head in ("sac", "ddpg"):
        raise UserError(f"{place} is a recurrent {head.upper()} policy, which is not supported.")


def _read_connectors(state: Any, place: str) -> dict[str, Any]:
    connectors = {}
    for _, pipeline in as_dict(as_dict(state).get("connector_configs")).values():
        connectors.update(pipeline)
    for name in connectors:
        if not _BUILT_IN_CONNECTORS.fullmatch(name.removesuffix("Connector")):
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
    is_users = isinstance(stored, Pickled) and is_users_module(stored.maker.name.split(":")[0])
    if (
        is_users
        or "MeanStdFilter" not in kind
        or fields.get("no_preprocessor")
        or isinstance(running, list)
    ):
        raise UserError(f"{place} is a custom or nested {kind}, which is not supported.")
    statistics = Statistics.read(as_dict(running), place)
    variance = (
        statistics.squares / (statistics.count - 1) if statistics.count > 1 else statistics.mean**2
    )
    # From that version on, the filter has another epsilon and casts back to the input's dtype.
    is_later = "no_preprocessor" in fields
    return FrozenFilter(
        statistics.mean if fields["demean"] else np.zeros_like(statistics.mean),
        np.sqrt(variance) + (1e-6 if is_later else 1e-8) if fields["destd"] else 1.0,
        fields["clip"],
        keeps_dtype=is_later,
        count=statistics.count,
    )

"""One old-stack policy as plain data, refused here if it is of a kind that cannot be played."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple

from visualizer.core import Array, Space, UserError
from visualizer.loading.algorithms import family, policy_spec
from visualizer.loading.brains import check_finite
from visualizer.loading.filters import FrozenFilter, Statistics
from visualizer.loading.pickles import Stored, as_dict
from visualizer.loading.revival import stored_array, stored_space
from visualizer.loading.saved import Saved, policy_state
from visualizer.loading.settings import merged

_STOCK_CONNECTORS = re.compile(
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
class SavedPolicy:
    name: str
    arrays: dict[str, Array]
    config: dict[str, Any]
    family: str | None
    policy_class: Any
    observation_space: Space | None
    action_space: Space | None
    filter: FrozenFilter | None
    clips_reward: bool | float  # True for its sign; as the previous reward, for an LSTM
    is_before_1_2: bool
    is_before_1_5: bool

    @property
    def model(self) -> dict[str, Any]:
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
        return bool(
            self.config.get("normalize_actions", self.family == "SAC" or not self.is_before_1_5)
        )

    @property
    def clips(self) -> bool:
        return bool(self.config.get("clip_actions", self.is_before_1_5))


def read_policy(
    saved: Saved,
    name: str,
    config: Mapping[str, Any],
    overrides: Mapping[str, Any],
    algorithm: str | None,
) -> SavedPolicy:
    place = f"Policy {name!r} in {saved.root}"
    state = saved.policies[name] if saved.root.is_file() else policy_state(saved.policies[name])
    spec = policy_spec(saved, name)
    config = merged(merged(config, as_dict(spec["config"])), overrides)
    arrays = _read_arrays(state, name, place)
    kind = _family_of(arrays, family(algorithm), place)
    if kind == "SAC":
        config["model"] = _soft_model(config, is_complete=not saved.root.is_file())
    _refuse_settings({**config, **as_dict(config.get("model"))}, kind, place)
    connectors = _read_connectors(state, place)
    clipper = connectors.get("ClipRewardAgentConnector") or {}
    filters = {str(key): each for key, each in as_dict(saved.worker.get("filters")).items()}
    stored_filter = next(
        (each for key, each in connectors.items() if "MeanStd" in key), filters.get(name)
    )
    return SavedPolicy(
        name,
        arrays,
        config,
        kind,
        spec["policy_class"],
        _read_space(spec["observation_space"], is_action=False),
        _read_space(spec["action_space"], is_action=True),
        _read_filter(
            stored_filter, config, f"The observation filter of policy {name!r} in {saved.root}"
        ),
        clipper.get("sign") or clipper.get("limit") or False,
        saved.is_before(1, 2),
        saved.is_before(1, 5),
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
    if "mixer" in as_dict(weights):
        raise UserError(f"{place} is a QMIX policy with a mixer, which is not supported.")
    arrays = {
        str(name).removeprefix(f"{policy}/"): array
        for name, value in as_dict(weights).items()
        if not isinstance(value, str) and (array := stored_array(value)) is not None
    }
    check_finite(arrays, place)
    return arrays


def _family_of(arrays: Mapping[str, Array], claimed: str | None, place: str) -> str | None:
    """The weights have the last word: a run may mix the policies of several algorithms."""
    names = " ".join(arrays)
    if re.search(r"policy_model\.action_|actor_hidden|actor_out", names):
        raise UserError(f"{place} is a DDPG or TD3 policy, which is not supported.")
    if "log_alpha" in names:
        return "SAC"
    return "DQN" if re.search(r"advantage_module|\bhidden_0/", names) else claimed


def _soft_model(config: Mapping[str, Any], *, is_complete: bool) -> dict[str, Any]:
    """SAC keeps its policy's model config apart. Up to Ray 2.0 it has defaults of its own."""
    shared = as_dict(config.get("model"))
    own = as_dict(config.get("policy_model_config")) or as_dict(config.get("policy_model"))
    model = {**(shared if is_complete else {"fcnet_activation": "relu"}), **own}
    return model | {"custom_model": own.get("custom_model") or shared.get("custom_model")}


def _refuse_settings(settings: Mapping[str, Any], kind: str | None, place: str) -> None:
    for key, what in _UNSUPPORTED_SETTINGS.items():
        if settings.get(key) and settings[key] != -1:
            raise UserError(
                f"{place} uses {what} ({key}), which is not supported. See docs/support.md."
            )
    if settings.get("use_lstm") and kind in ("DQN", "SAC"):
        raise UserError(f"{place} is a recurrent {kind} policy, which is not supported.")


def _read_connectors(state: Any, place: str) -> dict[str, Any]:
    connectors = {}
    for _, pipeline in as_dict(as_dict(state).get("connector_configs")).values():
        connectors.update(pipeline)
    for name in connectors:
        if not _STOCK_CONNECTORS.match(name):
            raise UserError(
                f"{place} uses the old-stack connector {name}, which is not supported. Users' "
                "connectors work on the current API stack."
            )
    return connectors


def _read_space(stored: Any, *, is_action: bool) -> Space | None:
    if not isinstance(stored, str):
        return stored_space(stored)
    # params.json has only the repr, which gives sizes but no reliable bounds.
    if match := re.fullmatch(r"Discrete\((\d+)\)", stored):
        return Discrete(int(match[1]))
    match = re.fullmatch(r"Box\((?:.*\()?([\d, ]+)\)(?:, \w+\))?", stored)
    if match and not is_action:
        return Box(-np.inf, np.inf, tuple(map(int, re.findall(r"\d+", match[1]))))
    return None


def _read_filter(stored: Any, config: Mapping[str, Any], place: str) -> FrozenFilter | None:
    kind = stored.kind if isinstance(stored, Stored) else "MeanStdFilter" if stored else "NoFilter"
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

"""Run a Policy object with the installed RLlib, for users' subclasses and rule-based policies."""

from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete
from ray.rllib.algorithms.algorithm_config import AlgorithmConfig
from ray.rllib.policy.sample_batch import SampleBatch
from typing_extensions import override

from visualizer.core import Array, Space
from visualizer.errors import Flag, NotExportable, UserError
from visualizer.policies.model import ModelInput, ModelOutput, row_by_row
from visualizer.portable.merging import merged
from visualizer.portable.patching import is_users_module, plain_lstm_sizes
from visualizer.portable.state.fresh import goes_on
from visualizer.rllib.checkpoints.unpickle import Pickled
from visualizer.rllib.old_stack.custom_model import (
    check_views,
    input_batch,
    load_weights,
    model_config,
    network_space,
)
from visualizer.rllib.old_stack.models import OldStackModel
from visualizer.rllib.old_stack.policy_state import PolicyState
from visualizer.rllib.overrides import overridden_in
from visualizer.rllib.ray_internals import algorithm_named
from visualizer.rllib.rebuild import rebuild
from visualizer.spaces.batches import objects

_FOR_PLAY = {
    "framework": "torch",
    "num_gpus": 0,
    "num_gpus_per_env_runner": 0,
    "_fake_gpus": False,
    "worker_index": 0,
    "_disable_initialize_loss_from_dummy_batch": True,
}


def policy_builder(
    policy: PolicyState,
    observation_space: Space,
    action_space: Space,
    modules: Sequence[ModuleType],
    *,
    is_subclass: bool,
) -> Callable[[], Any]:
    """Return a function that builds the Policy object, with its weights.

    A policy with a network gets its stored class if `is_subclass`, and otherwise the algorithm's
    default class.
    """
    defaults, default_class = _algorithm_defaults(policy.algorithm)
    stored = policy.policy_class
    if isinstance(stored, Pickled) and (is_subclass or not policy.arrays):
        policy_class = rebuild(stored, modules)
    else:
        named = (getattr(module, stored) for module in modules if hasattr(module, str(stored)))
        policy_class = next(named, default_class if policy.arrays else None)
    if policy_class is None:
        raise UserError(
            f"The class of policy {policy.name!r}, {stored}, was not found. Pass "
            f"{Flag('imports')} with the module that defines it, or replace that policy with "
            f"{Flag('policy_map')}."
        )
    config = merged(defaults, _plain(policy.config)) | _FOR_PLAY
    # RLlib replaces these dicts as a whole, so they must not be merged with the defaults.
    if policy.head == "sac":
        config["policy_model_config"] = _plain(policy.model)
    if policy.arrays:
        config["model"] = model_config(policy, modules)
        if exploration := policy.config.get("exploration_config"):
            config["exploration_config"] = rebuild(exploration, modules)
    spaces = network_space(policy, observation_space), action_space

    def build() -> Any:
        with plain_lstm_sizes():
            built = policy_class(*spaces, dict(config))
        if policy.arrays and not overridden_in(policy_class, ["set_weights"]):
            load_weights(policy, built.model)
        elif policy.weights is not None and not (
            isinstance(policy.weights, dict) and not policy.weights
        ):
            built.set_weights(rebuild(policy.weights, modules))
        return built

    return build


def _algorithm_defaults(name: str | None) -> tuple[dict[str, Any], type | None]:
    """Return the installed RLlib's config and torch Policy class, if it still has the algorithm."""
    if (algorithm := algorithm_named(name or "")) is None:
        return AlgorithmConfig().to_dict(), None
    config = algorithm.get_default_config().framework("torch")
    config.api_stack(enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False)
    return config.to_dict(), algorithm.get_default_policy_class(config)


def _plain(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return a config without the objects that only training needs, which may no longer import."""
    return {
        key: _plain(value) if isinstance(value, dict) else value
        for key, value in config.items()
        if not isinstance(value, Pickled) and key not in ("callbacks", "policies")
    }


class PolicyObjectModel(OldStackModel):
    """Asks a Policy for one action at a time, as RLlib's sampler does with one env.

    A Policy with no network may keep state in itself. Outside real play, each episode has its own.
    """

    def __init__(
        self,
        policy: PolicyState,
        observation_space: Space,
        action_space: Space,
        build: Callable[[], Any],
    ) -> None:
        super().__init__(policy, observation_space, action_space)
        self._build, self._first = build, build()
        if model := getattr(self._first, "model", None):
            check_views(policy, model)

    @override
    def initial_state(self) -> Sequence[Array]:
        return [np.asarray(part) for part in self._first.get_initial_state()]

    @override
    def forward(self, model_input: ModelInput) -> ModelOutput:
        return row_by_row(self._act, model_input, self.distribution.space)

    @override
    def refuse_python_parts(self) -> None:
        name = type(self._first).__name__
        if not self.policy.arrays:
            raise NotExportable(f"{name} is a rule in Python, and has no network")
        raise NotExportable(f"the Python code of {name} chooses its actions")

    def _act(self, one: ModelInput, seed: int) -> ModelOutput:
        ((agent, episode),) = one.rows()
        if self not in episode.objects:
            episode.objects[self] = (
                self._first if self.policy.arrays or goes_on() else self._build()
            )
        policy = episode.objects[self]
        for name in ("action_space", "action_space_for_sampling"):
            getattr(policy, name, policy.action_space).seed(seed)
        batch = input_batch(self.policy, one.inputs)
        batch |= {f"state_in_{index}": part for index, part in enumerate(one.state)}
        batch |= {"infos": objects([episode.last_info_for(agent)]), "t": np.array([episode.length])}
        actions, state, extras = policy.compute_actions_from_input_dict(
            SampleBatch(batch),
            explore=not one.greedy,
            timestep=self.policy.timestep + episode.length,
            episodes=[episode],
        )
        has_logits = (
            isinstance(self.distribution.space, Discrete) and self.policy.head == "distribution"
        )
        logits = extras.get("action_dist_inputs") if has_logits and self.policy.arrays else None
        value = (
            extras["vf_preds"][one.explain] if "vf_preds" in extras and len(one.explain) else None
        )
        return ModelOutput(
            logits if has_usual_distribution(policy) else None, actions, state, value
        )


def has_usual_distribution(policy: Any) -> bool:
    """Tell whether a Policy object draws its actions from one of RLlib's own distributions."""
    distribution = getattr(policy, "dist_class", None)
    return not is_users_module(
        getattr(getattr(distribution, "func", distribution), "__module__", "")
    )

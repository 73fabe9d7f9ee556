"""RLlib's current API stack, Ray 2.40 on, played with no Ray instance and no Learner."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from types import ModuleType
from typing import Any, Self

import numpy as np
import torch
import tree
from gymnasium.spaces import Dict
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModule
from ray.rllib.utils.numpy import convert_to_numpy
from ray.rllib.utils.torch_utils import convert_to_torch_tensor
from typing_extensions import override

from visualizer.core import (
    SINGLE_AGENT,
    AgentId,
    AgentSpec,
    BatchEnv,
    DeclaredEnv,
    EnvSpec,
    Policy,
    Space,
)
from visualizer.errors import NotExportable
from visualizer.options.loading import LoadOptions
from visualizer.options.playing import PlayOptions
from visualizer.policies.batched import BatchedPolicy
from visualizer.policies.model import Encoders, PolicyModel
from visualizer.portable.inexact import refuse_inexact
from visualizer.portable.patching import is_users_module
from visualizer.portable.randomness import IsolatedRandomState
from visualizer.portable.state.fresh import remember
from visualizer.portable.state.snapshot import Snapshot
from visualizer.rllib.checkpoints.read import Checkpoint, sampled_steps
from visualizer.rllib.config import config_for_play
from visualizer.rllib.new_stack.connector_policy import ConnectorPolicy, remembers_steps
from visualizer.rllib.new_stack.connectors import Connectors
from visualizer.rllib.new_stack.model import RLModuleModel, acts_by_q_values
from visualizer.rllib.new_stack.modules import ModuleLoader
from visualizer.rllib.new_stack.pipelines import Inputs, Pipelines, build_pipelines
from visualizer.rllib.policy_set import PolicySet
from visualizer.spaces.batches import space_key


class NewStackPolicies(PolicySet):
    """The RLModules and connectors of a checkpoint of the current API stack."""

    def __init__(
        self, checkpoint: Checkpoint, options: LoadOptions, modules: Sequence[ModuleType]
    ) -> None:
        super().__init__(checkpoint, options, modules)
        self.mapping = replace(self.mapping, maps_when_paid=True)
        if not checkpoint.config:
            refuse_inexact(
                "The checkpoint holds modules without their connectors, so any filter is missing.",
                "Give the whole checkpoint.",
            )
        overrides = config_for_play({}, options).get("model") or {}
        loader = ModuleLoader(modules, overrides, self.unknown_keys)
        self._multi_module, self._with_critic = loader.load(checkpoint.policies)
        self._to_module, self._to_env = (
            Connectors(
                checkpoint.root, self.config, direction, modules, self.mapping, checkpoint.iteration
            )
            for direction in ("env_to_module", "module_to_env")
        )
        modules_of_run = list(self._multi_module.values())
        self._has_random_state = any(map(has_random_initial_state, modules_of_run))
        self._needs_connectors = self._has_random_state or any(
            map(has_unusual_outputs, modules_of_run)
        )
        self._sampled_steps = sampled_steps(checkpoint)
        self._built: list[tuple[Any, Pipelines]] = []  # for each env that was played
        self._models: dict[tuple[str, int], RLModuleModel] = {}  # by policy and pipelines
        remember(*self.users_parts)

    @property
    @override
    def users_parts(self) -> Sequence[object]:
        pieces = (piece for _, each in self._built for piece in each.own_pieces)
        return [*super().users_parts, self._multi_module, *self._multi_module.values(), *pieces]

    @property
    @override
    def is_thread_safe(self) -> bool:
        return all(self._can_be_batched(pipelines) for _, pipelines in self._built) and all(
            type(each).__module__.startswith("ray.rllib.algorithms")
            for each in self._multi_module.values()
        )

    @override
    def trained_env(self) -> EnvSpec:
        observations, actions = self._to_module.trained_spaces()
        if observations is not None and list(self.checkpoint.policies) == ["default_policy"]:
            return DeclaredEnv({SINGLE_AGENT: AgentSpec(observations, actions)}, True)
        if not (isinstance(observations, Dict) and isinstance(actions, Dict)):
            return DeclaredEnv()  # The checkpoint holds only modules.
        specs = {
            agent: AgentSpec(space, actions.get(agent)) for agent, space in observations.items()
        }
        return DeclaredEnv(dict(specs.items()))

    @override
    def policy(self, env: EnvSpec, options: PlayOptions) -> Policy:
        pipelines, greedy = self._pipelines(env), self.greedy_policies(options)
        models = {name: self._model(name, pipelines) for name in self.checkpoint.policies}
        if self._can_be_batched(pipelines):
            return BatchedPolicy(lambda name, *_: models[name], self.mapping, env, greedy)
        return ConnectorPolicy(self._multi_module, models, pipelines, self.mapping, env, greedy)

    @override
    def check_env(self, env: EnvSpec) -> None:
        self._pipelines(env)  # This must run even if the env declares no agents.
        super().check_env(env)

    @override
    def check_agent(self, env: EnvSpec, agent: AgentId, name: str) -> None:
        Inputs(self._multi_module, self._pipelines(env)).check(name, agent, env.agent_spec(agent))

    @override
    def trained_action_space(self, name: str) -> Space | None:
        space: Space | None = self._multi_module[name].action_space
        return space

    @override
    def trained_observation_space(self, name: str) -> Space | None:
        space: Space | None = self._multi_module[name].observation_space
        return None if self._to_module.are_added else space

    @override
    def whole_model(self, env: EnvSpec, agent: AgentId, name: str) -> PolicyModel:
        pipelines, module = self._pipelines(env), self._multi_module[name]
        model, kind = self._model(name, pipelines), type(module).__name__
        if model.is_rule_based:
            raise NotExportable(f"{kind} is a rule in Python, and has no network")
        if not pipelines.can_be_batched:
            raise NotExportable(f"it needs Python for {pipelines.unbatched}")
        if type(self._multi_module) is not MultiRLModule:
            raise NotExportable(f"{type(self._multi_module).__name__} runs all modules together")
        if has_random_initial_state(module) or has_unusual_outputs(module):
            raise NotExportable(f"{kind} has a random first state, or outputs that need connectors")
        if is_users_module(type(module).__module__):
            self._refuse_mixing()
        return model

    @override
    def can_sample(self, name: str) -> bool:
        return not acts_by_q_values(self._multi_module[name], self.config)

    @override
    def probe_connectors(self, env: BatchEnv) -> None:
        if isinstance(policy := self.policy(env, PlayOptions()), ConnectorPolicy):
            self.allows_batches = not (self._has_random_state or remembers_steps(policy, env))

    @override
    def moved(self, rules: Mapping[str, str]) -> Self:
        moved = super().moved(rules)
        # RLlib keeps a filter for each agent, and a moved policy takes its own filter along.
        moved._to_module = replace(self._to_module, mapping=moved.mapping)  # noqa: SLF001
        moved._to_env = replace(self._to_env, mapping=moved.mapping)  # noqa: SLF001
        moved._built, moved._models = [], {}  # noqa: SLF001
        return moved

    @override
    def runs_connectors(self, env: EnvSpec) -> bool:
        return not self._can_be_batched(self._pipelines(env))

    @override
    def may_join_agents(self, env: EnvSpec) -> bool:
        pieces = self._pipelines(env).own_pieces
        is_joint = is_users_module(type(self._multi_module).__module__)
        return not env.is_single_agent and (is_joint or any(map(_sees_several_agents, pieces)))

    def _model(self, name: str, pipelines: Pipelines) -> RLModuleModel:
        if (key := (name, id(pipelines))) not in self._models:
            encoder = partial(Inputs(self._multi_module, pipelines).encoder, name)
            self._models[key] = RLModuleModel(
                self._multi_module[name],
                self.config,
                Encoders(encoder, by_agent=bool(pipelines.env_to_module.connectors)),
                has_critic_weights=name in self._with_critic,
                sampled_steps=self._sampled_steps,
            )
        return self._models[key]

    def _can_be_batched(self, pipelines: Pipelines) -> bool:
        is_plain = type(self._multi_module) is MultiRLModule and not self._needs_connectors
        return is_plain and pipelines.can_be_batched

    def _pipelines(self, env: EnvSpec) -> Pipelines:
        """Return the pipelines for an env's agents and spaces. They are built once for each env."""
        specs = ((agent, env.agent_spec(agent)) for agent in env.agents)
        spaces = [(a, space_key(e.observation_space), space_key(e.action_space)) for a, e in specs]
        key = (env.example, env.is_single_agent, spaces)
        for known, pipelines in self._built:
            if known == key:
                return pipelines
        self._built.append((key, build_pipelines(self._to_module, self._to_env, env)))
        remember(*self._built[-1][1].own_pieces)
        return self._built[-1][1]


def has_random_initial_state(module: Any) -> bool:
    """Tell whether the module draws a new initial state for each episode."""
    if not (is_users_module(type(module).__module__) and module.is_stateful()):
        return False
    with IsolatedRandomState(0):
        first, second = (tree.flatten(convert_to_numpy(module.get_initial_state())) for _ in "12")
    return not all(map(np.array_equal, first, second))


def has_unusual_outputs(module: Any) -> bool:
    """Tell whether the module gives actions for the env, or a state unlike its initial state."""
    if not is_users_module(type(module).__module__):
        return False
    try:
        with IsolatedRandomState(0), torch.no_grad():
            # A copy is run, because a module may count its own calls.
            state, outputs = _run_once(copy.deepcopy(module))
    except Exception:  # It needs inputs from a connector or another module, or a real observation.
        return False
    after = convert_to_numpy(outputs.get(Columns.STATE_OUT, {}))
    return Columns.ACTIONS_FOR_ENV in outputs or _layout(after) != _layout(state)


def _run_once(module: Any) -> tuple[Any, Any]:
    """Return the initial state as a batch of one row, and the module's outputs for that row."""
    state = convert_to_numpy(module.get_initial_state()) if module.is_stateful() else {}
    state = tree.map_structure(lambda part: np.asarray(part)[None], state)
    axes = (0, 1) if module.is_stateful() else (0,)  # A recurrent module also gets a time axis.
    seen = tree.map_structure(lambda x: np.expand_dims(x, axes), module.observation_space.sample())
    batch = {Columns.OBS: seen, **({Columns.STATE_IN: state} if module.is_stateful() else {})}
    return state, module.forward_inference(convert_to_torch_tensor(batch))


def _layout(state: Any) -> list[Any]:
    parts = ((path, np.asarray(part)) for path, part in tree.flatten_with_path(state))
    return [(path, part.shape, part.dtype.kind) for path, part in parts]


def _sees_several_agents(connector: Any) -> bool:
    """Tell whether a connector's code gets at more than one agent's episode at a time."""
    if any("MultiAgent" in each.__name__ for each in type(connector).__mro__):
        return True
    names = Snapshot(connector, beside=Snapshot()).mentioned
    is_by_agent = "single_agent_episode_iterator" in names or hasattr(connector, "preprocess")
    return "agent_episodes" in names or (
        not is_by_agent and any("observations" in e for e in names)
    )

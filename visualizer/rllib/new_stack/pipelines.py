"""A run's two connector pipelines, fitted to the env that is to be played."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from gymnasium.spaces import Dict
from ray.rllib.connectors import env_to_module, module_to_env
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModule

from visualizer.core import SINGLE_AGENT, AgentId, AgentSpec, Array, EnvSpec
from visualizer.errors import UserError, listed
from visualizer.policies.history import AgentHistory
from visualizer.policies.mapping import PolicyMapping
from visualizer.policies.model import Encoder
from visualizer.portable.patching import is_users_module, quick_connectors
from visualizer.portable.state.fresh import goes_on
from visualizer.rllib.new_stack.batched_connectors import batched_transforms, can_be_batched
from visualizer.rllib.new_stack.connectors import Connectors
from visualizer.spaces.batches import check_fit, to_batch, with_dtypes


@dataclass(frozen=True)
class Pipelines:
    """The run's own connectors, before RLlib's default connectors are added."""

    env_to_module: Any
    module_to_env: Any
    config: Mapping[str, Any]
    is_multi_agent: bool
    # whether RLlib's default connectors are still to be added to each pipeline
    input_lacks_defaults: bool
    output_lacks_defaults: bool

    @property
    def can_be_batched(self) -> bool:
        """Whether `BatchedPolicy` has an equivalent of every connector."""
        pieces = self.env_to_module.connectors
        return self.has_stock_output and can_be_batched(pieces, multi_agent=self.is_multi_agent)

    @property
    def has_stock_output(self) -> bool:
        """Whether only RLlib's default connectors lie between the modules and the env."""
        has_defaults = self.input_lacks_defaults and self.output_lacks_defaults
        return has_defaults and not self.module_to_env.connectors

    @property
    def own_pieces(self) -> list[Any]:
        """The connectors whose classes are the user's."""
        return list(
            filter(_is_own, [*self.env_to_module.connectors, *self.module_to_env.connectors])
        )

    @property
    def unbatched(self) -> str:
        """What keeps the run from being batched, for a message."""
        pieces = self.env_to_module.connectors
        if not (self.input_lacks_defaults and self.output_lacks_defaults):
            return "the connector pipeline that the run builds in the place of RLlib's"
        own = [p for p in pieces if not can_be_batched([p], multi_agent=self.is_multi_agent)]
        found = [*own, *self.module_to_env.connectors] or pieces
        return f"the connector {listed([type(piece).__name__ for piece in found])}"

    def env_to_module_pieces(self, policies: Sequence[str]) -> list[Any]:
        """Return the whole pipeline, for one batch of episodes."""
        pieces = _for_batch(self.env_to_module.connectors)
        if not self.input_lacks_defaults:
            return pieces
        return pieces + copy.deepcopy(_input_defaults(frozenset(policies), self.is_multi_agent))

    def module_to_env_pieces(self) -> list[Any]:
        """Return the whole pipeline for one batch, with a GetActions where actions are drawn."""
        return _for_batch(self._whole_output)

    @cached_property
    @quick_connectors()
    def _whole_output(self) -> list[Any]:
        pieces: list[Any] = self.module_to_env.connectors
        if not self.output_lacks_defaults:
            return pieces
        finisher = module_to_env.NormalizeAndClipActions(
            normalize_actions=self.config.get("normalize_actions", True),
            clip_actions=self.config.get("clip_actions", False),
        )
        space = pieces[-1].action_space if pieces else self.module_to_env.input_action_space
        finisher.recompute_output_action_space(None, space)
        return [
            module_to_env.GetActions(),
            module_to_env.TensorToNumpy(),
            module_to_env.UnBatchToIndividualItems(),
            *([module_to_env.ModuleToAgentUnmapping()] if self.is_multi_agent else []),
            module_to_env.RemoveSingleTsTimeRankFromBatch(),
            *pieces,
            finisher,
        ]


def _is_own(piece: Any) -> bool:
    return is_users_module(type(piece).__module__)


def _for_batch(pieces: Sequence[Any]) -> list[Any]:
    return [each if goes_on() and _is_own(each) else copy.deepcopy(each) for each in pieces]


@lru_cache(16)
@quick_connectors()
def _input_defaults(policies: frozenset[str], is_multi_agent: bool) -> list[Any]:
    """Return the connectors that RLlib adds to the input pipeline, to be copied."""
    mapper = env_to_module.AgentToModuleMapping(
        rl_module_specs=set(policies), agent_to_module_mapping_fn=None
    )
    return [
        env_to_module.AddObservationsFromEpisodesToBatch(),
        env_to_module.AddTimeDimToBatchAndZeroPad(),
        env_to_module.AddStatesFromEpisodesToBatch(),
        *([mapper] if is_multi_agent else []),
        env_to_module.BatchIndividualItems(multi_agent=is_multi_agent),
        env_to_module.NumpyToTensor(),
    ]


@quick_connectors()
def build_pipelines(to_module: Connectors, to_env: Connectors, env: EnvSpec) -> Pipelines:
    """Build both pipelines for the spaces of `env`."""
    trained, _ = to_module.trained_spaces()
    by_agent = trained.spaces if isinstance(trained, Dict) else {}
    was_alone = list(to_module.mapping.policies) == ["default_policy"]
    is_among_others = env.agents and not (env.is_single_agent or by_agent.keys() & set(env.agents))
    if was_alone and is_among_others and (to_module.are_added or to_env.are_added):
        raise UserError(
            "The run was trained in a single-agent env, with connectors that were made for a "
            "single agent. They cannot play in a multi-agent env, so use the run's actor() there."
        )
    observations, actions = (
        _env_space(what, env, trained, to_module.mapping)
        for what, trained in zip(("observation", "action"), to_module.trained_spaces(), strict=True)
    )
    return Pipelines(
        to_module.build(observations, actions, env.example),
        to_env.build(observations, actions, env.example),
        to_module.config,
        not env.is_single_agent,
        to_module.lacks_defaults,
        to_env.lacks_defaults,
    )


def _env_space(what: str, env: EnvSpec, trained: Any, mapping: PolicyMapping) -> Any:
    """Return the env's space, checked against training's and completed from it where needed."""
    many = not env.is_single_agent
    by_agent = trained.spaces if isinstance(trained, Dict) else {}
    before: Mapping[Any, Any] = by_agent if many else {SINGLE_AGENT: trained}
    spaces: dict[Any, Any] = {} if env.agents else dict(before)
    for agent in env.agents:
        space = getattr(env.agent_spec(agent), f"{what}_space")
        policy = mapping.choose(agent, 0, env.agents)
        for model in mapping.trained_like(agent, before):
            check_fit(what, agent, policy, space, before[model])
        if space is not None or before.get(agent) is not None:
            spaces[agent] = before[agent] if space is None else space
    return Dict(list(spaces.items())) if many else spaces.get(SINGLE_AGENT)


@dataclass(frozen=True)
class Inputs:
    """Checks and encodes observations for the modules."""

    multi_module: Any
    pipelines: Pipelines

    def check(self, name: str, agent: AgentId, agent_spec: AgentSpec) -> None:
        """Refuse an agent whose spaces, after the connectors, do not fit the module `name`."""
        module = self.multi_module[name]
        if not self.pipelines.module_to_env.connectors:
            check_fit("action", agent, name, agent_spec.action_space, module.action_space)
        # A MultiRLModule of the user's may put an encoder before the module.
        if type(self.multi_module) is MultiRLModule:
            reaching = self._spaces(name, agent, agent_spec)[1]
            check_fit("observation", agent, name, reaching, module.observation_space)

    def encoder(self, name: str, agent: AgentId, agent_spec: AgentSpec) -> Encoder:
        """Return the batched equivalent of the run's connectors, for one agent."""
        self.check(name, agent, agent_spec)
        space = self._spaces(name, agent, agent_spec)[0]
        transforms = batched_transforms(self.pipelines.env_to_module.connectors, agent)

        def encode(column: Array, history: AgentHistory) -> Any:
            batch = to_batch(space, column)
            if not self.pipelines.is_multi_agent:  # RLlib steps these through a vector env.
                batch = with_dtypes(space, batch)
            for transform in transforms:
                batch = transform(batch, history)
            return batch

        return encode

    def _spaces(self, name: str, agent: Any, agent_spec: AgentSpec) -> tuple[Any, Any]:
        """Return the space of the agent's observations before and after the run's connectors."""
        env_to_module, declared = self.pipelines.env_to_module, agent_spec.observation_space
        if not env_to_module.connectors:
            space = self.multi_module[name].observation_space if declared is None else declared
            return space, space
        before, after = env_to_module.input_observation_space, env_to_module.observation_space
        if not self.pipelines.is_multi_agent:
            return before, after
        if agent not in before.spaces:
            raise UserError(
                f"The env has an agent {agent!r} that it did not declare, and the run's "
                "connectors need each agent's space beforehand. Add it to `possible_agents`."
            )
        return before[agent], after.get(agent) if isinstance(after, Dict) else None

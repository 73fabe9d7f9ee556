"""RLlib's current API stack, Ray 2.40 on, played with no Ray instance and no Learner."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any

from gymnasium.spaces import Box, Dict
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModule

from visualizer.core import (
    SINGLE_AGENT,
    AgentId,
    AgentTraits,
    Array,
    BatchEnv,
    Policy,
    Space,
    UserError,
)
from visualizer.loading.brains import Brains
from visualizer.loading.environments import Environment
from visualizer.loading.new_stack.actors import ModuleActor
from visualizer.loading.new_stack.connectors import Connectors
from visualizer.loading.new_stack.general import ConnectorPolicy, Pipelines
from visualizer.loading.new_stack.modules import load_modules
from visualizer.loading.new_stack.stages import are_recognised, stages_for
from visualizer.loading.pickles import as_dict
from visualizer.loading.saved import Saved
from visualizer.policies.actor import Encoder
from visualizer.policies.mapping import PolicyMap
from visualizer.policies.past import Past
from visualizer.policies.team import Team
from visualizer.spaces import check_fit, to_batch


def load_brains(
    saved: Saved,
    config: Mapping[str, Any],
    environment: Environment,
    mapping: PolicyMap,
    imported: Sequence[ModuleType],
) -> Brains:
    if not saved.config:
        warnings.warn(
            f"{saved.root} holds modules without their connectors, so observations reach them as "
            "the env gives them. If training used a filter, give the whole checkpoint.",
            stacklevel=2,
        )
    team = load_modules(saved.policies, imported)
    env = environment.open(None)
    inbound, outbound = (
        Connectors(saved.root, config, way, imported) for way in ("env_to_module", "module_to_env")
    )
    many = list(
        as_dict(config.get("policies")) or config.get("policies") or ["default_policy"]
    ) != ["default_policy"]
    many = many or list(env.agents) != [SINGLE_AGENT]
    spaces = _env_spaces(env, inbound.trained_spaces(), mapping, many)
    pipelines = Pipelines(
        inbound.build(*spaces, environment.sample),
        outbound.build(*spaces, environment.sample),
        config,
        many,
    )
    fit = _Fit(team, pipelines)
    actors = {
        name: ModuleActor(team[name], config, partial(fit.encoder, name)) for name in saved.policies
    }
    is_fast = (
        type(team) is MultiRLModule
        and inbound.has_defaults
        and outbound.has_defaults
        and not pipelines.outbound.connectors
        and are_recognised(pipelines.inbound.connectors, multi_agent=many)
    )

    def policy(env: BatchEnv, greedy: bool, *, general: bool = not is_fast) -> Policy:
        if general:
            return ConnectorPolicy(team, actors, pipelines, mapping, env, greedy)
        return Team(lambda name, *_: actors[name], mapping, env, greedy)

    is_stock = is_fast and all(
        type(each).__module__.startswith("ray.rllib.algorithms") for each in team.values()
    )
    return Brains(
        policy,
        lambda env, agent, name: fit.check(name, agent, env.traits(agent)),
        lambda name: team[name].action_space,
        is_stock,
    )


def _env_spaces(env: BatchEnv, trained: Sequence[Any], mapping: PolicyMap, many: bool) -> list[Any]:
    """The observation and action space to build connectors on, checked against training's."""
    spaces = []
    for what, stored in zip(("observation", "action"), trained, strict=True):
        before = (
            (dict(stored.spaces) if isinstance(stored, Dict) else {})
            if many
            else {SINGLE_AGENT: stored}
        )
        now = {agent: getattr(env.traits(agent), f"{what}_space") for agent in env.agents}
        for agent, space in now.items():
            check_fit(what, agent, mapping.choose(agent, 0, env.agents), space, before.get(agent))
        known = {
            agent: before.get(agent) if space is None else space for agent, space in now.items()
        } or before
        known = {agent: space for agent, space in known.items() if space is not None}
        spaces.append(Dict(list(known.items())) if many else known.get(SINGLE_AGENT))
    return spaces


@dataclass(frozen=True)
class _Fit:
    team: Any
    pipelines: Pipelines

    def check(self, name: str, agent: AgentId, traits: AgentTraits) -> Space:
        """Return the space of the agent's observations, before any connector."""
        module, inbound = self.team[name], self.pipelines.inbound
        before, after = inbound.input_observation_space, inbound.observation_space
        if not inbound.connectors:
            before = after = (
                module.observation_space
                if traits.observation_space is None
                else traits.observation_space
            )
        elif self.pipelines.is_multi_agent:
            if agent not in before.spaces:
                raise UserError(
                    f"The env has an agent {agent!r} that it did not declare, and the run's "
                    "connectors need each agent's space beforehand. Add it to `possible_agents`."
                )
            before, after = before[agent], after.get(agent) if isinstance(after, Dict) else None
        if not self.pipelines.outbound.connectors:
            check_fit("action", agent, name, traits.action_space, module.action_space)
        if type(self.team) is MultiRLModule:
            check_fit("observation", agent, name, after, module.observation_space)
        return module.observation_space if before is None else before

    def encoder(self, name: str, agent: AgentId, traits: AgentTraits) -> Encoder:
        space = self.check(name, agent, traits)
        stages = stages_for(self.pipelines.inbound.connectors, agent)

        def encode(column: Array, past: Past) -> Any:
            batch = to_batch(space, column)
            for stage in stages:
                batch = stage(batch, past)
            return batch

        return encode

"""A run's two connector pipelines, fitted to the env that is to be played."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from gymnasium.spaces import Dict
from ray.rllib.connectors import env_to_module, module_to_env

from visualizer.core import SINGLE_AGENT, BatchEnv
from visualizer.loading.environments import Environment
from visualizer.loading.new_stack.connectors import Connectors, has_defaults
from visualizer.loading.new_stack.stages import have_twins
from visualizer.policies.mapping import PolicyMap
from visualizer.spaces import check_fit


@dataclass(frozen=True)
class Pipelines:
    """The run's own pieces, before RLlib's default ones are added."""

    inbound: Any
    outbound: Any
    config: Mapping[str, Any]
    is_multi_agent: bool

    @property
    def are_recognised(self) -> bool:
        """Whether the fast policy knows what each piece does."""
        return (
            has_defaults(self.config, "env_to_module")
            and has_defaults(self.config, "module_to_env")
            and not self.outbound.connectors
            and have_twins(self.inbound.connectors, multi_agent=self.is_multi_agent)
        )

    def inbound_pieces(self, policies: Sequence[str]) -> list[Any]:
        """Copies, so that no chunk sees what another left in a connector."""
        pieces: list[Any] = copy.deepcopy(self.inbound.connectors)
        if not has_defaults(self.config, "env_to_module"):
            return pieces
        mapper = env_to_module.AgentToModuleMapping(
            rl_module_specs=set(policies), agent_to_module_mapping_fn=None
        )
        return [
            *pieces,
            env_to_module.AddObservationsFromEpisodesToBatch(),
            env_to_module.AddTimeDimToBatchAndZeroPad(),
            env_to_module.AddStatesFromEpisodesToBatch(),
            *([mapper] if self.is_multi_agent else []),
            env_to_module.BatchIndividualItems(multi_agent=self.is_multi_agent),
            env_to_module.NumpyToTensor(),
        ]

    def outbound_pieces(self) -> list[Any]:
        pieces: list[Any] = copy.deepcopy(self.outbound.connectors)
        if not has_defaults(self.config, "module_to_env"):
            return pieces
        finisher = module_to_env.NormalizeAndClipActions(
            normalize_actions=self.config.get("normalize_actions", True),
            clip_actions=self.config.get("clip_actions", False),
        )
        space = pieces[-1].action_space if pieces else self.outbound.input_action_space
        finisher.recompute_output_action_space(None, space)
        return [
            module_to_env.TensorToNumpy(),
            module_to_env.UnBatchToIndividualItems(),
            *([module_to_env.ModuleToAgentUnmapping()] if self.is_multi_agent else []),
            module_to_env.RemoveSingleTsTimeRankFromBatch(),
            *pieces,
            finisher,
        ]


def load_pipelines(
    root: Path,
    config: Mapping[str, Any],
    environment: Environment,
    mapping: PolicyMap,
    imported: Sequence[ModuleType],
) -> Pipelines:
    env, many = environment.open(None), not environment.is_single_agent
    inbound, outbound = (
        Connectors(root, config, way, imported, mapping)
        for way in ("env_to_module", "module_to_env")
    )
    observations, actions = (
        _space_now(what, env, trained, mapping, many)
        for what, trained in zip(("observation", "action"), inbound.trained_spaces(), strict=True)
    )
    return Pipelines(
        inbound.build(observations, actions, environment.sample),
        outbound.build(observations, actions, environment.sample),
        config,
        many,
    )


def _space_now(what: str, env: BatchEnv, trained: Any, mapping: PolicyMap, many: bool) -> Any:
    """The env's space, checked against training's, which also fills in what it does not declare."""
    by_agent = trained.spaces if isinstance(trained, Dict) else {}
    before: Mapping[Any, Any] = by_agent if many else {SINGLE_AGENT: trained}
    spaces: dict[Any, Any] = {} if env.agents else dict(before)
    for agent in env.agents:
        space = getattr(env.traits(agent), f"{what}_space")
        policy = mapping.choose(agent, 0, env.agents)
        for model in mapping.trained_like(agent, before):
            check_fit(what, agent, policy, space, before[model])
        if space is not None or before.get(agent) is not None:
            spaces[agent] = before[agent] if space is None else space
    return Dict(list(spaces.items())) if many else spaces.get(SINGLE_AGENT)

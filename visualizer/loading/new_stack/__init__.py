"""RLlib's current API stack, Ray 2.40 on, played with no Ray instance and no Learner."""

import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from types import ModuleType
from typing import Any

from ray.rllib.core.rl_module.multi_rl_module import MultiRLModule

from visualizer.core import BatchEnv, Policy
from visualizer.loading.brains import Brains
from visualizer.loading.environments import Environment
from visualizer.loading.new_stack.actors import ModuleActor
from visualizer.loading.new_stack.general import ConnectorPolicy
from visualizer.loading.new_stack.inputs import Inputs
from visualizer.loading.new_stack.modules import load_modules
from visualizer.loading.new_stack.pipelines import load_pipelines
from visualizer.loading.saved import Saved
from visualizer.policies.mapping import PolicyMap
from visualizer.policies.team import Team


def load_new_brains(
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
    pipelines = load_pipelines(saved.root, config, environment, mapping, imported)
    inputs = Inputs(team, pipelines)
    actors = {
        name: ModuleActor(team[name], config, partial(inputs.encoder, name))
        for name in saved.policies
    }
    is_fast = type(team) is MultiRLModule and pipelines.are_recognised
    are_stock = all(
        type(each).__module__.startswith("ray.rllib.algorithms") for each in team.values()
    )

    def policy(env: BatchEnv, greedy: bool) -> Policy:
        if is_fast:
            return Team(lambda name, *_: actors[name], mapping, env, greedy)
        return ConnectorPolicy(team, actors, pipelines, mapping, env, greedy)

    return Brains(
        policy,
        check=lambda env, agent, name: inputs.check(name, agent, env.traits(agent)),
        action_space=lambda name: team[name].action_space,
        is_stock=is_fast and are_stock,
    )

"""Put a checkpoint, its env and the user's options together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from types import ModuleType
from typing import Any

from visualizer.core import AgentId, Space, UserError
from visualizer.loading.algorithms import settle_algorithm
from visualizer.loading.brains import Brains
from visualizer.loading.choice import choose_checkpoint
from visualizer.loading.environments import Environment, Hints, find_environment
from visualizer.loading.locate import find_result
from visualizer.loading.pickles import Stored, as_dict
from visualizer.loading.revival import revive
from visualizer.loading.saved import Saved, read_saved
from visualizer.loading.settings import Source, config_for_play
from visualizer.loading.training_log import logged_returns
from visualizer.loading.user_code import import_module
from visualizer.policies.mapping import PolicyMap, check_patterns
from visualizer.policies.uniform import RandomPolicy


@dataclass(frozen=True)
class Setup:
    source: Source
    environment: Environment
    brains: Brains
    saved: Saved | None = None
    mapping: PolicyMap | None = None
    algorithm: str | None = None
    horizon: int | None = None
    config: Mapping[str, Any] | None = None

    @property
    def is_thread_safe(self) -> bool:
        return self.environment.is_built_in and self.brains.is_stock

    @property
    def declared_agents(self) -> Sequence[AgentId]:
        return self.environment.open(None).agents

    def trained_action_space(self, agent: AgentId, agents: Sequence[AgentId]) -> Space | None:
        if self.mapping is None:
            return None
        return self.brains.action_space(self.mapping.choose(agent, 0, agents))

    def logged_return(self) -> float | None:
        if self.saved is None or self.saved.iteration is None:
            return None
        return logged_returns(self.saved.checkpoint.trial).get(self.saved.iteration)


def load_setup(source: Source) -> Setup:
    if source.result is None:
        return _random_setup(source)
    saved = read_saved(choose_checkpoint(find_result(source.result), source.checkpoint))
    algorithm = settle_algorithm(saved, source.algorithm)
    config = config_for_play(saved.config, source)
    PolicyMap(list(saved.policies), source.policy_map)  # refuses a typo before the slow imports
    modules = [import_module(name, "--import") for name in source.imports]
    trained = list(as_dict(config.get("policies")) or saved.policies)
    hints = Hints(
        policies=list(saved.policies),
        is_multi_agent=trained != ["default_policy"] and bool(saved.config),
        is_old_stack=not saved.is_new_stack,
    )
    environment = find_environment(config, source, modules, hints)
    mapping = _policy_map(saved, config, source, modules)
    if saved.is_new_stack:
        from visualizer.loading.new_stack import load_new_brains

        brains = load_new_brains(saved, config, environment, mapping, modules)
    else:
        from visualizer.loading.old_stack import load_old_brains

        brains = load_old_brains(saved, config, source.config, algorithm, mapping, modules)
    env = environment.open(None)
    check_patterns("--policy-map", list(source.policy_map), env.agents)
    for agent in env.agents:
        brains.check(env, agent, mapping.choose(agent, 0, env.agents))
    if saved.checkpoint.number is not None:
        source = replace(source, checkpoint=saved.checkpoint.number)
    horizon = _horizon(config)
    if environment.is_built_in and "horizon" in source.env_config:
        horizon = None
    return Setup(source, environment, brains, saved, mapping, algorithm, horizon, config)


def _random_setup(source: Source) -> Setup:
    modules = [import_module(name, "--import") for name in source.imports]
    config = config_for_play({}, source)
    if not (source.env or config.get("env")):
        raise UserError("Random play needs an env. Pass --env, such as --env cleanup.")
    brains = Brains(lambda env, _: RandomPolicy(env), lambda *_: None, lambda _: None, True)
    environment = find_environment(config, source, modules, Hints())
    return Setup(source, environment, brains, horizon=_horizon(config), config=config)


def _horizon(config: Mapping[str, Any]) -> int | None:
    horizon = config.get("horizon")
    if horizon is not None and not isinstance(horizon, int | float):
        raise UserError(f"The config's horizon is {horizon!r}. Give a whole number.")
    return int(horizon) if horizon and 0 < horizon < float("inf") else None  # -1 is "unset"


def _policy_map(
    saved: Saved, config: Mapping[str, Any], source: Source, modules: Sequence[ModuleType]
) -> PolicyMap:
    build = partial(PolicyMap, list(saved.policies), source.policy_map)
    stored = config.get("policy_mapping_fn")
    if not isinstance(stored, Stored) or len(saved.policies) == 1:
        return build()
    try:
        return build(revive(stored.fields.get("func", stored), modules))
    except UserError as error:
        return build(None, f"The run's mapping function cannot be used: {str(error).rstrip('.')}")

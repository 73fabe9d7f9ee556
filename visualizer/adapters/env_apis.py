"""An adapter for each API that an env may have. All give the same `EnvStep`."""

import re
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple, Self

import numpy as np
from gymnasium import Wrapper, spaces
from gymnasium.spaces import Tuple
from typing_extensions import override

from visualizer.adapters.suites import suite_of
from visualizer.adapters.wrappers import for_agent
from visualizer.core import SINGLE_AGENT, AgentId, AgentSpec, Groups, Space
from visualizer.errors import Flag, UserError
from visualizer.portable.envs.layers import declared, layers, reset, takes_seed
from visualizer.spaces.batches import first_action
from visualizer.spaces.foreign import as_gymnasium

ByAgent = Mapping[Any, Any]


class EnvStep(NamedTuple):
    """What one env returns from a reset or a step. `left` marks the agents that are done."""

    observations: ByAgent
    rewards: ByAgent
    left: ByAgent
    infos: ByAgent
    over: bool


class MultiAgentAdapter:
    """Adapts RLlib's MultiAgentEnv, in its current or older form. Other adapters derive from it."""

    _options: Mapping[str, Any] | None = None

    def __init__(self, env: Any) -> None:
        self.env = env
        self.stack = layers(env)
        # gymnasium's wrappers do not pass on what a multi-agent env says about its agents.
        self._declaring = [env, env.unwrapped] if isinstance(env, Wrapper) else [env]

    def resetting_with(self, options: Mapping[str, Any] | None) -> Self:
        """Give these options to each reset from now on, and return this adapter."""
        self._options = options
        return self

    def reset(self, seed: int) -> EnvStep:
        """Start an episode, seeding the env in whichever way it allows."""
        result = self._reset(seed)
        observations, infos = result if isinstance(result, tuple) else (result, {})
        _check_dicts(observations=observations, infos=(infos := _or_empty(infos)))
        return EnvStep(observations, {}, {}, infos, over=False)

    def step(self, actions: ByAgent) -> EnvStep:
        """Play the actions of the agents whose turn it is."""
        observations, rewards, *flags, infos = self.env.step(actions)
        # Plain dicts pass in any case, and calling the check would slow a small env down.
        if not type(observations) is type(rewards) is type(infos) is dict:
            _check_dicts(observations=observations, rewards=rewards)
            _check_dicts(infos=(infos := _or_empty(infos)))
        if not type(flags[0]) is type(flags[-1]) is dict:
            _check_dicts(terminations=flags[0], truncations=flags[-1])
        left = {key: True for flag in flags for key, value in flag.items() if value}
        if "__all__" in rewards:
            warnings.warn(
                'The env pays a reward to "__all__". As in RLlib, no agent gets it.', stacklevel=1
            )
            rewards = {agent: reward for agent, reward in rewards.items() if agent != "__all__"}
        return EnvStep(observations, rewards, left, infos, left.pop("__all__", False))

    def close(self) -> None:
        """Close the env, if it can be closed. Its episode is over, so a failure loses nothing."""
        try:
            if hasattr(self.env, "close"):
                self.env.close()
        except Exception as error:
            warnings.warn(f"The env's close() raised {error!r}.", stacklevel=1)

    def shares_layer_with(self, objects: Iterable[Any]) -> bool:
        """Tell whether the env, or one that it wraps, is among `objects`."""
        return not set(map(id, self.stack)).isdisjoint(map(id, objects))

    def agents(self) -> list[AgentId]:
        """Return the agents that the env declares before a reset, in a stable order."""
        listed = list(declared(self._declaring, "possible_agents") or ())
        unordered = declared(self._declaring, "_agent_ids")
        if not unordered or not set(listed) <= set(unordered):
            return listed
        # RLlib fills its lists of agents from the set _agent_ids, whose order differs between
        # processes.
        inner = list(declared(self.stack[1:], "possible_agents") or ())
        return inner if set(inner) >= set(unordered) else sorted(unordered, key=_natural)

    def agent_spec(self, agent: AgentId) -> AgentSpec:
        """Return what the env, or anything that it wraps, declares about `agent`."""
        meanings = declared(self.stack, "get_action_meanings")
        names = meanings() if meanings else for_agent(declared(self.stack, "action_names"), agent)
        action_space, (suite, game) = self._space("action", agent), suite_of(self.stack)
        # A wrapper may have changed the actions, which the suite's table then says nothing about.
        is_unchanged = game is not None and _has_same_actions(game, agent, action_space)
        names = suite.action_names(game) if names is None and is_unchanged else names
        idle = declared(self.stack, "idle_action", "noop_action")
        if not (isinstance(action_space, spaces.Dict) and set(idle or ()) == set(action_space)):
            idle = for_agent(idle, agent)
        if idle is None and suite.idle_name in (names or ()):
            idle = list(names or ()).index(suite.idle_name) + first_action(action_space)
        idle = suite.idle_action(game, agent) if idle is None and is_unchanged else idle
        return AgentSpec(
            observation_space=self._space("observation", agent),
            action_space=action_space,
            idle_action=idle,
            harmless_actions=for_agent(declared(self.stack, "harmless_actions"), agent),
            action_names=names,
            color=self.color(agent),
            observation_names=for_agent(declared(self.stack, "observation_names"), agent),
        )

    def roster(self) -> Iterable[AgentId]:
        """Return the agents that the env lists as present, as RLlib and PettingZoo ask it to."""
        listed = declared(self._declaring, "agents")
        return listed if isinstance(listed, list | tuple | set | dict) else ()

    def color(self, agent: AgentId) -> Any:
        """Return the colour in which the env draws `agent`, or None."""
        given = for_agent(declared(self.stack, "agent_colors"), agent)
        suite, game = suite_of(self.stack)
        return suite.color(game, agent) if given is None else given

    def _reset(self, seed: int) -> Any:
        return reset(self.stack, seed, self._options)

    def _space(self, what: str, agent: AgentId) -> Space | None:
        is_changed = getattr(self.env, "__dict__", {}).get(f"_{what}_space") is not None
        each = declared(self._declaring[: 1 if is_changed else 2], f"{what}_spaces")
        if isinstance(each, Mapping) and agent in each:
            return as_gymnasium(each[agent])
        getter = getattr(type(self.env), f"get_{what}_space", None)
        if getter and not getter.__module__.startswith("ray."):
            return as_gymnasium(getter(self.env, agent))
        space = as_gymnasium(getattr(self.env, f"{what}_space", None))
        if isinstance(space, spaces.Dict) and set(space.spaces) & {agent, *self.agents()}:
            return space.spaces.get(agent)  # type: ignore[call-overload,no-any-return]
        return space


class SingleAgentAdapter(MultiAgentAdapter):
    """Adapts a gymnasium env, or an env of the older gym."""

    @override
    def reset(self, seed: int) -> EnvStep:
        result = self._reset(seed)
        has_info = isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)
        space = self._space("observation", SINGLE_AGENT)
        if has_info and isinstance(space, spaces.Tuple) and not takes_seed(self.stack):
            # The observation of an older env may itself be a pair that ends in a dict.
            has_info = False
        observation, info = result if has_info else (result, {})
        return EnvStep({SINGLE_AGENT: observation}, {}, {}, {SINGLE_AGENT: info}, over=False)

    @override
    def step(self, actions: ByAgent) -> EnvStep:
        observation, reward, *flags, info = self.env.step(actions[SINGLE_AGENT])
        values = (observation, reward, any(flags), info)
        observations, rewards, left, infos = ({SINGLE_AGENT: value} for value in values)
        return EnvStep(observations, rewards, left, infos, any(flags))

    @override
    def agents(self) -> list[AgentId]:
        return [SINGLE_AGENT]


class TupleAdapter(MultiAgentAdapter):
    """Adapts several agents behind gymnasium's API, with one entry for each in every tuple."""

    @staticmethod
    def fits(env: Any) -> bool:
        """Tell whether the env's spaces are tuples of one length, and it pays as many rewards.

        If the spaces fit, this takes one step in the env.
        """
        observed, acted = (_each_space(env, what) for what in ("observation", "action"))
        if not 0 < len(observed) == len(acted):
            return False
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            reset(layers(env), 0)
            rewards = env.step(tuple(each.sample() for each in acted))[1]
            return bool(np.shape(rewards) == (len(acted),))
        return False

    @override
    def reset(self, seed: int) -> EnvStep:
        result = self._reset(seed)
        has_info = takes_seed(self.stack) and len(result) == 2 and isinstance(result[1], dict)
        observations, info = result if has_info else (result, {})
        return EnvStep(self._by_agent(observations), {}, {}, self._infos(info), over=False)

    @override
    def step(self, actions: ByAgent) -> EnvStep:
        with warnings.catch_warnings():  # gymnasium's checker expects a single reward.
            warnings.filterwarnings("ignore", ".*The reward returned by")
            observations, rewards, *flags, info = self.env.step(
                tuple(map(actions.get, self.agents()))
            )
        # The env expects an action from every agent until the end, so none leaves before that.
        over = bool(np.logical_or(flags[0], flags[-1]).all())
        observations, rewards = self._by_agent(observations), self._by_agent(rewards)
        return EnvStep(observations, rewards, {}, self._infos(info), over)

    @override
    def agents(self) -> list[AgentId]:
        return [f"agent-{index}" for index in range(len(_each_space(self.env, "action")))]

    @override
    def roster(self) -> Iterable[AgentId]:
        return self.agents()

    def _by_agent(self, values: Any) -> ByAgent:
        return dict(zip(self.agents(), values, strict=True))

    def _infos(self, info: Any) -> ByAgent:
        return self._by_agent(info) if isinstance(info, list | tuple) else {"__common__": info}

    @override
    def _space(self, what: str, agent: AgentId) -> Space | None:
        return as_gymnasium(self._by_agent(_each_space(self.env, what)).get(agent))


def _each_space(env: Any, what: str) -> list[Any]:
    """Return the parts of an env's Tuple space or list of spaces, and nothing for other spaces."""
    space = getattr(env, f"{what}_space", None)
    parts = space if isinstance(space, list) else getattr(space, "spaces", None)
    return list(parts) if isinstance(parts, list | tuple) else []


class ParallelAdapter(MultiAgentAdapter):
    """Adapts a PettingZoo parallel env."""

    @override
    def step(self, actions: ByAgent) -> EnvStep:
        return super().step(actions)._replace(over=not self.env.agents)

    def _space(self, what: str, agent: AgentId) -> Space | None:
        return as_gymnasium(getattr(self.env, f"{what}_space")(agent))


class AECAdapter(ParallelAdapter):
    """Adapts a PettingZoo AEC env. As in RLlib's wrapper, an agent is paid when its turn comes."""

    @override
    def reset(self, seed: int) -> EnvStep:
        self._reset(seed)
        return self._next_turn()

    @override
    def step(self, actions: ByAgent) -> EnvStep:
        self.env.step(actions[self.env.agent_selection])
        return self._next_turn()

    def _next_turn(self) -> EnvStep:
        observations, rewards, left, infos = {}, {}, {}, {}
        while self.env.agents:
            agent = self.env.agent_selection
            observations[agent], rewards[agent], *flags, infos[agent] = self.env.last()
            left[agent] = any(flags)
            if not left[agent]:
                break
            self.env.step(None)
        return EnvStep(observations, rewards, left, infos, over=not self.env.agents)


def adapt(env: Any, *, multi_agent: bool = False) -> MultiAgentAdapter:
    """Wrap `env` in the adapter for its API.

    If the env derives from none of the known classes, `multi_agent` says which API it has.
    """
    if not (hasattr(env, "reset") and hasattr(env, "step")):
        raise UserError(
            f"The env is a {type(env).__name__}, which has no reset() and step(). Pass "
            f"{Flag('env')} with a MultiAgentEnv, a PettingZoo env or a gymnasium env."
        )
    adapters = {
        "MultiAgentEnv": MultiAgentAdapter,
        "ParallelEnv": ParallelAdapter,
        "AECEnv": AECAdapter,
    }
    outer, inner = type(env).__mro__, type(getattr(env, "unwrapped", env)).__mro__
    for name in (cls.__name__ for cls in outer):
        if name in adapters:
            return adapters[name](env)
    wraps_many = any(cls.__name__ == "MultiAgentEnv" for cls in inner)
    has_many = multi_agent or wraps_many or hasattr(env, "possible_agents")
    return MultiAgentAdapter(env) if has_many else SingleAgentAdapter(env)


def _has_same_actions(game: Any, agent: AgentId, outer: Space | None) -> bool:
    """Tell whether an inner env offers the discrete actions that its wrappers offer."""
    by_agent = getattr(game, "action_spaces", {})  # A wrapper may have renamed the agents.
    own = _each_space(game, "action") or [by_agent.get(agent) if by_agent else game.action_space]
    return isinstance(outer, spaces.Discrete) and outer in map(as_gymnasium, own)


def _or_empty(infos: Any) -> Any:
    return {} if infos is None or (type(infos) in (list, tuple) and not infos) else infos


def _check_dicts(**parts: Any) -> None:
    for what, value in parts.items():
        if type(value) is not dict and not isinstance(value, Mapping):
            raise UserError(
                f"The env gave a {type(value).__name__} where a multi-agent env gives a dict of "
                f"{what} by agent. Make it return such a dict, or check that {Flag('env')} names "
                "the env of this run."
            )


def _natural(agent: AgentId) -> list[Any]:
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", str(agent)))]


class MembersAdapter(MultiAgentAdapter):
    """Steps the env inside the wrapper.

    Attributes:
        groups: The wrapper's groups.
    """

    def __init__(self, wrapper: Any, inner: Any, groups: Groups) -> None:
        super().__init__(inner)
        self._grouped, self.groups = MultiAgentAdapter(wrapper), groups

    @override
    def step(self, actions: ByAgent) -> EnvStep:
        """Step the inner env. As under the wrapper, a member acts until its whole group is done."""
        step = super().step(actions)
        playing = (each for each in self.groups.values() if not all(map(step.left.get, each)))
        staying = {member for members in playing for member in members}
        return step._replace(left={a: left for a, left in step.left.items() if a not in staying})

    @override
    def agents(self) -> list[AgentId]:
        members = (member for members in self.groups.values() for member in members)
        return list(dict.fromkeys([*members, *super().agents()]))

    @override
    def _space(self, what: str, agent: AgentId) -> Space | None:
        for group, members in self.groups.items():
            joint = getattr(self._grouped.agent_spec(group), f"{what}_space")
            if agent in members and isinstance(joint, Tuple) and len(joint) == len(members):
                return joint[members.index(agent)]
        return super()._space(what, agent)

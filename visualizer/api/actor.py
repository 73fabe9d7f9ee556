"""One trained agent, for a loop that the user writes."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from visualizer.core import (
    SINGLE_AGENT,
    AgentId,
    Array,
    DeclaredEnv,
    EnvSpec,
    Space,
)
from visualizer.errors import UserError, listed
from visualizer.loading.run import LoadedRun
from visualizer.options.playing import PlayOptions
from visualizer.policies.episode_view import lone_step
from visualizer.portable.guard.places import Rules
from visualizer.portable.inexact import refuse_inexact
from visualizer.portable.randomness import IsolatedRandomState
from visualizer.spaces.foreign import as_gymnasium
from visualizer.system.randomness import stable_hash
from visualizer.system.tuning import one_thread
from visualizer.user_code.guarded_call import guarded


@dataclass(frozen=True)
class Decision:
    """What an actor does with one observation.

    Attributes:
        action: What to hand to the env, already unsquashed or clipped.
        probabilities: The probability of each action, if the space is Discrete and the policy gives
            them.
        value: The critic's estimate, or the highest Q value, if the checkpoint has either.
        policy: The id of the policy that chose.
    """

    action: Any
    probabilities: Array | None
    value: float | None
    policy: str


class Actor:
    """An agent with its own connectors, filter, LSTM state and previous action and reward.

    `Run.actor` makes it. Use one actor for each agent, and call `reset` between episodes.

    Attributes:
        agent: The agent's id.
    """

    def __init__(
        self,
        run: LoadedRun,
        rules: Rules,
        agent: AgentId | None,
        options: PlayOptions,
        observation_space: Space | None = None,
        action_space: Space | None = None,
    ) -> None:
        env = run.env_spec()
        self.agent = _find_agent(agent, env)
        env = _with_agent(env, self.agent, observation_space, action_space)
        source = (
            run.policies.for_actor(env, self.agent, options.seed) if run.policies else run.source
        )
        self._policy, self._is_plain = source.policy(env, options), source.is_thread_safe
        self._code, self._rules = run.code, rules
        if run.policies and run.policies.may_join_agents(env):
            refuse_inexact(
                "The run has a connector or a multi-module that may combine several agents, and "
                "an actor shows it only one.",
                "Use rollout() instead.",
            )
        self._start(options.seed)

    def act(
        self, observation: Any, reward: float = 0.0, info: Mapping[str, Any] | None = None
    ) -> Decision:
        """Choose the agent's next action.

        Args:
            observation: The observation as the env gave it.
            reward: All that the env has paid this agent since its last action.
            info: What the env gave with the observation, for connectors that read it.
        """
        step = lone_step(self._time, self.agent, observation, reward, info)
        decision = self._call(self._policy.act, step, self._state)[self.agent]
        self._time += 1
        probabilities, value = decision.probabilities, decision.value
        return Decision(
            decision.action[0],
            None if probabilities is None else probabilities[0],
            None if value is None else float(value[0]),
            decision.policy[0],
        )

    def reset(self, seed: int | None = None) -> None:
        """Start a new episode.

        Args:
            seed: The episode's seed. By default it is the seed of the last episode plus one.
        """
        self._start(self._seed + (self._time > 0) if seed is None else PlayOptions(seed=seed).seed)

    def __repr__(self) -> str:
        return f"<Actor {self.agent!r}, seed {self._seed}, step {self._time}>"

    def _start(self, seed: int) -> None:
        self._code.activate()
        self._seed, self._time = seed, 0
        self._random_state = IsolatedRandomState(stable_hash("chunk", seed))
        self._state = self._call(self._policy.initial_state, [seed], np.ones(1, bool))

    def _call(self, method: Callable[..., Any], *arguments: Any) -> Any:
        """Call the policy. If it has code of the user's, that is guarded."""

        def call() -> Any:
            with nullcontext() if self._is_plain else self._random_state, one_thread():
                return method(*arguments)

        return call() if self._is_plain else guarded(self._rules, call)


def _find_agent(given: AgentId | None, env: EnvSpec) -> AgentId:
    """Return the agent's id with the type that the env gives it, although `Run.agents` has text."""
    agents = env.agents
    if given is None and len(agents) <= 1:
        return agents[0] if agents else SINGLE_AGENT
    if given in agents:
        return given
    if same := [agent for agent in agents if str(agent) == str(given)]:
        return same[0]
    if agents:
        raise UserError(f"There is no agent {given!r}. Give one of: {listed(agents)}.")
    return given


def _with_agent(env: EnvSpec, agent: AgentId, observations: Any, actions: Any) -> EnvSpec:
    """Return a spec of the env that declares `agent`, with any spaces that the user gave."""
    given = {"observation_space": observations, "action_space": actions}
    spaces: dict[str, Any] = {k: as_gymnasium(v) for k, v in given.items() if v is not None}
    if agent in env.agents and not spaces:
        return env
    specs = {each: env.agent_spec(each) for each in env.agents}
    specs[agent] = replace(env.agent_spec(agent), **spaces)
    return DeclaredEnv(specs, env.is_single_agent, env.example)

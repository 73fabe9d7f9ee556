"""Random play."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete

from visualizer.config import PlayOptions
from visualizer.core import AgentId, Array, Decision, Decisions, EnvSpec, Mask, Space, Step
from visualizer.errors import UserError
from visualizer.randomness import RandomStreams
from visualizer.spaces import leaves, map_leaves, to_column


@dataclass(frozen=True)
class RandomPlay:
    """The `PolicySource` of a run with no checkpoint."""

    is_thread_safe: bool = True

    def policy(self, env: EnvSpec, options: PlayOptions) -> "RandomPolicy":
        """Return the policy that plays every agent of `env`."""
        return RandomPolicy(env)

    def mode(self, options: PlayOptions) -> str:
        """Return "random", whatever the options."""
        return "random"

    def policy_name(self, agent: AgentId, seed: int, agents: Sequence[AgentId]) -> str:
        """Return "random", for every agent."""
        return "random"

    def action_space(self, agent: AgentId, agents: Sequence[AgentId]) -> None:
        """Return None: only the env knows it."""


@dataclass(frozen=True)
class RandomPolicy:
    """A `Policy` that draws uniformly from each agent's action space."""

    env: EnvSpec

    def initial_state(self, seeds: Sequence[int], explain: Mask | None = None) -> RandomStreams:
        """Return the episodes' random streams."""
        return RandomStreams(seeds, "policy")

    def act(self, step: Step, state: RandomStreams) -> Decisions:
        """Draw an action for every agent that acts in `step`."""
        names = np.full(len(step.done), "random", object)
        return {
            agent: Decision(
                random_actions(self.env.agent_spec(agent).action_space, state, agent, step.time),
                names,
            )
            for agent, agent_step in step.agents.items()
            if agent_step.acts.any()
        }


def random_actions(space: Space | None, streams: RandomStreams, agent: AgentId, time: int) -> Array:
    """A column of actions, uniform over `space`."""
    if space is None:
        raise UserError(
            f"The env declares no action space for agent {agent!r}, so it cannot act at random. "
            "Give the env an `action_space` or `action_spaces`."
        )
    sizes = [int(np.prod(leaf.shape or ())) for leaf in leaves(space)]
    uniform = streams.uniform(agent, time, sum(sizes))
    parts = iter(np.split(uniform, np.cumsum(sizes)[:-1], axis=1))
    batch = map_leaves(lambda leaf: _spread(leaf, next(parts).reshape(-1, *leaf.shape)), space)
    return to_column(space, batch, len(uniform))


def _spread(leaf: Space, uniform: Array) -> Array:
    if isinstance(leaf, Discrete):
        action = leaf.start + np.floor(uniform * leaf.n)
    elif isinstance(leaf, MultiDiscrete):
        action = leaf.start + np.floor(uniform * leaf.nvec)
    elif isinstance(leaf, MultiBinary):
        action = np.floor(uniform * 2)
    elif isinstance(leaf, Box) and leaf.is_bounded():
        span = leaf.high.astype(float) - leaf.low
        whole = leaf.low.dtype.kind != "f"
        action = leaf.low + (np.floor(uniform * (span + 1)) if whole else uniform * span)
    else:
        raise UserError(
            f"There is no uniform action in {leaf}. Give the env's action space finite bounds, "
            "or use idle stand-ins."
        )
    return np.asarray(action, leaf.dtype)

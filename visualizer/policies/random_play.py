"""The legal actions that an env announces, and play at random among them."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete
from typing_extensions import override

from visualizer.core import (
    MASK_KEY,
    AgentDecision,
    AgentId,
    AgentStep,
    Array,
    Decisions,
    EnvSpec,
    Mask,
    Space,
    Step,
)
from visualizer.errors import UserError
from visualizer.options.playing import PlayOptions
from visualizer.policies.source import ScriptedSource
from visualizer.spaces.batches import choices, leaves, map_leaves, to_column
from visualizer.system.randomness import RandomStreams


@dataclass(frozen=True)
class RandomPlay(ScriptedSource):
    """The source of a run with no checkpoint. Unlike a stand-in, it takes harmful actions too."""

    label: str = "random"

    @override
    def policy(self, env: EnvSpec, options: PlayOptions) -> "RandomPolicy":
        return RandomPolicy(env)


@dataclass(frozen=True)
class RandomPolicy:
    """A `Policy` that draws uniformly from each agent's legal actions."""

    env: EnvSpec

    def initial_state(self, seeds: Sequence[int], explain: Mask | None = None) -> RandomStreams:
        """Return the episodes' random streams."""
        return RandomStreams(seeds, "policy")

    def act(self, step: Step, state: RandomStreams) -> Decisions:
        """Draw an action for every agent that acts in `step`."""
        names = np.full(len(step.done), "random", object)
        decisions = {}
        for agent, agent_step in step.agents.items():
            if agent_step.acts.any():
                space = self.env.agent_spec(agent).action_space
                decisions[agent] = AgentDecision(random_actions(space, state, agent, step), names)
        return decisions


def random_actions(
    space: Space | None,
    streams: RandomStreams,
    agent: AgentId,
    step: Step,
    preferred: Sequence[int] | None = None,
) -> Array:
    """Return a column of actions, uniform over those that the env's action mask allows.

    If some of the `preferred` actions are allowed, one of those is taken.
    """
    if space is None:
        raise UserError(
            f"The env declares no action space for agent {agent!r}, so it cannot act at random. "
            "Give the env an `action_space` or `action_spaces`."
        )
    legal = legal_actions(agent, step.agents[agent], space) if agent in step.agents else None
    uniform = streams.uniform(agent, step.time, 1 if preferred else draws_for(space))
    if legal is None and preferred:
        return np.asarray(np.take(preferred, (uniform[:, 0] * len(preferred)).astype(int)))
    if legal is None:
        return to_column(space, uniform_actions(space, uniform), len(uniform))
    start = getattr(space, "start", 0)
    if preferred:
        both = legal & np.isin(np.arange(legal.shape[1]) + start, preferred)
        legal = np.where(both.any(axis=1, keepdims=True), both, legal)
    parts = _split(legal, choices(space))
    picks = np.stack([_pick(part, draw) for part, draw in zip(parts, uniform.T, strict=True)], 1)
    return np.asarray(start + picks.reshape(-1, *(space.shape or ())), space.dtype)


def draws_for(space: Space) -> int:
    """Return how many uniform numbers one random action takes."""
    return sum(math.prod(leaf.shape or ()) for leaf in leaves(space))


def uniform_actions(space: Space, uniform: Array) -> Any:
    """Spread `uniform` [rows, draws] over the whole of `space`, and return the batch."""
    parts = _split(uniform, map(draws_for, leaves(space)))
    return map_leaves(lambda leaf: _spread(leaf, next(parts).reshape(-1, *leaf.shape)), space)


def _split(rows: Array, widths: Iterable[int]) -> Iterator[Array]:
    """Yield parts of these widths from each row. NumPy's `split` is far slower."""
    return (rows[:, start:stop] for start, stop in pairwise(accumulate(widths, initial=0)))


def _pick(legal: Mask, uniform: Array) -> Array:
    """Pick one legal index in each row. A row with no legal index picks among all of them."""
    counts = (legal | ~legal.any(axis=1, keepdims=True)).cumsum(axis=1)
    return np.asarray((counts <= np.floor(uniform * counts[:, -1])[:, None]).sum(axis=1))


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


def legal_actions(agent: AgentId, agent_step: AgentStep, space: Space) -> Mask | None:
    """Return [B, choices] flags for the legal actions, or None if no lane has a mask.

    For a MultiDiscrete space, the choices of its parts follow one another.
    """
    if agent_step.raw_info is None:  # The built-in games have no masks.
        return None
    legal, width = None, sum(choices(space))
    seen, keys = agent_step.observation, agent_step.observation.dtype.names or ()
    for lane in agent_step.acts.nonzero()[0].tolist():
        mask = seen[MASK_KEY][lane] if MASK_KEY in keys else _find(seen[lane])
        if (mask := _find(agent_step.raw_info[lane]) if mask is None else mask) is None:
            continue
        parts = mask if isinstance(mask, list | tuple) else [mask]
        flags = np.concatenate([np.ravel(part) for part in parts]) > 0
        if not isinstance(space, Discrete | MultiDiscrete) or len(flags) != width:
            raise UserError(
                f"The {MASK_KEY} of agent {agent!r} has {len(flags)} values, which do not fit its "
                f"action space {space}, so random play cannot keep to it. Give it one value for "
                "each choice of a Discrete or MultiDiscrete space, or use idle stand-ins."
            )
        legal = np.ones((len(agent_step.acts), width), bool) if legal is None else legal
        legal[lane] = flags
    return legal


def _find(value: Any) -> Any:
    if not isinstance(value, Mapping):
        return None
    if MASK_KEY in value:
        return value[MASK_KEY]
    return next((mask for part in value.values() if (mask := _find(part)) is not None), None)

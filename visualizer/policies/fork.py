"""Continuations of one episode, in each of which an agent is made to take some action."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from visualizer.core import AgentId, Array, BatchEnv, Decisions, Mask, Policy, Step
from visualizer.episodes.fingerprints import lane_checksum
from visualizer.errors import UserError
from visualizer.system.randomness import ForkedSeed, stable_hash


@dataclass(frozen=True, eq=False)
class Opening:
    """An episode up to one decision.

    Attributes:
        agent: The agent that decides.
        actions: For each step up to that decision's, each agent's action as a column of one row.
        checksum: The checksum of the step on which the agent decides.
    """

    agent: AgentId
    actions: Sequence[Mapping[AgentId, Array]]
    checksum: int

    @property
    def step(self) -> int:
        """The step of the decision."""
        return len(self.actions) - 1


class Fork(NamedTuple):
    """An opening, and the action to take at its end, as a column of one row."""

    opening: Opening
    action: Array


class ForkedEnv:
    """An env that draws afresh from the step of a fork on, so that no action has hindsight."""

    def __init__(self, env: BatchEnv, step: int, continuations: Sequence[int]) -> None:
        """Lanes with the same number in `continuations` get the same random numbers."""
        self._env, self._fork, self._continuations = env, step, continuations

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)

    def reset(self, seeds: Sequence[int]) -> Step:
        """Start the opening in each lane."""
        pairs = zip(seeds, self._continuations, strict=True)
        self._time, self._later = 0, [stable_hash("env", seed, number) for seed, number in pairs]
        return self._env.reset(seeds)

    def step(self, actions: Mapping[AgentId, Array]) -> Step:
        """Advance every lane."""
        if self._time == self._fork:
            self._env.redraw(self._later)
        self._time += 1
        return self._env.step(actions)


class ForkedPolicy:
    """Repeats an opening in all lanes, forces each lane's action, and lets `inner` play on.

    The opening's actions are forced too, since a batch may round otherwise than a single episode.
    """

    def __init__(self, inner: Policy, forks: Sequence[Fork], continuations: Sequence[int]) -> None:
        """Lanes with the same number in `continuations` get the same random numbers."""
        self._inner, self._opening, self._continuations = inner, forks[0].opening, continuations
        self._forced = np.concatenate([each.action for each in forks])
        self._is_other = np.array([repr(each.action) != repr(self._taken) for each in forks])

    @property
    def _taken(self) -> Array:
        return self._opening.actions[-1][self._opening.agent]

    def initial_state(self, seeds: Sequence[int], explain: Mask | None = None) -> Any:
        """Return the state of `inner`, whose random numbers change after the opening."""
        pairs = zip(seeds, self._continuations, strict=True)
        forked = [ForkedSeed.of(seed, self._opening.step, number) for seed, number in pairs]
        return self._inner.initial_state(forked, explain)

    def act(self, step: Step, state: Any) -> Decisions:
        """Let `inner` decide, and replace its actions during the opening."""
        opening, lanes = self._opening, len(step.done)
        if step.time == opening.step + 1:
            step = replace(step, overridden={opening.agent: (self._is_other, self._forced)})
        decisions = self._inner.act(step, state)
        if step.time > opening.step:
            return decisions
        actions = {a: each.repeat(lanes, axis=0) for a, each in opening.actions[step.time].items()}
        if step.time == opening.step:
            if any(lane_checksum(step, lane) != opening.checksum for lane in range(lanes)):
                raise UserError(
                    f"The same seed and actions led to another position at step {step.time}. The "
                    "env has randomness that its seed does not set, so nothing can be tried out."
                )
            actions[opening.agent] = self._forced
        return {
            agent: replace(each, action=actions.get(agent, each.action))
            for agent, each in decisions.items()
        }

"""Step our env with RLlib's actions, and compare all that it gives."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
import tree

from visualizer.adapters.factory import EnvFactory
from visualizer.adapters.vector_env import VectorEnv
from visualizer.core import AgentId, Array, BatchEnv, Groups, Step
from visualizer.rllib.comparison import EnvDifference
from visualizer.rllib.comparison.judge import JudgedEpisode, JudgedStep
from visualizer.spaces.batches import objects

_TOLERANCE = 1e-5  # The built-in games, and some wrappers, round to 32 bits at other places.


@dataclass(frozen=True)
class EnvComparison:
    """Our env, with all that decides how it is played.

    Attributes:
        factory: The env.
        groups: The groups whose members are its agents.
        horizon: The number of steps after which we end an episode.
        is_series: Whether we play all episodes in one copy.
        is_batched: Whether we play several episodes at once.
    """

    factory: EnvFactory
    groups: Groups
    horizon: int | None
    is_series: bool
    is_batched: bool

    def first_difference(self, judged: Sequence[JudgedEpisode]) -> EnvDifference | None:
        """Return the earliest difference, by episode and then by step, or None."""
        numbers = list(range(len(judged)))
        batches = [numbers] if self.is_batched and not self.is_series else [[k] for k in numbers]
        found: list[EnvDifference] = []
        with closing(self.factory.open(self.horizon, keeps_copies=self.is_series)) as env:
            if isinstance(env, VectorEnv):
                env.made_with = judged[0].seed  # A constructor may draw random numbers.
            for batch in batches:
                found = found or list(self._differences(env, {k: judged[k] for k in batch}))
        return min(found, default=None)

    def _differences(
        self, env: BatchEnv, judged: dict[int, JudgedEpisode]
    ) -> Iterator[EnvDifference]:
        """Yield the differences of the first step that has any."""
        step = env.reset([each.seed for each in judged.values()])
        for time in range(last := max(len(each.steps) for each in judged.values())):
            now = [each.steps[min(time, len(each.steps) - 1)] for each in judged.values()]
            found = [
                EnvDifference(number, time, what, _text(ours), _text(theirs))
                for lane, (number, each) in enumerate(judged.items())
                if time < len(each.steps)
                for what, ours, theirs in self._pairs(env, step, lane, now[lane])
                if not is_same(ours, theirs)
            ]
            yield from found[:1]
            if found or time == last - 1:
                return
            step = env.step(_columns(now, is_own_env=isinstance(env, VectorEnv)))

    def _pairs(
        self, env: BatchEnv, step: Step, lane: int, theirs: JudgedStep
    ) -> Iterator[tuple[str, Any, Any]]:
        is_end = bool(step.done[lane]) or step.time == self.horizon
        yield "whether the episode has ended", is_end, theirs.is_end
        rewards = {agent: each.reward[lane] for agent, each in step.agents.items()}
        members = {member for each in self.groups.values() for member in each}
        singles = {a: [a] for a in {**rewards, **theirs.rewards} if a not in members}
        for name, agents in {**singles, **self.groups}.items():
            sums = (
                sum(np.sum(each.get(a, 0.0)) for a in agents) for each in (rewards, theirs.rewards)
            )
            yield f"the reward of {name}", *sums  # type: ignore[misc]
        if is_end or theirs.is_end:
            return
        acting = [agent for agent, each in step.agents.items() if each.acts[lane]]
        yield "the agents that act", sorted(map(str, acting)), sorted(map(str, theirs.actions))
        for agent in (agent for agent in acting if agent in theirs.observations):
            observation = step.agents[agent].observation_in(lane)
            yield f"the observation of {agent}", observation, theirs.observations[agent]
        if isinstance(env, VectorEnv):  # The built-in games do not depend on the order.
            orders = (list(map(str, each)) for each in (env.acting_in(lane), theirs.actions))
            yield "the order of the action dict", *orders  # type: ignore[misc]


def _columns(steps: Sequence[JudgedStep], *, is_own_env: bool) -> dict[AgentId, Array]:
    """Return RLlib's actions as a batch takes them. A lane in which an agent rests gets any."""
    some = {agent: action for each in steps for agent, action in each.actions.items()}
    stack = objects if is_own_env else np.array
    return {a: stack([each.actions.get(a, other) for each in steps]) for a, other in some.items()}


def is_same(ours: Any, theirs: Any) -> bool:
    """Tell whether two values have the same numbers and texts, however they are nested."""
    leaves = [[np.ravel(leaf) for leaf in tree.flatten(each)] for each in (ours, theirs)]
    # The host sends any other object as text, which may hold its address.
    if any(each.dtype.hasobject for each in leaves[0]):
        return True
    if any(leaf.dtype.kind in "USO" for each in leaves for leaf in each):
        return [leaf.tolist() for leaf in leaves[0]] == [leaf.tolist() for leaf in leaves[1]]
    first, second = (np.concatenate([[], *each]) for each in leaves)
    return first.shape == second.shape and np.allclose(
        first, second, _TOLERANCE, _TOLERANCE, equal_nan=True
    )


def _text(value: Any) -> str:
    with np.printoptions(threshold=12, precision=4, legacy="1.25"):
        return " ".join(str(value).split())[:80]

"""Step our env with RLlib's actions, and compare all that it gives."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from visualizer.adapters.factory import EnvFactory
from visualizer.adapters.vector_env import VectorEnv
from visualizer.core import BatchEnv, Groups, Step
from visualizer.episodes.fingerprints import is_close
from visualizer.portable.state.fresh import start_anew
from visualizer.rllib.comparison import EnvDifference
from visualizer.rllib.comparison.judge import JudgedEpisode, JudgedStep
from visualizer.spaces.batches import objects


@dataclass(frozen=True)
class EnvComparison:
    """Our env, with all that decides how it is played.

    Attributes:
        factory: The env.
        groups: The groups whose members are its agents.
        horizon: The number of steps after which we end an episode.
    """

    factory: EnvFactory
    groups: Groups
    horizon: int | None

    def first_difference(self, judged: Sequence[JudgedEpisode]) -> EnvDifference | None:
        """Play the episodes in a plain loop, and return the earliest difference or None."""
        start_anew(clears_caches=True)
        with closing(self.factory.open(self.horizon, keeps_copies=True)) as env:
            return next(
                (d for each in enumerate(judged) for d in self._differences(env, *each)), None
            )

    def _differences(
        self, env: BatchEnv, number: int, judged: JudgedEpisode
    ) -> Iterator[EnvDifference]:
        step = env.reset([judged.seed])
        column = objects if isinstance(env, VectorEnv) else np.array
        for theirs in judged.steps:
            for what, *values in self._pairs(env, step, theirs):
                if not is_close(*values):
                    yield EnvDifference(number, step.time, what, *map(_text, values))
            if theirs is not judged.steps[-1]:
                step = env.step({agent: column([each]) for agent, each in theirs.actions.items()})

    def _pairs(
        self, env: BatchEnv, step: Step, theirs: JudgedStep
    ) -> Iterator[tuple[str, Any, Any]]:
        is_end = bool(step.done[0]) or step.time == self.horizon
        yield "whether the episode has ended", is_end, theirs.is_end
        rewards = {agent: each.reward[0] for agent, each in step.agents.items()}
        members = {member for each in self.groups.values() for member in each}
        singles = {a: [a] for a in {**rewards, **theirs.rewards} if a not in members}
        for name, agents in {**singles, **self.groups}.items():
            sums = (
                sum(np.sum(each.get(a, 0.0)) for a in agents) for each in (rewards, theirs.rewards)
            )
            yield f"the reward of {name}", *sums  # type: ignore[misc]
        if is_end or theirs.is_end:
            return
        acting = [agent for agent, each in step.agents.items() if each.acts[0]]
        yield "the agents that act", sorted(map(str, acting)), sorted(map(str, theirs.actions))
        for agent in (agent for agent in acting if agent in theirs.observations):
            observation = step.agents[agent].observation_in(0)
            yield f"the observation of {agent}", observation, theirs.observations[agent]
        if isinstance(env, VectorEnv):  # The built-in games do not depend on the order.
            orders = (list(map(str, each)) for each in (env.acting_in(0), theirs.actions))
            yield "the order of the action dict", *orders  # type: ignore[misc]


def _text(value: Any) -> str:
    with np.printoptions(threshold=12, precision=4, legacy="1.25"):
        return " ".join(str(value).split())[:80]

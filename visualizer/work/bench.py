"""Play many episodes for their totals alone."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

from visualizer.core import UserError
from visualizer.loading.setup import Setup
from visualizer.metrics import EpisodeTotals
from visualizer.work.chunks import Assignment, chunk_size, split
from visualizer.work.executors import Executor, Task, open_executor
from visualizer.work.options import Play
from visualizer.work.progress import Advance, progress_bar
from visualizer.work.session import Destination, Session, open_session


@dataclass(frozen=True)
class Bench:
    """Each chunk is saved as it ends, and is not played again on resuming."""

    executor: Executor
    session: Session
    advance: Advance

    def measure(
        self,
        name: str,
        setup: Setup,
        play: Play,
        count: int,
        assign: Callable[[int], Assignment],
        reduce: Callable[[EpisodeTotals], Any],
    ) -> list[Any]:
        """`reduce` of each of `count` episodes, in order. Its results must be JSON."""
        size, saved = chunk_size(setup, count, play.batch_size), self.session.journal
        keys = [f"{name}/{number}" for number in range(-(-count // size))]
        results = {key: saved[key] for key in keys if key in saved}
        self.advance(sum(map(len, results.values())))
        todo = (
            chunk
            for chunk in split(count, size, assign, play.mode(setup))
            if keys[chunk.number] not in results
        )
        task = Task(setup, todo, self.session.scratch, self.advance, in_order=False)
        with closing(self.executor.run(task)) as ended:
            for chunk, finished in ended:
                if len(finished) == len(chunk.lanes):
                    key = keys[chunk.number]
                    results[key] = [reduce(_finite(each.totals)) for each in finished]
                    self.session.note(**{key: results[key]})
        return [result for key in keys for result in results[key]]


def _finite(totals: EpisodeTotals) -> EpisodeTotals:
    """Further on, a NaN would pass for a metric that is undefined."""
    for agent in totals.agents:
        if not math.isfinite(agent.reward):
            raise UserError(
                f"The return of agent {agent.agent!r} is {agent.reward} with seed {totals.seed}, "
                "so no mean can be taken. Make the env give finite rewards."
            )
    return totals


@contextmanager
def open_bench(
    destination: Destination, description: dict[str, Any], play: Play, episodes: int
) -> Iterator[Bench]:
    with (
        open_executor(play.workers, play.ray_address) as executor,
        open_session(destination, description) as session,
        progress_bar(
            episodes, "episodes", shown=play.progress and not session.is_complete
        ) as advance,
    ):
        yield Bench(executor, session, advance)

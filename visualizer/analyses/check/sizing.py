"""How much a check plays, so that it takes about a minute."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from visualizer.analyses.analysis import Stage
from visualizer.analyses.check import CheckOptions
from visualizer.analyses.check.players import Cast
from visualizer.loading.plan import Condition

SECONDS, SCREENING = 35.0, 3  # SCREENING is the episodes that each constant action gets at first.
_LADDER = (200, 150, 100, 50, 30, 20, 10)  # Few steps, so that the same env gets the same number.
_FEWEST, _MOST_EARLIER, _MOST_AGENTS, _TIMED = 3, 3, 8, 32
# What is left out last comes first. The words are for saying that it was left out.
ROLES = {
    "own": "the last checkpoint",
    "random": "random play",
    "first": "the first checkpoint",
    "mode": "the other way of choosing actions",
    "earlier": "the checkpoints between",
    "constant": "constant actions",
    "without": "each agent acting at random",
}


class Task(NamedTuple):
    """One player of one trial. `which` is the checkpoint or the agent, if its role has several."""

    role: str
    cast: Cast
    which: str = ""

    def episodes(self, usual: int) -> int:
        """Return how many episodes it gets if time is short, and the main players get `usual`."""
        is_main = self.role not in ("earlier", "constant", "without")
        return usual if is_main else max(usual // 2, min(usual, _LADDER[-1]))

    @property
    def games(self) -> int:
        """How many conditions it takes."""
        return 1 if self.role == "own" else max(len(self.cast.sides), 1)


def tasks_for(casts: Sequence[Cast], since: dict[str, int]) -> tuple[list[Task], list[str]]:
    """Return all that is worth playing in the order of `ROLES`, and words for what is too much.

    `since` has, for each trial that was checked before, the checkpoint that was checked then.
    """
    tasks, left_out = [], []
    for cast in casts:
        tasks += [Task(role, cast) for role in ("own", "random", "constant")]
        tasks += [Task("mode", cast)] if cast.samples is not None else []
        numbers = _earlier(cast, since.get(cast.name, -1))
        tasks += [Task("earlier" if k else "first", cast, str(n)) for k, n in enumerate(numbers)]
        if len(cast.agents) > 1 and not cast.sides:
            tasks += [Task("without", cast, agent) for agent in cast.agents[:_MOST_AGENTS]]
            if len(cast.agents) > _MOST_AGENTS:
                left_out = [f"acting at random, all agents but the first {_MOST_AGENTS}"]
    return sorted(tasks, key=lambda each: list(ROLES).index(each.role)), left_out


def _earlier(cast: Cast, after: int) -> list[int]:
    """Return a few earlier checkpoints, spread evenly from the first."""
    if cast.origin is None or (last := cast.origin.checkpoint.location.number) is None:
        return []
    numbers = (each.number for each in cast.origin.trial.checkpoints)
    earlier = [each for each in numbers if each is not None and after < each < last]
    places = np.linspace(0, len(earlier), _MOST_EARLIER, endpoint=False).round().astype(int)
    return [earlier[k] for k in dict.fromkeys(places.tolist()) if k < len(earlier)]


def seconds_per_episode(stage: Stage[CheckOptions], condition: Condition) -> float:
    """Time one episode, and then a batch for as many steps as there is time for."""

    def timed(count: int, steps: int | None) -> tuple[float, int]:
        """A usual step is timed, since loading and compiling are done only once."""
        times: list[float] = []
        few = [replace(condition, episodes=range(count))]
        played = list(stage.preview(few, steps, lambda *_: times.append(time.perf_counter())))
        seconds = float(np.median(np.diff(times or [0], append=time.perf_counter()))) * len(times)
        return max(seconds, 1e-6) / count, max(played[0].steps, 1)

    alone, length = timed(1, None)
    steps = int(length * SECONDS / 5 / (_TIMED * alone))
    if steps >= length:
        return timed(_TIMED, None)[0]
    return min(alone, timed(_TIMED, steps)[0] * length / steps) if steps > 5 else alone


def fitted(tasks: Sequence[Task], seconds: float) -> tuple[list[Task], int, list[str]]:
    """Return the tasks that fit the time, their number of episodes, and what was left out."""
    kept, room = list(tasks), SECONDS / seconds

    def work(count: int) -> int:
        # Trials in one env share their baselines, unless each has opponents of its own.
        distinct = {
            (e.role, e.cast.env) if e.role in ("random", "constant") and not e.cast.sides else e: e
            for e in kept
        }
        to_ship = count
        return to_ship + sum(each.games * each.episodes(count) for each in distinct.values())

    left_out = []
    for role in reversed(list(ROLES)[2:]):
        if work(_LADDER[-1]) > room and any(each.role == role for each in kept):
            kept = [each for each in kept if each.role != role]
            left_out.append(ROLES[role])
    count = next((each for each in _LADDER if work(each) <= room), int(room / work(1)))
    return kept, max(count, _FEWEST), left_out[::-1]

"""The series of a whole episode, thinned out so that they take little memory and can be drawn."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from visualizer.core import Array
from visualizer.episodes.data import EpisodeData
from visualizer.episodes.series import RETURN as RETURN
from visualizer.episodes.series import Stretch, stretches
from visualizer.episodes.sights import is_mask

MOST_AGENTS, MOST_EVENTS = 8, 200
_BUCKETS, _MOST_NAMES_OF_A_KIND = 600, 64


class Event(NamedTuple):
    """An info whose text has changed."""

    time: int
    agent: str
    key: str
    text: str


class Curve:
    """The lowest and the highest value of a series in each of a fixed number of spans of time."""

    def __init__(self, steps: int) -> None:
        self._width = steps // _BUCKETS + 1
        self._ends = np.full((2, steps // self._width + 1), np.nan)

    def add(self, times: Array, values: Array) -> None:
        """Take some values. One that is not finite is left out."""
        finite = np.where(np.isfinite(values), values, np.nan).astype(float)
        np.fmin.at(self._ends[0], times // self._width, finite)
        np.fmax.at(self._ends[1], times // self._width, finite)

    def points(self) -> tuple[Array, Array]:
        """Return the times and values of a line that passes through all the extremes."""
        (known,) = np.nonzero(~np.isnan(self._ends[0]))
        if self._width == 1:
            return known, self._ends[0, known]
        return (known * self._width).repeat(2), self._ends[:, known].T.ravel()


class Overview:
    """The curves and events of an episode's first agents.

    Attributes:
        agents: The agents that have curves. "" stands for the infos that belong to no agent.
        curves: The curves by name and agent.
        events: The first events.
    """

    def __init__(self, episode: EpisodeData) -> None:
        self._steps = episode.totals.steps
        self.agents = [*list(episode.totals.returns)[:MOST_AGENTS], ""]
        self.curves: dict[str, dict[str, Curve]] = defaultdict(dict)
        self.events: list[Event] = []
        self._names: set[str] = set()
        self._kpis = {each.key for each in episode.totals.kpis}
        self._kinds = Counter[str]()
        self._last_texts: dict[tuple[str, str], tuple[int, str]] = {}
        for batch in with_returns(episode):
            rows = {each.agent: len(each.steps) for each in batch if each.name == "reward"}
            for stretch in (each for each in batch if each.agent in self.agents):
                if stretch.is_text:
                    self._add_texts(stretch, rows.get(stretch.agent, max(rows.values(), default=0)))
                else:
                    self._add_numbers(
                        _with_unpaid(stretch) if stretch.name == "reward" else stretch
                    )
            self.events = sorted(self.events)[:MOST_EVENTS]

    def chosen(self, count: int, hidden: Collection[str] = ()) -> tuple[list[str], int]:
        """Return at most `count` series that are worth drawing, and how many others are.

        The return comes first. Infos, observations and actions then take turns. A mask, a series
        that never changes, and one that is `hidden` are not worth drawing.
        """
        worthy = [n for n in self.curves if self._varies(n) and not (is_mask(n) or n in hidden)]
        worthy.sort(key=lambda name: name.removeprefix("info.") not in self._kpis)
        # The env's own numbers say more than observations that have no name.
        named = [n for n in worthy if not (self._kpis and re.fullmatch(r"observation[\d.]+", n))]
        kinds = ([n for n in named if n.startswith(k)] for k in ("info.", "obs", "action."))
        in_turn = [name for names in zip_longest(*kinds) for name in names if name]
        names = list(dict.fromkeys([RETURN, *in_turn, *worthy]))
        shown = [name for name in names[:count] if self.curves[name]]
        order = [RETURN, "reward", "info", "observation", "action"]
        shown.sort(key=lambda name: order.index(name.partition(".")[0]))
        return shown, len(names[count:]) + len(self._names - self.curves.keys())

    def range_of(self, name: str) -> tuple[float, float]:
        """Return the lowest and the highest value of a series."""
        values = np.concatenate([[], *(each.points()[1] for each in self.curves[name].values())])
        return (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)

    def _varies(self, name: str) -> bool:
        return any(len(np.unique(each.points()[1])) > 1 for each in self.curves[name].values())

    def _add_numbers(self, stretch: Stretch) -> None:
        name, kind = stretch.name, stretch.name.partition(".")[0]
        self._kinds[kind] += name not in self._names
        self._names.add(name)
        if name in self.curves or self._kinds[kind] <= _MOST_NAMES_OF_A_KIND:
            if stretch.agent not in self.curves[name]:
                self.curves[name][stretch.agent] = Curve(self._steps)
            self.curves[name][stretch.agent].add(stretch.times, stretch.values)

    def _add_texts(self, stretch: Stretch, rows: int) -> None:
        key, is_state = stretch.name.removeprefix("info."), 2 * len(stretch.steps) > rows
        for time, text in zip(stretch.times.tolist(), stretch.values.tolist(), strict=True):
            # A text that is given on most steps is a state, and an event only where it changes.
            if not is_state or self._last_texts.get((stretch.agent, key)) != (time - 1, text):
                self.events.append(Event(time, stretch.agent, key, text))
            self._last_texts[stretch.agent, key] = time, text


def _with_unpaid(rewards: Stretch) -> Stretch:
    """Give a reward of 0 to the steps in which an agent waits."""
    steps = np.arange(rewards.steps[0], rewards.steps[-1] + 1)
    values = np.zeros(len(steps))
    values[rewards.steps - steps[0]] = rewards.values
    return rewards._replace(steps=steps, values=values)


def with_returns(episode: EpisodeData) -> Iterator[list[Stretch]]:
    """Yield the series of each block, and with them each agent's return so far."""
    returns = dict.fromkeys(episode.totals.returns, 0.0)
    yield [Stretch(agent, RETURN, np.array([-1]), np.zeros(1)) for agent in returns]
    for block in episode.blocks():
        batch = [each for each in stretches(episode, block, finals=True) if len(each.steps)]
        for each in [each for each in batch if each.name == "reward"]:
            so_far = returns[each.agent] + each.values.cumsum()
            returns[each.agent] = float(so_far[-1])
            batch.append(each._replace(name=RETURN, values=so_far))
        yield batch

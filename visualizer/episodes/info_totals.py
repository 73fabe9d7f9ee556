"""The totals of the agents' infos, kept for all lanes at once."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain, groupby
from typing import Any

import numpy as np

from visualizer.core import AgentId, AgentStep, Array, Infos
from visualizer.episodes.data import AgentTotals, FlagTotals, InfoCourse, InfoTotals
from visualizer.infos import read

_NUMBERS_AT_ONCE = 2**14  # So many still fit into the processor's cache.
_INFOS_AT_ONCE = 256  # Until they are read, they hold all that the env has put into them.
_Column = tuple[dict[str, Array], str, Array]  # an agent's totals, a key, and [steps, lanes] values

# These numbers are kept for each info in each lane. Here they have their starting values.
_BLANK = np.array(
    [
        0,  # the sum
        *[np.nan] * 3,  # the last, the lowest and the highest value
        *[0] * 2,  # on how many steps it was given, and the last of those
        *[0] * 5,  # how often it was not 0, was not whole, rose, fell, and was above 0
    ]
)[:, None]


class RunningInfos:
    """Collects the agents' infos, and reduces many agents, keys and steps in each call of NumPy.

    Attributes:
        flags: For each agent, the keys of the infos that are true or false.
    """

    def __init__(self, lanes: int) -> None:
        self.flags: dict[AgentId, set[str]] = defaultdict(set)
        self._blank, self._lanes = _BLANK.repeat(lanes, axis=1), lanes
        self._pending: dict[AgentId, dict[int, Any]] = defaultdict(dict)  # by agent and step
        self._unread = 0  # how many of those are yet to be read
        # By agent and key, these are [the numbers of _BLANK, lanes].
        self._reduced: dict[AgentId, dict[str, Array]] = defaultdict(dict)

    def add(self, holders: Mapping[AgentId, AgentStep], step: int) -> None:
        """Take the infos of one step. They are sure to count once `reduce` is called.

        Those that are read already must have the same keys on all steps.
        """
        for agent, each in holders.items():
            self._pending[agent][step] = each.infos
            self._unread += type(each.infos) is not Infos
        if self._unread * self._lanes > _INFOS_AT_ONCE * len(self._pending):
            self.reduce()

    def add_track(self, agent: AgentId, infos: Mapping[str, Array], steps: Sequence[int]) -> None:
        """Take the values that an agent's infos had on these steps, in the only lane."""
        own = self._reduced[agent]
        self._continue([(own, k, v.astype(float)[:, None]) for k, v in infos.items()], steps)

    def reduce(self) -> None:
        """Add the steps that were taken since the last call to the totals."""
        pending, self._pending, self._unread = self._pending, defaultdict(dict), 0
        for steps, agents in groupby(pending, lambda agent: tuple(pending[agent])):
            self._continue([e for a in agents for e in self._columns(a, pending[a])], steps)

    def _continue(self, columns: Sequence[_Column], steps: Sequence[int]) -> None:
        size = max(_NUMBERS_AT_ONCE // (len(steps) * self._lanes), 1)
        for some in (columns[start : start + size] for start in range(0, len(columns), size)):
            earlier = np.concatenate([own.get(key, self._blank) for own, key, _ in some], axis=1)
            later = _continued(earlier, np.concatenate([e[-1] for e in some], axis=1), steps)
            by_key = later.reshape(len(later), len(some), -1).swapaxes(0, 1)
            for (own, key, _), reduced in zip(some, by_key, strict=True):
                own[key] = reduced

    def _columns(self, agent: AgentId, by_step: Mapping[int, Any]) -> list[_Column]:
        given, own = list(by_step.values()), self._reduced[agent]
        if isinstance(given[0], Infos):
            keys, table = given[0].keys, np.array([e.table for e in given]).swapaxes(0, 1)
        elif not any(kept := [*chain.from_iterable(given)]):
            return []
        else:
            infos = read(kept)
            keys, table = infos.keys, infos.table.reshape(-1, len(given), self._lanes)
            self.flags[agent] |= infos.flags
        return [(own, key, values) for key, values in zip(keys, table, strict=True)]

    def enter(self, totals: AgentTotals, agent: AgentId, lane: int, last_step: int) -> None:
        """Enter the infos of an agent in one lane, where it was present until `last_step`."""
        flags, steps = self.flags[agent], totals.actions
        for key, reduced in self._reduced[agent].items():
            total, last, low, high, given, given_at, *counts = reduced[:, lane].tolist()
            if not given:
                continue
            (nonzero, fractions, rises, falls, positive), is_at_end = counts, given_at == last_step
            totals.infos[key] = total
            totals.info_totals[key] = InfoTotals(total, total / given, last, low, high)
            totals.info_courses[key] = InfoCourse(
                int(given), int(nonzero), not fractions, rises > 0, falls > 0, is_at_end
            )
            if key in flags:  # A flag is false on the steps on which it is absent.
                last, low = last if is_at_end else 0.0, low if given >= steps else 0.0
                over_all = InfoTotals(total, total / max(steps, given), last, low, high)
                totals.flags[key] = FlagTotals(over_all, is_early=given > 1 or not is_at_end)
            if key == "tagged":
                totals.tagged = int(positive)


def _continued(earlier: Array, values: Array, steps: Sequence[int]) -> Array:
    """Return the numbers of `_BLANK` after more steps. `values` has a row for each step."""
    total, last, lowest, highest, count, given_at, *counts = earlier
    given = values == values
    zeroed = np.where(given, values, 0.0)
    # For each step, this is the row with the latest value so far. Row 0 is that of earlier steps.
    rows = np.zeros((len(steps) + 1, len(last)), int)
    np.maximum.accumulate(given * np.arange(1, len(rows))[:, None], out=rows[1:])
    latest = np.vstack([last, values])[rows, np.arange(len(last))]
    rises, falls = latest[1:] > latest[:-1], latest[1:] < latest[:-1]
    counted = np.array([zeroed != 0, zeroed != np.trunc(zeroed), rises, falls, zeroed > 0])
    return np.array(
        [
            # A running sum adds in the order of the steps, whatever the number of lanes.
            np.vstack([total, zeroed]).cumsum(axis=0)[-1],
            latest[-1],
            np.fmin(lowest, np.fmin.reduce(values)),
            np.fmax(highest, np.fmax.reduce(values)),
            count + given.sum(axis=0),
            np.where(rows[-1], np.array([0, *steps])[rows[-1]], given_at),
            *(counts + counted.sum(axis=1)),
        ]
    )

"""The totals of the agents' infos, kept for all lanes at once."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain, groupby
from typing import Any, NamedTuple

import numpy as np

from visualizer.core import AgentId, Array, Info, Infos
from visualizer.episodes.data import FlagTotals, InfoCourse, InfoTotals
from visualizer.infos import read

_NUMBERS_AT_ONCE = 2**14  # So many still fit into the processor's cache.
_INFOS_AT_ONCE = 256  # Until they are read, they hold all that the env has put into them.


class Reduced(NamedTuple):
    """One info in one lane, over the steps so far. The defaults hold before the first step."""

    sum: float = 0
    last: float = np.nan
    min: float = np.nan
    max: float = np.nan
    given: float = 0  # on how many steps
    given_at: float = 0  # the last of those
    nonzero: float = 0  # on how many steps it was not 0
    fractions: float = 0  # on how many it was not a whole number
    rises: float = 0  # on how many it was above its previous value
    falls: float = 0  # on how many it was below that
    positive: float = 0  # on how many it was above 0

    def totals(self) -> InfoTotals:
        """Return the totals over the steps in which it was given."""
        return InfoTotals(self.sum, self.sum / self.given, self.last, self.min, self.max)

    def course(self, last_step: int) -> InfoCourse:
        """Return how it went for an agent that was present until `last_step`."""
        shape = not self.fractions, self.rises > 0, self.falls > 0
        return InfoCourse(int(self.given), int(self.nonzero), *shape, self.given_at == last_step)

    def as_flag(self, steps: int, last_step: int) -> FlagTotals:
        """Return the totals of a flag, for an agent that took so many steps."""
        is_at_end, mean = self.given_at == last_step, self.sum / max(steps, self.given)
        last, lowest = self.last if is_at_end else 0.0, self.min if self.given >= steps else 0.0
        totals = InfoTotals(self.sum, mean, last, lowest, self.max)
        return FlagTotals(totals, is_early=self.given > 1 or not is_at_end)


_BLANK = np.array(Reduced())[:, None]


class RunningInfos:
    """Collects the agents' infos, and reduces many agents, keys and steps in each call of NumPy.

    Attributes:
        flags: For each agent, the keys of the infos that are true or false.
    """

    def __init__(self, lanes: int) -> None:
        self.flags: dict[AgentId, set[str]] = defaultdict(set)
        self._blank, self._lanes = _BLANK.repeat(lanes, axis=1), lanes
        self._pending: dict[AgentId, dict[int, Any]] = defaultdict(dict)  # by agent and step
        # By agent and key, these are [fields of Reduced, lanes].
        self._reduced: dict[AgentId, dict[str, Array]] = defaultdict(dict)

    def add(self, agent: AgentId, infos: Infos | Sequence[Info], step: int) -> None:
        """Take an agent's infos of one step. They are sure to count once `reduce` is called.

        Those that are read already must have the same keys on all steps.
        """
        if len(self._pending[agent]) * self._lanes >= _INFOS_AT_ONCE and type(infos) is not Infos:
            self.reduce()
        self._pending[agent][step] = infos

    def reduce(self) -> None:
        """Add the steps that were taken since the last call to the totals."""
        pending, self._pending = self._pending, defaultdict(dict)
        for steps, agents in groupby(pending, lambda agent: tuple(pending[agent])):
            columns = [each for agent in agents for each in self._columns(agent, pending[agent])]
            size = max(_NUMBERS_AT_ONCE // (len(steps) * self._lanes), 1)
            for some in (columns[start : start + size] for start in range(0, len(columns), size)):
                earlier = np.concatenate(
                    [own.get(key, self._blank) for own, key, _ in some], axis=1
                )
                values = np.concatenate([values for _, _, values in some], axis=1)
                later = _continued(earlier, values, steps)
                by_key = later.reshape(len(later), len(some), -1).swapaxes(0, 1)
                for (own, key, _), reduced in zip(some, by_key, strict=True):
                    own[key] = reduced

    def _columns(self, agent: AgentId, by_step: Mapping[int, Any]) -> list[tuple[Any, str, Array]]:
        """Return the agent's totals beside each of its keys and its values, as [steps, lanes]."""
        given, own = list(by_step.values()), self._reduced[agent]
        if isinstance(given[0], Infos):
            keys, table = given[0].keys, np.array([e.table for e in given]).swapaxes(0, 1)
        else:
            infos = read([*chain.from_iterable(given)])
            keys, table = infos.keys, infos.table.reshape(-1, len(given), self._lanes)
            self.flags[agent] |= infos.flags
        return [(own, key, values) for key, values in zip(keys, table, strict=True)]

    def in_lane(self, agent: AgentId, lane: int) -> dict[str, Reduced]:
        """Return each info that the env has given an agent in `lane`."""
        own = self._reduced[agent].items()
        found = ((key, Reduced._make(each[:, lane].tolist())) for key, each in own)
        return {key: each for key, each in found if each.given}


def _continued(earlier: Array, values: Array, steps: Sequence[int]) -> Array:
    """Return the fields of `Reduced` after more steps. `values` has a row for each step."""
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

"""The totals of an agent's infos, kept for all lanes at once."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from visualizer.core import Array, Info, Infos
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


class RunningInfos:
    """Collects an agent's infos, and reduces many keys and steps in each call of NumPy.

    Attributes:
        flags: The keys of those that are true or false.
    """

    def __init__(self, lanes: int) -> None:
        self.flags, self._lanes = set[str](), lanes
        self._pending: dict[int, Any] = {}  # by step
        self._reduced: dict[str, Array] = {}  # [fields of Reduced, lanes]

    def add(self, infos: Infos | Sequence[Info], step: int) -> None:
        """Take the infos of one step. They are sure to count once `reduce` has been called.

        Those that are read already must have the same keys on all steps.
        """
        self._pending[step] = infos
        if type(infos) is not Infos and len(self._pending) * self._lanes >= _INFOS_AT_ONCE:
            self.reduce()

    def reduce(self) -> None:
        """Add the steps that were taken since the last call to the totals."""
        if not self._pending:
            return
        steps, (keys, table) = list(self._pending), self._take_pending()
        blank = np.repeat(np.array(Reduced())[:, None], self._lanes, axis=1)
        size = max(_NUMBERS_AT_ONCE // (len(steps) * self._lanes), 1)
        for start in range(0, len(keys), size):
            some, values = keys[start : start + size], table[:, start : start + size]
            earlier = np.concatenate([self._reduced.get(key, blank) for key in some], axis=1)
            later = _continued(earlier, values.reshape(len(steps), -1), steps)
            by_key = later.reshape(len(later), len(some), -1).swapaxes(0, 1)
            self._reduced.update(zip(some, by_key, strict=True))

    def _take_pending(self) -> tuple[Sequence[str], Array]:
        """Return the keys that are pending, and their values as [steps, keys, lanes]."""
        pending, self._pending = list(self._pending.values()), {}
        if isinstance(pending[0], Infos):
            return pending[0].keys, np.array([each.table for each in pending])
        infos = read(list(chain.from_iterable(pending)))
        self.flags |= infos.flags
        return infos.keys, infos.table.reshape(-1, len(pending), self._lanes).swapaxes(0, 1)

    def in_lane(self, lane: int) -> dict[str, Reduced]:
        """Return each info that the env has given in `lane`."""
        found = ((key, Reduced(*each[:, lane].tolist())) for key, each in self._reduced.items())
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

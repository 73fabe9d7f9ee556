"""The totals of an agent's infos, kept for all lanes at once."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from visualizer.core import Array
from visualizer.episodes.data import FlagTotals, InfoCourse, InfoTotals

_NUMBERS_AT_ONCE = 2**14  # So many still fit into the processor's cache.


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
    """Collects an agent's infos, and reduces many keys and steps in each call of NumPy."""

    def __init__(self, lanes: int) -> None:
        self._lanes = lanes
        self._pending: dict[str, dict[int, Array]] = defaultdict(dict)  # by key and step
        self._reduced: dict[str, Array] = {}  # [fields of Reduced, lanes]

    def add(self, infos: Mapping[str, Array], step: int) -> None:
        """Take the infos of one step. They count once `reduce` has been called."""
        pending = self._pending
        for key, values in infos.items():
            pending[key][step] = values

    def reduce(self) -> None:
        """Add the steps that were taken since the last call to the totals."""
        pending, self._pending = self._pending, defaultdict(dict)
        blank = np.repeat(np.array(Reduced())[:, None], self._lanes, axis=1)
        together: dict[Sequence[int], list[str]] = defaultdict(list)
        for key, by_step in pending.items():
            together[tuple(by_step)].append(key)
            self._reduced.setdefault(key, blank)
        for steps, keys in together.items():
            size = max(_NUMBERS_AT_ONCE // (len(steps) * self._lanes), 1)
            for some in (keys[start : start + size] for start in range(0, len(keys), size)):
                values = np.concatenate([pending[key][step] for step in steps for key in some])
                earlier = np.concatenate([self._reduced[key] for key in some], axis=1)
                later = _continued(earlier, values.reshape(len(steps), -1), steps)
                by_key = later.reshape(len(later), len(some), -1).swapaxes(0, 1)
                self._reduced.update(zip(some, by_key, strict=True))

    def in_lane(self, lane: int) -> dict[str, Reduced]:
        """Return each info that the env has given in `lane`."""
        found = ((key, Reduced(*each[:, lane].tolist())) for key, each in self._reduced.items())
        return {key: each for key, each in found if each.given}


def _continued(earlier: Array, values: Array, steps: Sequence[int]) -> Array:
    """Return the fields of `Reduced` after more steps. `values` has a row for each step."""
    total, last, lowest, highest, count, given_at, nonzero, fractions, rises, falls = earlier
    given = values == values
    zeroed = np.where(given, values, 0.0)
    # For each step, this is the row with the latest value so far. Row 0 is that of earlier steps.
    rows = np.zeros((len(steps) + 1, len(last)), int)
    np.maximum.accumulate(given * np.arange(1, len(rows))[:, None], out=rows[1:])
    latest = np.vstack([last, values])[rows, np.arange(len(last))]
    return np.array(
        [
            # A running sum adds in the order of the steps, whatever the number of lanes.
            np.vstack([total, zeroed]).cumsum(axis=0)[-1],
            latest[-1],
            np.fmin(lowest, np.fmin.reduce(values)),
            np.fmax(highest, np.fmax.reduce(values)),
            count + given.sum(axis=0),
            np.where(rows[-1], np.array([0, *steps])[rows[-1]], given_at),
            nonzero + (zeroed != 0).sum(axis=0),
            fractions + (zeroed != np.trunc(zeroed)).sum(axis=0),
            rises + (latest[1:] > latest[:-1]).sum(axis=0),
            falls + (latest[1:] < latest[:-1]).sum(axis=0),
        ]
    )

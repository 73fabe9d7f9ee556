"""Test whether the payoffs of a game make it a social dilemma."""

from typing import Any

from visualizer.core import Array
from visualizer.stats.intervals import do_agree, mean_interval, without_rounding


def verdict(cooperating: Array, defecting: Array) -> dict[str, Any]:
    """Test the conditions for a social dilemma of Hughes et al. 2018.

    The payoffs have the shape [others cooperating, seeds]. Each condition is True, False, or None
    if its interval leaves it open.
    """
    found = {
        "cooperation_beats_defection": _exceeds(cooperating[-1], defecting[0]),
        "cooperation_beats_being_exploited": _exceeds(cooperating[-1], cooperating[0]),
        "fear": _exceeds(defecting[0], cooperating[0]),
        "greed": _exceeds(defecting[-1], cooperating[-1]),
    }
    first, second, *motives = found.values()
    has_motive = True if True in motives else None if None in motives else False
    conditions = (first, second, has_motive)
    return {
        "dilemma": False if False in conditions else None if None in conditions else True
    } | found


def _exceeds(first: Array, second: Array) -> bool | None:
    mean, low, high = mean_interval(
        differences := without_rounding(first - second, [first, second])
    )
    if len(differences) > 1 and do_agree(differences):  # The game has no noise to speak of.
        low = high = mean
    return True if low > 0 else False if high <= 0 else None

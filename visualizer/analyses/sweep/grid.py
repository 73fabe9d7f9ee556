"""Find the keys of an env grid that the env does not seem to read."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any

from visualizer.episodes.repeats import Fingerprints


def idle_keys(
    cells: Sequence[Mapping[str, Any]], played: Collection[Mapping[int, Fingerprints]]
) -> Iterator[str]:
    """Yield each key whose values all gave the same episodes.

    Args:
        cells: The settings of each env of the grid.
        played: For each checkpoint, the fingerprints of its episodes by cell.
    """
    for key in cells[0]:
        rest = [{**each, key: None} for each in cells]
        pairs = [(i, j) for i, j in combinations(range(len(cells)), 2) if rest[i] == rest[j]]
        compared = [(own[i], own[j]) for own in played for i, j in pairs if {i, j} <= own.keys()]
        if compared and all(first == second and None not in first for first, second in compared):
            yield key

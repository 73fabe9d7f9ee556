"""The envs of a grid: their names, and the keys that the env does not seem to read."""

import json
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import combinations
from typing import Any

from visualizer.episodes.fingerprints import Fingerprints
from visualizer.errors import Flag, UserError
from visualizer.options.declaration import as_json
from visualizer.system.secrets import Cleaner


def as_cell(value: Any) -> Any:
    """Return a setting as a table holds it."""
    is_plain = isinstance(value := as_json(value), str | int | float)
    return value if is_plain else json.dumps(value, ensure_ascii=False)


def cell_words(cell: Mapping[str, Any]) -> list[str]:
    """Return KEY=VALUE for each setting of one env."""
    return [f"{key}={as_cell(value)}" for key, value in cell.items()]


@contextmanager
def naming_cell(cell: Mapping[str, Any]) -> Iterator[None]:
    """Add to a refusal which env of the grid it is about."""
    try:
        yield
    except UserError as error:
        if not cell:
            raise
        raise UserError(
            f"With {json.dumps(Cleaner().setting(as_json(cell)))} of {Flag('env_grid')}: {error}"
        ) from error


def warn_of_idle_keys(
    cells: Sequence[Mapping[str, Any]], played: Collection[Mapping[int, Fingerprints]]
) -> None:
    """Warn of each key whose values all gave the same episodes.

    Args:
        cells: The settings of each env of the grid.
        played: For each checkpoint or entrant, the fingerprints of its episodes by cell.
    """
    for key in cells[0]:
        rest = [{**each, key: None} for each in cells]
        pairs = [(i, j) for i, j in combinations(range(len(cells)), 2) if rest[i] == rest[j]]
        compared = [(own[i], own[j]) for own in played for i, j in pairs if {i, j} <= own.keys()]
        if compared and all(first == second and None not in first for first, second in compared):
            warnings.warn(
                f"The key {key!r} of {Flag('env_grid').name} changed nothing in any episode. Check "
                "that the env reads a setting of that name.",
                stacklevel=2,
            )

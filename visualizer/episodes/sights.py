"""What the agents saw at each step, in the forms that can be drawn: images, boards and places."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from visualizer.core import Array
from visualizer.episodes.data import GRID, INFO, Appearance, Block, EpisodeData, Track

_CELL = re.compile(r"\[\d+(, \d+)+\]$")
_MASK = re.compile(r"(^|\.)(action_masks?|legal_actions|avail(able)?_actions|valid_actions)(\W|$)")
_PLACE = re.compile(r"(^|\.)((pos|position|loc|location)[._\[]([01xy])\]?|([xy]))$", re.IGNORECASE)
_FEWEST_BITS, _WIDEST_BITS = 8, 13


class Sight(NamedTuple):
    """One agent's view of one thing."""

    agent: str
    kind: str  # "image", "board", "bits" or "place"
    name: str  # of the part of the observation, if it has several
    values: Array  # an image, [channels, rows, columns], or x and y


def is_mask(name: str) -> bool:
    """Tell whether an observed number says which actions are allowed."""
    return bool(_MASK.search(name))


def is_place(name: str) -> bool:
    """Tell whether an info or an observed number is, by its name, an x or a y."""
    return bool(_PLACE.search(name))


def is_cell(name: str, track: Track) -> bool:
    """Tell whether an observed number belongs to one of the track's grids."""
    return bool(_CELL.search(name)) and GRID + name.partition("[")[0] in track


def bit_columns(episode: EpisodeData) -> dict[str, list[int]]:
    """Return, by agent, the observed numbers that form a row of bits, such as a hand of cards."""
    is_bit: dict[str, Any] = {}
    names: dict[str, list[str]] = {}
    for block in episode.blocks():
        for agent, track in block.tracks.items():
            if "observation" in track:
                values = track["observation"][track["action"] != ""]
                is_bit[agent] = is_bit.get(agent, True) & np.isin(values, (-1, 0, 1)).all(axis=0)
                given = episode.appearance.get(agent, Appearance()).observation_names or ()
                names[agent] = ["" if is_mask(e) or is_cell(e, track) else e for e in given]
    found = {}
    for agent, own in names.items():
        parts = defaultdict(list)
        for place, name in enumerate(own[: len(is_bit[agent])]):
            if name.endswith("]"):  # A number with a name of its own is better charted.
                parts[name.partition("[")[0]].append(place)
        whole = [each for each in parts.values() if is_bit[agent][each].mean() > 0.9]
        if len(longest := max(whole, key=len, default=[])) >= _FEWEST_BITS:
            found[agent] = longest
    return found


def sights_by_time(
    episode: EpisodeData, bits: dict[str, list[int]]
) -> Iterator[dict[int, list[Sight]]]:
    """Yield, for each block, what was seen after each number of steps."""
    for block in episode.blocks():
        found: dict[int, list[Sight]] = defaultdict(list)
        acted = {a: _rows(track, track["action"] != "") for a, track in block.tracks.items()}
        for agent, track in [*acted.items(), *block.finals.items()]:
            for kind, name, values in _drawable(track, bits.get(agent)):
                for time, each in zip(track["step"].tolist(), values, strict=True):
                    found[time].append(Sight(agent, kind, name, each))
        for agent, rows in places_in(episode, block).items():
            for time, *place in rows[np.isfinite(rows).all(axis=1)].tolist():
                found[int(time)].append(Sight(agent, "place", "", np.array(place)))
        yield found


def _rows(track: Track, chosen: Array) -> Track:
    return {name: values[chosen] for name, values in track.items()}


def _drawable(track: Track, bits: list[int] | None) -> Iterator[tuple[str, str, Array]]:
    if "view" in track:
        yield "image", "", track["view"]
    grids = [name for name in track if name.startswith(GRID) and not is_mask(name[len(GRID) :])]
    for name in grids:
        yield "board", name.removeprefix(GRID), track[name].astype(float)
    if bits and "observation" in track and not (grids or "view" in track):
        yield "bits", "", _folded(track["observation"][:, bits])


def _folded(numbers: Array) -> Array:
    """Lay [steps, numbers] out as [steps, 1, rows, columns], in a square if they fill one."""
    count = numbers.shape[1]
    even = (each for each in range(_WIDEST_BITS, 3, -1) if count % each == 0)
    side = math.isqrt(count)
    width = side if side**2 == count else next(even, min(count, _WIDEST_BITS))
    width = max(width, side)
    padded = np.pad(numbers, ((0, 0), (0, -count % width)), constant_values=np.nan)
    return padded.reshape(len(numbers), 1, -(-count // width), width)


def places_in(episode: EpisodeData, block: Block) -> dict[str, Array]:
    """Return rows of time, x and y: as the env gives them, or else from infos or observations."""
    found = dict(block.positions)
    for agent, track in block.tracks.items() if not found else ():
        infos = {name[len(INFO) :]: each for name, each in track.items() if name.startswith(INFO)}
        names = episode.appearance.get(agent, Appearance()).observation_names or ()
        acted = _rows(track, track["action"] != "")
        seen = dict(zip(names, acted.get("observation", np.zeros((0, 0))).T, strict=False))
        for times, columns in ((track["step"] + 1, infos), (acted["step"], seen)):
            pair = [values for name, values in columns.items() if is_place(name)]
            if len(pair) == 2:
                found.setdefault(agent, np.c_[times, *pair])
    return found

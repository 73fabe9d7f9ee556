"""Changed copies of an observation: with one feature swapped, or with one spot blurred."""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import cv2
import numpy as np

from visualizer.core import MASK_KEY, AgentSpec, Array
from visualizer.episodes.observations import ObservationLayout, Part, has_channels_first, parts_of
from visualizer.episodes.series import dotted
from visualizer.spaces.batches import choices, leaves, objects
from visualizer.spaces.packing import joined, unpacked

MAX_FEATURES = 256
_MOST_SPOTS, _FEWEST_CELLS = 20, 17  # along one side of a picture; in a grid that counts as one


class Feature(NamedTuple):
    """Numbers of an observation that are swapped together."""

    name: str
    part: Part
    places: range  # in the flattened part

    def values(self, column: Array) -> Array:
        """Return its numbers in some observations, as [rows, numbers]."""
        return self.part.values(column).reshape(len(column), -1)[:, self.places]

    def differs(self, own: Array, others: Array) -> bool:
        """Tell whether any of `others` has other numbers than the one observation in `own`."""
        ours, theirs = self.values(own), self.values(others)
        return bool(((ours != theirs) & ((ours == ours) | (theirs == theirs))).any())


def picture_of(spec: AgentSpec) -> Part | None:
    """Return the first part of an observation that is an image or a large grid."""
    return ObservationLayout(spec).view or next(filter(_is_picture, _parts_but_masks(spec)), None)


def _parts_but_masks(spec: AgentSpec) -> list[Part]:
    """Return the parts of an observation, without those that say which actions are legal."""
    actions = [] if spec.action_space is None else leaves(spec.action_space)
    counts = [count for leaf in actions for count in choices(leaf)]
    sizes = {*counts, sum(counts), math.prod(counts)} if counts else set()

    def is_mask(part: Part) -> bool:
        return MASK_KEY in part.keys or ("mask" in part.name and part.size in sizes)

    parts = [] if spec.observation_space is None else parts_of(spec.observation_space)
    return [each for each in parts if not is_mask(each) and each.space.shape is not None]


def _is_picture(part: Part) -> bool:
    if len(part.shape) == 3:
        return math.prod(sorted(part.shape)[1:]) >= _FEWEST_CELLS
    return len(part.shape) == 2 and part.size > MAX_FEATURES and min(part.shape) > 2


def features_of(spec: AgentSpec, seen: Array) -> list[Feature]:
    """Return the features of an observation, given a sample of those that were `seen`.

    Each part of a Dict or Tuple is one feature. A part that stands alone, or whose numbers the env
    names, is split into its numbers and its one-hot groups.
    """
    parts, picture, layout = _parts_but_masks(spec), picture_of(spec), ObservationLayout(spec)
    features = []
    for part in parts:
        usual = list(map(feature_name, part.number_names())) if part.size <= 2**16 else []
        given = list(map(feature_name, layout.names_of(part)))
        names = given if len(given) == part.size else usual
        if (
            not (picture and part.keys == picture.keys)
            and names
            and (len(parts) == 1 or names != usual)
        ):
            runs = _runs(part.values(seen).reshape(len(seen), -1))
            features += [Feature(_run_name(names, each), part, each) for each in runs]
        else:
            features.append(Feature(part.name or "observation", part, range(part.size)))
    return features


def feature_name(name: str) -> str:
    """Return what to call an observed number. One that has only an index is `observation.N`."""
    return f"observation.{dotted(name)}" if name.startswith("[") else dotted(name)


def _runs(seen: Array) -> Iterator[range]:
    """Yield the one-hot groups and the single columns. Very many columns go in equal stretches."""
    count = seen.shape[1]
    if count > MAX_FEATURES:
        width = math.ceil(count / MAX_FEATURES)
        yield from (range(start, min(start + width, count)) for start in range(0, count, width))
        return
    is_flag, start = np.ravel(np.isin(seen, (0, 1)).all(axis=0)), 0
    while start < count:
        flags = int(np.append(is_flag[start:], False).argmin())
        (ends,) = (seen[:, start : start + flags].cumsum(axis=1) == 1).all(axis=0).nonzero()
        is_group = len(ends) and seen[:, start].any()
        yield (run := range(start, start + 1 + (int(ends[0]) if is_group else 0)))
        start = run.stop


def _run_name(names: Sequence[str], run: range) -> str:
    return names[run[0]] if len(run) == 1 else f"{names[run[0]]} to {names[run[-1]]}"


def swapped(own: Array, donors: Array, features: Sequence[Feature]) -> Array:
    """Return a column: the one observation in `own`, then each feature with each donor's values."""
    columns = [own]
    for part in {each.part.keys: each.part for each in features}.values():
        mine, theirs = (part.values(each).reshape(len(each), -1) for each in (own, donors))
        runs = [each.places for each in features if each.part.keys == part.keys]
        values = np.tile(mine.astype(np.result_type(mine, theirs)), (len(runs), len(donors), 1))
        for changed, run in zip(values, runs, strict=True):
            changed[:, run] = theirs[:, run]
        columns.append(_with_part(own, part, values.reshape(-1, *part.shape)))
    return joined(columns)


class Blur:
    """Blurs one spot of a picture after another. In a small picture each cell is a spot.

    Attributes:
        spots: The number of rows and columns of spots.
    """

    def __init__(self, own: Array, part: Part) -> None:
        """`own` is a column with one observation, of which `part` is the picture."""
        self._own, self._part, given = own, part, part.values(own)[0]
        self._is_turned = given.ndim == 3 and has_channels_first(given.shape)
        picture = np.moveaxis(given, 0, 2) if self._is_turned else np.atleast_3d(given)
        self._picture, size = picture, picture.shape[:2]
        self._rows, self._columns = map(_spot_weights, size)
        self.spots = len(self._rows), len(self._columns)
        planes = np.moveaxis(picture, 2, 0).astype(np.float32)
        blurred = [cv2.GaussianBlur(each, (0, 0), max(max(size) / 28, 1.5)) for each in planes]
        self._change = np.stack(blurred, axis=2) - picture

    def columns(self, most_bytes: int = 2**25) -> Iterator[Array]:
        """Yield columns that start with the unchanged observation, and together have each spot."""
        count, at_once = math.prod(self.spots), max(most_bytes // self._change.nbytes, 1)
        for start in range(0, count, at_once):
            rows, columns = np.divmod(np.arange(start, min(start + at_once, count)), self.spots[1])
            masks = self._rows[rows, :, None] * self._columns[columns, None]
            pictures = masks[..., None] * self._change + self._picture
            pictures = pictures if self._picture.dtype.kind == "f" else np.rint(pictures)
            pictures = np.moveaxis(pictures, 3, 1) if self._is_turned else pictures
            values = pictures.astype(self._picture.dtype).reshape(-1, *self._part.shape)
            yield joined([self._own, _with_part(self._own, self._part, values)])


@cache
def _spot_weights(side: int) -> Array:
    """Return how much each spot along one side covers each pixel, as [spots, side]."""
    if side <= _MOST_SPOTS:
        return np.eye(side, dtype=np.float32)
    stride = side / _MOST_SPOTS
    distances = (np.arange(_MOST_SPOTS)[:, None] + 0.5) * stride - (np.arange(side) + 0.5)
    return np.asarray(np.exp(-0.5 * (distances / stride) ** 2), np.float32)


def _with_part(own: Array, part: Part, values: Array) -> Array:
    """Return copies of the one observation in `own`, each with one row of `values` as its part."""
    held = part.of(own) if part.is_packed_in(own) else None
    if held is None or (held.dtype, held.shape[1:]) != (values.dtype, values.shape[1:]):
        (whole,) = unpacked(own)
        return objects([_replaced(whole, part.keys, each) for each in values])
    column = own.repeat(len(values), axis=0)
    part.of(column)[:] = values
    return column


def _replaced(whole: Any, keys: Sequence[Any], value: Any) -> Any:
    if not keys:
        return value
    parts = list(whole) if isinstance(whole, tuple) else whole.copy()
    parts[keys[0]] = _replaced(whole[keys[0]], keys[1:], value)
    return tuple(parts) if isinstance(whole, tuple) else parts

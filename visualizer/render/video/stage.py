"""The picture of an env that has none: what its agents see, as images, boards or a map."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, islice

import numpy as np

from visualizer.core import Array
from visualizer.episodes.data import EpisodeData
from visualizer.episodes.sights import Sight, bit_columns, sights_by_time
from visualizer.render.numbers import short
from visualizer.render.palette import LINE_COLORS, line_colors
from visualizer.render.video.cells import draw_amounts, draw_cells
from visualizer.render.video.lettering import BACKGROUND, FAINT, lettering
from visualizer.render.video.moments import short_names
from visualizer.render.video.shared_board import Turn, owners_of_marks, turns_to_one_board
from visualizer.render.video.trails import EMPTY, Trails

SIDE, _MARGIN, _CAPTION, _MOST_TILES = 480, 12, 22, 4
_OTHERS = (*LINE_COLORS[4:], *LINE_COLORS[:4])
_LOOKED_AT, _MOST_CODES, _SIGHTS_AT_ONCE = 200, 12, 256
Key = tuple[str, str, str]  # a tile's agent, or "" for all agents; its kind; and its name


class Stage:
    """Draws what the agents saw last.

    Attributes:
        what: What it shows, in a few words. It is empty if there is nothing to draw.
        bits: The observed numbers that it shows as cells, by agent.
    """

    def __init__(self, episode: EpisodeData) -> None:
        self._episode, self._colors = episode, line_colors(episode)
        self._names, self.bits = short_names(list(episode.totals.returns)), bit_columns(episode)
        self._ranges: dict[tuple[str, str], Array] = {}
        self._is_whole: dict[tuple[str, str], bool] = defaultdict(lambda: True)
        keys: dict[Key, None] = {}
        sights = chain.from_iterable(self._sights())
        while some := list(islice(sights, _SIGHTS_AT_ONCE)):
            keys |= {(e.agent if e.kind != "place" else "", e.kind, e.name): None for e in some}
            self._note_ranges(some)
        self._turns: dict[str, Turn] = {}
        self._owners: dict[int, str] = {}
        boards = [key for key in keys if key[1] in ("board", "bits")]
        if len({key[1:] for key in boards}) == 1 < len(boards) and self._share_a_board():
            keys = {("", *key[1:]) if key in boards else key: None for key in keys}
        # The map comes first, since there may be no room for every agent's own view.
        self._keys = sorted(keys, key=lambda key: key[1] != "place")[:_MOST_TILES]
        words = {"image": "images", "board": "boards", "bits": "cells", "place": "a map"}
        self.what = " and ".join(dict.fromkeys(words[kind] for _, kind, _ in self._keys))

    def pictures(self) -> Iterator[Array]:
        """Yield the picture after each number of steps. The next one reuses the array."""
        columns = math.ceil(math.sqrt(len(self._keys)))
        rows, side = math.ceil(len(self._keys) / columns), SIDE if columns == 1 else SIDE * 2 // 3
        pixels = np.full((rows * (side + _CAPTION), columns * side, 3), BACKGROUND, np.uint8)
        areas = {}
        for index, key in enumerate(self._keys):
            tile = pixels[index // columns * (side + _CAPTION) :, index % columns * side :]
            caption = tile[8 : 8 + _CAPTION - 4, _MARGIN : side - _MARGIN]
            caption[:] = lettering(self._caption(key), caption.shape[:2], 13, FAINT)
            areas[key] = tile[
                _CAPTION + _MARGIN : _CAPTION + side - _MARGIN, _MARGIN : side - _MARGIN
            ]
            areas[key][:] = BACKGROUND
        trails = None
        if (area := areas.get(("", "place", ""))) is not None:
            trails = Trails(area, self._ranges["place", ""], self._colors, self._names)
        for sights in self._sights():
            for sight in sights:
                area = areas.get(sight[:3], areas.get(("", *sight[1:3])))
                if trails and sight.kind == "place":
                    trails.move(sight.agent, sight.values)
                elif area is not None:
                    self._draw(area, sight)
            if trails:
                trails.draw()
            yield pixels

    def _sights(self) -> Iterator[list[Sight]]:
        pending: dict[int, list[Sight]] = defaultdict(list)
        time = 0
        for found in sights_by_time(self._episode, self.bits):
            for when, sights in found.items():
                pending[when] += sights
            while time < max(pending, default=0) - 1:  # The next block may add to the last times.
                yield pending.pop(time, [])
                time += 1
        yield from (pending.pop(each, []) for each in range(time, self._episode.totals.steps + 1))

    def _note_ranges(self, sights: Sequence[Sight]) -> None:
        by_key = defaultdict(list)
        for each in (each for each in sights if each.kind != "image"):
            by_key[each[1:3]].append(each.values.reshape(len(each.values), -1))
        for key, parts in by_key.items():
            values = np.concatenate(parts, axis=1)
            values = np.where(np.isfinite(values), values, np.nan)
            known = np.concatenate([values, self._ranges.get(key, values)], axis=1)
            self._ranges[key] = np.array([np.fmin.reduce(known, 1), np.fmax.reduce(known, 1)]).T
            self._is_whole[key] &= not (values % 1 > 0).any()

    def _share_a_board(self) -> bool:
        """Tell whether all agents see one board, and learn whose marks on it are whose."""
        steps = islice(self._sights(), _LOOKED_AT)
        seen = [each for sights in steps for each in sights if each.kind in ("board", "bits")]
        self._turns = turns_to_one_board(seen)
        coded = ((each.agent, self._codes(each)) for each in seen if self._turns)
        self._owners = owners_of_marks((agent, e) for agent, e in coded if e is not None)
        return bool(self._turns)

    def _caption(self, key: Key) -> str:
        agent, kind, name = key
        if kind == "place":
            x, y = (" to ".join(map(short, each)) for each in self._ranges[kind, name])
            return f"positions: x from {x}, y from {y}"
        part = "" if name in ("", "obs", "observation", "observations") else f": {name}"
        is_alone = len(self._names) == 1
        return f"what {agent} sees{part}" if agent and not is_alone else f"what is observed{part}"

    def _codes(self, sight: Sight) -> Array | None:
        """Return a code for each cell, with 0 for an empty one, or None if cells hold amounts."""
        board = np.nan_to_num(self._turned(sight))
        (lows, highs), is_whole = self._ranges[sight[1:3]].T, self._is_whole[sight[1:3]]
        if len(board) == 1:
            return board[0].astype(int) if is_whole and highs[0] - lows[0] < _MOST_CODES else None
        if not (is_whole and lows.min() >= 0 and highs.max() <= 1):
            return None
        # A channel that fills the board may say whose turn it is, and would hide all else.
        marks = board * ~board.all(axis=(1, 2), keepdims=True)
        sparse_first = np.argsort(marks.sum(axis=(1, 2)), kind="stable")
        return np.where(marks.any(axis=0), sparse_first[marks[sparse_first].argmax(axis=0)] + 1, 0)

    def _draw(self, area: Array, sight: Sight) -> None:
        if sight.kind == "image":
            draw_cells(area, sight.values)
        elif (codes := self._codes(sight)) is not None:
            own = [self._color_of(code, sight) for code in codes.ravel().tolist()]
            colors = np.array(own, np.uint8).reshape(*codes.shape, 3)
            colors[np.isnan(sight.values[0])] = BACKGROUND
            has_numbers = len(sight.values) == 1 and not self._owners and sight.kind == "board"
            draw_cells(area, colors, np.where(codes, codes, np.nan) if has_numbers else None)
        else:
            draw_amounts(area, self._turned(sight), self._ranges[sight[1:3]])

    def _turned(self, sight: Sight) -> Array:
        return (
            self._turns[sight.agent](sight.values) if sight.agent in self._turns else sight.values
        )

    def _color_of(self, code: int, sight: Sight) -> Sequence[int]:
        if code in self._owners or (code == 1 and sight.kind == "bits" and not self._turns):
            return self._colors[self._owners.get(code, sight.agent)]
        return _OTHERS[(code - 1) % len(_OTHERS)] if code else EMPTY

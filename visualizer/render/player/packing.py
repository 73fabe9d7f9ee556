"""Pack an episode as the JSON data that the player's scripts read."""

import base64
import zlib
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from visualizer.core import Array
from visualizer.episodes.data import (
    GRID,
    INFO,
    TEXT,
    AgentTotals,
    Appearance,
    EpisodeData,
    Track,
    join_tracks,
)
from visualizer.episodes.kpis import WORDS, RunningKpis
from visualizer.episodes.metrics import relevant_in
from visualizer.episodes.overview import RETURN, Overview
from visualizer.episodes.series import observed_names
from visualizer.render.numbers import shortened
from visualizer.render.palette import line_colors
from visualizer.render.video.moments import short_names

_SEGMENT_BYTES = 2**20  # The page unpacks this much at a time, when the cursor reaches it.
_SUGGESTED_SERIES = 4
_DARKEST_VIEW = 32  # A view with no brighter pixel holds the codes of cells, and not colours.
Data = dict[str, Any]


def packed_episode(episode: EpisodeData, room: int, shrink: int) -> Data | None:
    """Return an episode's data, or None as soon as its pictures take more than `room` bytes."""
    totals, frames, common = episode.totals, list[Data](), list[Track]()
    agents = {each.agent: _Agent(each, shrink) for each in totals.agents}
    kpis = RunningKpis(totals.kpis, list(agents))
    only = None
    for place, block in enumerate(episode.blocks()):
        only = None if place else [block]
        kpis.add(block)
        if block.frames is not None:
            frames += _segments(_shrunk(block.frames, shrink), block.first_frame)
        for name, track in block.tracks.items():
            agents[name].add(track)
        marks = block.marks()
        for name in agents.keys() & {*marks, *block.finals, *block.joined}:
            agents[name].note(marks.get(name), block.finals.get(name), block.joined.get(name))
        common += [block.common] if block.common else []
        if _size(frames) + sum(each.size for each in agents.values()) > room:
            return None
    if only:  # The overview reads the blocks again, which is slow from a file.
        episode = replace(episode, blocks=only.__iter__)
    shared, colors = join_tracks(common), line_colors(episode)
    names = short_names(list(agents))
    suggested, _ = Overview(episode).chosen(_SUGGESTED_SERIES + 1)
    return {
        "label": episode.label,
        "sharedLabel": episode.shared_label,
        "differences": list(episode.differences),
        "counted": [each.key for each in totals.kpis if each.reduction in ("sum", "ever")],
        "episode": totals.episode,
        "seed": str(totals.seed),
        "steps": totals.steps,
        "kpis": [
            [f"{each.name} ({WORDS[each.reduction]})", value if np.isfinite(value) else None]
            for each, value in zip(totals.kpis, kpis.latest(), strict=True)
        ],
        "metrics": {
            name: value if np.isfinite(value) else None
            for name, value in relevant_in(totals).items()
        },
        "frames": frames,
        "suggested": [name for name in suggested if name != RETURN],
        "common": {"name": "", "lineColor": colors[""], **_infos(shared)},
        "agents": [
            each.packed(episode.appearance.get(name, Appearance()))
            | {"lineColor": colors[name], "shortName": shortened(names[name], 12)}
            for name, each in agents.items()
        ],
    }


class _Agent:
    """Gathers one agent's blocks. Its last observation becomes one more row of what it saw."""

    def __init__(self, totals: AgentTotals, shrink: int) -> None:
        self._totals, self._shrink, self.size = totals, shrink, 0
        self._tracks: list[Track] = []
        self._marks = [np.zeros((0, 3))]
        self._views: list[Data] = []
        self._grids: dict[str, _Grid] = defaultdict(_Grid)
        self._saliency: _Grid | None = None
        self._final: Track = {}
        self._joined: int | None = None
        self._rows = 0

    def add(self, track: Track) -> None:
        self._add_pictures(track)
        self._tracks.append({name: each for name, each in track.items() if each.ndim < 3})
        self._rows += len(track["step"])

    def note(self, marks: Array | None, final: Track | None, joined: int | None) -> None:
        self._marks += [] if marks is None else [marks]
        self._final = {name: each[-1:] for name, each in (final or self._final).items()}
        self._joined = self._joined if joined is None else joined

    def packed(self, appearance: Appearance) -> Data:
        track, final = join_tracks(self._tracks), self._final
        self._add_pictures(final)
        seen = join_tracks([each for each in (track, final) if each])
        names, given = observed_names(appearance, seen), appearance.observation_names or ()
        return {
            "name": self._totals.agent,
            "policy": self._totals.played_by,
            "color": appearance.color,
            "actionNames": appearance.action_names,
            "firstAction": appearance.first_action,
            "observationNames": [*given[: len(names)], *names[len(given) :]],
            "seriesNames": names,
            # Recordings of earlier releases end their names with a count of the numbers left out.
            "leftOut": [
                *appearance.left_out,
                *(e.removeprefix("and ") for e in given[len(names) :] if names),
            ],
            "observations": _packed(seen.get("observation", ()), "<f4"),
            "finalStep": int(final["step"][0]) if final else None,
            "joined": self._joined,
            "left": _packed(track.get("left", ()), "u1"),
            "facing": _packed(track.get("facing", ()), "u1"),
            "reward": _packed(track.get("reward", ()), "<f8"),
            "views": self._views,
            "grids": [each.packed(name) for name, each in self._grids.items()],
            "saliency": self._saliency.packed("") if self._saliency else None,
            "importance": _packed(track.get("importance", ()), "<f4"),
            "marks": _packed(np.vstack(self._marks), "<f4"),
            **_decisions(track),
            **_infos(track),
        }

    def _add_pictures(self, track: Track) -> None:
        grids = {name.removeprefix(GRID): track[name] for name in track if name.startswith(GRID)}
        if (views := track.get("view")) is not None:
            is_dark = not (self._views or "saliency" in track) and 0 < views.max() <= _DARKEST_VIEW
            if "view" in self._grids or is_dark:
                grids["view"] = views.transpose(0, 3, 1, 2)
            else:
                self._views += (added := _segments(_shrunk(views, self._shrink), self._rows))
                self.size += _size(added)
        if "saliency" in track:
            self._saliency = self._saliency or _Grid()
            # The last digits are noise, and would not compress.
            rounded = track["saliency"].astype(np.float16).astype(np.float32)
            self.size += self._saliency.add(rounded, self._rows)
        for name, values in grids.items():
            thinned = values[..., :: self._shrink, :: self._shrink]
            self.size += self._grids[name].add(thinned, self._rows)


class _Grid:
    def __init__(self) -> None:
        self._segments: list[Data] = []
        self._lows: list[Array] = []
        self._highs: list[Array] = []

    def add(self, values: Array, first: int) -> int:
        """Take [rows, channels, height, width], and return how many bytes they take in the page."""
        finite = np.nan_to_num(values, posinf=0, neginf=0)
        self._lows.append(finite.min(axis=(0, 2, 3)))
        self._highs.append(finite.max(axis=(0, 2, 3)))
        self._segments += (added := _segments(values, first))
        return _size(added)

    def packed(self, name: str) -> Data:
        ranges = np.c_[np.min(self._lows, axis=0), np.max(self._highs, axis=0)]
        return {"name": name, "ranges": ranges.tolist(), "segments": self._segments}


def packed_grid(name: str, values: Array) -> Data:
    """Return the data of some grids, which are given as [rows, channels, height, width]."""
    grid = _Grid()
    grid.add(values, 0)
    return grid.packed(name)


def _decisions(track: Track) -> Data:
    actions, picks = np.unique(track.get("action", np.zeros(0, str)), return_inverse=True)
    probabilities, q_values = track.get("probabilities"), track.get("q_values")
    bars = q_values if probabilities is None else probabilities
    # The page shows thousandths at most, and -1 stands where no probability is given.
    thousandths = () if probabilities is None else np.nan_to_num(probabilities * 1000, nan=-1)
    return {
        "actions": actions.tolist(),
        "action": _packed(picks, "<i4"),
        "choices": 0 if bars is None else bars.shape[1],
        "qValues": _packed(q_values if probabilities is None and bars is not None else (), "<f4"),
        "value": _packed(track.get("value", ()), "<f4"),
        "probabilities": _packed(np.rint(thousandths), "<i2"),
    }


def _infos(track: Track) -> Data:
    infos, texts = [], []
    for name, values in track.items():
        if name.startswith(INFO):
            infos.append([name.removeprefix(INFO), _packed(values, "<f8")])
        elif name.startswith(TEXT):
            distinct, picks = np.unique(values, return_inverse=True)
            texts.append([name.removeprefix(TEXT), _packed(picks, "<i4"), distinct.tolist()])
    return {"step": _packed(track.get("step", ()), "<i4"), "infos": infos, "texts": texts}


def _shrunk(images: Array, shrink: int) -> Array:
    if shrink == 1:
        return images
    return np.stack([np.asarray(Image.fromarray(each).reduce(shrink)) for each in images])


def _segments(arrays: Array, first: int) -> list[Data]:
    count, is_float = max(_SEGMENT_BYTES // arrays[0].nbytes, 1), arrays.dtype.kind == "f"
    return [
        {
            "first": first + start,
            "count": len(part := arrays[start : start + count]),
            "shape": arrays.shape[1:],
            "isFloat": is_float,
            "data": _packed(part, "<f4" if is_float else "u1"),
        }
        for start in range(0, len(arrays), count)
    ]


def _size(segments: list[Data]) -> int:
    return sum(len(each["data"]) for each in segments)


def _packed(values: Any, dtype: str) -> str:
    return base64.b64encode(zlib.compress(np.asarray(values, dtype).tobytes())).decode()

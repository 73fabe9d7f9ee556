"""The strip beside a video that shows what one agent attends to."""

from collections.abc import Iterator

import cv2
import numpy as np

from visualizer.core import Array
from visualizer.episodes.data import GRID, Appearance, EpisodeData, Track
from visualizer.episodes.series import observed_names
from visualizer.render.video.lettering import BACKGROUND, FAINT, INK, lettering

_WIDTH, _MARGIN, _LINE, _HEAD = 240, 12, 20, 48
POLICY_COLOR, VALUE_COLOR = (255, 70, 200), (40, 220, 255)


def attention_strips(episode: EpisodeData, agent: str, height: int) -> Iterator[Array]:
    """Yield a picture for each time. While the agent waits, its latest decision stays."""
    strip = np.full((height, _WIDTH, 3), BACKGROUND, np.uint8)
    _write(strip[8:28], f"What {agent} attends to", 13, INK)
    peaks, time = _peaks(episode, agent), 0
    for track in _tracks(episode, agent):
        names = observed_names(episode.appearance.get(agent, Appearance()), track)
        for row in (track["action"] != "").nonzero()[0].tolist():
            yield from [strip] * (track["step"][row] - time)
            time = track["step"][row]
            _draw(strip, {name: values[row] for name, values in track.items()}, names, peaks)
    while True:
        yield strip


def _tracks(episode: EpisodeData, agent: str) -> Iterator[Track]:
    for block in episode.blocks():
        track = block.tracks.get(agent, {})
        of_grid = next((name for name in track if name.startswith(f"{GRID}saliency")), None)
        grids = {"saliency": track[of_grid]} if of_grid else {}
        yield from [track | grids] if track else ()


def _peaks(episode: EpisodeData, agent: str) -> Array:
    """Return the episode's highest saliency of the policy and of the value, and importance."""
    peaks = np.full(3, 1e-12)
    for track in _tracks(episode, agent):
        if "saliency" in track:
            peaks[:2] = np.maximum(peaks[:2], track["saliency"].max(axis=(0, 2, 3)))
        peaks[2] = max(peaks[2], np.max(track.get("importance", 0)))
    return peaks


def _draw(strip: Array, row: Track, names: list[str], peaks: Array) -> None:
    top, width = 32, _WIDTH - 2 * _MARGIN
    strip[top:] = BACKGROUND
    if "saliency" in row and len(strip) > 2 * _HEAD:
        _write(strip[28:44], "pink: the action · blue: the value", 11, FAINT)
        view = row.get("view", np.zeros((*row["saliency"].shape[1:], 3), np.uint8))
        scale = min(width / view.shape[1], (len(strip) - _HEAD - _MARGIN) / len(view))
        size = max(int(view.shape[1] * scale), 1), max(int(len(view) * scale), 1)
        area = strip[_HEAD : _HEAD + size[1], _MARGIN : _MARGIN + size[0]]
        area[:] = cv2.resize(
            _overlaid(view, row["saliency"], peaks), size, interpolation=cv2.INTER_NEAREST_EXACT
        )
        top = _HEAD + size[1] + _MARGIN
    shifts = row.get("importance", np.zeros(0))
    for place in np.argsort(-shifts)[
        : min(np.count_nonzero(shifts), (len(strip) - top) // (_LINE + 8))
    ]:
        _write(
            strip[top : top + _LINE - 4],
            "observation." * names[place][0].isdigit() + names[place],
            12,
            INK,
        )
        length = max(round(width * shifts[place] / peaks[2]), 1)
        strip[top + _LINE - 3 : top + _LINE + 2, _MARGIN : _MARGIN + length] = POLICY_COLOR
        top += _LINE + 8


def _overlaid(view: Array, saliency: Array, peaks: Array) -> Array:
    """Dim the view, and light it by the square root of the saliency, which shows small values."""
    picture = 0.45 * view.astype(np.float32)
    for values, peak, color in zip(saliency, peaks, (POLICY_COLOR, VALUE_COLOR), strict=False):
        share = cv2.resize(np.sqrt(values / peak).astype(np.float32), view.shape[1::-1])
        picture += share[..., None] * np.float32(0.9) * np.array(color, np.float32)
    return picture.clip(0, 255).astype(np.uint8)


def _write(area: Array, text: str, size: int, color: tuple[int, int, int]) -> None:
    area[:, _MARGIN:] = lettering(text, (len(area), _WIDTH - _MARGIN), size, color)

"""The player: one self-contained HTML page, made from the files beside this one."""

import base64
import html
import io
import json
import warnings
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from importlib.resources import files
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from visualizer.core import Array
from visualizer.episodes.data import INFO, AgentTotals, Appearance, EpisodeData, Track, join_tracks
from visualizer.episodes.metrics import social_metrics
from visualizer.errors import Flag, UserError
from visualizer.render.summary import hint, image
from visualizer.render.video.tiles import fitted, fitted_size
from visualizer.system.files import atomic_file

MAX_EPISODES, MAX_BYTES = 50, 100 * 2**20
_OWN_BYTES = 2**16  # more than the page's markup, styles and scripts take
_SEGMENT_BYTES = 2**20  # The page unpacks this much at a time, when the cursor reaches it.
_SCRIPTS = (
    "data.js",
    "dom.js",
    "chart.js",
    "inspector.js",
    "pane.js",
    "surroundings.js",
    "player.js",
)


def save_page(path: Path, scenes: Iterable[Sequence[EpisodeData]], *, replace: bool = True) -> None:
    """Write the player. A scene is one episode, or several on one timeline."""
    with atomic_file(path, replace=replace) as partial, partial.open("w", encoding="utf-8") as file:
        file.writelines(_page(scenes))


def inline_frame(scenes: Iterable[Sequence[EpisodeData]]) -> str:
    """Return the player for a notebook, in an iframe that isolates its styles, ids and keys."""
    scenes = list(scenes)
    page = html.escape("".join(_page(scenes)))
    style = "width:100%;height:720px;border:0;display:block"
    frame = f'<iframe title="Episode player" srcdoc="{page}" style="{style}"></iframe>'
    # An untrusted notebook drops the iframe and shows the still picture. Otherwise the player
    # removes the still picture.
    return f'<div><div class="player-still">{_still(scenes[0])}</div>{frame}</div>'


def _still(scene: Sequence[EpisodeData]) -> str:
    pictures = []
    for frame in (frame for episode in scene for frame in islice(episode.frames(), 1)):
        small = fitted(frame, fitted_size(frame.shape, (300, 440)))
        Image.fromarray(small).save(png := io.BytesIO(), "PNG")
        pictures.append(image(png.getvalue(), "The first picture of the episode"))
    advice = "For the player, trust this notebook or run the cell again."
    return " ".join(pictures) + hint(advice)


def _page(scenes: Iterable[Sequence[EpisodeData]]) -> Iterator[str]:
    """Yield the pieces of the page. A scene is one episode, or several on one timeline."""
    assets = files(__name__)
    head, tail = assets.joinpath("page.html").read_text("utf-8").split("<!-- scenes -->")
    yield head.replace("/* style */", assets.joinpath("player.css").read_text("utf-8"))
    script = "\n".join(assets.joinpath(name).read_text("utf-8") for name in _SCRIPTS)
    room = MAX_BYTES - _OWN_BYTES
    for count, scene in enumerate(scenes):
        fit = _scene if count else _first_scene
        if count == MAX_EPISODES or (data := fit(scene, room)) is None:
            warnings.warn(
                f"The player holds the first {count} episodes, because its limit is "
                f"{MAX_EPISODES} episodes or {MAX_BYTES // 2**20} MB. To see a later episode, run "
                "`visualize-rllib replay` on its .npz file.",
                stacklevel=2,
            )
            break
        room -= len(data)
        number = scene[0].totals.episode
        yield f'<script type="application/json" data-episode="{number}">{data}</script>\n'
    yield tail.replace("/* script */", script)


def _first_scene(scene: Sequence[EpisodeData], room: int) -> str:
    """Return the first scene, with its pictures shrunk until it fits in the player."""
    for shrink in (2**power for power in range(8)):
        if data := _scene(scene, room, shrink):
            if shrink > 1:
                warnings.warn(
                    f"The player shows its first episode at 1/{shrink} of the width and height, "
                    f"to stay within {MAX_BYTES // 2**20} MB. A video has the full size.",
                    stacklevel=2,
                )
            return data
    raise UserError(
        f"Episode {scene[0].totals.episode} is too long for the player, whose limit is "
        f"{MAX_BYTES // 2**20} MB. Play a shorter episode with {Flag('horizon')}, or use "
        f"{Flag('save_video', True)}."
    )


def _scene(scene: Sequence[EpisodeData], room: int, shrink: int = 1) -> str | None:
    """Return a scene as JSON, or None if that takes more than `room` bytes."""
    episodes = [_episode(each, room // len(scene), shrink) for each in scene]
    data = json.dumps(episodes, separators=(",", ":"), allow_nan=False)
    # The user's text must not be able to end the script element.
    data = data.replace("<", "\\u003c")
    return data if all(episodes) and len(data) <= room else None


def _episode(episode: EpisodeData, room: int, shrink: int) -> dict[str, Any] | None:
    """Return an episode's data, or None as soon as its pictures take more than `room` bytes."""

    def segments(images: Array, first: int) -> list[dict[str, Any]]:
        nonlocal room
        found = _segments(_shrunk(images, shrink), first)
        room -= sum(len(each["data"]) for each in found)
        return found

    frames: list[dict[str, Any]] = []
    views: dict[str, list[dict[str, Any]]] = defaultdict(list)
    parts: dict[str, list[Track]] = defaultdict(list)
    marks: dict[str, list[Array]] = defaultdict(lambda: [np.zeros((0, 3))])
    for block in episode.blocks():
        for agent, rows in block.marks().items():
            marks[agent].append(rows)
        if block.frames is not None:
            frames += segments(block.frames, block.first_frame)
        for agent, track in block.tracks.items():
            if "view" in track:
                rows_so_far = sum(len(part["step"]) for part in parts[agent])
                views[agent] += segments(track.pop("view"), rows_so_far)
            parts[agent].append(track)
        if room < 0:
            return None
    totals = episode.totals
    return {
        "label": episode.label,
        "sharedLabel": episode.shared_label,
        "episode": totals.episode,
        "seed": str(totals.seed),
        "steps": totals.steps,
        "metrics": {
            name: value if np.isfinite(value) else None
            for name, value in social_metrics(totals).items()
        },
        "frames": frames,
        "agents": [
            _agent(
                agent,
                episode.appearance.get(agent.agent, Appearance()),
                join_tracks(parts[agent.agent]),
            )
            | {"views": views[agent.agent], "marks": _packed(np.vstack(marks[agent.agent]), "<f4")}
            for agent in totals.agents
        ],
    }


def _agent(agent: AgentTotals, appearance: Appearance, track: Track) -> dict[str, Any]:
    actions, picks = np.unique(track.get("action", np.zeros(0, str)), return_inverse=True)
    probabilities, q_values = track.get("probabilities"), track.get("q_values")
    bars = q_values if probabilities is None else probabilities
    return {
        "name": agent.agent,
        "policy": agent.policy,
        "color": appearance.color,
        "actionNames": appearance.action_names,
        "firstAction": appearance.first_action,
        "observationNames": appearance.observation_names or [],
        "observed": track["observation"].shape[1] if "observation" in track else 0,
        "observations": _packed(track.get("observation", ()), "<f4"),
        "left": _packed(track.get("left", ()), "u1"),
        "actions": actions.tolist(),
        "choices": 0 if bars is None else bars.shape[1],
        "qValues": _packed(q_values if probabilities is None and bars is not None else (), "<f4"),
        "step": _packed(track.get("step", ()), "<i4"),
        "reward": _packed(track.get("reward", ()), "<f8"),
        "action": _packed(picks, "<i4"),
        "value": _packed(track.get("value", ()), "<f4"),
        # They are stored in thousandths, which is all that the page shows, with -1 where none is
        # given.
        "probabilities": _packed(
            () if probabilities is None else np.nan_to_num(np.rint(probabilities * 1000), nan=-1),
            "<i2",
        ),
        "infos": [
            [name.removeprefix(INFO), _packed(values, "<f8")]
            for name, values in track.items()
            if name.startswith(INFO)
        ],
    }


def _shrunk(images: Array, shrink: int) -> Array:
    if shrink == 1:
        return images
    return np.stack([np.asarray(Image.fromarray(each).reduce(shrink)) for each in images])


def _segments(images: Array, first: int) -> list[dict[str, Any]]:
    count = max(_SEGMENT_BYTES // images[0].nbytes, 1)
    height, width = images.shape[1:3]
    return [
        {
            "first": first + start,
            "count": len(part),
            "height": height,
            "width": width,
            "data": _packed(part, "u1"),
        }
        for start in range(0, len(images), count)
        if len(part := images[start : start + count])
    ]


def _packed(values: Any, dtype: str) -> str:
    return base64.b64encode(zlib.compress(np.asarray(values, dtype).tobytes())).decode()

"""The player: one self-contained HTML page, made from the files beside this one."""

import base64
import html
import json
import warnings
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from visualizer.core import Array
from visualizer.episodes.data import INFO, AgentTotals, Appearance, EpisodeData, Track, join_tracks
from visualizer.episodes.metrics import social_metrics
from visualizer.files import atomic_file

MAX_EPISODES, MAX_BYTES = 50, 100 * 2**20
_SEGMENT_BYTES = 2**20  # unpacked at once, as the cursor reaches them
_SCRIPTS = ("data.js", "dom.js", "chart.js", "pane.js", "player.js")


def save_page(path: Path, scenes: Iterable[Sequence[EpisodeData]], *, replace: bool = True) -> None:
    """Write the player. A scene is one episode, or several on one timeline."""
    with atomic_file(path, replace=replace) as partial, partial.open("w", encoding="utf-8") as file:
        file.writelines(_page(scenes))


def inline_frame(scenes: Iterable[Sequence[EpisodeData]]) -> str:
    """Return the player for a notebook. An iframe keeps its styles, ids and keys to itself."""
    page = html.escape("".join(_page(scenes)))
    style = "width:100%;height:720px;border:0;display:block"
    return f'<iframe title="Episode player" srcdoc="{page}" style="{style}"></iframe>'


def _page(scenes: Iterable[Sequence[EpisodeData]]) -> Iterator[str]:
    """A scene is one episode, or several on one timeline."""
    assets = files(__name__)
    head, tail = assets.joinpath("page.html").read_text("utf-8").split("<!-- scenes -->")
    yield head.replace("/* style */", assets.joinpath("player.css").read_text("utf-8"))
    size = 0
    for count, scene in enumerate(scenes):
        if count == MAX_EPISODES or size > MAX_BYTES:
            warnings.warn(
                f"The player holds the first {count} episodes; its limit is {MAX_EPISODES} "
                f"episodes or {MAX_BYTES // 2**20} MB. For another, run `visualize-rllib replay` "
                "on its .npz file.",
                stacklevel=2,
            )
            break
        data = json.dumps(list(map(_episode, scene)), separators=(",", ":"), allow_nan=False)
        data = data.replace("<", "\\u003c")  # so that no text of the user's can end the element
        size += len(data)
        title = f"Episode {scene[0].totals.episode}"
        yield f'<script type="application/json" data-scene="{title}">{data}</script>\n'
    script = "\n".join(assets.joinpath(name).read_text("utf-8") for name in _SCRIPTS)
    yield tail.replace("/* script */", script)


def _episode(episode: EpisodeData) -> dict[str, Any]:
    frames: list[dict[str, Any]] = []
    views: dict[str, list[dict[str, Any]]] = defaultdict(list)
    parts: dict[str, list[Track]] = defaultdict(list)
    for block in episode.blocks():
        if block.frames is not None:
            frames += _segments(block.frames, block.first_frame)
        for agent, track in block.tracks.items():
            if "view" in track:
                rows_so_far = sum(len(part["step"]) for part in parts[agent])
                views[agent] += _segments(track.pop("view"), rows_so_far)
            parts[agent].append(track)
    totals = episode.totals
    return {
        "label": episode.label,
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
            | {"views": views[agent.agent]}
            for agent in totals.agents
        ],
    }


def _agent(agent: AgentTotals, appearance: Appearance, track: Track) -> dict[str, Any]:
    actions, picks = np.unique(track.get("action", np.zeros(0, str)), return_inverse=True)
    probabilities = track.get("probabilities")
    return {
        "name": agent.agent,
        "policy": agent.policy,
        "color": appearance.color,
        "actionNames": appearance.action_names,
        "firstAction": appearance.first_action,
        "actions": actions.tolist(),
        "choices": 0 if probabilities is None else probabilities.shape[1],
        "step": _packed(track.get("step", ()), "<i4"),
        "reward": _packed(track.get("reward", ()), "<f8"),
        "action": _packed(picks, "<i4"),
        "value": _packed(track.get("value", ()), "<f4"),
        # In thousandths, which is all that the page shows; -1 where not given.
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

"""The player: one self-contained HTML page, made from the files beside this one."""

import html
import io
import json
import warnings
from collections.abc import Iterable, Iterator, Sequence
from importlib.resources import files
from itertools import islice
from pathlib import Path

from PIL import Image

from visualizer.episodes.data import EpisodeData
from visualizer.errors import Flag, UserError
from visualizer.render.player.packing import packed_episode
from visualizer.render.sharing import for_sharing
from visualizer.render.summary import hint, image
from visualizer.render.video.tiles import fitted, fitted_size
from visualizer.system.files import atomic_file

MAX_EPISODES, MAX_BYTES = 50, 100 * 2**20
_OWN_BYTES = 2**17  # more than the page's markup, styles and scripts take
_SCRIPTS = (
    "data.js",
    "dom.js",
    "chart.js",
    "events.js",
    "series.js",
    "grids.js",
    "inspector.js",
    "pane.js",
    "surroundings.js",
    "found.js",
    "player.js",
)


def save_page(path: Path, scenes: Iterable[Sequence[EpisodeData]], *, replace: bool = True) -> None:
    """Write the player. A scene is one episode, or several on one timeline."""
    with atomic_file(path, replace=replace) as partial, partial.open("w", encoding="utf-8") as file:
        file.writelines(_page(scenes))


def hand_play_page() -> str:
    """Return the page on which a person plays a seat. It has the player's looks."""
    assets = files(__name__)
    page, style, *scripts = (
        assets.joinpath(name).read_text("utf-8")
        for name in ("by_hand.html", "player.css", "data.js", "dom.js", "grids.js", "by_hand.js")
    )
    return page.replace("/* style */", style).replace("/* script */", "\n".join(scripts))


def inline_frame(scenes: Iterable[Sequence[EpisodeData]], *, in_notebook: bool = True) -> str:
    """Return the player for another page, in an iframe that isolates its styles, ids and keys."""
    scenes = list(scenes)
    page = "".join(_page(scenes))
    if not in_notebook:
        return framed(page)
    # An untrusted notebook drops the iframe and shows the still picture. Otherwise the player
    # removes the still picture.
    return f'<div><div class="player-still">{_still(scenes[0])}</div>{_frame(page)}</div>'


def framed(page: str) -> str:
    """Return the page of a player as a part of a report."""
    return f'<div class="player">{_frame(page)}</div>'


def _frame(page: str) -> str:
    style = "width:100%;height:720px;border:0;display:block"
    return f'<iframe title="Episode player" srcdoc="{html.escape(page)}" style="{style}"></iframe>'


def _still(scene: Sequence[EpisodeData]) -> str:
    pictures = []
    for frame in (frame for episode in scene for frame in islice(episode.frames(), 1)):
        small = fitted(frame, fitted_size(frame.shape, (300, 440)))
        Image.fromarray(small).save(png := io.BytesIO(), "PNG")
        pictures.append(image(png.getvalue(), "The first picture of the episode"))
    advice = (
        "For the player, trust this notebook or run the cell again. If an exported page shows "
        "markup below, export it again with “Sanitize HTML output” unticked."
    )
    # The advice comes first, because a sanitized export shows the pictures as long text.
    return hint(advice) + " ".join(pictures)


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
        marks = [each._asdict() for each in scene[0].bookmarks]
        found = f' data-found="{html.escape(json.dumps(marks))}"' if marks else ""
        yield f'<script type="application/json" data-episode="{number}"{found}>{data}</script>\n'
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
    episodes = [packed_episode(for_sharing(each), room // len(scene), shrink) for each in scene]
    data = json.dumps(episodes, separators=(",", ":"), allow_nan=False)
    # The user's text must not be able to end the script element.
    data = data.replace("<", "\\u003c")
    return data if all(episodes) and len(data) <= room else None

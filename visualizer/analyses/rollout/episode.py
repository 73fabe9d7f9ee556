"""One recorded episode, as the API shows it."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from visualizer.core import Array
from visualizer.episodes.data import (
    INFO,
    TEXT,
    AgentTotals,
    Appearance,
    EpisodeData,
    Track,
    join_tracks,
)
from visualizer.episodes.metrics import social_metrics
from visualizer.episodes.series import observed_names
from visualizer.errors import NoPicture
from visualizer.options.playing import Style, VideoOptions
from visualizer.render.player import inline_frame, save_page
from visualizer.system.files import TemporaryFolder, make_writable


class Episode:
    """One recorded episode. In a notebook it shows as the player.

    Attributes:
        number: Its place in the rollout, from 0.
        seed: The seed that it was played with.
        steps: Its length.
    """

    def __init__(
        self,
        data: EpisodeData,
        video: VideoOptions | None = None,
        temporary: TemporaryFolder | None = None,
        run: Mapping[str, Any] | None = None,
    ) -> None:
        """`run` is what run.json says of the rollout that the episode belongs to."""
        self._data, self._run = data, run or {}
        stored = VideoOptions.from_settings(self._run.get("settings", {}))
        self._video = video or replace(stored, fps=self._run.get("fps", stored.fps))
        # The folder of the recording is deleted when this handle is dropped.
        self._temporary = temporary
        self.number = data.totals.episode
        self.seed = data.totals.seed
        self.steps = data.totals.steps

    @property
    def returns(self) -> dict[str, float]:
        """Each agent's return."""
        return {agent.agent: agent.reward for agent in self._data.totals.agents}

    @property
    def metrics(self) -> dict[str, float]:
        """The social metrics, by name. A metric that is undefined is NaN."""
        return social_metrics(self._data.totals)

    @property
    def frames(self) -> Array:
        """The RGB pictures at the env's own size, as an array of shape [steps + 1, H, W, 3]."""
        if not (frames := list(self._data.frames())):
            raise NoPicture
        return np.stack(frames)

    @property
    def table(self) -> pd.DataFrame:
        """A row for each agent and step: action, reward, infos, observation and probabilities."""
        parts: dict[str, list[Track]] = defaultdict(list)
        common: list[Track] = []
        for block in self._data.blocks():
            common += [block.common] if block.common else []
            for agent, track in block.tracks.items():
                # Images and grids would take far more memory than all other columns.
                parts[agent].append({name: each for name, each in track.items() if each.ndim < 3})
        looks = self._data.appearance
        tables = [
            _table(each, looks.get(each.agent, Appearance()), join_tracks(parts[each.agent]))
            for each in self._data.totals.agents
            if parts[each.agent]
        ]
        table = pd.concat(tables).sort_values("step", kind="stable", ignore_index=True)
        if not common:
            return table
        shared = join_tracks(common)
        columns = {"step": shared["step"], **_infos(shared), **_texts(shared)}
        return table.merge(pd.DataFrame(columns), how="left", on="step")

    @property
    def positions(self) -> pd.DataFrame:
        """A row for each step and agent with its x and y, where the env gives them."""
        rows = [
            (int(step), agent, x, y)
            for block in self._data.blocks()
            for agent, places in block.positions.items()
            for step, x, y in places.tolist()
        ]
        table = pd.DataFrame(rows, columns=["step", "agent", "x", "y"])
        return table.sort_values("step", kind="stable", ignore_index=True)

    def save(
        self,
        path: str | Path,
        *,
        fps: float | None = None,
        scale: int | None = None,
        style: Style | None = None,
        length: int | None = None,
        steps: Sequence[int] | None = None,
    ) -> Path:
        """Write a video, the player or a film strip, and return the file's path.

        An argument that is left out has the value that the rollout had.

        Args:
            path: A file that ends in .mp4 or .gif for a video, in .html for the player, or in .png,
                .pdf or .svg for a film strip.
            fps: The frames per second.
            scale: The width of one cell in pixels.
            style: "pretty" has a side panel, and "fast" is the bare grid.
            length: Film only this many steps from the start.
            steps: The steps that a film strip shows. By default it shows six, evenly spread.
        """
        path = writable(path)
        if path.suffix.lower() == ".html":
            save_page(path, [[self._data]])
        elif path.suffix.lower() in (".png", ".pdf", ".svg"):
            from visualizer.render.charts.film_strip import film_strip

            film_strip(self._data, steps, length).write(path)
        else:
            from visualizer.render.video.encoding import save_video

            given = {"fps": fps, "scale": scale, "style": style, "video_length": length}
            save_video(path, self._data, video_options_of(self, **given))
        return path

    def __repr__(self) -> str:
        return f"<Episode {self.number}, seed {self.seed}, {self.steps} steps>"

    def _repr_html_(self) -> str:
        return inline_frame([[self._data]])


def data_of(episode: Episode) -> EpisodeData:
    """Return the data behind an episode, for the other modules of this package."""
    return episode._data  # noqa: SLF001


def run_of(episode: Episode) -> Mapping[str, Any]:
    """Return what run.json says of an episode's rollout."""
    return episode._run  # noqa: SLF001


def video_options_of(episode: Episode, **changes: Any) -> VideoOptions:
    """Return the video options of an episode's rollout, with the changes that are not None."""
    given = {name: value for name, value in changes.items() if value is not None}
    return replace(episode._video, **given)  # noqa: SLF001


def writable(given: str | Path) -> Path:
    """Create the folder of a file that is about to be written, and return the file's path."""
    path = Path(given).expanduser()
    make_writable(path.parent)
    return path


def _table(agent: AgentTotals, appearance: Appearance, track: Track) -> pd.DataFrame:
    actions = [json.loads(text) if text else None for text in track["action"]]
    columns = {
        "step": track["step"],
        "agent": agent.agent,
        "policy": agent.policy_at(track["step"]),
        "action": pd.Series(actions, dtype=object).infer_objects(),
        "reward": track["reward"],
    }
    columns |= {name: track[name] for name in track if name.startswith(INFO) or name == "value"}
    for name, stored in (("probability", "probabilities"), ("q", "q_values")):
        for action, values in enumerate(np.transpose(track.get(stored, ()))):
            columns[f"{name}_{action}"] = values
    for index, name in enumerate(observed_names(appearance, track)):
        values = track["observation"][:, index]
        columns[f"observation_{name}"] = np.where(track["action"] == "", np.nan, values)
    return pd.DataFrame(columns | _texts(track))


def _infos(track: Track) -> Track:
    return {name: values for name, values in track.items() if name.startswith(INFO)}


def _texts(track: Track) -> Track:
    """Return the infos that are text, as info_KEY, or as text_KEY if KEY also holds numbers."""
    names = {name: INFO + name.removeprefix(TEXT) for name in track if name.startswith(TEXT)}
    return {old if new in track else new: track[old] for old, new in names.items()}

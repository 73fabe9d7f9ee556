"""One recorded episode, as the API shows it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from visualizer.core import Array
from visualizer.episodes.data import (
    EpisodeData,
    join_tracks,
)
from visualizer.episodes.metrics import social_metrics
from visualizer.episodes.steps import decoded_actions, final_names, step_columns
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
        filmed: "Callable[[], Episode] | None" = None,
    ) -> None:
        """`run` is what run.json says of its rollout, and `filmed` plays it again with pictures."""
        self._data, self._run, self._filmed = data, run or {}, filmed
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
        blocks = (step_columns(self._data, block) for block in self._data.blocks())
        columns = join_tracks(list(filter(None, blocks)))
        table = pd.DataFrame({new: columns[old] for old, new in final_names(columns).items()})
        actions = pd.Series(decoded_actions(columns["action"]), dtype=object)
        return table.assign(action=actions.infer_objects())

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
        if self._filmed and path.suffix.lower() != ".html":
            given: dict[str, Any] = {"fps": fps, "scale": scale, "style": style, "length": length}
            return self._filmed().save(path, **given, steps=steps)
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

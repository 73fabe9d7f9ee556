"""Episodes to look at."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from visualizer.core import Array, UserError
from visualizer.metrics import social_metrics
from visualizer.outputs.folder import make_writable
from visualizer.outputs.player import inline_frame, save_page
from visualizer.outputs.style import Style, VideoStyle
from visualizer.outputs.tracks import INFO, Played, Track, join_tracks
from visualizer.outputs.video import NoPicture, save_video


class Episode:
    """One recorded episode. In a notebook it shows as the player."""

    def __init__(
        self, played: Played, style: VideoStyle | None = None, keeps: object = None
    ) -> None:
        self._played, self._style = played, style or VideoStyle()
        self._keeps = keeps  # a temporary folder that the recording lies in
        self.number = played.totals.episode
        self.seed = played.totals.seed
        self.steps = played.totals.steps

    @property
    def returns(self) -> dict[str, float]:
        return {agent.agent: agent.reward for agent in self._played.totals.agents}

    @property
    def metrics(self) -> dict[str, float]:
        return social_metrics(self._played.totals)

    @property
    def frames(self) -> Array:
        """[steps + 1, H, W, 3] RGB, at the env's own size."""
        if not (frames := list(self._played.frames())):
            raise NoPicture
        return np.stack(frames)

    @property
    def table(self) -> pd.DataFrame:
        """A row for each agent and step: action, reward, infos, value and action probabilities."""
        parts: dict[str, list[Track]] = defaultdict(list)
        for block in self._played.blocks():
            for agent, track in block.tracks.items():
                track.pop("view", None)
                parts[agent].append(track)
        tables = [
            _table(a.agent, a.policy, join_tracks(parts[a.agent]))
            for a in self._played.totals.agents
            if parts[a.agent]
        ]
        return pd.concat(tables).sort_values("step", kind="stable", ignore_index=True)

    def save(
        self,
        path: str | Path,
        *,
        fps: float | None = None,
        scale: int | None = None,
        style: Style | None = None,
        length: int | None = None,
    ) -> Path:
        """Write an .mp4, .gif or .html file. Options that are left out are the rollout's."""
        path = _writable(path)
        if path.suffix.lower() == ".html":
            save_page(path, [[self._played]])
        else:
            look = self._style.changed(fps=fps, scale=scale, style=style, length=length)
            save_video(path, self._played, look)
        return path

    def __repr__(self) -> str:
        return f"<Episode {self.number}, seed {self.seed}, {self.steps} steps>"

    def _repr_html_(self) -> str:
        return inline_frame([[self._played]])


class Comparison:
    """Pairs of episodes on one timeline. In a notebook it shows as the player."""

    def __init__(self, pairs: Sequence[tuple[Episode, Episode]]) -> None:
        self._pairs = pairs

    def save(self, path: str | Path) -> Path:
        """Write the player, as HTML."""
        path = _writable(path)
        if path.suffix.lower() != ".html":
            raise UserError(f"Cannot save a comparison as {path.name}. End the name in .html.")
        save_page(path, self._scenes())
        return path

    def _scenes(self) -> list[list[Played]]:
        return [[episode._played for episode in pair] for pair in self._pairs]

    def __repr__(self) -> str:
        return f"<Comparison of {self._pairs[0][0]} and {self._pairs[0][1]}>"

    def _repr_html_(self) -> str:
        return inline_frame(self._scenes())


def _writable(given: str | Path) -> Path:
    path = Path(given).expanduser()
    make_writable(path.parent)
    return path


def _table(agent: str, policy: str, track: Track) -> pd.DataFrame:
    actions = [json.loads(text) if text else None for text in track["action"]]
    columns = {
        "step": track["step"],
        "agent": agent,
        "policy": policy,
        "action": pd.Series(actions, dtype=object).infer_objects(),
        "reward": track["reward"],
    }
    columns |= {name: track[name] for name in track if name.startswith(INFO) or name == "value"}
    for action, values in enumerate(np.transpose(track.get("probabilities", ()))):
        columns[f"probability_{action}"] = values
    return pd.DataFrame(columns)

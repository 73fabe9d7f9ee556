"""The files of an explanation."""

import heapq
import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from typing_extensions import override

from visualizer.analyses.command import ESTIMATE
from visualizer.analyses.explain import ExplainOptions
from visualizer.analyses.explain.summary import what_if_finding, what_if_summary
from visualizer.analyses.outputs import Tables
from visualizer.episodes.data import Block, Bookmark, EpisodeData
from visualizer.episodes.recording import read_recording, write_recording
from visualizer.episodes.spool import Capture, append_block, read_spool
from visualizer.execution.scheduler import progress_bar
from visualizer.render.player import save_page
from visualizer.spaces.batches import has_bounds
from visualizer.stats.intervals import mean_interval
from visualizer.storage.output import Folder, Output, episode_file
from visualizer.storage.tables import read_table, write_table
from visualizer.system.tuning import one_thread

if TYPE_CHECKING:
    from visualizer.analyses.explain.attention import Attention

_SHOWN = Capture(math.inf, details=True, positions=True)
_UNMEASURED = (math.nan,) * 3
_FALLS, _KEPT = 3, ("steps", "npz")  # An episode's blocks are kept, and a recording of its totals.


class AttentionFiles(Output):
    """Keeps the episodes in scratch space, questions their policies, and writes what it finds."""

    attention: "Attention"

    @classmethod
    @override
    def is_wanted(cls, options: ExplainOptions) -> bool:
        return options.step is None

    @override
    def writes(self, name: str) -> bool:
        shown = ["replay.html"] * self.options.html + [self._video] * self.options.save_video
        return name in (
            "importance.csv",
            *map(self.chart_file, ("importance", "responses")),
            *shown,
        )

    @property
    def _video(self) -> str:
        return episode_file(0, f".{self.options.video_format}")

    @override
    def open(self, folder: Folder, finished: int) -> None:
        super().open(folder, finished)
        self._episodes: list[EpisodeData] = []
        for number in range(finished):
            kept = replace(read_recording(self._kept(number, "npz")), blocks=self._blocks(number))
            self._take(kept)

    @override
    def recover(self, folder: Folder, finished: int) -> list[str]:
        files = (folder.scratch / f"{k}.{ending}" for k in range(finished) for ending in _KEPT)
        return [each.name for each in files if not each.exists()]

    def _kept(self, number: int, ending: str) -> Path:
        return self.folder.scratch / f"{number}.{ending}"

    def _blocks(self, number: int) -> Callable[[], Iterator[Block]]:
        return partial(read_spool, self._kept(number, "steps"))

    @override
    def capture(self, episode: int) -> Capture:
        first = _SHOWN if self.options.shows_episode else Capture(details=True)
        return Capture(steps=True) | (Capture() if episode else first)

    @override
    def add_episode(self, episode: EpisodeData) -> None:
        number = episode.totals.episode
        self._kept(number, "steps").write_bytes(b"")
        for block in episode.blocks():
            append_block(self._kept(number, "steps"), block)
        write_recording(self._kept(number, "npz"), replace(episode, blocks=lambda: iter(())))
        self._take(replace(episode, blocks=self._blocks(number)))

    def _take(self, episode: EpisodeData) -> None:
        for block in episode.blocks():
            self.attention.sample(episode, block)
        self._episodes.append(episode)
        if episode.totals.episode == 0:
            self.folder.info["falls"] = largest_falls(episode, self.attention.explains)

    @override
    def finish(self) -> None:
        from visualizer.analyses.explain.chart import importance_chart, responses_chart

        path, recording = self.folder.path, self.folder.scratch / "shown.npz"
        steps = sum(each.totals.steps for each in self._episodes)
        with (
            one_thread(),
            progress_bar(steps, "steps explained", shown=self.options.progress) as advance,
        ):
            for episode in self._episodes:
                shows = self.options.shows_episode and episode.totals.episode == 0
                blocks = partial(self.attention.question, episode, advance, shows=shows)
                if shows:
                    write_recording(recording, replace(episode, blocks=blocks))
                else:
                    deque(blocks(), 0)
        write_table(path / "importance.csv", ("policy", "feature", *ESTIMATE), self._rows())
        self.note_table("importance")
        findings = [each for each in self.attention.findings.values() if each.shifts]
        importance_chart(read_table(path / "importance.csv"), findings).write(
            path / self.chart_file("importance")
        )
        if chart := responses_chart(findings):
            chart.write(path / self.chart_file("responses"))
        if self.options.shows_episode:
            self._show(read_recording(recording))

    def _rows(self) -> Iterator[tuple[Any, ...]]:
        is_one = self.folder.info["repeated_episodes"] == len(self._episodes) - 1
        for each in self.attention.findings.values():
            by_episode = np.array([np.mean(own, axis=0) for own in each.shifts.values()])
            bounds = 0, 1 if has_bounds(each.spec.action_space) else math.inf
            for place, (feature, values) in enumerate(
                zip(each.features, by_episode.T, strict=False)
            ):
                estimate = mean_interval(values, is_one=is_one, outcomes=None, bounds=bounds)
                yield (
                    each.policy,
                    feature.name,
                    *(estimate if place in each.varied else _UNMEASURED),
                )

    def _show(self, episode: EpisodeData) -> None:
        from visualizer.render.video.attention import attention_strips
        from visualizer.render.video.encoding import save_video

        agent = next(filter(self.attention.explains, episode.totals.returns), "")
        if self.options.html:
            marks = [Bookmark(f"{agent}, from the start", agent)] + [
                Bookmark(f"value of {e['agent']} falls at step {e['step']}", e["agent"], e["step"])
                for e in self.folder.info["falls"]
            ]
            save_page(self.folder.path / "replay.html", [[replace(episode, bookmarks=marks)]])
        if self.options.save_video:
            beside = partial(attention_strips, episode, agent)
            save_video(self.folder.path / self._video, episode, self.options, beside=beside)


class WhatIfFiles(Tables):
    """Writes what_if.csv and its chart."""

    @classmethod
    @override
    def is_wanted(cls, options: ExplainOptions) -> bool:
        return options.step is not None


class WhatIfPictures(Output):
    """Shows the episode beside its best alternative, in replay.html and comparison.mp4."""

    is_slow = shows_episodes = True

    @classmethod
    @override
    def is_wanted(cls, options: ExplainOptions) -> bool:
        return options.step is not None and options.shows_episode

    @override
    def writes(self, name: str) -> bool:
        return name in ["replay.html"] * self.options.html + [self._video] * self.options.save_video

    @property
    def _video(self) -> str:
        return f"comparison.{self.options.video_format}"

    @override
    def open(self, folder: Folder, finished: int) -> None:
        super().open(folder, finished)
        self._sides = {
            read_recording(each).label: each for each in folder.scratch.glob("side_*.npz")
        }

    @override
    def capture(self, episode: int) -> Capture:
        return _SHOWN

    @override
    def add_episode(self, episode: EpisodeData) -> None:
        path = self.folder.scratch / f"side_{len(self._sides)}.npz"
        first = replace(episode, totals=replace(episode.totals, episode=0))
        write_recording(self._sides.setdefault(episode.label, path), first)

    @override
    def finish(self) -> None:
        from visualizer.render.video.encoding import save_tiled_video

        title = f"{self.folder.info['env']} · seed {self.options.seed}"
        sides = map(read_recording, sorted(self._sides.values()))
        scene = [replace(each, shared_label=title) for each in sides]
        if self.options.html:
            info, table = self.folder.info, read_table(self.folder.path / "what_if.csv")
            outcomes, settings = what_if_summary(table, info), info["settings"]
            rows = [outcomes.header, *outcomes.rows]
            mark = Bookmark(
                what_if_finding(table, info), settings["agent"], settings["step"], table=rows
            )
            first = replace(scene[0], bookmarks=[mark])
            save_page(self.folder.path / "replay.html", [[first, *scene[1:]]])
        if self.options.save_video:
            save_tiled_video(self.folder.path / self._video, [scene], self.options)


def largest_falls(episode: EpisodeData, explains: Callable[[str], bool]) -> list[dict[str, Any]]:
    """Return the agent, the step and the two estimates of each of the largest falls."""
    falls = (each for each in _changes(episode, explains) if each[0] > 1e-6)
    return [
        {"agent": agent, "step": step, "value": value, "then": value - fall}
        for fall, agent, step, value in heapq.nlargest(_FALLS, falls)
    ]


def _changes(
    episode: EpisodeData, explains: Callable[[str], bool]
) -> Iterator[tuple[float, str, int, float]]:
    """Yield by how much each estimate exceeds the next one and the rewards in between.

    A reward that was expected and has been collected is then no fall.
    """
    latest: dict[str, tuple[int, float, float]] = {}  # the step, its value and the rewards since
    for block in episode.blocks():
        for agent in filter(explains, block.tracks):
            track = block.tracks[agent]
            values = np.where(track["action"] == "", np.nan, track.get("value", np.nan))
            for step, value, reward in zip(
                track["step"].tolist(), values.tolist(), track["reward"].tolist(), strict=True
            ):
                when, expected, paid = latest.get(agent, (0, np.nan, 0.0))
                if np.isnan(value):
                    latest[agent] = when, expected, paid + reward
                else:
                    yield expected - paid - value, agent, when, expected
                    latest[agent] = step, value, reward
    # An episode that is merely cut off has no fall at its end. One that is lost has.
    for agent, (when, expected, paid) in latest.items():
        if paid < 0:
            yield expected - paid, agent, when, expected

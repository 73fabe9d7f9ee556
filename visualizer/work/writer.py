"""What a rollout writes, episode by episode."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from visualizer.core import UserError, check_at_least
from visualizer.outputs.episode_tables import EpisodeTables
from visualizer.outputs.player import MAX_EPISODES, save_page
from visualizer.outputs.recording import read_recording, write_recording
from visualizer.outputs.style import VideoStyle
from visualizer.outputs.tables import read_table
from visualizer.outputs.tape import Needs
from visualizer.outputs.tracks import Played
from visualizer.work.chunks import Finished
from visualizer.work.session import Session


@dataclass(frozen=True)
class Outputs:
    video: bool = False
    video_every: int = 1
    style: VideoStyle = field(default_factory=VideoStyle)
    render: bool = False
    rewards: bool = False
    actions: bool = False
    record: bool = False
    html: bool = False
    record_first: int = 0  # episodes that are recorded even without `record`
    video_path: Callable[[int], Path] | None = None
    after_tables: Callable[[Path], None] | None = None  # given the folder, however the run ends
    raw_sink: Callable[[Played], None] | None = None  # gets each episode with its Python objects

    def __post_init__(self) -> None:
        check_at_least("--video-every", self.video_every, 1)

    def needs(self, episode: int) -> Needs | None:
        filmed = self.video and episode % self.video_every == 0
        recorded = self.record or episode < max(self.record_first, (MAX_EPISODES + 1) * self.html)
        needs = Needs(self.style if filmed else None, recorded, self.raw_sink is not None)
        return needs if needs != Needs() or self.rewards or self.actions else None


class Writer:
    def __init__(self, outputs: Outputs, session: Session, label: str, first_seed: int) -> None:
        self._outputs, self._session, self._label = outputs, session, label
        self._episodes = session.journal.get("episodes", 0)
        self._steps = session.journal.get("steps", 0)
        self._tables = EpisodeTables(
            session.folder,
            rewards=self._outputs.rewards,
            actions=self._outputs.actions,
            keep_episodes=self._episodes,
        )
        self._seeds = session.info["seeds"] = list(range(first_seed, first_seed + self._episodes))
        self.no_picture: UserError | None = None

    def add(self, finished: Sequence[Finished]) -> None:
        # Tables first: they are quick, and so survive an interruption during the videos.
        for each in finished:
            self._tables.add(each.played(self._label))
            self._seeds.append(each.totals.seed)
        for each in finished:
            if each.tape:
                self._write_media(each.played(self._label))
                each.tape.unlink()
        if finished and finished[-1].totals.episode == self._episodes + len(finished) - 1:
            self._episodes += len(finished)
            self._steps += sum(each.totals.steps for each in finished)
            self._session.note(episodes=self._episodes, steps=self._steps)

    def close(self) -> None:
        self._tables.publish()
        for tape in self._session.scratch.glob("*.tape"):
            tape.unlink()
        if self._outputs.after_tables and self._seeds:
            self._outputs.after_tables(self._session.folder)

    def finish(self) -> None:
        folder, info = self._session.folder, self._session.info
        returns = read_table(folder / "returns.csv")
        played = returns[returns["policy"] != ""].groupby("agent", sort=False)["policy"].unique()
        info["mapping"] = {
            agent: names[0] if len(names) == 1 else list(names) for agent, names in played.items()
        }
        if self._outputs.rewards:
            from visualizer.outputs.plots import metrics_chart, return_curves

            curves = return_curves(folder / "rewards.csv", self._episodes)
            chart = metrics_chart(read_table(folder / "social_metrics.csv"), curves, info["colors"])
            chart.write(folder / "social_metrics.png")
        if self._outputs.html:
            scenes = ([read_recording(self._recording(k))] for k in range(self._episodes))
            save_page(folder / "replay.html", scenes)

    def _recording(self, episode: int) -> Path:
        is_kept = self._outputs.record or episode < self._outputs.record_first
        folder = self._session.folder if is_kept else self._session.scratch
        return folder / f"episode_{episode:03}.npz"

    def _write_media(self, episode: Played) -> None:
        number, outputs = episode.totals.episode, self._outputs
        needs = outputs.needs(number) or Needs()
        if needs.recording:
            write_recording(self._recording(number), episode)
        if outputs.raw_sink:
            outputs.raw_sink(episode)
        if needs.video and not self.no_picture:
            from visualizer.outputs.video import NoPicture, save_video

            path = self._session.folder / f"episode_{number:03}.mp4"
            if outputs.video_path:
                path = outputs.video_path(number)
            try:
                save_video(path, episode, needs.video)
            except NoPicture as error:
                self.no_picture = error
                warnings.warn("The env has no picture. Playing on for the tables.", stacklevel=2)

"""The video that shows one seed under several conditions, side by side."""

from typing import ClassVar

from typing_extensions import override

from visualizer.episodes.data import EpisodeData
from visualizer.episodes.recording import read_recording, write_recording
from visualizer.episodes.spool import Capture
from visualizer.options.playing import VideoOptions
from visualizer.render.video.moments import for_video
from visualizer.storage.output import Folder, Output

MAX_TILES = 12


class TiledVideo(Output):
    """Records each labelled condition's first episode in scratch space, and tiles them at the end.

    The tiles stand in the order of "tiles" in run.json, or else in the order of play.
    """

    stem: ClassVar[str]
    is_slow = shows_episodes = True

    @classmethod
    @override
    def is_wanted(cls, options: VideoOptions) -> bool:
        return options.save_video

    @override
    def writes(self, name: str) -> bool:
        return name == f"{self.stem}.{self.options.video_format}"

    @override
    def open(self, folder: Folder, finished: int) -> None:
        super().open(folder, finished)
        self._tiles = {
            read_recording(each).label: each for each in sorted(folder.scratch.glob("*.npz"))
        }

    @override
    def capture(self, episode: int) -> Capture | None:
        return None if episode else for_video(self.options)

    @override
    def add_episode(self, episode: EpisodeData) -> None:
        if episode.totals.episode == 0 and episode.label:
            path = self.folder.scratch / f"{len(self._tiles):06}.npz"
            write_recording(self._tiles.setdefault(episode.label, path), episode)

    @override
    def finish(self) -> None:
        from visualizer.render.video.encoding import save_tiled_video

        scene = [
            read_recording(self._tiles[each]) for each in self.folder.info.get("tiles", self._tiles)
        ]
        path = self.folder.path / f"{self.stem}.{self.options.video_format}"
        if scene:
            save_tiled_video(path, [scene], self.options)

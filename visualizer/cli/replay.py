from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from visualizer.cli.options import FILES, SaveOptions, VideoOptions
from visualizer.cli.terminal import show


def replay(
    path: Path,
    other: Path | None = None,
    /,
    *,
    html: Annotated[
        bool, Parameter(group=FILES, help="Write the player even with --save-video.")
    ] = False,
    save: SaveOptions = SaveOptions(),
    video: VideoOptions = VideoOptions(),
) -> None:
    """Recorded episodes as a player or video. Two paths are shown side by side.

    Parameters
    ----------
    path
        A save directory with recordings, which also gets the files; or one recording.
    other
        Another, to compare with.
    """
    from visualizer.api.results import episodes_of
    from visualizer.core import UserError, check_at_least
    from visualizer.outputs.folder import make_writable, new_default_folder
    from visualizer.outputs.player import save_page
    from visualizer.outputs.video import save_video

    check_at_least("--video-every", video.video_every, 1)
    if other and video.save_video:
        raise UserError("Side by side is for the player only. Drop --save-video, or give one path.")
    path, sides = path.expanduser(), [episodes_of(each) for each in (path, other) if each]
    home = new_default_folder if other or path.is_file() else lambda: path
    folder = make_writable(save.save_dir.expanduser() if save.save_dir else home())
    if html or not video.save_video:
        scenes = ([episode._played for episode in scene] for scene in zip(*sides, strict=False))
        save_page(folder / "replay.html", scenes, replace=save.overwrite)
    for episode in sides[0][:: video.video_every] if video.save_video else ():
        file, style = folder / f"episode_{episode.number:03}.mp4", video.over(episode._style)
        save_video(file, episode._played, style, replace=save.overwrite)
    show([], folder if video.save_video else folder / "replay.html")

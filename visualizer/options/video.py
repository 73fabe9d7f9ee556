"""The options of videos."""

from dataclasses import dataclass, replace
from typing import Literal, Self

from visualizer.errors import Flag, UserError
from visualizer.options.declaration import (
    Options,
    option,
)

MAX_FPS = 1000
Style = Literal["pretty", "fast"]


class _UnlessTheEnvSays(int):
    """A default that can be told from the same number, given."""


@dataclass(frozen=True, kw_only=True)
class VideoOptions(Options, group="Video"):
    """Which episodes are filmed, and how."""

    save_video: bool = option(
        False,
        "Film each episode; in a sweep, the first seed under each condition, tiled.",
        setting="outputs.video",
    )
    video_format: Literal["mp4", "gif"] = option(
        "mp4", "The file format of the videos.", setting="video_style.format"
    )
    video_every: int = option(
        1, "Film every Nth episode only.", least=1, setting="outputs.video_every"
    )
    video_length: int | None = option(
        None, "Film the first N steps only.", least=1, setting="video_style.length"
    )
    fps: float = option(
        _UnlessTheEnvSays(10),
        "Frames a second: the env's own rate, or else 10.",
        setting="video_style.fps",
    )
    scale: int | None = option(
        None, "Pixels a cell: 20 for small grids.", least=1, setting="video_style.scale"
    )
    style: Style = option(
        "pretty", "`pretty` has a side panel; `fast` is the bare grid.", setting="video_style.style"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0.01 <= self.fps <= MAX_FPS:
            raise UserError(
                f"{Flag('fps').name} is {self.fps:g}. Give a number from 0.01 to {MAX_FPS}."
            )

    def at_frame_rate(self, fps: float | None) -> Self:
        """Return the options with the env's frame rate, unless the user gave one."""
        is_open = isinstance(self.fps, _UnlessTheEnvSays)
        return replace(self, fps=fps) if is_open and fps and 0.01 <= fps <= MAX_FPS else self

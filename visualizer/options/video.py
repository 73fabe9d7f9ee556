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
    """A default value that can be told apart from the same number given by the user."""


@dataclass(frozen=True, kw_only=True)
class VideoOptions(Options, group="Video"):
    """Which episodes are filmed, and how."""

    save_video: bool = option(
        False,
        "Film each episode. A sweep films the first seed under each condition, side by side.",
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
        "The frames per second. The default is the env's own rate, or 10 if it has none.",
        setting="video_style.fps",
    )
    scale: int | None = option(
        None,
        "The width of one cell in pixels. The default is 20 for small grids.",
        least=1,
        setting="video_style.scale",
    )
    style: Style = option(
        "pretty",
        "`pretty` has a side panel, and `fast` is the bare grid.",
        setting="video_style.style",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0.01 <= self.fps <= MAX_FPS:
            raise UserError(
                f"{Flag('fps').name} is {self.fps:g}. Give a number from 0.01 to {MAX_FPS}."
            )

    @property
    def has_own_fps(self) -> bool:
        """Whether the user set the frame rate."""
        return not isinstance(self.fps, _UnlessTheEnvSays)

    def at_frame_rate(self, fps: float | None) -> Self:
        """Return the options with the env's frame rate, unless the user set a rate."""
        is_usable = fps and 0.01 <= fps <= MAX_FPS and not self.has_own_fps
        return replace(self, fps=fps) if fps and is_usable else self

"""How a video looks."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from visualizer.core import Array, UserError, check_at_least, check_choice

DEFAULT_SCALE, COMFORTABLE_SIDE, LARGEST_GRID = 20, 1280, 256
MAX_SIDE, MAX_FPS = 8192, 1000
Style = Literal["pretty", "fast"]


@dataclass(frozen=True)
class VideoStyle:
    fps: float = 10
    scale: int | None = None
    style: Style = "pretty"
    length: int | None = None  # in steps

    def __post_init__(self) -> None:
        if not 0.01 <= self.fps <= MAX_FPS:
            raise UserError(f"--fps is {self.fps:g}. Give a number from 0.01 to {MAX_FPS}.")
        check_at_least("--scale", self.scale, 1)
        check_at_least("--video-length", self.length, 1)
        check_choice("--style", self.style, ("pretty", "fast"))

    def changed(self, **fields: Any) -> Self:
        """With those of `fields` that are not None."""
        return replace(self, **{name: value for name, value in fields.items() if value is not None})

    def scale_for(self, frame: Array) -> int:
        side: int = max(frame.shape[:2])
        fitting = min(DEFAULT_SCALE, COMFORTABLE_SIDE // side) if side <= LARGEST_GRID else 1
        scale = self.scale or fitting
        if side * scale > MAX_SIDE:
            most = MAX_SIDE // side
            fix = f"Use --scale {most} or less" if most else "Render it smaller"
            raise UserError(
                f"A picture of {frame.shape[1]} x {frame.shape[0]} at --scale {scale} is "
                f"{side * scale} pixels long; the limit is {MAX_SIDE}. {fix}."
            )
        return scale

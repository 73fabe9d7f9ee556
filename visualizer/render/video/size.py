"""How much a picture is enlarged."""

import math
from functools import partial

from visualizer.core import Array
from visualizer.episodes.spool import LARGEST_GRID, Capture
from visualizer.errors import Flag, UserError
from visualizer.options.video import VideoOptions

DEFAULT_SCALE, COMFORTABLE_SIDE, MAX_SIDE = 20, 1280, 8192


def video_scale(wanted: int | None, frame: Array) -> int:
    """Return the pixels per cell, which is `wanted` or a default.

    Refuse a video that is too large.
    """
    side: int = max(frame.shape[:2])
    fitting = min(DEFAULT_SCALE, COMFORTABLE_SIDE // side) if side <= LARGEST_GRID else 1
    scale = wanted or fitting
    if side * scale > MAX_SIDE:
        most = MAX_SIDE // side
        fix = f"Use {Flag('scale', most)} or less" if most else "Render it smaller"
        raise UserError(
            f"A picture of {frame.shape[1]} x {frame.shape[0]} at {Flag('scale', scale)} is "
            f"{side * scale} pixels long; the limit is {MAX_SIDE}. {fix}."
        )
    return scale


def for_video(options: VideoOptions, position_key: str | None = None) -> Capture:
    """Return what must be kept of an episode to make its video."""
    return Capture(
        options.video_length + 1 if options.video_length else math.inf,
        positions=options.style == "pretty",
        position_key=position_key,
        check_frame=partial(video_scale, options.scale),
    )

"""Episodes as H.264 video or GIF."""

import dataclasses
import io
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from fractions import Fraction
from itertools import chain, islice, pairwise, starmap
from pathlib import Path
from typing import Any, cast

import av
import cv2
import numpy as np
from PIL import Image

from visualizer.core import Array
from visualizer.episodes.data import Appearance, Bookmark, Clip, EpisodeData
from visualizer.errors import UserError
from visualizer.options.playing import VideoOptions
from visualizer.render.palette import line_colors
from visualizer.render.sharing import for_sharing
from visualizer.render.video.canvas import Canvas
from visualizer.render.video.dashboard import Dashboard
from visualizer.render.video.moments import moments
from visualizer.render.video.tiles import fitted, tiled
from visualizer.system.files import atomic_file

# OpenCV converts colours with the BT.601 matrix. Unless the file says so, video players assume
# another matrix for tall videos.
_X264 = {"preset": "ultrafast", "crf": "20", "colorspace": "smpte170m", "color_range": "tv"}
_MOST_QUEUED = 4  # pictures that wait for the encoder
_SHORT_GIF, _HOLD, _SHORTEST, _LONGEST = 500, 200, 2, 50_000  # in hundredths of a second


def save_video(
    path: Path,
    episode: EpisodeData,
    style: VideoOptions,
    *,
    replace: bool = True,
    beside: Callable[[int], Iterator[Array]] | None = None,
) -> None:
    """Write an episode as .mp4 or .gif, by the ending of `path`.

    `beside` takes a height, and gives a picture to put to the right of each frame.
    """
    pictures = _film(for_sharing(episode), style)
    if beside:
        first = next(pictures)
        pictures = map(np.hstack, zip(chain([first], pictures), beside(len(first)), strict=False))
    _encode(path, pictures, style, replace=replace)


def save_tiled_video(
    path: Path,
    scenes: Iterable[Sequence[EpisodeData]],
    style: VideoOptions,
    *,
    replace: bool = True,
) -> None:
    """Write a video of one scene after another.

    A scene shows episodes side by side, with labels.
    """
    films = (
        tiled([_film(each, style) for each in scene], [each.label for each in scene])
        for scene in (list(map(for_sharing, scene)) for scene in scenes)
    )
    _encode(path, _of_one_size(chain.from_iterable(films)), style, replace=replace)


def save_reel(path: Path, clips: Iterable[Clip], style: VideoOptions) -> None:
    """Write one clip after another, each under its bookmark's text."""

    def film(episode: EpisodeData, bookmark: Bookmark) -> Iterator[Array]:
        shortened = dataclasses.replace(style, video_length=bookmark.stop or style.video_length)
        return tiled([_film(for_sharing(episode), shortened, bookmark.start)], [bookmark.text])

    _encode(path, _of_one_size(chain.from_iterable(starmap(film, clips))), style, replace=True)


def _encode(path: Path, pictures: Iterator[Array], style: VideoOptions, *, replace: bool) -> None:
    encoders = {".mp4": encode_mp4, ".gif": _encode_gif}
    if path.suffix.lower() not in encoders:
        raise UserError(
            f"Cannot save a video as {path.name}. End the name in .mp4 or .gif, or in .html for "
            "the player."
        )
    first = next(pictures)
    with atomic_file(path, replace=replace) as partial:
        encoders[path.suffix.lower()](partial, chain([first], pictures), style.fps)


def _film(episode: EpisodeData, style: VideoOptions, start: int = 0) -> Iterator[Array]:
    pictures = _pictures(episode, style, start)
    if (first := next(pictures, None)) is None:
        yield from islice(_dashboard_pictures(episode, style), start, None)
    else:
        yield first
        yield from pictures


def _dashboard_pictures(episode: EpisodeData, style: VideoOptions) -> Iterator[Array]:
    dashboard = Dashboard(episode)
    warnings.warn(
        f"There is no picture of the env, so the video shows {dashboard.what}.", stacklevel=2
    )
    # The panel's swatches serve as the legend.
    legend = {agent: Appearance(color) for agent, color in line_colors(episode).items()}
    canvas, unscaled = None, dataclasses.replace(style, scale=1)
    for moment in islice(dashboard.moments(), style.video_length and style.video_length + 1):
        canvas = canvas or Canvas(
            unscaled, moment.frame, episode.totals, legend, shows_actions=True
        )
        yield canvas.draw(*moment)


def _of_one_size(pictures: Iterator[Array]) -> Iterator[Array]:
    yield (first := next(pictures))
    for picture in pictures:
        yield fitted(picture, first.shape)


def _pictures(episode: EpisodeData, style: VideoOptions, start: int) -> Iterator[Array]:
    canvas, color, is_blank = None, None, True
    shown = moments(episode, is_bare=style.style == "fast")
    for moment in islice(shown, start, style.video_length and style.video_length + 1):
        canvas = canvas or Canvas(style, moment.frame, episode.totals, episode.appearance)
        color = moment.frame[0, 0] if color is None else color
        is_blank = is_blank and bool((moment.frame == color).all())
        yield canvas.draw(*moment)
    if is_blank and color is not None:
        _warn_of_blank_frames(color)


def _warn_of_blank_frames(color: Array) -> None:
    cause = (
        "The env probably draws somewhere else, such as in a window, and returns an empty array."
    )
    if color.max() <= 8:
        cause = (
            "An env often gives black when it has no screen to draw on. Unset SDL_VIDEODRIVER if "
            "it is `dummy`, or run under xvfb-run. If the pixels are small whole numbers, such as "
            "the codes of cells, scale them to 255."
        )
    warnings.warn(
        f"Every frame of the video is the one colour {tuple(color.tolist())}. {cause}", stacklevel=2
    )


def encode_mp4(path: Path, pictures: Iterable[Array], fps: float) -> None:
    """Encode RGB pictures of one even size as H.264, while the next ones are being drawn."""
    with (
        # Python opens the file, since the guard would stop compiled code.
        _Flushing(path.absolute().open("wb", buffering=0)) as file,
        av.open(file, "w", "mp4", options={"movflags": "faststart"}) as container,
        ThreadPoolExecutor(1) as encoder,
    ):
        stream = container.add_stream("libx264", Fraction(fps).limit_denominator(1000), _X264)
        assert isinstance(stream, av.VideoStream)
        stream.pix_fmt, stream.thread_type = "yuv420p", "FRAME"

        def encode(planes: Array) -> None:
            # This copies nothing. PyAV's `from_numpy_buffer` misplaces the colours at some heights.
            height, width = stream.height, stream.width
            parts = planes[:height], *planes[height:].reshape(2, height // 2, width // 2)
            container.mux(stream.encode(av.VideoFrame.from_dlpack(parts, "yuv420p")))

        queued: deque[Future[None]] = deque()
        for index, picture in enumerate(pictures):
            if index == 0:
                stream.height, stream.width = picture.shape[:2]
            queued.append(encoder.submit(encode, cv2.cvtColor(picture, cv2.COLOR_RGB2YUV_I420)))
            if len(queued) > _MOST_QUEUED:
                queued.popleft().result()
        for each in queued:
            each.result()
        container.mux(stream.encode())


class _Flushing(io.BufferedWriter):
    """A file that FFmpeg can read back by its name while it is still being written."""

    def write(self, content: Any) -> int:
        count = super().write(content)
        self.flush()
        return count


def start_as_gif(video: Path, frames: int) -> bytes:
    """Return the first frames of a video file, as a GIF."""
    with av.open(str(video)) as container:
        fps = float(container.streams.video[0].average_rate or 10)
        decoded = islice(container.decode(video=0), frames)
        _encode_gif(gif := io.BytesIO(), (each.to_ndarray(format="rgb24") for each in decoded), fps)
    return gif.getvalue()


def _encode_gif(path: Path | io.BytesIO, pictures: Iterable[Array], fps: float) -> None:
    images = _gif_images(pictures, fps)
    next(images).save(path, "GIF", save_all=True, append_images=images, loop=0)


def _gif_images(pictures: Iterable[Array], fps: float) -> Iterator[Image.Image]:
    """Yield the images of a GIF, which counts time in hundredths of a second.

    Each image ends at the hundredth nearest to its true end, so no error adds up. Browsers slow an
    image down that is shorter than two hundredths, so such a picture is left out. A short GIF holds
    its last image, which the loop would soon replace.
    """
    method, dither, start = Image.Quantize.MAXCOVERAGE, Image.Dither.NONE, 0
    images = (Image.fromarray(each).quantize(255, method, dither=dither) for each in pictures)
    for count, (image, following) in enumerate(pairwise(chain(images, [None])), 1):
        assert image
        end = round(100 * count / fps)
        if following is None:
            end = max(end, start + (_HOLD if end < _SHORT_GIF else _SHORTEST))
        if end - start >= _SHORTEST:
            if start // _LONGEST % 2:
                _mark(image)
            image.info["duration"], start = 10 * (end - start), end
            yield image


def _mark(image: Image.Image) -> None:
    """Change one pixel unseen. Pillow joins equal images, and one can last only 655 seconds."""
    palette, index = image.getpalette() or [], cast(int, image.getpixel((0, 0)))
    red, green, blue = palette[3 * index : 3 * index + 3]
    image.putpalette([*palette, red, green, blue ^ 1])
    image.putpixel((0, 0), len(palette) // 3)

"""Join the pictures of several episodes into one picture, with a label above each."""

import math
from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from visualizer.core import Array
from visualizer.render.video.lettering import BACKGROUND, FAINT, INK, lettering

_GAP, _WIDEST_RATIO, _LONGEST_SIDE = 6, 2.6, 2560


def tiled(films: Sequence[Iterator[Array]], labels: Sequence[str]) -> Iterator[Array]:
    """Yield the pictures side by side, always in the same array.

    When an episode ends before the others, its last picture stays and is marked as ended.
    """
    firsts = [next(film) for film in films]
    height, width = np.max([each.shape[:2] for each in firsts], axis=0).tolist()
    columns = _columns(len(films), width / height)
    rows = math.ceil(len(films) / columns)
    shrink = min(_LONGEST_SIDE / max(columns * width, rows * height), 1)
    height, width = int(height * shrink), int(width * shrink)
    size = max(round(width / 42), 12)
    head = 2 * size
    shape = np.array([rows * (head + height), columns * (width + _GAP) - _GAP])
    pixels = np.full((*(shape + shape % 2), 3), BACKGROUND, np.uint8)  # H.264 needs even sizes.
    places = (divmod(index, columns) for index in range(len(films)))
    tiles = [pixels[row * (head + height) :, column * (width + _GAP) :] for row, column in places]

    def write(index: int, text: str, color: tuple[int, int, int]) -> None:
        area = tiles[index][size // 3 : head, size // 2 : width]
        area[:] = lettering(text, area.shape[:2], size, color, bold=True)

    for index, label in enumerate(labels):
        write(index, label, INK)
    pictures = dict(enumerate(firsts))
    while pictures:
        for index, whole in pictures.items():
            picture = fitted(whole, [max(int(side * shrink), 1) for side in whole.shape[:2]])
            tiles[index][head : head + len(picture), : picture.shape[1]] = picture
        yield pixels
        following = {index: next(films[index], None) for index in pictures}
        pictures = {index: each for index, each in following.items() if each is not None}
        for index in following.keys() - pictures.keys():
            write(index, f"{labels[index]} · ended", FAINT)


def fitted(picture: Array, shape: Sequence[int]) -> Array:
    """Return the picture centred in this height and width, with its proportions kept."""
    height, width = shape[:2]
    if picture.shape[:2] == (height, width):
        return picture
    rows, columns = fitted_size(picture.shape, shape)
    top, left = (height - rows) // 2, (width - columns) // 2
    framed = np.full((height, width, 3), BACKGROUND, np.uint8)
    method = cv2.INTER_NEAREST_EXACT if rows >= len(picture) else cv2.INTER_AREA
    framed[top : top + rows, left : left + columns] = cv2.resize(
        picture, (columns, rows), interpolation=method
    )
    return framed


def fitted_size(shape: Sequence[int], room: Sequence[int]) -> tuple[int, int]:
    """Return the largest height and width in `room` that keep the proportions of `shape`."""
    scale = min(room[0] / shape[0], room[1] / shape[1])
    return max(round(scale * shape[0]), 1), max(round(scale * shape[1]), 1)


def _columns(count: int, ratio: float) -> int:
    """Return the number of columns. More than two tiles fill a grid about as wide as a screen."""
    fitting = (n for n in range(count, 0, -1) if n * ratio / math.ceil(count / n) <= _WIDEST_RATIO)
    columns = count if count <= 2 else next(fitting, 1)
    return math.ceil(count / math.ceil(count / columns))


def resize_into(board: Array, frame: Array) -> None:
    """Fill `board` with a picture, whose pixels stay crisp if it is enlarged."""
    height, width = board.shape[:2]
    if board.shape == frame.shape:
        board[:] = frame
    elif height < len(frame):
        board[:] = cv2.resize(frame, (width, height), interpolation=cv2.INTER_AREA)
    else:
        # Widening the few rows first and repeating them is several times faster than one resize.
        wide = cv2.resize(frame, (width, len(frame)), interpolation=cv2.INTER_NEAREST_EXACT)
        if height % len(frame):
            board[:] = cv2.resize(wide, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
        else:
            board.reshape(len(frame), -1, width, 3)[:] = wide[:, None]

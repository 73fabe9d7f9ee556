"""Draw where the agents are on a map, each with a trail of where it has just been."""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from visualizer.core import Array
from visualizer.render.video.lettering import FAINT, RULE, blank, stamp

EMPTY = (40, 45, 56)
_STEPS, _BORDER, _RADIUS, _MOST_NAMED = 30, 30, 9, 12


class Trails:
    """Draws the map in one area of a picture."""

    def __init__(
        self,
        area: Array,
        ranges: Array,
        colors: Mapping[str, Sequence[int]],
        names: Mapping[str, str],
    ) -> None:
        """`ranges` has the lowest and the highest x, and then the same for y."""
        self._area, self._colors, self._names = area, colors, names
        room = np.array(area.shape[1::-1])
        scale = (room.min() - 2 * _BORDER) / (np.ptp(ranges, axis=1).max() or 1)
        self._scale, self._middle = np.array([scale, -scale]), ranges.mean(axis=1)
        self._centre, self._empty = room / 2, blank(area.shape, EMPTY).copy()
        cv2.rectangle(self._empty, (0, 0), tuple(room - 1), RULE)
        # For each agent, this holds x and y in turn.
        self._pixels: dict[str, deque[int]] = defaultdict(lambda: deque(maxlen=2 * (_STEPS + 1)))

    def move(self, agent: str, place: Array) -> None:
        """Add an x and a y to an agent's trail."""
        pixel = self._centre + (place - self._middle) * self._scale
        self._pixels[agent].extend(map(round, pixel.tolist()))

    def draw(self) -> None:
        """Draw the trails, and the agents on top of them."""
        if not self._pixels:
            return
        self._area[:] = self._empty
        colors = {agent: tuple(self._colors.get(agent, FAINT)) for agent in self._pixels}
        for agent, pixels in self._pixels.items():
            points = np.array(pixels, np.int32).reshape(-1, 2)
            # A thicker line would take six times as long, since OpenCV rounds each of its joints.
            cv2.polylines(self._area, [points], False, colors[agent], 1, cv2.LINE_AA)
        for agent, pixels in self._pixels.items():
            x, y = pixels[-2], pixels[-1]
            cv2.circle(self._area, (x, y), _RADIUS, colors[agent], -1, cv2.LINE_AA)
            name = self._names.get(agent, agent)[:12]
            if name and 1 < len(self._pixels) <= _MOST_NAMED:
                stamp(self._area, name, 12, (y - 20 * (len(name) > 2), x))

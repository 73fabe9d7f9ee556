"""What the board looks like, from above and to each agent.

A colour is one number here, with red in its lowest byte, so that a pixel is moved in one step.
"""

import numpy as np

from dilemmas.board import PALETTE
from dilemmas.compiling import compiled
from dilemmas.rules import Array, State
from dilemmas.settings import VIEW_RADIUS, VIEW_SIDE, Settings

_BYTE_VALUES = np.array([1, 2**8, 2**16], np.uint32)


class Painter:
    """Paints the episodes of one game."""

    def __init__(self, settings: Settings) -> None:
        self._edition, self._radii = settings.rules, np.array(settings.view_radii, np.int64)
        self._palette = PALETTE @ _BYTE_VALUES
        self._colors = np.array(list(settings.agent_colors.values()), np.uint8) @ _BYTE_VALUES
        # The picture has a black margin, for the views of agents near the edge.
        self._shape = height, width = tuple(np.add(settings.board.cells.shape, 2 * VIEW_RADIUS))
        square = np.arange(height * width, dtype=np.uint32).reshape(height, width)
        # For each way of facing, where a view's pixels lie in the picture, counted from its corner.
        self._offsets = np.array(
            [np.rot90(square[:VIEW_SIDE, :VIEW_SIDE], k).ravel() for k in self._edition.view_turns]
        )

    def views(self, state: State, *, is_reset: bool) -> Array:
        """Return what each agent sees, as [N, B, 15, 15, 3] RGB."""
        lanes, agents = state.facing.shape
        views = np.empty((agents, lanes, VIEW_SIDE, VIEW_SIDE, 3), np.uint8)
        shows_agents = self._edition.reset_shows_agents or not is_reset
        _observe(
            state.cells,
            state.beams if self._edition.views_show_beams else np.zeros_like(state.beams),
            state.position,
            state.facing,
            self._palette,
            self._colors if shows_agents else self._colors[:0],
            self._offsets,
            np.zeros(self._shape, np.uint32),
            views.reshape(agents, lanes, -1),
        )
        for agent in np.flatnonzero(self._radii < VIEW_RADIUS):
            distance = np.abs(np.arange(VIEW_SIDE) - VIEW_RADIUS)
            views[agent][:, np.maximum.outer(distance, distance) > self._radii[agent]] = 0
        return views

    def frame(self, state: State, lane: int) -> Array:
        """Return the board of the episode in `lane`, as [H, W, 3] RGB."""
        picture, board = np.zeros(self._shape, np.uint32), slice(VIEW_RADIUS, -VIEW_RADIUS)
        shown = state.cells[lane], state.beams[lane], state.position[lane]
        _paint(*shown, self._palette, self._colors, picture)
        return np.asarray(picture[board, board, None] // _BYTE_VALUES, np.uint8)


@compiled
def _observe(
    cells: Array,
    beams: Array,
    position: Array,
    facing: Array,
    palette: Array,
    colors: Array,
    offsets: Array,
    picture: Array,
    views: Array,
) -> None:
    """Fill `views` [N, B, bytes]. The lanes share `picture`, so that it stays in the cache."""
    pixels, seen = picture.reshape(-1), np.empty(offsets.shape[1], np.uint32)
    for lane in range(len(cells)):
        _paint(cells[lane], beams[lane], position[lane], palette, colors, picture)
        for agent in range(len(views)):
            # Unsigned indices spare numba its check for negative ones, which is most of the work.
            row, column = position[lane, agent, 0], position[lane, agent, 1]
            corner, way = np.uint64(row * picture.shape[1] + column), facing[lane, agent]
            for pixel in range(len(seen)):
                seen[pixel] = pixels[corner + offsets[way, pixel]]
            for pixel in range(len(seen)):
                for channel in range(3):
                    views[agent, lane, np.uint64(3 * pixel + channel)] = seen[pixel] >> 8 * channel


@compiled
def _paint(
    cells: Array, beams: Array, position: Array, palette: Array, colors: Array, picture: Array
) -> None:
    """Paint one board, with those agents that have a colour. A beam covers what it hits."""
    for row in range(cells.shape[0]):
        for column in range(cells.shape[1]):
            letter = beams[row, column] or cells[row, column]
            picture[np.uint64(row + VIEW_RADIUS), np.uint64(column + VIEW_RADIUS)] = palette[letter]
    for agent in range(len(colors)):
        row, column = position[agent, 0], position[agent, 1]
        if not beams[row, column]:
            picture[row + VIEW_RADIUS, column + VIEW_RADIUS] = colors[agent]

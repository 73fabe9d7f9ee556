"""One picture of a video: the upscaled board, and beside it a panel of running returns."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from visualizer.config import VideoOptions
from visualizer.core import Array
from visualizer.episodes.data import Appearance, EpisodeTotals
from visualizer.outputs.lettering import BACKGROUND, FAINT, INK, RULE, lettering
from visualizer.outputs.numbers import short
from visualizer.outputs.video_size import video_scale

WIDTH, MARGIN, HEADER, FOOTER, ROW, TIGHT_ROW, NUMBER = 280, 18, 66, 44, 40, 22, 84
TALLEST = 720


class Canvas:
    """Draws the pictures of one episode's video."""

    def __init__(
        self,
        style: VideoOptions,
        first_frame: Array,
        totals: EpisodeTotals,
        appearance: Mapping[str, Appearance],
    ) -> None:
        height, width = np.multiply(
            first_frame.shape[:2], video_scale(style.scale, first_frame)
        ).tolist()
        self._panel = Panel(totals, appearance, height) if style.style == "pretty" else None
        rows, extra = self._panel.pixels.shape[:2] if self._panel else (height, 0)
        # H.264's colour planes need even sizes.
        self._pixels = np.zeros((rows + rows % 2, width + width % 2 + extra, 3), np.uint8)
        top = (rows - height) // 4 * 2
        self._board = self._pixels[top : top + height, :width]
        self._side = self._pixels[:rows, width + width % 2 :]

    def draw(self, frame: Array, step: int, returns: Sequence[float]) -> Array:
        """Return the picture of a step. The next call reuses the array."""
        height, width = self._board.shape[:2]
        # Widening the few rows first and repeating them is several times faster than one resize.
        wide = cv2.resize(frame, (width, len(frame)), interpolation=cv2.INTER_NEAREST_EXACT)
        if height % len(frame):
            self._board[:] = cv2.resize(
                wide, (width, height), interpolation=cv2.INTER_NEAREST_EXACT
            )
        else:
            self._board.reshape(len(frame), -1, width, 3)[:] = wide[:, None]
        if self._panel:
            self._side[:] = self._panel.update(step, returns)
        return self._pixels


class Panel:
    """The step and the running returns. Its lengths grow with the board, to stay legible."""

    def __init__(
        self, totals: EpisodeTotals, appearance: Mapping[str, Appearance], board_height: int
    ) -> None:
        self._unit = min(max(board_height / 480, 1), 4)
        agents, room = totals.agents, max(board_height / self._unit, TALLEST) - HEADER - FOOTER
        self._row = ROW if len(agents) * ROW <= room else TIGHT_ROW
        fitting = int(room // self._row)
        self._listed = len(agents) if len(agents) <= fitting else fitting - 1
        needed = HEADER + min(len(agents), fitting) * self._row + FOOTER
        self._height = max(needed, board_height / self._unit)
        rows = max(round(needed * self._unit), board_height)
        columns = 2 * round(WIDTH * self._unit / 2)
        self.pixels = np.full((rows, columns, 3), BACKGROUND, np.uint8)
        self._shown: dict[tuple[float, float], str] = {}
        self._draw_fixed_parts(totals, appearance)

    def _draw_fixed_parts(
        self, totals: EpisodeTotals, appearance: Mapping[str, Appearance]
    ) -> None:
        caption = f"episode {totals.episode} · seed {totals.seed}"
        self._write(caption, MARGIN, 38, WIDTH - 2 * MARGIN, 12, FAINT)
        for index, agent in enumerate(totals.agents[: self._listed]):
            color = appearance.get(agent.agent, Appearance()).color
            self._name(agent.agent, agent.policy, color, HEADER + index * self._row)
        if more := len(totals.agents) - self._listed:
            self._write(
                f"and {more} more", MARGIN, HEADER + self._listed * self._row, 160, 12, FAINT
            )
        for y in (HEADER - 7, self._height - FOOTER + 4):
            self._area(MARGIN, y, WIDTH - 2 * MARGIN, 1)[:] = RULE
        self._write("collective return", MARGIN, self._height - 29, 150, 13, FAINT)

    def update(self, step: int, returns: Sequence[float]) -> Array:
        """Redraw the texts that have changed, and return the panel's pixels."""
        left = WIDTH - MARGIN - NUMBER
        self._write(f"Step {step}", MARGIN, 11, WIDTH - 2 * MARGIN, 20, bold=True)
        for index, value in enumerate(returns[: self._listed]):
            self._write(short(value), left, HEADER + index * self._row, NUMBER, 15, right=True)
        self._write(short(sum(returns)), left, self._height - 31, NUMBER, 15, bold=True, right=True)
        return self.pixels

    def _name(self, agent: str, policy: str, color: Sequence[int] | None, y: float) -> None:
        x = MARGIN + 20 if color else MARGIN
        width = WIDTH - MARGIN - NUMBER - x
        if color:
            self._area(MARGIN, y + 4, 12, 12)[:] = color
        if self._row == ROW:
            self._write(agent, x, y, width, 14)
            self._write(policy, x, y + 18, WIDTH - MARGIN - x, 11, FAINT)
        else:
            self._write(agent, x, y + 1, width / 2, 12)
            self._write(policy, x + width / 2 + 4, y + 2, width / 2, 11, FAINT)

    def _area(self, x: float, y: float, width: float, height: float) -> Array:
        left, top, across, down = (round(length * self._unit) for length in (x, y, width, height))
        return self.pixels[top : top + down, left : left + across]

    def _write(
        self,
        text: str,
        x: float,
        y: float,
        width: float,
        size: int,
        color: tuple[int, int, int] = INK,
        *,
        bold: bool = False,
        right: bool = False,
    ) -> None:
        if self._shown.get((x, y)) != text:
            self._shown[x, y], area = text, self._area(x, y, width, size * 1.25)
            pixels = round(size * self._unit)
            area[:] = lettering(text, area.shape[:2], pixels, color, bold=bold, right=right)

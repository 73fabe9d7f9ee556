"""The panel beside a video's board: the step, each agent's policy and return, and the KPIs."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from visualizer.core import Array
from visualizer.episodes.data import Appearance, EpisodeTotals
from visualizer.episodes.kpis import WORDS
from visualizer.options.references import brief
from visualizer.render.numbers import short
from visualizer.render.video.lettering import (
    BACKGROUND,
    FAINT,
    INK,
    RULE,
    Color,
    lettering,
    text_width,
    write_number,
)

MARGIN, GAP, SWATCH, LINE, SMALL_LINE = 12, 8, 16, 20, 14
WIDEST_NAME, TALLEST, MOST_KPIS, KPI_LINE, ACTION_WIDTH = 190, 720, 10, 17, 120
CHOSEN = (240, 200, 110)


class Panel:
    """The side panel. It is as large as its texts need, and scales with the board to stay legible.

    Attributes:
        pixels: The panel's picture.
    """

    def __init__(
        self,
        totals: EpisodeTotals,
        appearance: Mapping[str, Appearance],
        board_height: int,
        shows_actions: bool = False,
    ) -> None:
        self._unit = min(max(board_height / 480, 1), 4)
        self._shown: dict[tuple[float, float], str] = {}
        agents, policies = totals.agents, {each.played_by for each in totals.agents} - {""}
        captions = [f"episode {totals.episode}", f"seed {totals.seed}"]
        captions = [" · ".join(captions), *(f"policy {p}" for p in policies if len(policies) == 1)]
        # A policy gets a line of its own only where it says more than the agent's id.
        named = len(policies) > 1 and any(each.played_by != each.agent for each in agents)
        self._row = LINE + (named + shows_actions) * SMALL_LINE + 2 * shows_actions
        self._top, self._actors = (
            42 + SMALL_LINE * len(captions),
            list(totals.returns) if shows_actions else [],
        )
        self._kpis = totals.kpis[:MOST_KPIS]
        for_kpis = len(self._kpis) * KPI_LINE + (LINE if self._kpis else 0)
        fitting = int(
            (max(board_height / self._unit, TALLEST) - self._top - 44 - for_kpis) // self._row
        )
        self._listed = len(agents) if len(agents) <= fitting else fitting - 1
        self._bottom = self._top + min(len(agents), fitting) * self._row
        self._has_sum = len(agents) > 1

        colors = [appearance.get(each.agent, Appearance()).color for each in agents]
        self._left = MARGIN + SWATCH * any(colors)
        returns = [*totals.returns.values(), sum(totals.returns.values()), -99.9]
        self._number = max(text_width(short(each), 13, bold=True) for each in returns)
        names = [(each.agent, 13) for each in agents[: self._listed]] + [("all", 13)]
        lengths = [min(text_width(*each), WIDEST_NAME) + GAP + self._number for each in names]
        lengths += [min(text_width(brief(each), 11), WIDEST_NAME) for each in policies if named]
        lengths += [ACTION_WIDTH] if shows_actions else []
        labels = [f"{each.name} ({WORDS[each.reduction]})" for each in self._kpis]
        headings = [text_width(f"Step {totals.steps}", 17, bold=True) + GAP]
        headings += [min(text_width(each, 11), WIDEST_NAME) for each in captions]
        headings += [min(text_width(each, 11), WIDEST_NAME) + GAP + self._number for each in labels]
        self._right = max(self._left + max(lengths), MARGIN + max(headings)) + 2

        self._kpi_top = self._bottom + self._has_sum * (LINE + GAP) + LINE - GAP
        needed = self._bottom + self._has_sum * (LINE + GAP) + for_kpis + MARGIN / 2
        rows = max(round(needed * self._unit), board_height)
        columns = 2 * round((self._right + MARGIN) * self._unit / 2)
        self.pixels = np.full((rows, columns, 3), BACKGROUND, np.uint8)
        for index, caption in enumerate(captions):
            self._write(caption, MARGIN, 33 + index * SMALL_LINE, self._right, 11, FAINT)
        for index, (agent, color) in enumerate(zip(agents[: self._listed], colors, strict=False)):
            self._name(agent.agent, agent.played_by * named, color, self._top + index * self._row)
        self._draw_fixed_parts(len(agents) - self._listed, labels)

    def update(
        self, step: int, returns: Sequence[float], kpis: Sequence[float], actions: Mapping[str, str]
    ) -> Array:
        """Redraw the texts that have changed, and return the panel's pixels."""
        heading = self._area(MARGIN, 10, self._right, 17 * 1.25)
        write_number(heading, f"Step {step}", int(17 * self._unit), INK, bold=True, at_left=True)
        for index, value in enumerate(returns[: self._listed]):
            self._write_number(_as_return(value), self._top + index * self._row, 13)
        if self._has_sum:
            self._write_number(_as_return(sum(returns)), self._bottom + GAP, 13, bold=True)
        for index, agent in enumerate(self._actors[: self._listed]):
            text, y = actions.get(agent), self._top + (index + 1) * self._row - SMALL_LINE - 6
            self._write(f"→ {text}" if text else "", self._left, y, self._right, 12, CHOSEN)
        for index, (kpi, value) in enumerate(zip(self._kpis, kpis, strict=False)):
            text = ("yes" if value else "no") if kpi.reduction == "ever" else short(value)
            self._write_number(text, self._kpi_top + index * KPI_LINE, 12)
        return self.pixels

    def _name(self, agent: str, policy: str, color: Sequence[int] | None, y: float) -> None:
        if color:
            self._area(MARGIN, y + 3, MARGIN + 10, 10)[:] = color
        self._write(agent, self._left, y, self._right - self._number - GAP, 13)
        if policy:
            self._write(policy, self._left, y + 16, self._right, 11, FAINT)

    def _draw_fixed_parts(self, unlisted: int, kpis: Sequence[str]) -> None:
        for index, label in enumerate(kpis):
            y, right = self._kpi_top + index * KPI_LINE + 1, self._right - self._number - GAP
            self._write(label, MARGIN, y, right, 11, FAINT)
        if kpis:
            self._area(MARGIN, self._kpi_top - GAP, self._right, 1)[:] = RULE
        if unlisted:
            y = self._top + self._listed * self._row
            self._write(f"and {unlisted} more", self._left, y, self._right, 11, FAINT)
        for y in [self._top - 6, *[self._bottom + 1] * self._has_sum]:
            self._area(MARGIN, y, self._right, 1)[:] = RULE
        if self._has_sum:
            self._write(
                "all", self._left, self._bottom + GAP, self._right - self._number, 13, FAINT
            )

    def _write_number(self, text: str, y: float, size: int, *, bold: bool = False) -> None:
        if self._shown.get((left := self._right - self._number - GAP, y)) != text:
            self._shown[left, y], area = text, self._area(left, y, self._right, size * 1.25)
            write_number(area, text, int(size * self._unit), INK, bold=bold)

    def _area(self, left: float, y: float, right: float, height: float) -> Array:
        start, top, end, down = (round(each * self._unit) for each in (left, y, right, height))
        return self.pixels[top : top + down, start:end]

    def _write(
        self, text: str, left: float, y: float, right: float, size: int, color: Color = INK
    ) -> None:
        if self._shown.get((left, y)) != text:
            self._shown[left, y], area = text, self._area(left, y, right, size * 1.25)
            area[:] = lettering(text, area.shape[:2], int(size * self._unit), color)


def _as_return(value: float) -> str:
    return "NaN" if math.isnan(value) else short(value)

"""What an agent observes and can do, in the terms of the table of steps."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from gymnasium.spaces import Box

from visualizer.core import AgentSpec
from visualizer.episodes.observations import ObservationLayout, Part
from visualizer.episodes.series import dotted
from visualizer.episodes.sights import is_mask
from visualizer.episodes.steps import OBSERVATION
from visualizer.execution.play import appearance_of


class Number(NamedTuple):
    """One observed number.

    Attributes:
        name: Its name, as the env or its space gives it.
        part: The array that it belongs to. It is its own name if the env has named it.
        low: The least that its space allows.
        high: The most that its space allows.
        is_level: Whether a network takes it as it is, and not as a category.
    """

    name: str
    part: str
    low: float = -math.inf
    high: float = math.inf
    is_level: bool = True

    @property
    def column(self) -> str:
        """Its column in the table of steps."""
        return OBSERVATION + dotted(self.name)


class AgentSpaces(NamedTuple):
    """An agent's observed numbers, the names of its actions, and the bounds of continuous ones."""

    numbers: Sequence[Number] = ()
    action_names: Mapping[int, str] = {}
    action_bounds: Sequence[tuple[float, float]] = ()

    def action_name(self, action: object) -> str:
        """Return what a sentence calls a value of the column `action`."""
        return self.action_names.get(action, f"action {action}")  # type: ignore[call-overload, no-any-return]


def spaces_of(spec: AgentSpec) -> AgentSpaces:
    """Return the spaces of an agent. Its action mask is left out."""
    layout, appearance, space = ObservationLayout(spec), appearance_of(spec), spec.action_space
    numbers = [each for part in layout.numbers for each in _numbers(part, layout.names_of(part))]
    return AgentSpaces(
        [each for each in numbers if not is_mask(each.name)],
        dict(enumerate(appearance.action_names or (), appearance.first_action)),
        _bounds(space) if isinstance(space, Box) else (),
    )


def _numbers(part: Part, names: Sequence[str]) -> Iterator[Number]:
    space = part.space
    bounds = _bounds(space) if isinstance(space, Box) else [(-math.inf, math.inf)] * part.size
    for name, usual, ends in zip(names, part.number_names(), bounds, strict=False):
        whole = (part.name or "the observation") if name == usual else name
        yield Number(name, whole, *ends, isinstance(space, Box))


def _bounds(space: Box) -> list[tuple[float, float]]:
    lows, highs = (np.ravel(each).astype(float).tolist() for each in (space.low, space.high))
    return list(zip(lows, highs, strict=True))

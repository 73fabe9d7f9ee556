"""What an env says of its picture: where agents are, in which colours, and at what frame rate."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from visualizer.adapters.env_layers import declared
from visualizer.adapters.suites import grid_extent, suite_of
from visualizer.core import AgentId, Array, Extent
from visualizer.spaces.batches import as_position


class Scenery:
    """Reads the positions of agents from one copy of an env, given as its list of layers.

    Attributes:
        has_positions: Whether the env has any way to say where agents are.
    """

    def __init__(self, stack: list[Any], agents: Sequence[AgentId] = ()) -> None:
        self._stack, method = stack, declared(stack, "agent_positions")
        # Only a method counts. An attribute of this name may hold rows and columns.
        self._positions = method if callable(method) else None
        (self._suite, self._game), self._agents = suite_of(stack), agents
        self.has_positions = bool(self._positions or self._suite.positions)

    def positions(self) -> dict[AgentId, Array]:
        """Return the x and y of each agent for which the env gives them."""
        if self._suite.positions and self._positions is None:
            found = self._suite.positions(self._game)
            pairs = (
                found.items()
                if isinstance(found, Mapping)
                else zip(self._agents, found, strict=False)
            )
            return {agent: as_position(place) for agent, place in pairs}
        with _warning_of_failure("agent_positions()", "a dict of (x, y) by agent"):
            given = self._positions() if self._positions else {}
            return {agent: as_position(place) for agent, place in given.items()}
        return {}

    def extent(self, shape: tuple[int, ...] | None) -> Extent | None:
        """Return the positions at the edges of the env's picture, which has this shape."""
        if (given := declared(self._stack, "picture_extent")) is not None:
            with _warning_of_failure("picture_extent", "four numbers: left, right, bottom, top"):
                left, right, bottom, top = map(float, given() if callable(given) else given)
                return left, right, bottom, top
            return None
        if self._game is not None:
            return self._suite.extent(self._game)
        is_grid = declared(self._stack, "map_to_colors", "full_map_to_colors") is not None
        return grid_extent(shape) if shape and is_grid else None


@contextmanager
def _warning_of_failure(name: str, wanted: str) -> Iterator[None]:
    """Turn an exception into a warning, since an env may use this name for something else."""
    try:
        yield
    except Exception as error:
        warnings.warn(
            f"The env's {name} is left out, because using it raised {error!r}. It should give "
            f"{wanted}.",
            stacklevel=1,
        )


def frame_rate(stack: list[Any]) -> float | None:
    """Return the frames per second that the env's metadata asks for."""
    for layer in stack:
        for key in ("render_fps", "video.frames_per_second"):
            with suppress(KeyError, TypeError, ValueError):
                return float(declared([layer], "metadata")[key])
    return None

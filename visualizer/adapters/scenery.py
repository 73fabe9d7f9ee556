"""What an env says of its picture: where agents are, in which colours, and at what frame rate."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from visualizer.adapters.env_layers import declared
from visualizer.core import AgentId, Array, Extent
from visualizer.spaces.batches import as_position

_MPE_MARGIN, _MPE_BRIGHTNESS = 0.9, 200  # as in mpe2's SimpleEnv.draw


class Scenery:
    """Reads the positions of agents from one copy of an env, given as its list of layers.

    Attributes:
        has_positions: Whether the env has any way to say where agents are.
    """

    def __init__(self, stack: list[Any]) -> None:
        self._stack, method = stack, declared(stack, "agent_positions")
        # Only a method counts. An attribute of this name may hold rows and columns instead of x and
        # y.
        self._positions = method if callable(method) else None
        self._particles = _particle_env(stack)
        self.has_positions = bool(self._positions or self._particles)

    def positions(self) -> dict[AgentId, Array]:
        """Return the x and y of each agent for which the env gives them."""
        if self._particles and self._positions is None:
            return {each.name: each.state.p_pos for each in self._particles.world.agents}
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
        if self._particles:
            places = [each.state.p_pos for each in self._particles.world.entities]
            reach = float(np.abs(places).max()) / _MPE_MARGIN
            return -reach, reach, -reach, reach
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


def grid_extent(shape: tuple[int, ...]) -> Extent:
    """Return the extent of a picture with one pixel per cell.

    In such a picture, x is the column and y is the row.
    """
    return -0.5, shape[1] - 0.5, shape[0] - 0.5, -0.5


def particle_color(stack: list[Any], agent: AgentId) -> list[int] | None:
    """Return the colour in which an env of mpe2 draws `agent`."""
    particles = _particle_env(stack)
    for each in particles.world.agents if particles else ():
        if each.name == agent and each.color is not None:
            return [int(part) for part in np.clip(each.color * _MPE_BRIGHTNESS, 0, 255)]
    return None


def frame_rate(stack: list[Any]) -> float | None:
    """Return the frames per second that the env's metadata asks for."""
    for layer in stack:
        for key in ("render_fps", "video.frames_per_second"):
            with suppress(KeyError, TypeError, ValueError):
                return float(declared([layer], "metadata")[key])
    return None


def _particle_env(stack: list[Any]) -> Any:
    """Return the layer that is a particle env of mpe2 or of an older PettingZoo, or None."""

    def is_one(layer: Any) -> bool:
        return any(c.__name__ == "SimpleEnv" and "mpe" in c.__module__ for c in type(layer).__mro__)

    return next(filter(is_one, stack), None)

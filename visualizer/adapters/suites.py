"""What well-known suites of envs do not declare: positions, colours and the names of actions."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np

from visualizer.core import AgentId, Extent
from visualizer.portable.envs.layers import declared
from visualizer.spaces.batches import as_position

_MPE_MARGIN, _MPE_BRIGHTNESS = 0.9, 200  # as in mpe2's SimpleEnv.draw


class Suite(NamedTuple):
    """How to read one suite. Each function is first given the suite's own env object.

    Attributes:
        positions: Gives the x and y of the agents, by their id or in the order of the agents.
        extent: Gives the positions at the left, right, bottom and top of the picture.
        action_names: Gives the name of each action.
        idle_name: The name of the action that does nothing.
        idle_action: Gives an agent's action that does nothing, where actions have no names.
        color: Gives the colour in which an agent is drawn.
    """

    positions: Callable[[Any], Mapping[AgentId, Any] | Sequence[Any]] | None = None
    extent: Callable[[Any], Extent | None] = lambda _: None
    action_names: Callable[[Any], Sequence[str] | None] = lambda _: None
    idle_name: str = "NOOP"
    idle_action: Callable[[Any, AgentId], Any] = lambda *_: None
    color: Callable[[Any, AgentId], Sequence[int] | None] = lambda *_: None


def grid_extent(shape: Sequence[int]) -> Extent:
    """Return the extent of a grid of so many rows and columns, in which x is the column."""
    return -0.5, shape[1] - 0.5, shape[0] - 0.5, -0.5


def _particle_extent(game: Any) -> Extent:
    places = [each.state.p_pos for each in game.world.entities]
    reach = float(np.abs(places).max()) / _MPE_MARGIN
    return -reach, reach, -reach, reach


def _particle_color(game: Any, agent: AgentId) -> list[int] | None:
    for each in game.world.agents:
        if each.name == agent and each.color is not None:
            return [int(part) for part in np.clip(each.color * _MPE_BRIGHTNESS, 0, 255)]
    return None


def _particle_idle_action(game: Any, agent: AgentId) -> int | None:
    """Return 0 for an agent that only moves. An agent that speaks has no way to keep silent."""
    return 0 if any(each.name == agent and each.silent for each in game.world.agents) else None


def _road_extent(game: Any) -> Extent | None:
    if game.viewer is None:
        return None
    surface = game.viewer.sim_surface
    (left, top), (width, height) = surface.origin, np.divide(surface.get_size(), surface.scaling)
    return left, left + width, top + height, top


def _road_actions(game: Any) -> list[str] | None:
    kind = getattr(game.action_type, "agents_action_types", [game.action_type])[0]
    return list(kind.actions.values()) if hasattr(kind, "actions") else None


def _army_positions(game: Any) -> dict[AgentId, Any]:
    teams = ((game.env.get_agent_id(each), game.env.get_pos(each)) for each in game.handles)
    return {
        game.possible_agents[k]: place for team in teams for k, place in zip(*team, strict=True)
    }


def _army_idle_action(game: Any, agent: AgentId) -> int:
    """Return the move by no cells, which is the middle one. The moves come before the attacks."""
    teams = list(dict.fromkeys(each.rpartition("_")[0] for each in game.possible_agents))
    handle = game.handles[teams.index(str(agent).rpartition("_")[0])]
    return int(game.env.get_view2attack(handle)[0]) // 2


_PARTICLES = Suite(
    lambda game: {each.name: each.state.p_pos for each in game.world.agents},
    _particle_extent,
    idle_action=_particle_idle_action,
    color=_particle_color,
)
# Each is known by the package and the name of the class that its envs derive from.
SUITES = {
    ("mpe2", "SimpleEnv"): _PARTICLES,
    ("pettingzoo", "SimpleEnv"): _PARTICLES,
    ("lbforaging", "ForagingEnv"): Suite(
        lambda game: [each.position[::-1] for each in game.players],
        lambda game: grid_extent(game.field.shape),
        lambda _: ("none", "north", "south", "west", "east", "load"),
        "none",
    ),
    ("rware", "Warehouse"): Suite(
        lambda game: [(each.x, each.y) for each in game.agents],
        lambda game: grid_extent(game.grid_size),
        lambda game: None if game.msg_bits else ("noop", "forward", "left", "right", "toggle load"),
        "noop",
    ),
    ("minigrid", "MiniGridEnv"): Suite(
        lambda game: [game.agent_pos],
        lambda game: None if game.agent_pov else grid_extent((game.height, game.width)),
        lambda game: [each.name for each in game.actions],
        "done",
    ),
    ("highway_env", "AbstractEnv"): Suite(
        lambda game: [each.position for each in game.controlled_vehicles],
        _road_extent,
        _road_actions,
        "IDLE",
    ),
    ("magent2", "magent_parallel_env"): Suite(
        _army_positions,
        lambda game: (-0.5, game.map_size - 0.5, game.map_size + 0.5, -1.5),
        idle_action=_army_idle_action,
    ),
}


def suite_of(stack: Sequence[Any]) -> tuple[Suite, Any]:
    """Return the suite that one of an env's layers belongs to, and that layer.

    Any other env gets a suite that knows nothing.
    """
    for layer in stack:
        for kind in type(layer).__mro__:
            if suite := SUITES.get((kind.__module__.partition(".")[0], kind.__name__)):
                return suite, layer
    return Suite(), None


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

    def positions(self) -> dict[AgentId, tuple[float, float]]:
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

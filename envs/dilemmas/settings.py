"""The choices that define a game, checked once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from gymnasium import spaces

from dilemmas.board import AGENT_COLORS, Board, SettingsError, read_board

__all__ = ["GAMES", "VIEW_RADIUS", "VIEW_SIDE", "Settings", "SettingsError"]

GAMES = ("harvest", "cleanup")
VIEW_RADIUS = 7
VIEW_SIDE = 2 * VIEW_RADIUS + 1
MOVES = ("right", "left", "forward", "back", "stay", "turn left", "turn right")


@dataclass(frozen=True)
class Settings:
    """A game, its map and its agents. docs/games.md describes each field."""

    game: str = "harvest"
    num_agents: int = 5
    horizon: int = 1000
    map_file: str | None = None
    view_radius: int | Sequence[int] = VIEW_RADIUS  # one for all agents, or one each

    @classmethod
    def from_config(cls, config: Mapping[str, Any] | None) -> Self:
        """Make settings from an env config. An unknown key raises `SettingsError`."""
        known = [field.name for field in fields(cls)]
        if unknown := [key for key in config or {} if key not in known]:
            raise SettingsError(
                f"The games have no setting {unknown[0]!r}. They take: {', '.join(known)}."
            )
        return cls(**(config or {}))

    def __post_init__(self) -> None:
        if self.game not in GAMES:
            raise SettingsError(f"There is no game {self.game!r}. Choose {' or '.join(GAMES)}.")
        seats = len(self.board.spawn_points)
        _check("num_agents", self.num_agents, 1, seats, f" (the map has {seats} spawn points, 'P')")
        _check("horizon", self.horizon, 1, 2**31)
        if len(self.view_radii) != self.num_agents:
            raise SettingsError(
                f"view_radius has {len(self.view_radii)} values for {self.num_agents} agents. "
                "Give one for all, or one each."
            )
        for radius in self.view_radii:
            _check("view_radius", radius, 0, VIEW_RADIUS)

    @cached_property
    def board(self) -> Board:
        """The map: the user's, or the game's own."""
        standard = Path(__file__).with_name("maps") / f"{self.game}.txt"
        return read_board(Path(str(self.map_file)).expanduser() if self.map_file else standard)

    @property
    def view_radii(self) -> list[int]:
        """How many cells each agent sees around it."""
        given = self.view_radius
        radii = list(given) if isinstance(given, Sequence) else [given]
        return radii * self.num_agents if len(radii) == 1 else radii

    @property
    def agents(self) -> list[str]:
        """The agents' ids."""
        return [f"agent-{index}" for index in range(self.num_agents)]

    @property
    def agent_colors(self) -> dict[str, list[int]]:
        """Each agent's RGB colour. Colours repeat after nine agents."""
        colors = AGENT_COLORS.tolist()
        return {agent: colors[index % len(colors)] for index, agent in enumerate(self.agents)}

    @property
    def action_names(self) -> tuple[str, ...]:
        """The name of each action."""
        return (*MOVES, "fire", "clean") if self.game == "cleanup" else (*MOVES, "fire")

    @property
    def idle_action(self) -> int:
        """The action that does nothing."""
        return MOVES.index("stay")

    @property
    def harmless_actions(self) -> range:
        """The actions that fire no beam."""
        return range(len(MOVES))

    def observation_space(self) -> spaces.Box:
        """Return the space of one agent's view."""
        return spaces.Box(0, 255, (VIEW_SIDE, VIEW_SIDE, 3), "uint8")  # type: ignore[arg-type]

    def action_space(self) -> "spaces.Discrete[Any]":
        """Return the space of one agent's actions."""
        return spaces.Discrete(len(self.action_names))


def _check(name: str, value: object, low: int, high: int, reason: str = "") -> None:
    if isinstance(value, bool) or not isinstance(value, int) or not low <= value <= high:
        raise SettingsError(
            f"{name} is {value!r}. Give a whole number from {low} to {high}{reason}."
        )

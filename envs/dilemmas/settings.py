"""The choices that define a game, checked once."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from gymnasium import spaces

from dilemmas.board import AGENT_COLORS, Board, SettingsError, read_board
from dilemmas.editions import EDITIONS, Edition

__all__ = ["GAMES", "VIEW_RADIUS", "VIEW_SIDE", "Settings", "SettingsError"]

GAMES = ("harvest", "cleanup")
VIEW_RADIUS = 7
VIEW_SIDE = 2 * VIEW_RADIUS + 1
# for each game, the action that does nothing and the number of actions that fire no beam
STAY, MOVES = 4, 7
_BEARINGS = ("forward", "right", "back", "left")
_ALWAYS_STATED = ("game", "num_agents", "horizon", "map_file", "view_radius")


@dataclass(frozen=True)
class Settings:
    """A game, its map and its agents. docs/games.md describes each field."""

    game: str = "harvest"
    num_agents: int = 5
    horizon: int = 1000
    map_file: str | None = None
    view_radius: int | Sequence[int] = VIEW_RADIUS  # one for all agents, or one each
    edition: int = 2019
    use_collective_reward: bool = False
    inequity_averse_reward: bool = False
    alpha: float = 0.0  # the weight of being behind
    beta: float = 0.0  # the weight of being ahead
    overharvest_penalty: float = 0.0  # for eating an apple that has few others beside it

    @classmethod
    def from_config(cls, config: Mapping[str, Any] | None) -> Self:
        """Make settings from an env config. An unknown key raises `SettingsError`."""
        known = [field.name for field in fields(cls)]
        if unknown := [key for key in config or {} if key not in known]:
            raise SettingsError(
                f"The games have no setting {unknown[0]!r}. They take: {', '.join(known)}."
            )
        return cls(**(config or {}))

    def as_config(self) -> dict[str, Any]:
        """Return an env config. It names the edition and the reward only if they are unusual."""
        usual = {field.name: field.default for field in fields(self)}
        return {k: v for k, v in asdict(self).items() if k in _ALWAYS_STATED or v != usual[k]}

    def __post_init__(self) -> None:
        if self.game not in GAMES:
            raise SettingsError(f"There is no game {self.game!r}. Choose {' or '.join(GAMES)}.")
        _check("edition", self.edition, min(EDITIONS), max(EDITIONS))
        self._check_reward()
        seats = len(self.board.spawn_points)
        _check("num_agents", self.num_agents, 1, seats, f" (the map has {seats} spawn points, 'P')")
        _check("horizon", self.horizon, 1, 2**31)
        if len(self.view_radii) != self.num_agents:
            raise SettingsError(
                f"view_radius has {len(self.view_radii)} values for {self.num_agents} agents. "
                "Give one value for all agents, or one for each."
            )
        for radius in self.view_radii:
            _check("view_radius", radius, 0, VIEW_RADIUS)

    def _check_reward(self) -> None:
        for name in ("use_collective_reward", "inequity_averse_reward"):
            if not isinstance(getattr(self, name), bool):
                raise SettingsError(f"{name} is {getattr(self, name)!r}. Give true or false.")
        for name in ("alpha", "beta", "overharvest_penalty"):
            weight = getattr(self, name)
            if not (isinstance(weight, int | float) and math.isfinite(weight)):
                raise SettingsError(f"{name} is {weight!r}. Give a number.")
            if weight and name in ("alpha", "beta") and not self.inequity_averse_reward:
                raise SettingsError(
                    f"{name} has no effect without inequity_averse_reward. Set that to true as "
                    "well."
                )

    @property
    def rules(self) -> Edition:
        """What is particular to the edition."""
        return EDITIONS[self.edition]

    @property
    def reward_name(self) -> str:
        """What agents are paid: "own", "collective", "inequity-averse" or "shaped"."""
        if self.use_collective_reward:
            return "collective"  # A collective reward leaves no inequity.
        if self.inequity_averse_reward:
            return "inequity-averse"
        return "shaped" if self.overharvest_penalty else "own"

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
        colors = [list(self.rules.first_color), *AGENT_COLORS[1:].tolist()]
        return {agent: colors[index % len(colors)] for index, agent in enumerate(self.agents)}

    @property
    def action_names(self) -> tuple[str, ...]:
        """The name of each action."""
        steps = (_BEARINGS[bearing] for bearing in self.rules.step_bearing)
        turns = (f"turn {_BEARINGS[turn]}" for turn in self.rules.turn)
        return (*steps, "stay", *turns, "fire", *["clean"] * (self.game == "cleanup"))

    @property
    def idle_action(self) -> int:
        """The action that does nothing."""
        return STAY

    @property
    def harmless_actions(self) -> range:
        """The actions that fire no beam."""
        return range(MOVES)

    def observation_space(self) -> "spaces.Space[Any]":
        """Return the space of one agent's view, or in 2020 of the dict that holds it."""
        view, others = _bytes(255, VIEW_SIDE, VIEW_SIDE, 3), self.num_agents - 1
        if not self.rules.reports_others:
            return view
        return spaces.Dict(
            curr_obs=view,
            other_agent_actions=_bytes(len(self.action_names), others),
            prev_visible_agents=_bytes(1, others),
            visible_agents=_bytes(1, others),
        )

    def action_space(self) -> "spaces.Discrete[Any]":
        """Return the space of one agent's actions."""
        return spaces.Discrete(len(self.action_names))


def _bytes(high: int, *shape: int) -> spaces.Box:
    return spaces.Box(0, high, shape, "uint8")  # type: ignore[arg-type]


def _check(name: str, value: object, low: int, high: int, reason: str = "") -> None:
    if isinstance(value, bool) or not isinstance(value, int) or not low <= value <= high:
        raise SettingsError(
            f"{name} is {value!r}. Give a whole number from {low} to {high}{reason}."
        )

"""The built-in games, which are batched already."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from dilemmas import Game, Settings
from visualizer.adapters.suites import grid_extent
from visualizer.core import AgentId, AgentSpec, AgentStep, Array, Extent, Infos, Step
from visualizer.errors import Flag, UserError
from visualizer.options.playing import PlayOptions
from visualizer.portable.envs.layers import takes_no_options
from visualizer.system.files import TemporaryFolder


class GameFactory:
    """Makes batches of a built-in game."""

    is_thread_safe, allows_batches, makes_copies, max_lanes = True, True, True, 256
    users_parts = ()

    def __init__(self, settings: Settings, map_folder: TemporaryFolder | None = None) -> None:
        """`map_folder` holds the map file, if that is a copy made for this process."""
        self._settings, self._map_folder = settings, map_folder
        self.name, self.episode_length = settings.game, settings.horizon
        self.config = settings.as_config()
        is_usual = settings.edition == Settings.edition and settings.reward_name == "own"
        self.variant = (
            "" if is_usual else f"{settings.edition} edition, {settings.reward_name} reward"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _with_map, (self.config, self.data())

    @property
    def creator(self) -> Callable[..., Any]:
        """The game's class for RLlib."""
        from dilemmas.rllib import DilemmaEnv  # imports RLlib

        return DilemmaEnv

    def for_play(self, options: PlayOptions) -> Self:
        """Return this game, or refuse options that only a user's env can take."""
        if options.reset_options:
            raise takes_no_options()
        if options.read:
            raise UserError(
                f"{Flag('read')} is for an env of your own. A built-in game gives its numbers as "
                "infos, so drop it."
            )
        return self

    def open(self, horizon: int | None = None, *, keeps_copies: bool = False) -> "BatchedGame":
        """Return a new batch. A game has no end of its own, so `horizon` may make it longer."""
        settings = self._settings
        return BatchedGame(dataclasses.replace(settings, horizon=horizon or settings.horizon))

    def data(self) -> bytes | None:
        """Return the user's map, if there is one."""
        path = self._settings.map_file
        return Path(path).expanduser().read_bytes() if path else None


def _with_map(config: dict[str, Any], content: bytes | None) -> GameFactory:
    """Unpickle a factory on a machine that may lack the map file."""
    if content is None:
        return GameFactory(Settings(**config))
    folder = TemporaryFolder()
    (path := folder.path / "map.txt").write_bytes(content)
    return GameFactory(Settings.from_config(config | {"map_file": str(path)}), folder)


class BatchedGame:
    """A built-in game as a `BatchEnv`."""

    is_single_agent, example = False, None

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.agents: Sequence[AgentId] = settings.agents
        self._specs = {
            agent: AgentSpec(
                settings.observation_space(),
                settings.action_space(),
                settings.idle_action,
                settings.harmless_actions,
                settings.action_names,
                color,
            )
            for agent, color in settings.agent_colors.items()
        }

    def agent_spec(self, agent: AgentId) -> AgentSpec:
        """Return the agent's spaces, actions and colour."""
        return self._specs[str(agent)]

    def copy_in(self, lane: int) -> None:
        """Return None, since all lanes share one set of arrays."""

    def reset(self, seeds: Sequence[int]) -> Step:
        """Start one episode for each seed."""
        self._game = Game(self.settings, seeds)
        views = self._game.views()
        return self._as_step(views, np.zeros(views.shape[:2]), {}, over=False)

    def step(self, actions: Mapping[AgentId, Array]) -> Step:
        """Advance every lane. All agents act on every step."""
        return self._as_step(
            *self._game.step(np.array([actions[a] for a in self.agents], np.int64))
        )

    def redraw(self, seeds: Sequence[int]) -> None:
        """Give each lane another stream of random numbers."""
        self._game.state.stream[:, 0] = seeds

    def frame(self, lane: int) -> Array:
        """Return a lane's board."""
        return self._game.frame(lane)

    def positions(self, lanes: Sequence[int]) -> dict[AgentId, Array]:
        """Return each agent's column and row."""
        places = self._game.state.position[list(lanes), :, ::-1].astype(float)
        return dict(zip(self.agents, places.swapaxes(0, 1), strict=True))

    def extent(self, lane: int) -> Extent:
        """Return the edges of the board."""
        return grid_extent(self.settings.board.cells.shape)

    def roster(self, lane: int) -> Sequence[AgentId]:
        """Return all agents, since none ever joins or leaves."""
        return self.agents

    def color(self, agent: AgentId, lane: int) -> Any:
        """Return the agent's colour, which is the same in all lanes."""
        return self.agent_spec(agent).color

    def moves_on_board(self, agent: AgentId, lane: int) -> list[int]:
        """Return the actions that now move an agent up, right, down and left on the board."""
        facing = self._game.state.facing[lane, self.agents.index(agent)]
        return [self.settings.rules.step_bearing.index((way - facing) % 4) for way in range(4)]

    def close(self) -> None:
        """Do nothing: a game holds only arrays."""

    def _as_step(self, views: Array, rewards: Array, infos: dict[str, Array], over: bool) -> Step:
        everywhere, done = np.ones(views.shape[1], bool), np.full(views.shape[1], over)
        acts, observations = ~done, self._game.observations(views)
        facing = self._game.state.facing.T.astype(np.int8)
        tables = np.array(list(infos.values())).reshape(-1, *rewards.shape).swapaxes(0, 1)
        told = [Infos(tuple(infos), table) for table in tables]
        self._tell_who_tagged_whom(told)
        agents = {
            agent: AgentStep(
                observation=observations[index],
                observed=everywhere,
                acts=acts,
                present=everywhere,
                reward=rewards[index],
                left=done,
                infos=told[index],
                facing=facing[index],
            )
            for index, agent in enumerate(self.agents)
        }
        return Step(self._game.time, agents, done)

    def _tell_who_tagged_whom(self, told: Sequence[Infos]) -> None:
        for lane, shooter, victim in np.argwhere(self._game.state.hits).tolist():
            for key, own, other in (("tagged_by", victim, shooter), ("hit", shooter, victim)):
                texts, name = told[own].texts.setdefault(key, {}), str(self.agents[other])
                texts[lane] = f"{texts[lane]}, {name}" if lane in texts else name

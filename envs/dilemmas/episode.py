"""One episode with its values by agent name, as the RLlib and PettingZoo envs both need it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dilemmas.game import Game
from dilemmas.rules import Array
from dilemmas.settings import Settings

ByAgent = dict[str, Any]


class SingleEpisode:
    """A game with one lane, whose values are dicts by agent."""

    def __init__(self, config: Mapping[str, Any] | None = None) -> None:
        self.settings = settings = Settings.from_config(config)
        self.metadata = {"name": settings.game, "render_modes": ["rgb_array"]}
        self.render_mode = "rgb_array"
        self.possible_agents, self.agents = settings.agents, settings.agents
        self.observation_spaces = {agent: settings.observation_space() for agent in self.agents}
        self.action_spaces = {agent: settings.action_space() for agent in self.agents}
        self.idle_action, self.harmless_actions = settings.idle_action, settings.harmless_actions
        self.action_names, self.agent_colors = settings.action_names, settings.agent_colors
        self._seeds = np.random.default_rng()
        self._game = Game(settings, [0])

    def map_to_colors(self) -> Array:
        """Return the board as [H, W, 3] RGB, with one pixel per cell."""
        return self._game.frame(0)

    def render(self) -> Array:
        """Return the same picture as `map_to_colors`."""
        return self.map_to_colors()

    def _begin(self, seed: int | None) -> tuple[ByAgent, ByAgent]:
        if seed is None:
            seed = int(self._seeds.integers(2**63))
        else:
            self._seeds = np.random.default_rng(seed)
        self._game = Game(self.settings, [seed])
        self.agents = list(self.possible_agents)
        return self._observations(self._game.views()), {agent: {} for agent in self.agents}

    def _advance(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        agents = self.possible_agents
        views, rewards, infos, over = self._game.step(
            np.array([[actions.get(agent, self.idle_action)] for agent in agents])
        )
        reports = [
            {key: int(counts[i, 0]) for key, counts in infos.items()} for i in range(len(agents))
        ]
        return (
            self._observations(views),
            self._by_agent(rewards[:, 0].tolist()),
            dict.fromkeys(agents, False),
            dict.fromkeys(agents, over),
            self._by_agent(reports),
        )

    def _observations(self, views: Array) -> ByAgent:
        found = self._game.observations(views)[:, 0]
        if keys := found.dtype.names:
            return self._by_agent([{key: each[key] for key in keys} for each in found])
        return self._by_agent(found)

    def _by_agent(self, values: Any) -> ByAgent:
        return dict(zip(self.possible_agents, values, strict=True))

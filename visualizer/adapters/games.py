"""The built-in games, which are batched already."""

from collections.abc import Mapping, Sequence

import numpy as np

from dilemmas import Game, Settings
from visualizer.core import AgentId, AgentStep, AgentTraits, Array, Step


class GameBatch:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.agents: Sequence[AgentId] = settings.agents
        self._traits = {
            agent: AgentTraits(
                settings.observation_space(),
                settings.action_space(),
                settings.idle_action,
                settings.harmless_actions,
                settings.action_names,
                color,
            )
            for agent, color in settings.agent_colors.items()
        }

    def traits(self, agent: AgentId) -> AgentTraits:
        return self._traits[str(agent)]

    def reset(self, seeds: Sequence[int]) -> Step:
        self._game = Game(self.settings, seeds)
        views = self._game.views()
        return self._report(views, np.zeros(views.shape[:2]), {}, over=False)

    def step(self, actions: Mapping[AgentId, Array]) -> Step:
        return self._report(*self._game.step(np.array([actions[a] for a in self.agents], np.int64)))

    def frame(self, lane: int) -> Array:
        return self._game.frame(lane)

    def close(self) -> None:
        pass

    def _report(self, views: Array, rewards: Array, infos: dict[str, Array], over: bool) -> Step:
        everywhere, done = np.ones(views.shape[1], bool), np.full(views.shape[1], over)
        acts = ~done
        agents = {
            agent: AgentStep(
                observation=views[index],
                observed=everywhere,
                acts=acts,
                present=everywhere,
                reward=rewards[index],
                left=done,
                infos={key: counts[index] for key, counts in infos.items()},
            )
            for index, agent in enumerate(self.agents)
        }
        return Step(self._game.time, agents, done)

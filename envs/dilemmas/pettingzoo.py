"""The games as a PettingZoo parallel env."""

from typing import Any

from pettingzoo import ParallelEnv

from dilemmas.episode import ByAgent, SingleEpisode

__all__ = ["DilemmaParallelEnv"]


class DilemmaParallelEnv(SingleEpisode, ParallelEnv):  # type: ignore[misc]
    """`config` holds fields of `dilemmas.Settings`, such as `{"game": "cleanup"}`."""

    def observation_space(self, agent: str) -> Any:
        """Return the space of the agent's observations."""
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        """Return the agent's Discrete action space."""
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[ByAgent, ByAgent]:
        """Start an episode, and return the observations and infos."""
        return self._begin(seed)

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        """Play one step. An agent with no action stays where it is."""
        observations, rewards, terminated, truncated, infos = self._advance(actions)
        self.agents = [agent for agent in self.agents if not truncated[agent]]
        return observations, rewards, terminated, truncated, infos

"""What a policy is shown where RLlib or an env would usually stand: an episode, or a lone step."""

import copy
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from visualizer.core import AgentId, AgentStep, Step
from visualizer.errors import UserError
from visualizer.spaces.batches import objects
from visualizer.system.randomness import stable_hash


class _NotAvailable(UserError, AttributeError):
    """A member of the episode that a replay lacks.

    It is an AttributeError so that `hasattr` works.
    """


class _EpisodeId(str):
    """An id whose hash depends only on the seed, since self-play mappings use it to toss a coin."""

    def __hash__(self) -> int:
        return int(self[:15], 16)


class EpisodeView:
    """Stands for RLlib's episode object. It refuses any member that it does not provide."""

    def __init__(self, seed: int) -> None:
        number = stable_hash("episode", seed)
        self.id_, self.episode_id, self.env_id = _EpisodeId(f"{number:016x}" * 2), number >> 4, 0
        self.custom_data: dict[Any, Any] = {}
        self.user_data: dict[Any, Any] = {}
        self.custom_metrics: dict[str, Any] = {}
        self.length = 0
        self.policies: dict[AgentId, str] = {}  # of the agents mapped so far
        self.infos: dict[AgentId, Any] = {}
        self.objects: dict[object, Any] = {}  # the episode's own copy of each rule-based policy

    def at(self, step: Step, lane: int) -> Self:
        """Bring the length and the infos up to `step`, and return this episode."""
        self.length = step.time
        self.infos |= {a: each.info(lane) for a, each in step.agents.items() if each.observed[lane]}
        return self

    @property
    def env_t(self) -> int:
        """The env steps so far, under the current API stack's name."""
        return self.length

    def get_agents(self) -> list[AgentId]:
        """Return the agents that have been mapped."""
        return list(self.policies)

    def last_info_for(self, agent_id: AgentId) -> Any:
        """Return the info that came with an agent's latest observation."""
        return self.infos.get(agent_id)

    def __getattr__(self, name: str) -> Any:
        raise _NotAvailable(
            f"The run's code reads episode.{name}, which a replay does not provide. It has id_, "
            "episode_id, length, custom_data, user_data, get_agents() and last_info_for()."
        )


def lone_step(
    time: int,
    agent: AgentId,
    observation: Any,
    reward: float,
    info: Mapping[str, Any] | None = None,
) -> Step:
    """Return a step of one lane, in which only `agent` acts."""
    yes, no = np.ones(1, bool), np.zeros(1, bool)
    agent_step = AgentStep(
        observation=objects([copy.deepcopy(observation)]),
        observed=yes,
        acts=yes,
        present=yes,
        reward=np.array([reward], float),
        left=no,
        raw_info=[info or {}],
    )
    return Step(time, {agent: agent_step}, done=no)

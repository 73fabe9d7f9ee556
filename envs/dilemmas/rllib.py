"""The games as an RLlib MultiAgentEnv, and the two functions that the demo run refers to.

A checkpoint stores an importable function by name, but a script's function as bytecode, which
only one Python version can run.
"""

from collections.abc import Mapping
from typing import Any

from ray.rllib.connectors.env_to_module import (
    FlattenObservations,
    MeanStdFilter,
    PrevActionsPrevRewards,
)
from ray.rllib.env.multi_agent_env import MultiAgentEnv

from dilemmas.episode import ByAgent, SingleEpisode

__all__ = ["DilemmaEnv", "recurrent_inputs", "shared_policy"]


class DilemmaEnv(SingleEpisode, MultiAgentEnv):  # type: ignore[misc]
    """`config` holds fields of `dilemmas.Settings`, such as `{"game": "cleanup"}`."""

    def __init__(self, config: Mapping[str, Any] | None = None) -> None:
        SingleEpisode.__init__(self, config)
        MultiAgentEnv.__init__(self)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[ByAgent, ByAgent]:
        """Start an episode, and return the observations and infos."""
        return self._begin(seed)

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        """Play one step. An agent with no action stays where it is."""
        observations, rewards, terminated, truncated, infos = self._advance(actions)
        terminated["__all__"], truncated["__all__"] = False, all(truncated.values())
        return observations, rewards, terminated, truncated, infos


def shared_policy(agent: str, *args: Any, **kwargs: Any) -> str:
    """Map every agent to the policy "shared"."""
    return "shared"


def recurrent_inputs(env: Any = None, spaces: Any = None, device: Any = None) -> list[Any]:
    """Return the connectors that make the input of a recurrent model.

    They join the view, the previous action and the previous reward into one normalised vector.
    """
    return [
        PrevActionsPrevRewards(multi_agent=True),
        FlattenObservations(multi_agent=True),
        MeanStdFilter(multi_agent=True),
    ]

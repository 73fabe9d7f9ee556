"""The hosted env, in the shape that the adapters know."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from visualizer.adapters.env_apis import MultiAgentAdapter, SingleAgentAdapter
from visualizer.adapters.vector_env import VectorEnv
from visualizer.core import SINGLE_AGENT, AgentId, BatchEnv
from visualizer.errors import UserError
from visualizer.rllib.sampler.hosted.process import HostProcess
from visualizer.rllib.sampler.wire import SpaceData
from visualizer.spaces.foreign import build_space


def with_spaces(value: Any) -> Any:
    """Return `value` with each space that was sent rebuilt as one of gymnasium."""
    if isinstance(value, SpaceData):
        return build_space(value.kind, value.fields, with_spaces)
    if isinstance(value, dict):
        return {key: with_spaces(part) for key, part in value.items()}
    return value


class HostedEnv:
    """Forwards each call to the host.

    Each result comes with the actions that RLlib would take next.

    Attributes:
        proposed: RLlib's actions on the last result, or None if it has ended the episode.
        policies: The policy that RLlib has given each agent of this episode.
        episode: The settings of the next episode, besides its seed.
    """

    # Its picture may come from render(), so it is not known to be a grid.
    picture_extent = (math.nan,) * 4

    def __init__(self, host: HostProcess, description: Mapping[str, Any]) -> None:
        vars(self).update(with_spaces(description["attributes"]))
        self._host, self.is_multi_agent = host, bool(description["is_multi_agent"])
        self.proposed: Any = None
        self.policies: Mapping[AgentId, str] = {}
        self.episode: dict[str, Any] = {"horizon": None, "greedy": []}

    def reset(self, *, seed: int) -> Any:
        """Have the host restore the run afresh and begin an episode."""
        return self._take(self._host.ask("play", seed=seed, **self.episode))

    def step(self, actions: Any) -> Any:
        """Play `actions`, whether or not they are the proposed ones."""
        observations, rewards, done, *rest = self._take(self._host.ask("step", actions=actions))
        if self.proposed is None:
            done = {**done, "__all__": True} if self.is_multi_agent else True
        return observations, rewards, done, *rest

    def map_to_colors(self) -> Any:
        """Return the env's picture, however it gives that, or None."""
        return self._host.ask("picture")["picture"]

    def proposed_by_agent(self) -> Mapping[AgentId, Any]:
        """Return `proposed` as a multi-agent env gets it."""
        return self.proposed if self.is_multi_agent else {SINGLE_AGENT: self.proposed}

    def _take(self, answer: Mapping[str, Any]) -> Any:
        self.proposed, self.policies = answer["actions"], answer["policies"]
        return answer["result"]


class HostedEnvFactory:
    """The `EnvFactory` of a hosted env, of which there is one copy."""

    episode_length, is_thread_safe, max_lanes, allows_batches = None, False, 1, False
    variant, makes_copies = "", False

    def __init__(
        self, name: str, config: Mapping[str, Any], env: HostedEnv, is_new_stack: bool
    ) -> None:
        self.name, self.config, self._is_new_stack = name, config, is_new_stack
        self._adapter = (MultiAgentAdapter if env.is_multi_agent else SingleAgentAdapter)(env)

    @property
    def creator(self) -> Callable[..., Any]:
        """Raise an error, since the env cannot be made in this process."""
        raise UserError("With python=, the env lives in another program. Load the run without it.")

    def open(self, horizon: int | None = None, *, keeps_copies: bool = False) -> BatchEnv:
        """Return a batch of one lane."""
        return VectorEnv(
            lambda: self._adapter,
            self._adapter,
            ends_with_last_agent=self._is_new_stack,
            closes=False,
        )

    def data(self) -> None:
        """Return nothing: the files that the env reads are not known."""

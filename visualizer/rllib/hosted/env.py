"""The hosted env, in the shape that the adapters know."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from typing_extensions import override

from visualizer.adapters.env_apis import MembersAdapter, MultiAgentAdapter, SingleAgentAdapter
from visualizer.adapters.vector_env import VectorEnv
from visualizer.core import BatchEnv, Groups
from visualizer.errors import UserError
from visualizer.options.playing import PlayOptions
from visualizer.policies.user_function import UserFunction
from visualizer.portable.sampler.wire import SpaceData
from visualizer.rllib.hosted.connection import Served
from visualizer.rllib.hosted.functions import HostedFunction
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
        served: The run whose env this is.
        answer: The host's last answer. Its "actions" are None if RLlib has ended the episode.
        play: How RLlib's policies play the next episode. If it is None, they do not play.
        horizon: The length to which RLlib's own horizon is raised, if it has a shorter one.
        keeps_copy: Whether resets after the next one reset the same copy.
        is_new: Whether the next reset makes a new copy.
    """

    # Its picture may come from render(), so it is not known to be a grid.
    picture_extent = (math.nan,) * 4

    def __init__(self, served: Served, description: Mapping[str, Any]) -> None:
        vars(self).update(with_spaces(description["attributes"]))
        self.served, self.is_multi_agent = served, bool(description["is_multi_agent"])
        self.answer: Mapping[str, Any] = {"policies": {}}
        self.play: dict[str, Any] | None = None
        self.horizon: int | None = None
        self.keeps_copy, self.is_new = False, True
        self._functions: dict[UserFunction, HostedFunction] = {}

    def reset(self, *, seed: int, options: Mapping[str, Any] | None = None) -> Any:
        """Begin an episode."""
        self.answer = self.served.ask(
            "reset",
            seed=seed,
            options=options and dict(options),
            is_new=self.is_new,
            keeps_env=self.keeps_copy,
            play=self.play and self.play | {"horizon": self.horizon},
        )
        self.is_new = not self.keeps_copy
        return self.answer["result"]

    def step(self, actions: Any) -> Any:
        """Play `actions`, whether or not they are the proposed ones."""
        if (
            self.is_multi_agent
        ):  # Some envs move their agents in the order in which RLlib lists them.
            order = [*(self.answer["actions"] or ()), *actions]
            actions = {agent: actions[agent] for agent in order if agent in actions}
        return self.step_in_order(actions)

    def step_in_order(self, actions: Any) -> Any:
        """Play `actions`, which the env gets in the order that they have."""
        self.answer = self.served.ask("step", actions=actions)
        observations, rewards, done, *rest = self.answer["result"]
        if self.answer["actions"] is None:
            done = {**done, "__all__": True} if self.is_multi_agent else True
        return observations, rewards, done, *rest

    def beside_env(self, function: UserFunction) -> UserFunction:
        """Return `function` as it runs in the host, if it can be sent there."""
        if not self.served.host.has_our_interpreter:
            return function
        if function not in self._functions:
            self._functions[function] = HostedFunction.sent_to(self.served.host, function)
        return self._functions[function]

    def what_lasts(self) -> str:
        """Return what the last episode has changed in the host for later ones, if anything."""
        return str(self.served.ask("what_lasts")["name"])

    def map_to_colors(self) -> Any:
        """Return the env's picture, however it gives that, or None."""
        return self.served.ask("picture")["picture"]


class _HostedBatch(VectorEnv):
    @override
    def copy_in(self, lane: int) -> None:
        """Return None, since the env lives in the host."""

    @override
    def _read(self, env: Any) -> Mapping[str, Any]:
        return dict(env.served.ask("read", names=list(self._reads))["infos"])

    @override
    def redraw(self, seeds: Sequence[int]) -> None:
        self._lanes[0].env.served.ask("redraw_env", seed=seeds[0])


class HostedEnvFactory:
    """The `EnvFactory` of a hosted env. Each process has one copy of it at a time.

    Attributes:
        env: The env, which is that of the members if they are shown.
        groups: The groups of `with_agent_groups`, if the env has any.
        shows_members: Whether the agents of a grouped env are its groups' members.
    """

    episode_length, is_thread_safe, max_lanes, allows_batches = None, False, 1, False
    variant, makes_copies, users_parts = "", True, ()
    _options: Mapping[str, Any] | None = None
    _reads: Sequence[str] = ()

    def __init__(
        self,
        name: str,
        config: Mapping[str, Any],
        served: Served,
        is_new_stack: bool,
        members: bool,
    ) -> None:
        self.name, self.config, self._is_new_stack = name, config, is_new_stack
        described = served.description["env"]
        self.groups: Groups = described["groups"]
        self.env, self.shows_members = HostedEnv(served, described), members and bool(self.groups)
        self.env.play = {"greedy": [], "rules": {}}
        adapter = MultiAgentAdapter if self.env.is_multi_agent else SingleAgentAdapter
        self._adapter = adapter(self.env)
        if self.shows_members:
            grouped, self.env = self.env, HostedEnv(served, described["members"])
            self._adapter = MembersAdapter(grouped, self.env, self.groups)

    @property
    def creator(self) -> Callable[..., Any]:
        """Raise an error, since the env cannot be made in this process."""
        raise UserError(
            "RLlib's own sampler plays this run, so its env lives in another program. Load the run "
            "without python=, and with self_check=False."
        )

    def for_play(self, options: PlayOptions) -> Self:
        """Return the env as the options of play change it."""
        changed = copy.copy(self)
        vars(changed).update(_options=options.reset_options, _reads=options.read)
        return changed if options.reset_options or options.read else self

    def open(self, horizon: int | None = None, *, keeps_copies: bool = False) -> BatchEnv:
        """Return a batch of one lane."""

        def make() -> MultiAgentAdapter:
            self.env.is_new, self.env.keeps_copy, self.env.horizon = True, keeps_copies, horizon
            return self._adapter.resetting_with(self._options)

        return _HostedBatch(
            make,
            self._adapter,
            ends_with_last_agent=self._is_new_stack,
            closes=False,
            keeps_copies=keeps_copies,
            reads=self._reads,
        )

    def data(self) -> None:
        """Return nothing: the files that the env reads are not known."""

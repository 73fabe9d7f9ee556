"""An env factory makes as many copies of an env as play needs."""

import copy
import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any, Protocol, Self

from visualizer.adapters.env_apis import (
    MembersAdapter,
    MultiAgentAdapter,
    SingleAgentAdapter,
    TupleAdapter,
    adapt,
)
from visualizer.adapters.vector_env import AgentOrder, Surroundings, VectorEnv
from visualizer.core import BatchEnv, Groups
from visualizer.options.playing import PlayOptions
from visualizer.portable.advice import advising
from visualizer.portable.envs.figures import Figures
from visualizer.portable.envs.layers import check_takes_options, groups_of, layers
from visualizer.portable.envs.making import call_creator, entry_point_of
from visualizer.portable.envs.settings import call_with_settings
from visualizer.portable.randomness import IsolatedRandomState
from visualizer.portable.state.fresh import first_copy
from visualizer.system.whereabouts import caller_in

# It is called with each new env and its config. It returns the env, or another in its place.
EnvHook = Callable[[Any, Any], Any]


class EnvFactory(Protocol):
    """An env with its config. It can be pickled, and made again in another process."""

    @property
    def name(self) -> str:
        """The name under which the env is shown to the user."""

    @property
    def config(self) -> Mapping[str, Any]:
        """The env config."""

    @property
    def variant(self) -> str:
        """How the env differs from the usual env of that name, in words. It is usually empty."""

    @property
    def creator(self) -> Callable[..., Any]:
        """The function that makes one copy of the env from its config, as RLlib expects it."""

    @property
    def episode_length(self) -> int | None:
        """The number of steps in an episode, if that is known beforehand."""

    @property
    def is_thread_safe(self) -> bool:
        """Whether several batches may be played in threads of one process."""

    @property
    def max_lanes(self) -> int:
        """How many episodes are played at once, unless the user sets a batch size."""

    @property
    def allows_batches(self) -> bool:
        """Whether more than one episode can be played at once."""

    @property
    def makes_copies(self) -> bool:
        """Whether each episode, and each process, can have a copy of the env to itself."""

    @property
    def users_parts(self) -> Sequence[object]:
        """The objects through which the user's code for the env can be reached."""

    def for_play(self, options: PlayOptions) -> Self:
        """Return the env as the options of play change it, or refuse what it cannot take."""

    def open(self, horizon: int | None = None, *, keeps_copies: bool = False) -> BatchEnv:
        """Return a new batch.

        Args:
            horizon: How long an episode lasts, if the env has no end of its own.
            keeps_copies: Whether a further reset of the batch resets the same env objects.
        """

    def data(self) -> bytes | None:
        """Return the content of a file that the env's results depend on, such as a map."""


class UserEnvFactory:
    """Makes copies of the user's own env."""

    episode_length, is_thread_safe, max_lanes, variant = None, False, 32, ""
    action_order: Callable[[int], AgentOrder] | None = None
    _reset_options: Mapping[str, Any] | None = None
    _reads: Sequence[str] = ()
    _has_tuples = _is_only_copy = False

    def __init__(
        self,
        name: str,
        creator: Callable[..., Any],
        config: Mapping[str, Any],
        is_multi_agent: bool | None = False,
        ends_with_last_agent: bool = True,
        hooks: Sequence[EnvHook] = (),
        surroundings: Surroundings = nullcontext,
        shows_members: bool = False,
        asked: Collection[str] = (),
        has_run: bool = True,
    ) -> None:
        """Make the env, to learn what it declares and whether its copies are separate.

        Args:
            name: The env's name, for people.
            creator: Makes one copy from the config.
            config: The env config.
            is_multi_agent: Whether the env has several agents. It is used only for an env that
                inherits from none of the known classes. If it is None, a gymnasium env that pays
                a list of rewards has several agents.
            ends_with_last_agent: Whether an episode is over when all its agents have left.
            hooks: What is applied to each new copy.
            surroundings: Gives the context in which the env's code must run.
            shows_members: Whether the agents of a grouped env are its groups' members.
            asked: The keys of `config` that the user has set, and that must be read.
            has_run: Whether the config comes from a run.
        """
        self.shows_members, self.surroundings = shows_members, surroundings
        self.name, self.creator, self.config, self._hooks = name, creator, config, hooks
        self._is_multi_agent, self._ends_with_last_agent = is_multi_agent, ends_with_last_agent
        self._makers = [creator, *hooks, *entry_point_of(name)]
        with IsolatedRandomState(0), advising(), Figures().in_use():
            make = partial(caller_in(None), self._make, asked, has_run)
            self._example: MultiAgentAdapter
            self._example, conclude = first_copy(make, *self._makers)
            is_open = is_multi_agent is None and type(self._example) is SingleAgentAdapter
            if is_open and TupleAdapter.fits(self._example.env):
                self._has_tuples, self._example = True, TupleAdapter(self._example.env)
            self.allows_batches = self.makes_copies = not self._is_one_object()
        conclude(self.makes_copies)

    def __reduce__(self) -> tuple[Any, ...]:
        # Many envs cannot be pickled, so the other process makes its own example.
        arguments = self._arguments(shows_members=self.shows_members)
        state = {name: getattr(self, name) for name in ("action_order", "_reset_options", "_reads")}
        return type(self), arguments, state

    def _arguments(self, *, shows_members: bool) -> tuple[Any, ...]:
        traits = self._is_multi_agent, self._ends_with_last_agent, self._hooks
        return self.name, self.creator, self.config, *traits, self.surroundings, shows_members

    @property
    def groups(self) -> Groups:
        """The groups of `with_agent_groups`, if the env has any."""
        example = self._example
        return example.groups if isinstance(example, MembersAdapter) else groups_of(example.env)

    @property
    def users_parts(self) -> Sequence[object]:
        """What makes the env, and its classes. An env that has no copies is among them itself."""
        stack = self._example.stack
        return [*self._makers, *map(type, stack), *(() if self.makes_copies else stack)]

    def with_members(self) -> Self:
        """Return the same env, with its groups' members as the agents."""
        return type(self)(*self._arguments(shows_members=True))

    def ordered_by(self, action_order: Callable[[int], AgentOrder]) -> Self:
        """Return the same env, with its action dicts in the order given for each seed."""
        return self._with(action_order=action_order)

    def for_play(self, options: PlayOptions) -> Self:
        """Return the env as the options of play change it."""
        check_takes_options(self._example.stack, options.reset_options)
        changes = {"_reset_options": options.reset_options, "_reads": options.read}
        return self._with(**changes) if any(changes.values()) else self

    def _with(self, **changes: Any) -> Self:
        changed = object.__new__(type(self))  # copy.copy would make the env anew.
        vars(changed).update(vars(self), **changes)
        return changed

    def open(self, horizon: int | None = None, *, keeps_copies: bool = False) -> VectorEnv:
        """Return a new batch, which makes a copy of the env for each lane."""
        return VectorEnv(
            lambda: self._make().resetting_with(self._reset_options),
            self._example,
            ends_with_last_agent=self._ends_with_last_agent,
            closes=self.makes_copies,
            keeps_copies=keeps_copies,
            action_order=self.action_order,
            surroundings=self.surroundings,
            reads=self._reads,
        )

    def data(self) -> None:
        """Return nothing: the files that a user's env reads are not known."""

    def _is_one_object(self) -> bool:
        """Tell whether the creator returns the same env every time, perhaps in a new wrapper."""
        held: list[Any] = []
        # The creator may be a class or another callable that has no closure.
        with suppress(TypeError, ValueError):
            variables = inspect.getclosurevars(self.creator)
            held = [*variables.nonlocals.values(), *variables.globals.values()]
        if self._example.shares_layer_with(held):
            return True
        # Some envs allow only one open copy, so the first is closed before the second is made.
        self._example.close()
        try:
            second = caller_in(None)(self._make)
        except Exception:  # A simulator may start only once in a process.
            self._is_only_copy = True
            return True
        if self._example.shares_layer_with(second.stack):
            return True
        second.close()
        return False

    def _make(self, asked: Collection[str] = (), has_run: bool = True) -> MultiAgentAdapter:
        from ray.rllib.env.env_context import EnvContext  # slow to import

        if self._is_only_copy:
            return self._example
        context = EnvContext(copy.deepcopy(dict(self.config)), worker_index=0, num_workers=0)
        with self.surroundings():
            env = call_with_settings(
                self._set_up, context, asked, layers, "env_config", *self._makers, has_run=has_run
            )
        if self.shows_members:
            return MembersAdapter(env, env.env, groups_of(env))
        if self._has_tuples:
            return TupleAdapter(env)
        return adapt(env, multi_agent=bool(self._is_multi_agent))

    def _set_up(self, context: Any) -> Any:
        env = call_creator(self.creator, context)
        for hook in self._hooks:
            env = hook(env, context)
        return env

"""A function or a class of the user's, as a policy."""

import copy
import hashlib
import os
import re
import reprlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any, Self, cast

import numpy as np
from typing_extensions import override

from visualizer.core import AgentDecision, AgentId, Array, Decisions, EnvSpec, Mask, Space, Step
from visualizer.errors import PolicyError, UserError, listed
from visualizer.options.playing import PlayOptions
from visualizer.policies.source import ScriptedSource
from visualizer.portable.calling import Caller, CannotCall, asks_for_env
from visualizer.portable.randomness import IsolatedRandomState, reseed, restoring_random_state
from visualizer.portable.scripts.imports import import_users_module, imported_file
from visualizer.spaces.batches import as_member, blank_column, copied
from visualizer.system.interrupts import is_from_signal_handler
from visualizer.system.memory import check_memory
from visualizer.system.randomness import ForkedSeed, stable_hash
from visualizer.system.secrets import Cleaner
from visualizer.system.whereabouts import caller_in
from visualizer.user_code.digest import digest_of
from visualizer.user_code.imports import import_path, module_name

_REFERENCE = re.compile(r"(?:.+\.py|[\w.]+):[^\W\d][\w.]*|.+\.py:?")


@dataclass(frozen=True, eq=False)
class UserFunction(ScriptedSource):
    """The source behind MODULE:NAME, FILE.py:NAME, and a callable that is given in Python.

    Attributes:
        function: What is called with each observation, or a class whose instances are.
        reference: The text by which a worker imports it. It is empty for a callable.
        file_hash: The SHA-256 hash of the file that the text led to.
    """

    function: Callable[..., Any]
    reference: str = ""
    file_hash: str = ""
    is_thread_safe, has_memory = False, True
    __eq__, __hash__ = object.__eq__, object.__hash__  # Two functions may have the same label.

    @classmethod
    @override
    def is_named_by(cls, reference: object) -> bool:
        if not isinstance(reference, str):
            return callable(reference)
        return bool(_REFERENCE.fullmatch(reference)) and not os.path.isdir(reference)  # noqa: PTH112

    @classmethod
    @override
    def from_reference(cls, reference: Any) -> Self:
        source = (
            cls(_label_of(reference), reference) if callable(reference) else cls._load(reference)
        )
        Caller(source.function, source.label)  # This refuses parameters that cannot be filled.
        return source

    @classmethod
    def _load(cls, text: str) -> Self:
        home, _, name = (f"{text}:" if text.endswith(".py") else text).rpartition(":")
        if home.endswith(".py"):
            file = imported_file(home, text)
            module, home = import_path(file, text), str(file)
        elif Path(home, "__init__.py").exists() or not Path(home).is_dir() or "." in home:
            module = import_users_module(home, text)
        else:
            raise UserError(
                f"{text} would be a function of the module {home}, which is a plain folder. For a "
                f"policy of that run, write {home}::{name}."
            )
        path = getattr(module, "__file__", None)
        file_hash = hashlib.sha256(Path(path).read_bytes()).hexdigest() if path else ""
        return cls(
            label_of_text(text), _find_callable(module, name, text), f"{home}:{name}", file_hash
        )

    def __reduce__(self) -> tuple[Any, ...]:
        if not self.file_hash:
            return UserFunction, (self.label, self.function)
        home = self.reference.rpartition(":")[0]
        return _load_on_worker, (self.label, self.reference, module_name(home), self.file_hash)

    @property
    @override
    def users_parts(self) -> Sequence[object]:
        return [self.function]

    @override
    def policy(self, env: EnvSpec, options: PlayOptions) -> "FunctionPolicy":
        return FunctionPolicy(self, env)

    def caller(
        self, agent: AgentId, seed: int, env: EnvSpec
    ) -> Callable[[Callable[[str], Any]], Any]:
        """Return what calls the function for one agent in one episode."""
        # An env in another program cannot come to the function, so the function goes there.
        move = getattr(type(env.example), "beside_env", None)
        if move and asks_for_env(self.function) and (moved := move(env.example, self)) is not self:
            return cast(UserFunction, moved).caller(agent, seed, env)
        return Caller(self.function, self.label)

    @override
    def description(self) -> dict[str, Any]:
        return {"function": self.label, "sha256": self.file_hash or digest_of(self.function)}

    @override
    def mode(self, options: PlayOptions) -> str:
        return "scripted"


def label_of_text(reference: str) -> str:
    """Return what tables call a function that is named by text. It has no absolute path."""
    home, _, name = reference.rpartition(":")
    return f"{Path(home).name}:{name}" if Path(home).is_absolute() else reference


def _label_of(function: Any) -> str:
    """Name a callable, as in `base_stock(level=15)`. The brackets set it apart from a policy id."""
    settings = {}
    if isinstance(function, partial):
        function, settings = function.func, function.keywords
    shown = Cleaner().setting(
        {k: v for k, v in settings.items() if isinstance(v, str | int | float)}
    )
    plain = (f"{key}={value!r}" for key, value in shown.items())
    name = getattr(function, "__name__", type(function).__name__).strip("<>")
    return f"{name}({', '.join(plain)})"


def _find_callable(module: ModuleType, name: str, text: str) -> Callable[..., Any]:
    try:
        found = attrgetter(name)(module)
    except AttributeError:
        defined = (
            k for k, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__
        )
        fault = (
            f"has nothing called {name!r}" if name else "needs the name of a function after a colon"
        )
        raise UserError(
            f"{text} names no function: the module {module.__name__} {fault}. It defines: "
            f"{listed(list(defined)) or 'no function or class'}."
        ) from None
    if not callable(found):
        raise UserError(
            f"{text} is {reprlib.repr(found)}, which cannot be called. Name a function that takes "
            "an observation and returns an action, or a class whose instances do that."
        )
    return cast(Callable[..., Any], found)


def _load_on_worker(label: str, reference: str, module: str, file_hash: str) -> UserFunction:
    home, _, name = reference.rpartition(":")
    if home.endswith(".py") and not Path(home).exists():  # Another machine was sent the module.
        reference = f"{module}:{name}"
    source = UserFunction.from_reference(reference)
    if source.file_hash != file_hash:
        raise UserError(
            f"A worker found other code for {label} than this process did. Either its file was "
            "changed during the run, or two modules have the same name and one must be renamed."
        )
    return replace(source, label=label)


@dataclass
class _Player:
    """One agent in one episode."""

    call: Callable[[Callable[[str], Any]], Any]
    random_state: IsolatedRandomState
    lasting: dict[str, Any]  # the extras that stay the same for the whole episode
    seed: int  # of its random numbers

    def copy(self) -> "_Player":
        """Return a separate player with the same memory and the same random numbers."""
        call, lasting = copy.deepcopy((self.call, self.lasting))
        return _Player(call, self.random_state.copy(), lasting, self.seed)


@dataclass
class _State:
    seeds: Sequence[int]
    players: dict[tuple[AgentId, int], _Player] = field(default_factory=dict)  # by agent and lane
    rewards: dict[AgentId, Array] = field(default_factory=dict)  # [B] since the last action

    def __post_init__(self) -> None:
        self.in_episode = [caller_in(seed) for seed in self.seeds]


class FunctionPolicy:
    """Calls the user's function once for each agent and lane that it plays."""

    def __init__(self, source: UserFunction, env: EnvSpec) -> None:
        self._source, self._label, self._env = source, source.label, env

    def initial_state(self, seeds: Sequence[int], explain: Mask | None = None) -> _State:
        """Return the state of new episodes. Each player is made when its agent first acts."""
        return _State(seeds)

    def branch(
        self, state: _State, lanes: int, agents: Collection[AgentId] | None
    ) -> _State | None:
        """Return a separate state with so many copies of the only lane of `state`, or None."""
        rewards = {agent: values.repeat(lanes) for agent, values in state.rewards.items()}
        try:
            players = {
                (agent, lane): player.copy()
                for (agent, _), player in state.players.items()
                if agents is None or agent in agents
                for lane in range(lanes)
            }
        except TypeError:  # The user's object holds something that cannot be copied.
            return None
        return _State([*state.seeds] * lanes, players, rewards)

    @restoring_random_state()
    def act(self, step: Step, state: _State) -> Decisions:
        """Ask the function for the action of each agent that it plays in `step`."""
        decisions, names = {}, np.full(len(step.done), self._label, object)
        for agent, agent_step in step.agents.items():
            state.rewards[agent] = state.rewards.get(agent, 0.0) + agent_step.reward
            if lanes := agent_step.is_ours.nonzero()[0].tolist():
                space = self._env.agent_spec(agent).action_space
                actions = (
                    np.empty(len(names), object)
                    if space is None
                    else blank_column(space, len(names))
                )
                for lane in lanes:
                    actions[lane] = self._action(agent, lane, step, state, space)
                decisions[agent] = AgentDecision(actions, names)
                state.rewards[agent][lanes] = 0.0
        return decisions

    def _action(
        self, agent: AgentId, lane: int, step: Step, state: _State, space: Space | None
    ) -> Any:
        seed, agent_step = state.seeds[lane], step.agents[agent]
        if (agent, lane) not in state.players:
            random_state = IsolatedRandomState(stable_hash("function", seed, agent))
            state.players[agent, lane] = _Player(
                self._source.caller(agent, seed, self._env), random_state, {}, seed
            )
        player = state.players[agent, lane]
        if isinstance(seed, ForkedSeed) and step.time > seed.step and player.seed == seed:
            self._reseed(player, agent, lane, seed.later)

        def value_of(what: str) -> Any:
            if what == "seed":  # A function in the host has its random numbers there.
                return int(player.seed)
            if what == "reward":
                return float(state.rewards[agent][lane])
            if what in ("observation", "info"):  # The function may change what it is given.
                read = agent_step.info if what == "info" else agent_step.observation_in
                return copied(read(lane))
            if what not in player.lasting:
                player.lasting[what] = self._lasting(what, agent, lane, player.seed)
            return player.lasting[what]

        check_memory()
        try:
            action = player.random_state.call_in_turn(state.in_episode[lane], player.call, value_of)
        except (Exception, SystemExit) as error:
            if isinstance(error, CannotCall) or is_from_signal_handler(error):
                raise
            raise PolicyError(seed, step.time, policy=self._label, agent=agent) from error
        try:
            return as_member(space, action)
        except ValueError:
            raise UserError(
                f"{self._label} returned {action!r:.200} for agent {agent!r} with seed {seed}, at "
                f"step {step.time}. That is not in the agent's action space, {space}. Return a "
                "value of that space's shape, within its bounds."
            ) from None

    def _reseed(self, player: _Player, agent: AgentId, lane: int, seed: int) -> None:
        """Give a player other random numbers, also in the objects that it may have kept."""
        player.seed, player.random_state = (
            seed,
            IsolatedRandomState(stable_hash("function", seed, agent)),
        )
        if rng := player.lasting.get("rng"):
            reseed(rng, stable_hash("function rng", seed, agent))
        if (space := player.lasting.get("action_space")) is not None:
            space.seed(stable_hash("function space", seed, agent) % 2**31)

    def _lasting(self, what: str, agent: AgentId, lane: int, seed: int) -> Any:
        if what == "agent":
            return agent
        if what == "rng":
            return np.random.default_rng(stable_hash("function rng", seed, agent))
        if what == "action_space":
            # Each player has its own copy, so that sample() follows the episode's seed.
            if (space := copy.deepcopy(self._env.agent_spec(agent).action_space)) is not None:
                space.seed(stable_hash("function space", seed, agent) % 2**31)
            return space
        if (env := self._env.copy_in(lane)) is None:
            raise CannotCall(
                f"{self._label} asks for `env`, but this episode has no env object of its own: the "
                "built-in games play all episodes as one set of arrays, an actor sees only "
                "observations, and with python= only a function that is named as FILE.py:NAME runs "
                "beside the env. Drop that parameter."
            )
        return env

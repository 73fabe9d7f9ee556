"""A function or a class of the user's, as a policy."""

import copy
import hashlib
import inspect
import os
import re
import reprlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any, Self, cast

import numpy as np
from typing_extensions import override

from visualizer.core import AgentDecision, AgentId, Array, Decisions, EnvSpec, Mask, Step
from visualizer.errors import PolicyError, UserError, listed
from visualizer.options.playing import PlayOptions
from visualizer.policies.source import ScriptedSource
from visualizer.spaces.batches import as_member, blank_column
from visualizer.system.interrupts import is_from_signal_handler
from visualizer.system.randomness import IsolatedRandomState, restoring_random_state, stable_hash
from visualizer.user_code.digest import digest_of
from visualizer.user_code.imports import import_module, import_path, imported_file, module_name

# What a function may ask for by the name of a parameter, besides the observation.
EXTRAS = ("agent", "reward", "info", "action_space", "rng", "env")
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
    is_thread_safe = False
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
        _Call(source.function, source.label)  # This refuses parameters that cannot be filled.
        return source

    @classmethod
    def _load(cls, text: str) -> Self:
        home, _, name = (f"{text}:" if text.endswith(".py") else text).rpartition(":")
        label = f"{Path(home).name}:{name}" if Path(home).is_absolute() else text
        if home.endswith(".py"):
            file = imported_file(home, text)
            module, home = import_path(file, text), str(file)
        elif Path(home, "__init__.py").exists() or not Path(home).is_dir() or "." in home:
            module = import_module(home, text)
        else:
            raise UserError(
                f"{text} would be a function of the module {home}, which is a plain folder. For a "
                f"policy of that run, write {home}::{name}."
            )
        path = getattr(module, "__file__", None)
        file_hash = hashlib.sha256(Path(path).read_bytes()).hexdigest() if path else ""
        return cls(label, _find_callable(module, name, text), f"{home}:{name}", file_hash)

    def __reduce__(self) -> tuple[Any, ...]:
        if not self.file_hash:
            return UserFunction, (self.label, self.function)
        home = self.reference.rpartition(":")[0]
        return _load_on_worker, (self.label, self.reference, module_name(home), self.file_hash)

    @override
    def policy(self, env: EnvSpec, options: PlayOptions) -> "FunctionPolicy":
        return FunctionPolicy(self, env)

    @override
    def description(self) -> dict[str, Any]:
        return {"function": self.label, "sha256": self.file_hash or digest_of(self.function)}

    @override
    def mode(self, options: PlayOptions) -> str:
        return "scripted"


def _label_of(function: Any) -> str:
    """Name a callable, as in `base_stock(level=15)`. The brackets set it apart from a policy id."""
    settings = {}
    if isinstance(function, partial):
        function, settings = function.func, function.keywords
    plain = (f"{k}={v!r}" for k, v in settings.items() if isinstance(v, str | int | float))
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


class _CannotCall(UserError):
    """The function asks for something that it cannot be given."""


class _Call:
    """Calls a function or a class with the values that its parameters ask for.

    Attributes:
        makes_instance: Whether it is a class, which is given no observation.
        wanted: The value that each parameter gets, by the parameter's name.
    """

    def __init__(self, function: Callable[..., Any], label: str) -> None:
        inner, given = (
            (function.func, function.keywords) if isinstance(function, partial) else (function, {})
        )
        self.makes_instance = inspect.isclass(inner)
        if self.makes_instance and "__call__" not in dir(inner):
            raise _CannotCall(
                f"{label} is a class whose instances cannot be called. Give it a method "
                "__call__(self, observation) that returns the action."
            )
        try:
            self._signature = inspect.signature(function)
        except ValueError:  # Some compiled functions do not say what they take.
            self._signature = inspect.signature(lambda *observation: None)
        self.wanted: dict[str, str] = {}
        parameters = [
            each for each in self._signature.parameters.values() if each.name not in given
        ]
        for place, each in enumerate(parameters):
            is_required = each.default is each.empty and each.kind not in (
                each.VAR_POSITIONAL,
                each.VAR_KEYWORD,
            )
            may_observe = not (self.makes_instance or "observation" in self.wanted.values())
            if each.name in EXTRAS:
                self.wanted[each.name] = each.name
            elif may_observe and (is_required or place == 0) and each.kind != each.VAR_KEYWORD:
                self.wanted[each.name] = "observation"
            elif is_required:
                raise _CannotCall(
                    f"{label} needs an argument {each.name!r}, which a replay cannot supply. Give "
                    f"that parameter a default. Besides the observation, these names get a value: "
                    f"{listed(EXTRAS)}."
                )

    def __call__(self, function: Callable[..., Any], value_of: Callable[[str], Any]) -> Any:
        bound = self._signature.bind_partial()
        for name, what in self.wanted.items():
            is_starred = self._signature.parameters[name].kind == inspect.Parameter.VAR_POSITIONAL
            bound.arguments[name] = (value_of(what),) if is_starred else value_of(what)
        return function(*bound.args, **bound.kwargs)


@dataclass
class _Player:
    """One agent in one episode."""

    function: Callable[..., Any]  # the user's function, or this player's instance of their class
    call: _Call
    random_state: IsolatedRandomState
    lasting: dict[str, Any]  # the extras that stay the same for the whole episode


@dataclass
class _State:
    seeds: Sequence[int]
    players: dict[tuple[AgentId, int], _Player] = field(default_factory=dict)  # by agent and lane
    rewards: dict[AgentId, Array] = field(default_factory=dict)  # [B] since the last action


class FunctionPolicy:
    """Calls the user's function once for each agent and lane that it plays."""

    def __init__(self, source: UserFunction, env: EnvSpec) -> None:
        self._function, self._label, self._env = source.function, source.label, env
        self._call = _Call(source.function, source.label)

    def initial_state(self, seeds: Sequence[int], explain: Mask | None = None) -> _State:
        """Return the state of new episodes. Each player is made when its agent first acts."""
        return _State(seeds)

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
                    actions[lane] = self._action(agent, lane, step, state)
                decisions[agent] = AgentDecision(actions, names)
                state.rewards[agent][lanes] = 0.0
        return decisions

    def _action(self, agent: AgentId, lane: int, step: Step, state: _State) -> Any:
        seed, agent_step = state.seeds[lane], step.agents[agent]
        if (agent, lane) not in state.players:
            random_state = IsolatedRandomState(stable_hash("function", seed, agent))
            state.players[agent, lane] = _Player(self._function, self._call, random_state, {})
        player = state.players[agent, lane]

        def value_of(what: str) -> Any:
            if what == "reward":
                return float(state.rewards[agent][lane])
            if what in ("observation", "info"):  # The function may change what it is given.
                read = agent_step.info if what == "info" else agent_step.observation_in
                return copy.deepcopy(read(lane))
            if what not in player.lasting:
                player.lasting[what] = self._lasting(what, agent, lane, seed)
            return player.lasting[what]

        try:
            action = player.random_state.call(self._ask, player, value_of)
        except (Exception, SystemExit) as error:
            if isinstance(error, _CannotCall) or is_from_signal_handler(error):
                raise
            raise PolicyError(seed, step.time, policy=self._label, agent=agent) from error
        space = self._env.agent_spec(agent).action_space
        try:
            return as_member(space, action)
        except ValueError:
            raise UserError(
                f"{self._label} returned {action!r:.200} for agent {agent!r} with seed {seed}, at "
                f"step {step.time}. That is not in the agent's action space, {space}. Return a "
                "value of that space's shape, within its bounds."
            ) from None

    def _ask(self, player: _Player, value_of: Callable[[str], Any]) -> Any:
        if player.call.makes_instance:
            player.function = player.call(player.function, value_of)
            player.call = _Call(player.function, self._label)
        return player.call(player.function, value_of)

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
            raise _CannotCall(
                f"{self._label} asks for `env`, but this episode has no env object of its own: the "
                "built-in games play all episodes as one set of arrays, and an actor sees only "
                "observations. Drop that parameter."
            )
        return env

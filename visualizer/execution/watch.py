"""Watch real play for any sign that its episodes are not those of a plain loop.

The state is watched, and not a sample of its effects: what the user's code holds outside the env,
and what the env holds after a reset. Only for what cannot be looked into are episodes played again.
Copies of the env that equal a new one in every part are kept to play the next batch.
"""

import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from visualizer.adapters.vector_env import VectorEnv
from visualizer.core import (
    AgentDecision,
    AgentId,
    Array,
    BatchEnv,
    Decisions,
    Mask,
    Policy,
    Step,
    Transition,
)
from visualizer.episodes.fingerprints import FingerprintObserver, is_close
from visualizer.errors import EpisodeError, UserError
from visualizer.execution.chunks import Chunk
from visualizer.loading.plan import NotIndependent, first_seed_before
from visualizer.portable.envs.layers import layers
from visualizer.portable.guard.changes import forgetting_files
from visualizer.portable.state.fresh import accept, accepted, fresh, retaken, start_anew, unnoticed
from visualizer.portable.state.snapshot import Snapshot

_REPLAYED, _MANY = 2, 16  # So many episodes are played again, and one more from a large batch.
_TOLERANCE = 1e-3  # well above the rounding by which batches of different sizes differ
_ALONE = "an episode goes another way when it is played alone"
_thread = threading.local()


def drop_spare_copies() -> None:
    """Let go of the copies of the env that were kept for a further batch."""
    vars(_thread).clear()


class Watch:
    """Watches one batch. Each of its checks raises `NotIndependent` on any doubt."""

    def __init__(self, chunk: Chunk) -> None:
        self._chunk, self._forget_files = chunk, forgetting_files()
        self._forget_logs = fresh().forgetting_logs()
        count = _REPLAYED + (len(chunk.lanes) >= _MANY)
        self._replayed = np.linspace(len(chunk.lanes) - 1, 0, count).astype(int)
        self._actions: list[dict[AgentId, Array]] = []
        self._at_start: Snapshot | None = None
        self._spare: list[Any] = []

    @contextmanager
    def open_env(self) -> Iterator[BatchEnv]:
        """Give the batch's env for the length of a block, in which a failure may be a sign too."""
        chunk = self._chunk
        is_open = (example := chunk.env.open().example) is not None and fresh().own_among(
            layers(example)
        )
        try:
            with closing(chunk.env.open(chunk.full_horizon, keeps_copies=bool(is_open))) as env:
                _hand_spare_copies_to(env, chunk)
                yield env
        except (EpisodeError, UserError) as error:
            with unnoticed():
                self._explain(error)
            raise

    def add(self, transition: Transition, env: BatchEnv) -> None:
        """Take one transition."""
        if not transition.is_reset:
            decisions = transition.decisions.items()
            self._actions.append({a: each.action[self._replayed] for a, each in decisions})
        elif own := _own_layers(env, len(self._chunk.lanes) - 1):
            self._at_start = Snapshot(*own, beside=fresh())

    def check_copies(self, env: BatchEnv) -> None:
        """Reset each copy that has played, and compare it with a fresh one after the same reset."""
        self._check_outside()
        if what_lasts := getattr(type(env.example), "what_lasts", None):
            with unnoticed():
                if name := what_lasts(env.example):
                    raise NotIndependent(f"{name} changes")
        if self._at_start is None:
            return
        copies = [_own_layers(env, lane) for lane in range(len(self._chunk.lanes))]
        # The env's close() may write what its episode came to.
        closers = [layer for own in copies for layer in own if _closes_itself(type(layer))]
        ended = Snapshot(*closers, beside=fresh())
        try:
            with unnoticed():
                env.reset(self._chunk.seeds[-1:] * len(copies))
        except EpisodeError as error:
            raise NotIndependent("the env fails when it is reset a second time", False) from error
        are_as_new = not closers and len(copies[0]) == len(layers(env.copy_in(0)))
        for own in copies:
            are_as_new = are_as_new and not any(self._at_start.changes(own, is_strict=True))
            if not are_as_new and (change := next(self._at_start.changes(own), None)):
                raise NotIndependent(f"{change.name} is not the same after each reset")
        ended.restore()
        if are_as_new and isinstance(env, VectorEnv):
            self._spare = env.give_copies()

    def check(self, fingerprints: Array) -> None:
        """Check what is left to check once the copies are closed."""
        cache = self._check_outside()
        if cache or self._chunk.lanes[0].position == 0:
            with unnoticed(), warnings.catch_warnings(action="ignore"):
                if cache:
                    self._check_cache(cache, fingerprints)
                elif not self._is_same_alone(fingerprints):
                    raise NotIndependent(_ALONE, is_understood=False)
                else:
                    accepted().restore()
        if not cache:
            _thread.spare = self._chunk.env, self._spare

    def drop(self) -> None:
        """Take back the files and logs that the batch has written, since it does not count."""
        self._forget_logs()
        self._forget_files()

    def _check_outside(self) -> str:
        """Return the name of a cache that has filled, if any. Nothing else may have changed."""
        changes = sorted(accepted().changes(), key=lambda each: each.is_filled)
        if changes and not changes[0].is_filled:
            raise NotIndependent(f"{changes[0].name} changes")
        return changes[0].name if changes else ""

    def _check_cache(self, name: str, fingerprints: Array) -> None:
        """A true cache gives the same episodes full and empty, and fills with the same values."""
        filled = retaken(fresh())
        lanes = [lane._replace(capture=None) for lane in self._chunk.lanes]
        with closing(self._chunk.env.open(self._chunk.full_horizon)) as env:
            again = _fingerprints(replace(self._chunk, lanes=lanes), env)
        if np.array_equal(again, fingerprints) and not any(filled.changes()):
            start_anew()
            if self._is_same_alone(fingerprints):
                refilled = retaken(fresh())
                accept(filled)
                if refilled.is_within_present():
                    return
        raise NotIndependent(f"{name} changes")

    def _is_same_alone(self, fingerprints: Array) -> bool:
        """Play a few whole episodes again, one after another in one copy of the env."""
        chunk = self._chunk
        asks = not all(each.is_thread_safe for each in chunk.sources)
        with closing(chunk.env.open(chunk.full_horizon, keeps_copies=True)) as env:
            for place, lane in enumerate(self._replayed.tolist()):
                actions = [{a: v[place : place + 1] for a, v in e.items()} for e in self._actions]
                alone = replace(chunk, lanes=[chunk.lanes[lane]._replace(capture=None)])
                again = _fingerprints(alone, env, partial(_Repeating, actions, asks))
                if again is None or again[0] != fingerprints[lane]:
                    return False
        return True

    def _explain(self, error: Exception) -> None:
        """Raise `NotIndependent` if other episodes may be the cause of an error."""
        if name := self._check_outside():
            start_anew()
        chunk = self._chunk
        if isinstance(error, EpisodeError) and (len(chunk.lanes) > 1 or name):
            failed = [
                e for e, seed in zip(chunk.lanes, chunk.seeds, strict=True) if seed == error.seed
            ]
            for lane in failed:
                with closing(chunk.env.open(chunk.full_horizon)) as env:
                    if (
                        _fingerprints(replace(chunk, lanes=[lane._replace(capture=None)]), env)
                        is None
                    ):
                        return
            raise NotIndependent("two copies of the env cannot run at once", False) from error


def _hand_spare_copies_to(env: BatchEnv, chunk: Chunk) -> None:
    """Have `env` play in the copies that the previous batch has left, where that is safe.

    The last lane gets a new copy, since the others are compared with it. So does a seed with which
    a plain loop would begin, since that loop plays it in a new copy.
    """
    factory, spare = vars(_thread).pop("spare", (None, []))
    if factory is chunk.env and isinstance(env, VectorEnv):
        seeds = enumerate(chunk.seeds[:-1])
        env.take_copies(spare, [lane for lane, seed in seeds if seed != first_seed_before(seed)])


def _own_layers(env: BatchEnv, lane: int) -> list[Any]:
    return [] if (copy := env.copy_in(lane)) is None else fresh().own_among(layers(copy))


def _closes_itself(kind: type) -> bool:
    return fresh().is_own(getattr(getattr(kind, "close", None), "__module__", None))


class _Differs(Exception):
    """An episode that is played again has taken another turn."""


def _fingerprints(
    chunk: Chunk, env: BatchEnv, around: Callable[[Policy], Policy] = lambda policy: policy
) -> Any:
    """Play a chunk and return the fingerprint of each episode, or None if one fails."""
    observer = FingerprintObserver(len(chunk.lanes))
    try:
        with closing(chunk.transitions(env, around)) as transitions:
            for transition in transitions:
                observer.add(transition)
    except (EpisodeError, UserError, _Differs):
        return None
    return observer.values


@dataclass(frozen=True)
class _Repeating:
    """Takes the actions that an episode had in its batch, where sums were rounded differently.

    Attributes:
        asks: Whether `inner` decides too, and must agree. That is needed if it has the user's code.
    """

    actions: Sequence[Mapping[AgentId, Array]]
    asks: bool
    inner: Policy

    def initial_state(self, seeds: Sequence[int], explain: Mask | None = None) -> Any:
        return self.inner.initial_state(seeds, explain)

    def act(self, step: Step, state: Any) -> Decisions:
        acting = [agent for agent, each in step.agents.items() if each.acts[0]]
        if step.time == len(self.actions) or not self.actions[step.time].keys() >= set(acting):
            raise _Differs
        taken, own = self.actions[step.time], self.inner.act(step, state) if self.asks else {}
        if not all(is_close(own[a].action[0], taken[a][0], _TOLERANCE) for a in acting if a in own):
            raise _Differs
        return {agent: AgentDecision(taken[agent], np.empty(1, object)) for agent in acting}

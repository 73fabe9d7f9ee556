"""Tell whether an env's chance can be drawn afresh in mid-episode."""

import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import tree

from visualizer.core import Array, Decisions, Mask, Policy, Step
from visualizer.episodes.fingerprints import checksum, lane_checksum
from visualizer.errors import EpisodeError
from visualizer.loading.plan import Condition
from visualizer.options.playing import PlayOptions
from visualizer.policies.lineup import policy_for
from visualizer.portable.envs.layers import layers
from visualizer.portable.inexact import refuse_inexact
from visualizer.portable.randomness import IsolatedRandomState
from visualizer.portable.state.fresh import remember, start_anew, unnoticed
from visualizer.portable.state.snapshot import Snapshot
from visualizer.rollout import run_episodes

_EPISODES, _STEPS, _SHORTEST_SERIES = 12, 20, 5


class _Trial(NamedTuple):
    """The start of an episode whose chance was redrawn right after its reset."""

    history: list[int]  # checksums of what the agents saw and of what they did, in turn
    seen: Array  # the numbers that they saw first
    series: dict[int, tuple[int, int, int]]  # as `_summary` gives, of those that play only reads


@dataclass(frozen=True)
class _WithFixedLuck:
    """A policy that draws the same numbers in every episode."""

    inner: Policy

    def initial_state(self, seeds: Sequence[int], explain: Mask | None = None) -> Any:
        return self.inner.initial_state([0], explain)

    def act(self, step: Step, state: Any) -> Decisions:
        return self.inner.act(step, state)


def refuse_hidden_luck(played: Condition, options: PlayOptions, length: int) -> None:
    """Refuse an env whose seed decides what will happen, by a way that we cannot draw afresh.

    Some episodes of `length` steps are begun with different seeds, and then redrawn alike. What
    still sets them apart, and no agent has seen, is such luck.
    """
    if played.env.open().example is None:  # A built-in game has one stream of random numbers.
        return
    remember(*played.env.users_parts, *(p for e in played.lineup.sources for p in e.users_parts))
    trials: list[_Trial] = []
    with unnoticed(), suppress(EpisodeError):  # The real play will report an error that matters.
        trials += (_play(played, options, options.seed + k) for k in range(_EPISODES))
    start_anew()
    if reason := _parting(trials) or _drawn_ahead(trials, length):
        refuse_inexact(
            f"The env's chance cannot be drawn afresh, since {reason}. An action would be judged "
            "with hindsight, by the luck of this one episode.",
            "Have the env draw each number when it is needed, from a generator of NumPy, Python or "
            "torch.",
        )


def _play(played: Condition, options: PlayOptions, seed: int) -> _Trial:
    start_anew()
    with closing(played.env.open(played.horizon)) as env, IsolatedRandomState(0):
        policy = _WithFixedLuck(policy_for([played.lineup], env, options))
        steps = run_episodes(env, policy, [seed], min(played.horizon or _STEPS, _STEPS))
        first = next(steps).after
        env.redraw([0])
        held, history = list(_sequences(env.copy_in(0))), [lane_checksum(first, 0)]
        before = list(map(_summary, held))
        for each in steps:
            acting = (a for a in sorted(each.decisions, key=str) if each.before.agents[a].acts[0])
            history.append(checksum([each.decisions[agent].action[0] for agent in acting]))
            history.append(lane_checksum(each.after, 0))
        pairs = enumerate(zip(before, map(_summary, held), strict=True))
        series = {k: old for k, (old, new) in pairs if new == old or new[0] < old[0]}
    seen = (
        tree.flatten(each.observation_in(0)) for each in first.agents.values() if each.observed[0]
    )
    return _Trial(history, np.hstack([[], *(np.ravel(e) for own in seen for e in own)]), series)


def _sequences(env: Any) -> Iterator[Any]:
    nodes = Snapshot(*layers(env), beside=Snapshot()).nodes.values() if env is not None else ()
    held = (each.holder for each in nodes)
    return (e for e in held if type(e) in (list, deque) or (type(e) is np.ndarray and e.ndim))


def _summary(sequence: Any) -> tuple[int, int, int]:
    """Return the length of a sequence, how many numbers it holds, and their checksum."""
    if isinstance(sequence, np.ndarray) and not sequence.dtype.hasobject:
        return len(sequence), sequence.size, zlib.crc32(sequence.tobytes())
    leaves = tree.flatten(list(sequence))
    plain = [each for each in leaves if isinstance(each, int | float | str | np.generic)]
    return len(sequence), len(plain), checksum(plain)


def _parting(trials: Sequence[_Trial]) -> str:
    """Say where the same observations and actions have led to different results, if anywhere."""
    results: dict[tuple[int, ...], int] = {}
    for history in (each.history for each in trials):
        for end in range(2, len(history), 2):
            if results.setdefault(tuple(history[:end]), history[end]) != history[end]:
                return f"its seed decides step {end // 2 - 1} by something that no agent has seen"
    return ""


def _drawn_ahead(trials: Sequence[_Trial], length: int) -> str:
    """Say what the reset has drawn for all steps, if the agents have not seen that much."""
    for first, other in pairwise(trials):
        is_alike = first.seen.shape == other.seen.shape
        shown = np.count_nonzero(first.seen != other.seen) if is_alike else len(first.seen)
        for place, (size, numbers, content) in first.series.items():
            differs = place in other.series and other.series[place][2] != content
            if differs and size >= max(length, _SHORTEST_SERIES) and numbers > 2 * shown:
                return (
                    f"its reset draws a series of {size} values ahead, such as a deck or a demand"
                )
    return ""

"""Find out by trial how an env behaves: across resets, beside a copy, and with the same seed."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from itertools import islice

import numpy as np

from visualizer.adapters.factory import EnvFactory
from visualizer.core import BatchEnv, Decisions
from visualizer.episodes.fingerprints import lane_checksum
from visualizer.errors import EpisodeError, UserError
from visualizer.options.playing import PlayOptions
from visualizer.policies.lineup import Lineup, policy_for
from visualizer.policies.random_play import RandomPlay
from visualizer.rollout import run_episodes

_PROBE_SEED = 20_180_101  # No env is likely to use this seed itself.
_FIRST_EPISODE_STEPS = 1000
# A repeat may look the same by chance, as when a coin decides who begins, so there are several.
_REPEATED_STEPS = (100, 3, 3, 3, 3, 3, 3)
_STEPS_SIDE_BY_SIDE, _STEPS_TWICE = 5, 200


def keeps_state(
    factory: EnvFactory, lineup: Lineup, horizon: int | None, options: PlayOptions
) -> bool:
    """Tell whether a used copy of the env plays a seed differently than a fresh copy does.

    An env whose fresh copies differ among themselves has no fixed order of episodes to keep.
    """
    steps = min(horizon or _FIRST_EPISODE_STEPS, _FIRST_EPISODE_STEPS)
    return _ask(_Probe.keeps_state, factory, lineup, steps, options)


def allows_only_one_instance(factory: EnvFactory, lineup: Lineup, options: PlayOptions) -> bool:
    """Tell whether a second copy of the env in this process fails, or disturbs the first."""
    return _ask(_Probe.allows_only_one_instance, factory, lineup, _STEPS_SIDE_BY_SIDE, options)


def plays_differently_each_time(
    factory: EnvFactory, lineup: Lineup, horizon: int | None, options: PlayOptions
) -> bool:
    """Tell whether the env, or what plays in it, has randomness that the seed does not set."""
    steps = min(horizon or _STEPS_TWICE, _STEPS_TWICE)
    with warnings.catch_warnings(action="ignore"), suppress(EpisodeError, UserError):
        first, second = (_Probe(factory, lineup, steps, options).play_alone() for _ in range(2))
        return first != second
    return False


def _ask(
    question: Callable[["_Probe"], bool],
    factory: EnvFactory,
    lineup: Lineup,
    steps: int,
    options: PlayOptions,
) -> bool:
    with warnings.catch_warnings(action="ignore"):
        # Random play refuses some spaces, such as a Box with no bounds. The lineup then plays.
        for each in (Lineup(lineup.default).without(["*"], RandomPlay()), lineup):
            with suppress(EpisodeError, UserError):  # Play will raise the same error and report it.
                return question(_Probe(factory, each, steps, options))
    return False


class _Probe:
    """Plays an episode once, and then the same actions in other circumstances."""

    def __init__(
        self, factory: EnvFactory, lineup: Lineup, steps: int, options: PlayOptions
    ) -> None:
        self._open = partial(factory.open, reset_options=options.reset_options)
        self._lineup, self._steps, self._options = lineup, steps, options
        self._decisions: list[Decisions] = []
        self._checksums: list[int] = []

    def keeps_state(self) -> bool:
        seed, steps = _PROBE_SEED, _REPEATED_STEPS[0]
        with closing(self._open(keeps_copies=True)) as used:
            self._record(used)
            remembers = not all(self._repeats(used, [seed], each) for each in _REPEATED_STEPS)
            varies_when_used = not (remembers or self._repeats(used, [seed + 1], steps))
        if not (remembers or varies_when_used):
            return False
        # A constructor that seeds the global generators makes fresh copies ignore their seed.
        with closing(self._open()) as fresh:
            return self._repeats(fresh, [seed if remembers else seed + 1], steps)

    def allows_only_one_instance(self) -> bool:
        if not self.play_alone():
            return False
        with closing(self._open()) as pair:
            steps = self._replay(pair, [_PROBE_SEED] * 2)
            try:
                is_same = next(steps)
            except EpisodeError:
                return True
            with suppress(EpisodeError):
                if is_same and all(steps):
                    return False
        # The difference is the second copy's doing only if one copy alone repeats itself.
        with closing(self._open()) as fresh:
            return self._repeats(fresh, [_PROBE_SEED], self._steps)

    def play_alone(self) -> list[int]:
        with closing(self._open()) as env:
            self._record(env)
        return self._checksums

    def _record(self, env: BatchEnv) -> None:
        policy = policy_for([self._lineup], env, self._options)
        with suppress(EpisodeError):  # An env may refuse a random move. The steps so far will do.
            for transition in run_episodes(env, policy, [_PROBE_SEED], self._steps):
                self._decisions.append(transition.decisions)
                self._checksums.append(lane_checksum(transition.after, 0))

    def _repeats(self, env: BatchEnv, seeds: Sequence[int], steps: int) -> bool:
        """Tell whether the recorded actions give the recorded results for so many steps."""
        with suppress(EpisodeError):
            return all(islice(self._replay(env, seeds), steps + 1))
        return False

    def _replay(self, env: BatchEnv, seeds: Sequence[int]) -> Iterator[bool]:
        """Yield, for the reset and each step, whether all lanes give the recorded result."""
        for time, (decisions, recorded) in enumerate(
            zip(self._decisions, self._checksums, strict=True)
        ):
            actions = {a: np.repeat(each.action, len(seeds), 0) for a, each in decisions.items()}
            step = env.step(actions) if time else env.reset(seeds)
            yield all(lane_checksum(step, lane) == recorded for lane in range(len(seeds)))

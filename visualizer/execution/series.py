"""Play the episodes of an env that keeps state across resets, one after another in one copy.

Such an env may seed its generator in its constructor, alternate the first player or advance a
level. A fresh copy for each episode would play the first episode again and again.
"""

import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakKeyDictionary

from visualizer.adapters.factory import EnvFactory
from visualizer.core import BatchEnv, Decisions
from visualizer.errors import EpisodeError, UserError
from visualizer.execution.checksum import step_checksum
from visualizer.execution.conditions import Condition, Evaluation
from visualizer.options.playing import PlayOptions
from visualizer.policies.lineup import Lineup, policy_for
from visualizer.policies.random_play import RandomPlay
from visualizer.rollout import run_episodes
from visualizer.system.randomness import IsolatedRandomState, stable_hash

# A series begins at a multiple of this, so that a large seed does not wait for all before it.
SERIES_STARTS_EVERY = 100
_PROBE_SEED = 20_180_101  # No env is likely to use this seed itself.
_FIRST_EPISODE_STEPS = 1000
# A repeat may look the same by chance, as when a coin decides who begins, so there are several.
_REPEATED_STEPS = (100, 3, 3, 3, 3, 3, 3)

_verdicts: WeakKeyDictionary[EnvFactory, dict[int | None, bool]] = WeakKeyDictionary()


class Series(NamedTuple):
    """The episodes that one copy of an env plays: all from this seed on, with this horizon."""

    first_seed: int
    horizon: int | None


def series_of(evaluation: Evaluation, options: PlayOptions) -> Series | None:
    """Return the series that an evaluation's episodes belong to, or None if they are separate."""
    condition = evaluation.conditions[0]
    first_seed = options.seed - options.seed % SERIES_STARTS_EVERY
    last_seed = options.seed + max(each.episodes.stop for each in evaluation.conditions) - 1
    # The built-in games are thread safe, and are known to keep nothing.
    if last_seed == first_seed or condition.env.is_thread_safe or not condition.env.makes_copies:
        return None
    verdicts = _verdicts.setdefault(condition.env, {})
    if condition.horizon not in verdicts:
        verdicts[condition.horizon] = keeps_state(condition)
        if verdicts[condition.horizon]:
            warnings.warn(
                "The env keeps state from one episode to the next, so its episodes are played one "
                "after another in a single copy, as RLlib plays them.",
                stacklevel=2,
            )
    return Series(first_seed, condition.horizon) if verdicts[condition.horizon] else None


def keeps_state(condition: Condition) -> bool:
    """Tell whether a used copy of the env plays a seed differently than a fresh copy does.

    An env whose fresh copies differ among themselves has no fixed order of episodes to keep.
    """
    with warnings.catch_warnings(action="ignore"):
        try:
            return _Probe(condition).keeps_state()
        except (EpisodeError, UserError):  # Play will raise the same error, and report it.
            return False


class _Probe:
    """Plays random actions once, and then the same actions in other circumstances."""

    def __init__(self, condition: Condition) -> None:
        self._factory, self._lineup = condition.env, condition.lineup
        self._steps = min(condition.horizon or _FIRST_EPISODE_STEPS, _FIRST_EPISODE_STEPS)
        self._decisions: list[Decisions] = []
        self._checksums: list[int] = []

    def keeps_state(self) -> bool:
        seed, steps = _PROBE_SEED, _REPEATED_STEPS[0]
        with closing(self._factory.open(keeps_copies=True)) as used:
            self._record(used)
            remembers = not all(self._repeats(used, seed, each) for each in _REPEATED_STEPS)
            varies_when_used = not (remembers or self._repeats(used, seed + 1, steps))
        if not (remembers or varies_when_used):
            return False
        # A constructor that seeds the global generators makes fresh copies ignore their seed.
        with closing(self._factory.open()) as fresh:
            return self._repeats(fresh, seed if remembers else seed + 1, steps)

    def _record(self, env: BatchEnv) -> None:
        source = RandomPlay()
        policy = source.policy(self._lineup.env_for(source, env), PlayOptions())
        with suppress(EpisodeError):  # An env may refuse a random move. The steps so far will do.
            for transition in run_episodes(env, policy, [_PROBE_SEED], self._steps):
                self._decisions.append(transition.decisions)
                self._checksums.append(step_checksum(transition.after))

    def _repeats(self, env: BatchEnv, seed: int, steps: int) -> bool:
        """Tell whether the recorded actions give the recorded results for so many steps."""
        with suppress(EpisodeError):
            for time, checksum in enumerate(self._checksums[: steps + 1]):
                actions = {agent: each.action for agent, each in self._decisions[time].items()}
                if step_checksum(env.step(actions) if time else env.reset([seed])) != checksum:
                    return False
            return True
        return False


@dataclass
class _UsedEnv:
    env: BatchEnv
    history: tuple[object, ...]  # all that decides how its episodes were played
    next_seed: int


_used: WeakKeyDictionary[EnvFactory, _UsedEnv] = WeakKeyDictionary()


@contextmanager
def env_in_series(
    factory: EnvFactory, series: Series, seed: int, lineup: Lineup, options: PlayOptions
) -> Iterator[BatchEnv]:
    """Give an env in which `lineup` has played the series up to `seed`.

    The env is kept for the next episode, until `end_series` is called.
    """
    history, used = (series, lineup, options.deterministic, options.sample), _used.get(factory)
    if used is None or used.history != history or used.next_seed > seed:
        end_series(factory)
        env = factory.open(series.horizon, keeps_copies=True)
        used = _used[factory] = _UsedEnv(env, history, series.first_seed)
    try:
        for earlier in range(used.next_seed, seed):
            with IsolatedRandomState(stable_hash("chunk", earlier)):
                policy = policy_for([lineup], used.env, options)
                for _ in run_episodes(used.env, policy, [earlier], series.horizon):
                    pass
        yield used.env
    except BaseException:
        end_series(factory)
        raise
    used.next_seed = seed + 1


def end_series(factory: EnvFactory) -> None:
    """Close the env that was kept for a series, if there is one."""
    if used := _used.pop(factory, None):
        used.env.close()

"""Play the episodes of an env that keeps state across resets, one after another in one copy.

Such an env may seed its generator in its constructor, alternate the first player or advance a
level. A fresh copy for each episode would play the first episode again and again.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakKeyDictionary

from visualizer.adapters.factory import EnvFactory
from visualizer.adapters.noise import with_noise
from visualizer.core import BatchEnv
from visualizer.execution.conditions import Evaluation
from visualizer.options.playing import PlayOptions
from visualizer.policies.lineup import Lineup, policy_for
from visualizer.rllib.envs.probes import keeps_state
from visualizer.rollout import run_episodes
from visualizer.system.randomness import IsolatedRandomState, stable_hash

# A series begins at a multiple of this, so that a large seed does not wait for all before it.
SERIES_STARTS_EVERY = 100

_verdicts: WeakKeyDictionary[EnvFactory, dict[object, bool]] = WeakKeyDictionary()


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
    if (key := (condition.horizon, repr(options.reset_options))) not in verdicts:
        verdicts[key] = keeps_state(condition.env, condition.lineup, condition.horizon, options)
        if verdicts[key]:
            warnings.warn(
                "The env keeps state from one episode to the next, so its episodes are played one "
                "after another in a single copy, as RLlib plays them.",
                stacklevel=2,
            )
    return Series(first_seed, condition.horizon) if verdicts[key] else None


@dataclass
class _UsedEnv:
    env: BatchEnv
    history: tuple[object, ...]  # all that decides how its episodes were played
    next_seed: int


_used: WeakKeyDictionary[EnvFactory, _UsedEnv] = WeakKeyDictionary()


@contextmanager
def env_in_series(
    factory: EnvFactory,
    series: Series,
    seed: int,
    lineup: Lineup,
    noise: float,
    options: PlayOptions,
) -> Iterator[BatchEnv]:
    """Give an env in which `lineup` has played the series up to `seed`.

    The env is kept for the next episode, until `end_series` is called.
    """
    history = series, lineup, noise, options.deterministic, options.sample, options.reset_options
    used = _used.get(factory)
    if used is None or used.history != history or used.next_seed > seed:
        end_series(factory)
        env = factory.open(series.horizon, keeps_copies=True, reset_options=options.reset_options)
        used = _used[factory] = _UsedEnv(with_noise(env, [noise]), history, series.first_seed)
    try:
        for earlier in range(used.next_seed, seed):
            with IsolatedRandomState(stable_hash("chunk", earlier)):
                policy = policy_for([lineup], used.env, options)
                for _ in run_episodes(used.env, policy, [earlier], series.horizon):
                    pass
        used.next_seed = seed + 1
        yield used.env
    except BaseException:
        end_series(factory)
        raise


def end_series(factory: EnvFactory) -> None:
    """Close the env that was kept for a series, if there is one."""
    if used := _used.pop(factory, None):
        used.env.close()

"""Play the episodes of an env that keeps state across resets, one after another in one copy.

Such an env may seed its generator in its constructor, alternate the first player or advance a
level. A fresh copy for each episode would play the first episode again and again.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from visualizer.adapters.factory import EnvFactory
from visualizer.adapters.noise import with_noise
from visualizer.core import BatchEnv
from visualizer.execution.chunks import Chunk
from visualizer.policies.lineup import policy_for
from visualizer.portable.randomness import IsolatedRandomState
from visualizer.rollout import run_episodes
from visualizer.system.randomness import stable_hash


@dataclass
class _UsedEnv:
    env: BatchEnv
    history: tuple[object, ...]  # all that decides how its episodes were played
    next_seed: int


_used: WeakKeyDictionary[EnvFactory, _UsedEnv] = WeakKeyDictionary()


@contextmanager
def env_in_one_copy(chunk: Chunk, first_seed: int) -> Iterator[BatchEnv]:
    """Give an env in which the chunk's only lineup has played all seeds from `first_seed` on.

    The env is kept for the next episode, until `close_kept_copy` is called.
    """
    (lane,), (seed,), factory, options = chunk.lanes, chunk.seeds, chunk.env, chunk.options
    horizon, lineup = chunk.full_horizon, lane.lineup
    history = first_seed, horizon, lineup, lane.noise, options.deterministic, options.sample
    used = _used.get(factory)
    if used is None or used.history != history or used.next_seed > seed:
        close_kept_copy(factory)
        env = with_noise(factory.open(horizon, keeps_copies=True), [lane.noise])
        used = _used[factory] = _UsedEnv(env, history, first_seed)
    try:
        for earlier in range(used.next_seed, seed):
            with IsolatedRandomState(stable_hash("chunk", earlier)):
                policy = policy_for([lineup], used.env, options)
                for _ in run_episodes(used.env, policy, [earlier], horizon):
                    pass
        used.next_seed = seed + 1
        yield used.env
    except BaseException:
        close_kept_copy(factory)
        raise


def close_kept_copy(factory: EnvFactory) -> None:
    """Close the env that was kept for further episodes, if there is one."""
    if used := _used.pop(factory, None):
        used.env.close()

"""The plain loop, which is the meaning of every result.

Each condition starts from the user's code as it was imported, makes one copy of the env, and plays
its seeds in order. Batches are only a quicker way to the same episodes.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from visualizer.core import BatchEnv, PlayAgain
from visualizer.execution.chunks import Chunk, Evaluation, Lane, empty_chunk
from visualizer.execution.watch import drop_spare_copies
from visualizer.loading.plan import Plan, first_seed_before
from visualizer.options.playing import PlayOptions
from visualizer.policies.human import Human
from visualizer.portable.envs.layers import layers
from visualizer.portable.guard.changes import Change, forgetting_files, real_play
from visualizer.portable.state.fresh import fresh, remember, retaken, start_anew
from visualizer.portable.state.snapshot import Snapshot

_thread = threading.local()


@dataclass
class _Loop:
    env: BatchEnv
    history: tuple[object, ...]  # all that decides how its episodes were played
    next_seed: int
    forget_files: Callable[[], None]


@contextmanager
def playing(evaluation: Evaluation, plan: Plan) -> Iterator[None]:
    """Have the block's play start from the user's code as it was imported, and end its loop."""
    remember(*empty_chunk(evaluation, plan, PlayOptions()).users_parts)
    if not plan.is_plain_loop:  # A plain loop does this for each condition.
        start_anew()
    try:
        yield
    finally:
        drop_spare_copies()
        if not evaluation.goes_on:
            end_plain_loop()


@contextmanager
def env_in_plain_loop(chunk: Chunk) -> Iterator[BatchEnv]:
    """Give the env in which the condition of the chunk's only lane has played all earlier seeds.

    The env is kept for the next episode, until `end_plain_loop` is called.
    """
    (lane,), (seed,), first_seed = chunk.lanes, chunk.seeds, chunk.plan.one_copy_from or 0
    takes_back = any(isinstance(each, Human) for each in chunk.sources)
    if chunk.options.seeds:  # Each is the episode that its seed gives by itself.
        first_seed = seed if takes_back else first_seed_before(seed)
    history = chunk.env, first_seed, chunk.full_horizon, lane.lineup, lane.noise
    loop: _Loop | None = getattr(_thread, "loop", None)
    if loop is None or loop.history != history or loop.next_seed > seed:
        end_plain_loop()
        start_anew(clears_caches=True)
        env = chunk.env.open(chunk.full_horizon, keeps_copies=True)
        loop = _thread.loop = _Loop(env, history, first_seed, forgetting_files())
    before = _where_it_stands(loop.env) if takes_back else []
    try:
        for earlier in range(loop.next_seed, seed):
            unseen = replace(
                chunk,
                lanes=[Lane(0, earlier - chunk.options.seed, lane.lineup, noise=lane.noise)],
                horizon=chunk.full_horizon,
                options=replace(chunk.options, seeds=()),
            )
            for _ in unseen.transitions(loop.env):
                pass
        yield loop.env
        loop.next_seed = seed + 1
    except BaseException as error:
        if not (isinstance(error, PlayAgain) and before):
            end_plain_loop()
        for snapshot in before:
            snapshot.restore()
        raise


def _where_it_stands(env: BatchEnv) -> list[Snapshot]:
    """Return the state before an episode, for a person who takes a move back."""
    if (used := env.copy_in(0)) is None:
        return []
    return [retaken(fresh()), Snapshot(*fresh().own_among(layers(used)), beside=fresh())]


def end_plain_loop() -> None:
    """Close the env that was kept for further episodes, if there is one."""
    if loop := vars(_thread).pop("loop", None):
        loop.env.close()
        loop.forget_files()


@contextmanager
def ending_plain_loop(on_written: Callable[[Sequence[Change]], None]) -> Iterator[None]:
    """End any plain loop after the block. `on_written` takes what the env writes as it closes."""
    try:
        yield
    finally:
        with real_play() as written:
            end_plain_loop()
        on_written(written)

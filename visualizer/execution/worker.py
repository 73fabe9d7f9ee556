"""What a local worker process does, and the check that it plays as the main process does."""

import pickle
import tempfile
import warnings
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from visualizer.core import Transition
from visualizer.episodes.fingerprints import checksum, step_checksum
from visualizer.execution.play import FinishedEpisode, SoFar, play_chunk, play_for_real
from visualizer.loading.bundle import load_beside
from visualizer.portable.state.fresh import start_anew
from visualizer.system.tuning import one_thread


class StartChecksum:
    """A checksum of what the first and last lane of a chunk see, do and earn at the start.

    Attributes:
        value: The checksum.
        is_complete: Whether it has seen all the steps that it covers.
    """

    STEPS = 20

    def __init__(self) -> None:
        self.value, self.is_complete = 0, False

    def __call__(self, transition: Transition, _: SoFar) -> None:
        """Take one transition."""
        if self.is_complete:
            return
        step, self.value = transition.after, 0 if transition.is_reset else self.value
        actions = sorted(transition.decisions.items(), key=lambda pair: str(pair[0]))
        taken = [decision.action[[0, -1]].tolist() for _, decision in actions]
        self.value = checksum(taken, step_checksum(step, self.value))
        self.is_complete = step.time == self.STEPS or step.is_over


def start_checksum(bundle: Path, pickled_chunk: bytes) -> int:
    """Play the start of a chunk, and return the value of its `StartChecksum`."""
    with warnings.catch_warnings(action="ignore"), tempfile.TemporaryDirectory() as scratch:
        chunk, found = load_beside(pickled_chunk, _unpacked(bundle)), StartChecksum()
        lanes = [lane._replace(capture=None) for lane in chunk.lanes[: chunk.plan.batch_size]]
        steps = StartChecksum.STEPS + 1  # On an episode's last step, nobody is asked to act.
        start = replace(chunk, lanes=lanes, horizon=min(chunk.horizon or steps, steps))
        start = replace(start, plan=replace(chunk.plan, is_watched=False))
        with one_thread():
            play_chunk(start, Path(scratch), [], found)
        start_anew()
    return found.value


def play(bundle: Path, pickled_chunk: bytes) -> tuple[list[FinishedEpisode], set[str]]:
    """Return a chunk's episodes and its warnings. The spool files lie beside the bundle."""
    # The main process has shown the warnings of loading already.
    with warnings.catch_warnings(action="ignore"):
        chunk = load_beside(pickled_chunk, _unpacked(bundle))
    finished: list[FinishedEpisode] = []
    with warnings.catch_warnings(record=True) as caught, one_thread():
        play_for_real(chunk, bundle.parent, finished)
    return finished, {str(each.message) for each in caught}


@lru_cache(1)
def _unpacked(bundle: Path) -> list[Any]:
    contents: list[Any] = pickle.loads(bundle.read_bytes()).unpack(bundle.parent)
    return contents

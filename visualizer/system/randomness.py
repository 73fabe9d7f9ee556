"""Randomness that belongs to an episode, whichever batch or process plays it."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from visualizer.core import Array

_GOLDEN, _NO_BLOCK = np.uint64(0x9E3779B97F4A7C15), np.empty(0)


@lru_cache(4096, typed=True)
def stable_hash(*parts: object) -> int:
    """Return a 64-bit hash that, unlike `hash`, is the same in every process."""
    text = "\0".join(map(str, parts)).encode(errors="replace")
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest())


def scramble(bits: Array) -> Array:
    """Apply the output function of the SplitMix64 generator."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(bits ^ (bits >> np.uint64(31)))


class ForkedSeed(int):
    """A seed whose random streams are its own up to `step`, and those of `later` after that."""

    step: int
    later: int

    @classmethod
    def of(cls, seed: int, step: int, continuation: int) -> "ForkedSeed":
        """Return the seed of one continuation of an episode."""
        forked = cls(seed)
        forked.step, forked.later = step, stable_hash("continuation", seed, continuation)
        return forked


class RandomStreams:
    """Random numbers that depend only on the seed, the purpose, the agent and the step.

    A draw uses nothing up, so taking one agent out leaves the draws of the others unchanged.
    """

    # Numbers are computed for a block of steps at a time, which does not change them.
    MAX_STEPS, MAX_NUMBERS = 32, 2**13

    def __init__(self, seeds: Sequence[int], purpose: str) -> None:
        self._keys = np.array([stable_hash(purpose, seed) for seed in seeds], np.uint64)
        forked = [seed for seed in seeds if isinstance(seed, ForkedSeed)]
        self._fork = forked[0].step if forked else None  # All lanes of a batch fork at one step.
        self._later_keys = np.array(
            [stable_hash(purpose, each.later) for each in forked], np.uint64
        )
        self._period = -1
        # These are kept by agents and count, each with its first step.
        self._blocks: dict[tuple[object, int], tuple[int, Array]] = {}

    def uniform(self, agent: object, time: int, count: int) -> Array:
        """Return [B, count] numbers that lie strictly between 0 and 1."""
        return self.uniform_of_all((agent,), time, count)

    def uniform_of_all(self, agents: tuple[object, ...], time: int, count: int) -> Array:
        """Return the `uniform` numbers of several agents, one below the other."""
        if self._fork is not None and time > self._fork:
            self._keys, self._fork, self._blocks = self._later_keys, None, {}
        # This drops the blocks of agents that have left.
        if time // self.MAX_STEPS != self._period:
            self._period, self._blocks = time // self.MAX_STEPS, {}
        first, block = self._blocks.get((agents, count), (0, _NO_BLOCK))
        if not first <= time < first + len(block):
            # Agents that act together for the first time may never do so again.
            steps = self.MAX_STEPS if len(block) or len(agents) == 1 else 1
            first, block = time, self._draw_block(agents, time, steps, count)
            self._blocks[agents, count] = first, block
        numbers: Array = block[time - first]
        return numbers

    def repeated(self, lanes: int) -> "RandomStreams":
        """Return streams that give each of so many lanes the numbers of this one's only lane."""
        streams = RandomStreams((), "")
        streams._keys = self._keys.repeat(lanes)
        return streams

    def _draw_block(self, agents: Sequence[object], time: int, steps: int, count: int) -> Array:
        fitting = self.MAX_NUMBERS // max(len(agents) * len(self._keys) * count, 1)
        steps = max(min(steps, self.MAX_STEPS - time % self.MAX_STEPS, fitting), 1)
        own = np.array(list(map(stable_hash, agents)), np.uint64)
        keys = scramble(self._keys ^ own[:, None]).ravel()
        counters = np.arange(steps * count, dtype=np.uint64) + np.uint64(time * count)
        bits = scramble(keys[:, None] + counters.reshape(steps, 1, count) * _GOLDEN)
        return ((bits >> np.uint64(12)) + 0.5) / 2.0**52

"""Find the memory in which the random generators of Python, NumPy and torch keep their state.

Copying that is many times as fast as asking a generator for its state, which would cost as much as
a small env's step. A view is valid while its generator lives.
"""

import ctypes
import random
import struct
from contextlib import suppress
from functools import lru_cache
from typing import Any, cast

import numpy as np

# torch keeps a seed, three counters, 624 words, and an optional spare normal number of each width.
_TORCH_BYTES = struct.calcsize("Qi?I624If?d?0Q")
_TORCH_HEAD = 128  # The seed lies within so many bytes of the generator's start.


def _memory_at(address: int, size: int) -> memoryview:
    return memoryview((ctypes.c_char * size).from_address(address)).cast("B")


def twister_of(generator: random.Random) -> memoryview:
    """Return the memory of a generator's Mersenne Twister."""
    start, end = object.__basicsize__, random.Random.__mro__[1].__basicsize__
    return _memory_at(id(generator) + start, end - start)


def spare_normal_of(generator: np.random.RandomState) -> memoryview:
    """Return the memory in which NumPy keeps a flag and the second of two normal numbers.

    NumPy does not say where that is. So a probe draws one number, and its memory is searched for
    the spare one, which is a double that follows the flag.
    """
    probe, size = np.random.RandomState(0), struct.calcsize("id")
    probe.standard_normal()
    spare = struct.pack("d", cast(Any, probe.get_state())[-1])
    end = _memory_at(id(probe), type(probe).__basicsize__).tobytes().index(spare) + len(spare)
    return _memory_at(id(generator) + end - size, size)


def engine_of(torch: Any, generator: Any) -> Any:
    """Return the memory of a torch generator, or what stands in for it in an unknown release."""
    start = _engine_start(torch)
    if start is None:
        return _AskedFor(generator)
    return _memory_at(generator._cdata + start, _TORCH_BYTES)  # noqa: SLF001


@lru_cache(maxsize=1)
def _engine_start(torch: Any) -> "int | None":
    """Return where a probe keeps its seed, provided that its spare number lies where it should."""
    seed = 0x0123456789ABCDEF
    probe = torch.Generator().manual_seed(seed)
    with suppress(AttributeError, ValueError):
        address = probe._cdata  # noqa: SLF001
        start = _memory_at(address, _TORCH_HEAD).tobytes().index(struct.pack("Q", seed))
        torch.randn(1, dtype=torch.float64, generator=probe)
        end = _memory_at(address + start, _TORCH_BYTES).tobytes()[-struct.calcsize("d?0Q") :]
        spare = torch.randn(1, dtype=torch.float64, generator=probe).item()
        if struct.unpack("d?0Q", end) == (spare, True):
            return start
    return None


class _AskedFor:
    """Is read and written as memory is, through a torch generator's own methods."""

    def __init__(self, generator: Any) -> None:
        self._generator, self.tobytes = generator, generator.get_state

    def __setitem__(self, _: slice, state: Any) -> None:
        self._generator.set_state(state)

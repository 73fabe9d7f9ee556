"""RLlib's MeanStdFilter, with its statistics frozen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from visualizer.core import Array
from visualizer.errors import UserError
from visualizer.portable.inexact import refuse_inexact
from visualizer.rllib.checkpoints.values import check_finite, read_array


@dataclass(frozen=True)
class Statistics:
    """The running statistics of an observation filter."""

    count: int
    mean: Array
    squares: Array  # the sum of squared deviations, whatever the version calls it

    @classmethod
    def read(cls, fields: Mapping[str, Any], place: str) -> Self:
        """Read statistics under the names of any Ray version. `place` starts an error message."""

        def first(*names: str) -> Array:
            for name in names:
                if name in fields and (array := read_array(fields[name])) is not None:
                    return array
            raise UserError(f"{place} lacks {names[0]}. Its format is not supported.")

        mean, squares = first("mean_array", "_M"), first("sum_sq_diff_array", "std_array", "_S")
        check_finite({"its mean": mean, "its variance": squares}, place)
        return cls(int(first("num_pushes", "_n")), mean, squares)

    @classmethod
    def pooled(cls, parts: Sequence[Self]) -> Self:
        """Return the statistics of one filter that had seen all that `parts` saw."""
        count = sum(part.count for part in parts)
        mean = np.sum([part.count * part.mean for part in parts], axis=0) / max(count, 1)
        squares = [part.squares + part.count * (part.mean - mean) ** 2 for part in parts]
        return cls(count, mean, np.sum(squares, axis=0))


@dataclass(frozen=True)
class FrozenFilter:
    """Normalises observations with fixed statistics."""

    mean: Array | float
    scale: Array | float
    clip: float | None
    keeps_dtype: bool = True
    count: int = 0  # how many observations it has seen

    def __call__(self, batch: Array) -> Array:
        """Normalise a batch."""
        result = (batch - self.mean) / self.scale
        if self.clip:
            result = result.clip(-self.clip, self.clip)
        return result.astype(batch.dtype if self.keeps_dtype else np.float32)


def check_counted(counts: Sequence[int], trained_for: int | None) -> None:
    """Refuse a trained run whose filters, which have seen so many observations, are all empty."""
    if counts and trained_for and not any(counts):
        refuse_inexact(
            "The run's observation filter has counted nothing, so it cannot normalise as training "
            "did. The workers' statistics were never copied into the checkpoint.",
            "Save a checkpoint after the filters have been synchronised.",
        )

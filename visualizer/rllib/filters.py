"""RLlib's MeanStdFilter, with its statistics frozen."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from visualizer.core import Array
from visualizer.errors import UserError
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

    def warn_if_empty(self, place: str) -> None:
        """Warn if the filter has seen no observation. `place` starts the message."""
        if self.count == 0:
            warnings.warn(
                f"{place} has counted nothing, so it cannot normalise observations as training "
                "did, and the agents will play worse than they did. Either the checkpoint was "
                "saved before training, or the workers' statistics were never copied into it.",
                stacklevel=2,
            )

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

    def __call__(self, batch: Array) -> Array:
        """Normalise a batch."""
        result = (batch - self.mean) / self.scale
        if self.clip:
            result = result.clip(-self.clip, self.clip)
        return result.astype(batch.dtype if self.keeps_dtype else np.float32)

"""RLlib's MeanStdFilter, frozen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from visualizer.core import Array, UserError
from visualizer.loading.brains import check_finite
from visualizer.loading.revival import stored_array


@dataclass(frozen=True)
class Statistics:
    count: int
    mean: Array
    squares: Array  # the sum of squared deviations, whatever the version calls it

    @classmethod
    def read(cls, fields: Mapping[str, Any], place: str) -> Self:
        def first(*names: str) -> Array:
            for name in names:
                if name in fields and (array := stored_array(fields[name])) is not None:
                    return array
            raise UserError(f"{place} lacks {names[0]}. Its format is not supported.")

        mean, squares = first("mean_array", "_M"), first("sum_sq_diff_array", "std_array", "_S")
        check_finite({"its mean": mean, "its variance": squares}, place)
        return cls(int(first("num_pushes", "_n")), mean, squares)

    @classmethod
    def pooled(cls, parts: Sequence[Self]) -> Self:
        """As if one filter had seen all that these saw."""
        count = sum(part.count for part in parts)
        mean = np.sum([part.count * part.mean for part in parts], axis=0) / max(count, 1)
        squares = [part.squares + part.count * (part.mean - mean) ** 2 for part in parts]
        return cls(count, mean, np.sum(squares, axis=0))


@dataclass(frozen=True)
class FrozenFilter:
    mean: Array | float
    scale: Array | float
    clip: float | None
    keeps_dtype: bool = True

    def __call__(self, batch: Array) -> Array:
        result = (batch - self.mean) / self.scale
        if self.clip:
            result = result.clip(-self.clip, self.clip)
        return result.astype(batch.dtype if self.keeps_dtype else np.float32)

"""A matrix product for small layers, whose sums stay in the processor's registers.

A BLAS copies both matrices before it multiplies them, which a small layer does not repay. It also
adds in an order that depends on the number of rows. numba has no vector type of its own, so this
file defines one, and LLVM maps it to whichever instructions the processor has.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, extending, types
from numba.core import codegen

from dilemmas.compiling import compiled
from visualizer.core import Array


def _has_avx512() -> bool:
    """Tell whether numba compiles for AVX-512.

    numba keeps a separate cache for each processor, so cached code always has the right `WIDTH`.
    """
    chosen = config.CPU_FEATURES
    return "+avx512f" in (codegen.get_host_cpu_features() if chosen is None else chosen)


# Six vectors of sums must fit into the registers. Twice the width keeps AVX-512's units busy, and
# gives the same result.
ROWS, WIDTH = 6, 32 if _has_avx512() else 16
_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)


class _Vector(types.Type):  # type: ignore[misc]
    """`WIDTH` numbers of type float32."""


@extending.register_model(_Vector)
class _VectorModel(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, _FLOATS)


_VECTOR = _Vector("vector")
# An intrinsic takes the types of its arguments. It returns its signature, and a function that emits
# its instructions.
intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic


def padded(values: Array) -> Array:
    """Return `values` as float32, with zeros that fill its last axis to a multiple of `WIDTH`."""
    *rows, columns = values.shape
    size = math.prod(rows) * (columns + -columns % WIDTH)
    # A vector loads faster if it lies within one line of the cache.
    room = np.zeros(size + WIDTH, np.float32)
    result = room[-room.ctypes.data // room.itemsize % WIDTH :][:size].reshape(*rows, -1)
    result[..., :columns] = values
    return result


@compiled
def multiply(
    left: Array, right: Array, starts: Array, bias: Array, floor: np.float32, result: Array
) -> None:
    """Set `result` to `maximum(left @ matrix + bias, floor)`. Nothing here checks an index.

    Args:
        left: [rows, depth].
        right: A contiguous array that holds the matrix.
        starts: [depth], where each row of the matrix begins in `right.flat`. The rows may overlap,
            which makes the product a convolution.
        bias: [ROWS, columns], which is repeated down the rows.
        floor: 0 for a ReLU, and otherwise minus infinity.
        result: [rows, columns], where `columns` is a multiple of `WIDTH`.
    """
    last, columns = len(result) - 1, result.shape[1]
    for top in range(0, len(result), ROWS):
        for column in range(0, columns, WIDTH):
            sums = (_zeros(), _zeros(), _zeros(), _zeros(), _zeros(), _zeros())
            for k in range(len(starts)):
                vector = _load(right, starts[k] + column)
                sums = (  # If fewer than six rows are left, the last is computed several times.
                    _add(sums[0], left[top, k], vector),
                    _add(sums[1], left[min(top + 1, last), k], vector),
                    _add(sums[2], left[min(top + 2, last), k], vector),
                    _add(sums[3], left[min(top + 3, last), k], vector),
                    _add(sums[4], left[min(top + 4, last), k], vector),
                    _add(sums[5], left[min(top + 5, last), k], vector),
                )
            for row in range(ROWS):
                if top + row <= last:
                    total = _add(sums[row], 1, _load(bias, row * columns + column))
                    _store(result, (top + row) * columns + column, _at_least(total, floor))


@intrinsic
def _zeros(_typing: Any) -> Any:
    return _VECTOR(), lambda *_: _FLOATS(None)


@intrinsic
def _load(_typing: Any, array: Any, start: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=4)

    return _VECTOR(array, start), emit


@intrinsic
def _store(_typing: Any, array: Any, start: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, *values[:2]), align=4)

    return types.void(array, start, vector), emit


@intrinsic
def _add(_typing: Any, total: Any, _factor: Any, vector: Any) -> Any:
    """Return total + factor * vector."""

    def emit(_context: Any, builder: Any, _: Any, values: Any) -> Any:
        scaled = builder.fmul(_spread(builder, values[1]), values[2], flags=["contract"])
        return builder.fadd(values[0], scaled, flags=["contract"])

    return _VECTOR(total, types.float32, vector), emit


@intrinsic
def _at_least(_typing: Any, vector: Any, _floor: Any) -> Any:
    """Return maximum(vector, floor). A NaN stays, so that it is noticed in the logits."""

    def emit(_context: Any, builder: Any, _: Any, values: Any) -> Any:
        floors = _spread(builder, values[1])
        return builder.select(builder.fcmp_ordered("<", values[0], floors), floors, values[0])

    return _VECTOR(vector, types.float32), emit


def _spread(builder: Any, number: Any) -> Any:
    vector = _FLOATS(None)
    for place in range(WIDTH):
        vector = builder.insert_element(vector, number, ir.IntType(32)(place))
    return vector


def _address(context: Any, builder: Any, kind: Any, array: Any, start: Any) -> Any:
    first = builder.gep(context.make_array(kind)(context, builder, array).data, [start])
    return builder.bitcast(first, _FLOATS.as_pointer())

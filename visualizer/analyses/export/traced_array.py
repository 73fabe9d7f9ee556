"""An array that NumPy code can compute with, and whose every operation torch records.

The code that plays is written in NumPy. Running that same code on these arrays puts it into the
graph, so that there is no second copy of the preprocessing to keep equal to the first.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partialmethod
from typing import Any

import numpy as np
import torch
import tree
from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy.special import ndtri

from visualizer.errors import NotExportable

_UFUNCS: Mapping[np.ufunc, Callable[..., torch.Tensor]] = {
    np.add: torch.add,
    np.subtract: torch.sub,
    np.multiply: torch.mul,
    np.divide: torch.div,
    np.less: torch.lt,
    np.greater: torch.gt,
    np.equal: torch.eq,
    np.maximum: torch.maximum,
    np.minimum: torch.minimum,
    np.exp: torch.exp,
    np.tanh: torch.tanh,
    np.sign: torch.sign,
    np.floor: torch.floor,
    # It is only given fresh uniform draws, and ONNX has no inverse of the normal distribution.
    ndtri: torch.randn_like,
}


class TracedArray(NDArrayOperatorsMixin):
    """Has NumPy's interface and its rules for dtypes, and keeps its values in a tensor."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self.tensor = tensor
        self.shape = tuple(map(int, tensor.shape))
        self.dtype = np.dtype(str(tensor.dtype).removeprefix("torch."))

    def __len__(self) -> int:
        return self.shape[0]

    def __bool__(self) -> bool:
        return bool(self.tensor)

    def __iter__(self) -> Iterator["TracedArray"]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: Any) -> "TracedArray":
        return TracedArray(self.tensor[_unwrapped(index)])

    def __getattr__(self, name: str) -> Any:
        if hasattr(np.ndarray, name) and not name.startswith("_"):
            raise _unknown(f"ndarray.{name}")
        raise AttributeError(name)

    @property
    def T(self) -> "TracedArray":
        """The transpose of a matrix."""
        return self.swapaxes(0, 1)

    def swapaxes(self, first: int, second: int) -> "TracedArray":
        """Exchange two axes."""
        return TracedArray(self.tensor.transpose(first, second))

    def astype(self, dtype: Any) -> "TracedArray":
        """Cast the values."""
        return TracedArray(_as_tensor(self, dtype))

    def reshape(self, *shape: Any) -> "TracedArray":
        """Change the shape. The first axis is left free, since it grows with the batch."""
        sizes = np.broadcast_to(0, self.shape).reshape(*shape).shape
        return TracedArray(self.tensor.reshape(-1, *sizes[1:]))

    def clip(self, low: Any, high: Any) -> Any:
        """Keep the values within bounds."""
        return np.minimum(np.maximum(self, low), high)

    def argmax(self, axis: int) -> "TracedArray":
        """Return the index of the first of the largest values."""
        return TracedArray(self.tensor.argmax(axis))

    def cumsum(self, axis: int) -> "TracedArray":
        """Return the running sums."""
        return TracedArray(self.tensor.cumsum(axis))

    def _reduce(self, name: str, axis: int | None = None, keepdims: bool = False) -> "TracedArray":
        tensor = self.tensor.long() if self.dtype.kind == "b" else self.tensor
        return TracedArray(getattr(tensor, name)(() if axis is None else axis, keepdims))

    max, sum = partialmethod(_reduce, "amax"), partialmethod(_reduce, "sum")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **more: Any) -> Any:
        if ufunc not in _UFUNCS or method != "__call__" or more:
            raise _unknown(ufunc.__name__)
        examples = [_example(each) for each in operands]
        result, common = ufunc(*examples).dtype, np.result_type(*examples)
        dtype = common if result.kind == "b" else result
        # ONNX Runtime has little arithmetic for narrow integers.
        dtype = dtype if dtype.kind == "f" else np.dtype(np.int64)
        tensors = (_as_tensor(each, dtype) for each in operands)
        return TracedArray(_UFUNCS[ufunc](*tensors)).astype(result)

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        if function not in _FUNCTIONS:
            raise _unknown(function.__name__)
        return _FUNCTIONS[function](*args, **keywords)

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any, keywords: Any = None) -> Any:
        return function(*_unwrapped(args), **_unwrapped(keywords or {}))


def uniform_rows(ones: Any, count: int) -> Any:
    """Return [rows, count] numbers between 0 and 1, which a graph draws anew whenever it runs."""
    like = ones[:, None] * np.ones(count, np.float32)
    is_traced = isinstance(like, TracedArray)
    drawn = TracedArray(torch.rand_like(like.tensor)) if is_traced else np.random.random(like.shape)
    return np.maximum(drawn, np.float32(1e-9))  # With 0, a masked action could be drawn.


def _unknown(name: str) -> NotExportable:
    return NotExportable(f"it computes with NumPy's {name}, which torch cannot record")


def _unwrapped(values: Any) -> Any:
    return tree.map_structure(lambda v: v.tensor if isinstance(v, TracedArray) else v, values)


def _example(value: Any) -> Any:
    """Return something small from which NumPy derives the same dtype as from `value`."""
    return np.ones(1, value.dtype) if isinstance(value, TracedArray | np.ndarray) else value


def _as_tensor(value: Any, dtype: Any) -> torch.Tensor:
    if not isinstance(value, TracedArray):
        return torch.tensor(np.array(value, dtype))
    is_same = value.dtype == dtype
    return value.tensor if is_same else value.tensor.to(getattr(torch, np.dtype(dtype).name))


def _alike(arrays: Sequence[Any], dtype: Any = None) -> list[torch.Tensor]:
    dtype = dtype or np.result_type(*map(_example, arrays))
    return [_as_tensor(each, dtype) for each in arrays]


def _where(flags: Any, *sides: Any) -> TracedArray:
    chosen, otherwise = _alike(sides)
    return TracedArray(torch.where(_as_tensor(flags, bool), chosen, otherwise))


def _split(array: TracedArray, parts: int, axis: int) -> list[TracedArray]:
    size = array.shape[axis] // parts
    return [TracedArray(array.tensor.narrow(axis, part * size, size)) for part in range(parts)]


_FUNCTIONS: Mapping[Any, Callable[..., Any]] = {
    np.concatenate: lambda parts, axis=0, dtype=None: TracedArray(
        torch.cat(_alike(parts, dtype), axis)
    ),
    np.stack: lambda parts, axis=0: TracedArray(torch.stack(_alike(parts), axis)),
    np.where: _where,
    np.ones_like: lambda array: TracedArray(torch.ones_like(array.tensor)),
    np.isneginf: lambda array: array == -np.inf,
    np.shape: lambda array: array.shape,
    np.split: _split,
}

"""Record code that mixes NumPy and torch as one ONNX graph."""

import io
import linecache
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch

from visualizer.analyses.export.traced_array import TracedArray
from visualizer.core import Array
from visualizer.errors import NotExportable
from visualizer.portable.patching import callers, is_installed, replaced

OPSET = 17
# A constant from NumPy passes through this operator, for which torch has no translation.
torch.onnx.register_custom_op_symbolic(  # type: ignore[attr-defined]
    "aten::lift_fresh", lambda _, value: value, OPSET
)
Function = Callable[[Mapping[str, Any]], Mapping[str, Any]]  # from inputs to outputs, by name

# Each of these turns a tensor into a Python value, which the graph would keep as a constant.
_READERS = ("__bool__", "__int__", "__float__", "__index__", "item", "tolist")


def trace(function: Function, inputs: Mapping[str, Array], weights: Any) -> onnx.ModelProto:
    """Return the graph of `function`, with a free batch size and without any unused input.

    Args:
        function: NumPy code, which may call torch.
        inputs: An example of each input.
        weights: The torch modules that `function` calls.
    """
    outputs, file = function(inputs), io.BytesIO()
    # On a failure torch would print its whole graph.
    quiet = replaced(torch._C, _jit_onnx_log=lambda *_: None)  # noqa: SLF001
    with warnings.catch_warnings(action="ignore"), quiet:
        torch.onnx.export(
            _Traced(function, list(inputs), weights),
            tuple(map(torch.tensor, inputs.values())),
            file,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes={name: {0: "batch"} for name in [*inputs, *outputs]},
            opset_version=OPSET,
            dynamo=False,  # The newer exporter cannot follow RLlib's models.
        )
    model = onnx.load_from_string(file.getvalue())
    for output in model.graph.output:  # Torch leaves some sizes open that are fixed.
        sizes = output.type.tensor_type.shape.dim
        del sizes[:]
        sizes.add(dim_param="batch")
        for size in outputs[output.name].shape[1:]:
            sizes.add(dim_value=size)
    return model


class _Traced(torch.nn.Module):
    def __init__(self, function: Function, names: list[str], weights: Any) -> None:
        super().__init__()
        self._function, self._names = function, names
        self.weights = torch.nn.ModuleList(weights)
        self.training = False

    def train(self, mode: bool = True) -> "_Traced":
        return self  # The modules stay in the mode in which they play.

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        with _arrays_are_traced():
            inputs = dict(zip(self._names, map(TracedArray, tensors), strict=True))
            return tuple(each.tensor for each in self._function(inputs).values())


@contextmanager
def _arrays_are_traced() -> Iterator[None]:
    """Make the conversions between arrays and tensors keep the trace, instead of ending it."""
    from_numpy = torch.from_numpy

    def to_tensor(array: Any) -> torch.Tensor:
        return array.tensor if isinstance(array, TracedArray) else from_numpy(array)

    arrays = {name: _converter(getattr(np, name)) for name in ("asarray", "ascontiguousarray")}
    readers = {name: _guarded(getattr(torch.Tensor, name)) for name in _READERS}
    with ExitStack() as stack:
        stack.enter_context(replaced(np, **arrays))
        stack.enter_context(replaced(torch, from_numpy=to_tensor, nanmean=_nanmean))
        stack.enter_context(
            replaced(torch.Tensor, numpy=lambda t: TracedArray(t), nanmean=_nanmean, **readers)
        )
        yield


def _nanmean(tensor: torch.Tensor, dim: Any = None, keepdim: bool = False) -> torch.Tensor:
    """Do what torch.nanmean does, which dueling Q networks use and torch cannot export."""
    is_number = ~tensor.isnan()
    return tensor.where(is_number, 0).sum(dim, keepdim) / is_number.to(tensor).sum(dim, keepdim)


def _converter(usual: Callable[..., Array]) -> Callable[..., Any]:
    def convert(values: Any, dtype: Any = None, **more: Any) -> Any:
        values = TracedArray(values) if isinstance(values, torch.Tensor) else values
        if not isinstance(values, TracedArray):
            return usual(values, dtype, **more)
        return values if dtype is None else values.astype(dtype)

    return convert


def _guarded(read: Callable[[torch.Tensor], Any]) -> Callable[[torch.Tensor], Any]:
    """Refuse the user's code if it takes a Python value that depends on the observation."""

    def guarded(tensor: torch.Tensor) -> Any:
        frame = next(f for f in callers() if Path(f.f_code.co_filename).parent != _HERE)
        file = Path(frame.f_code.co_filename)
        if not is_installed(file) and _depends_on_inputs(tensor):
            line = linecache.getline(str(file), frame.f_lineno).strip()
            if not line.startswith("assert"):
                raise NotExportable(
                    f"line {frame.f_lineno} of {file.name} takes a Python value from a tensor, "
                    "and a graph would keep the value of one observation for all others"
                )
        return read(tensor)

    return guarded


_HERE = Path(__file__).parent


def _depends_on_inputs(tensor: torch.Tensor) -> bool:
    """Tell whether a tensor was computed from the inputs' values, and not only from their sizes."""
    due, seen = [torch._C._get_value_trace(tensor)], set()  # type: ignore[attr-defined]  # noqa: SLF001
    while due:
        value = due.pop()
        node = value.node()
        if node.kind() == "prim::Param" and not value.debugName().startswith("weights"):
            return True
        if value.unique() not in seen and node.kind() not in ("aten::size", "aten::numel"):
            seen.add(value.unique())
            due.extend(node.inputs())
    return False

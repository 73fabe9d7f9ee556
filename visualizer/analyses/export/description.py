"""What export.json, and each graph's metadata, say of a graph."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import onnx

from visualizer.analyses.export.casting import Role
from visualizer.analyses.export.check import Agreement

_MEANINGS = {
    "observation": "The observation as the env gives it.",
    "state": "All that the agent remembers. Give zeros at an episode's start, and then state_out.",
    "reward": "What the agent was paid since its last action.",
    "action": "The best action, as the env takes it.",
    "state_out": "The state for the agent's next decision.",
    "probabilities": "The probability of each action.",
    "value": "The critic's estimate, or the highest Q value.",
}
_RESERVED = re.compile(r"con|prn|aux|nul|(com|lpt)\d", re.IGNORECASE)  # on Windows


def file_name(label: str, taken: Collection[str]) -> str:
    """Return a name that is safe on any system, and differs from `taken` in more than case."""
    stem = re.sub(r"[^\w-]+", "_", label).strip("_-")[:50] or "policy"
    stem += "_" * bool(_RESERVED.fullmatch(stem))
    names = (f"{stem}{f'-{n}' if n > 1 else ''}.onnx" for n in range(1, len(taken) + 2))
    return next(name for name in names if name.casefold() not in map(str.casefold, taken))


def describe(graph: onnx.ModelProto, role: Role, agreement: Agreement) -> dict[str, Any]:
    """Return a graph's entry in export.json."""
    return {
        "policy": role.decider.policy,
        "inputs": _ports(graph.graph.input),
        "outputs": _ports(graph.graph.output),
        "check": {
            "on": "samples of the space" if role.is_sampled else "episodes",
            **vars(agreement),
        },
    }


def _ports(ports: Iterable[onnx.ValueInfoProto]) -> dict[str, Mapping[str, Any]]:
    return {
        port.name: {
            "dtype": onnx.helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type).name,
            "shape": [each.dim_param or each.dim_value for each in port.type.tensor_type.shape.dim],
            "meaning": _MEANINGS[port.name.partition(".")[0]],
        }
        for port in ports
    }

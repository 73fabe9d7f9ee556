"""Rebuild a space of any gym version as one of the installed gymnasium."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from visualizer.core import Space


def build_space(
    kind: str, fields: Mapping[str, Any], convert: Callable[[Any], Any]
) -> Space | None:
    """Build a space from its class name and attributes, with `convert` for its parts."""
    match kind:
        case "Box":
            low, high = np.asarray(fields["low"]), np.asarray(fields["high"])
            dtype = np.dtype(fields.get("dtype") or low.dtype)
            return spaces.Box(low.astype(dtype), high.astype(dtype), dtype=dtype.type)
        case "Discrete":
            return spaces.Discrete(int(fields["n"]), start=int(fields.get("start", 0)))
        case "MultiDiscrete":
            return spaces.MultiDiscrete(fields["nvec"], start=fields.get("start"))
        case "MultiBinary":
            return spaces.MultiBinary(fields["n"])
        case "Repeated":
            from ray.rllib.utils.spaces.repeated import Repeated  # slow to import

            child = convert(fields["child_space"])
            return None if child is None else Repeated(child, int(fields["max_len"]))
        case "Tuple":
            parts = [convert(part) for part in fields["spaces"]]
            return None if None in parts else spaces.Tuple(parts)
        case "Dict":
            named = [(key, convert(part)) for key, part in fields["spaces"].items()]
            return None if any(part is None for _, part in named) else spaces.Dict(named)
    return None


def as_gymnasium(space: Any) -> Space | None:
    """Convert a live space of gym or gymnasium. None, or an unknown kind, gives None."""
    if space is None or isinstance(space, spaces.Space):
        return space
    return build_space(type(space).__name__, getattr(space, "__dict__", {}), as_gymnasium)

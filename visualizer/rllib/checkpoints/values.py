"""Arrays and spaces, in any of the ways that RLlib stores them."""

import base64
import io
import warnings
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from visualizer.core import Array, Space
from visualizer.errors import DamagedFile, Flag, UserError
from visualizer.rllib.checkpoints.unpickle import Pickled
from visualizer.spaces.foreign import build_space

_SPACE_HOMES = ("gym", "ray.rllib.utils.spaces.repeated")


def read_storage(content: bytes) -> Any:
    """Read a pickled torch storage onto the CPU, whichever device it was saved from."""
    import torch  # slow to import

    return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)


def _tensor_values(stored: Pickled) -> Array:
    import torch

    storage, layout = read_storage(stored.args[0].args[0]), stored.args[1:4]
    with warnings.catch_warnings(action="ignore"):  # torch deprecates the class that it returned.
        return torch.empty(0, dtype=storage.dtype).set_(storage.untyped(), *layout).numpy()


def read_array(value: Any) -> Array | None:
    """Read an array, a tensor, a number or RLlib's encoded text. Anything else gives None."""
    if isinstance(value, str):
        return np.asarray(np.load(io.BytesIO(zlib.decompress(base64.b64decode(value)))))
    if isinstance(value, Pickled) and value.kind == "_rebuild_parameter":
        return read_array(value.args[0])
    if isinstance(value, Pickled) and value.kind == "_rebuild_tensor_v2":
        return _tensor_values(value)
    return np.asarray(value) if isinstance(value, np.ndarray | np.generic | float | int) else None


def read_arrays(stored: Mapping[Any, Any], place: str) -> dict[str, Array]:
    """Read a network's weights. Plain data beside them is left out, and an object is refused."""
    arrays = {}
    for name, value in stored.items():
        array = None if isinstance(value, str) else read_array(value)
        if array is not None:
            arrays[str(name)] = array
        elif isinstance(value, Pickled):
            raise UserError(
                f"{place} has {name} as a {value.kind}, which cannot be read as an array."
            )
    return arrays


def read_space(value: Any) -> Space | None:
    """Read a space that was pickled, or written as a dict. Anything else gives None."""
    if isinstance(value, Pickled):
        is_space = isinstance(value.maker, Pickled) and value.maker.name.startswith(_SPACE_HOMES)
        original = read_space(value.fields.get("original_space"))
        if original is not None:
            return original
        return build_space(value.kind, value.fields, read_space) if is_space else None
    if not isinstance(value, dict):
        return None
    if not isinstance(kind := value.get("space"), str):
        return read_space(value.get("original_space") or kind)
    arrays = {key: read_array(value[key]) for key in ("low", "high", "nvec") if key in value}
    return build_space(kind.title().replace("-", ""), {**value, **arrays}, read_space)


def check_finite(arrays: Mapping[str, Array], place: str) -> None:
    """Refuse weights or statistics that hold NaN or infinity. `place` starts the message."""
    for name, values in arrays.items():
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            raise DamagedFile(
                f"{place} has non-finite values (NaN or infinity) in {name}: training had "
                f"diverged. Choose an earlier checkpoint with {Flag('checkpoint')}."
            )

"""Messages between two Pythons: one line of JSON each, with tags for what JSON lacks."""

import base64
import enum
import json
from collections import OrderedDict
from collections.abc import Mapping
from typing import IO, Any, NamedTuple

import numpy as np

# This tells a message apart from anything that an interpreter prints as it starts.
MARK = b"\x1evisualize-rllib "
_SPACE_FIELDS = ("low", "high", "dtype", "n", "start", "nvec", "spaces", "child_space", "max_len")


class SpaceData(NamedTuple):
    """A space of gym or gymnasium, as its class name and attributes."""

    kind: str
    fields: "dict[str, Any]"


def send(stream: IO[bytes], kind: str, **values: Any) -> None:
    """Write one message."""
    stream.write(MARK + json.dumps([kind, _encode(values)]).encode() + b"\n")
    stream.flush()


def read(line: bytes) -> "tuple[str, dict[str, Any]]":
    """Return the kind and the values of the message in a line."""
    kind, values = json.loads(line.partition(MARK)[2].decode())
    return kind, _decode(values)


def carried(value: Any) -> Any:
    """Return a copy of `value` as it would arrive in a message."""
    return _decode(_encode(value))


def _encode(value: Any) -> Any:
    if isinstance(value, (np.ndarray, np.generic)):
        if value.dtype.hasobject:
            return _encode(value.tolist())
        content = base64.b64encode(value.tobytes()).decode()
        tag = "array" if isinstance(value, np.ndarray) else "scalar"
        return [tag, value.dtype.str, value.shape, content]
    if hasattr(value, "numpy") and hasattr(value, "shape"):  # a tensor of torch or TensorFlow
        return _encode(np.asarray(value))
    if isinstance(value, enum.Enum):
        return _encode(value.value)
    if value is None or isinstance(value, (str, int, float)):
        return value
    homes = [cls for cls in type(value).__mro__ if cls.__module__.startswith("gym")]
    if homes and ".spaces." in homes[0].__module__:
        fields = {name: vars(value)[name] for name in _SPACE_FIELDS if name in vars(value)}
        name = "Repeated" if "child_space" in fields else homes[0].__name__
        return ["space", name, _encode(fields)]
    if isinstance(value, Mapping):
        # RLlib keeps the order of an OrderedDict's keys, and sorts those of any other dict.
        tag = "ordered" if isinstance(value, OrderedDict) else "dict"
        return [tag, *([_encode(key), _encode(part)] for key, part in value.items())]
    for kind in (list, tuple, set):
        if isinstance(value, kind):
            return [kind.__name__, *map(_encode, value)]
    return value.str if isinstance(value, np.dtype) else repr(value)


def _decode(value: Any) -> Any:
    if not isinstance(value, list):
        return value
    tag, *parts = value
    if tag in ("array", "scalar"):
        array = np.frombuffer(base64.b64decode(parts[2]), parts[0]).reshape(parts[1]).copy()
        return array if tag == "array" else array[()]
    if tag == "space":
        return SpaceData(parts[0], _decode(parts[1]))
    if tag in ("dict", "ordered"):
        pairs = ((_decode(key), _decode(part)) for key, part in parts)
        return dict(pairs) if tag == "dict" else OrderedDict(pairs)
    return {"list": list, "tuple": tuple, "set": set}[tag](map(_decode, parts))

"""Carry out a stored recipe. This runs the checkpoint's code, so it is kept to what play needs."""

import base64
import io
import warnings
import zlib
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

from visualizer.adapters.foreign_spaces import build_space
from visualizer.core import Array, Space, UserError
from visualizer.loading.pickles import Stored
from visualizer.loading.user_code import import_name

_MOVED = {
    "ray.cloudpickle.cloudpickle_fast": "ray.cloudpickle.cloudpickle",
    "cloudpickle.cloudpickle": "ray.cloudpickle.cloudpickle",
    "ray.rllib.examples.policy.random_policy": (
        "ray.rllib.examples._old_api_stack.policy.random_policy"
    ),
}
_MAKES_CODE = ("_make_function", "_make_skel_func", "_fill_function", "_builtin_type")
_MAKES_CLASS = ("_make_skeleton_class", "_rehydrate_skeleton_class")


class ForeignBytecode(UserError):
    pass


def revive(value: Any, modules: Sequence[ModuleType] = ()) -> Any:
    """`modules` may hold classes that the pickle has only as another Python's bytecode."""
    return _Revival(modules).of(value)


class _Revival:
    def __init__(self, modules: Sequence[ModuleType]) -> None:
        self._modules = modules
        self._made: dict[int, Any] = {}  # keeps shared parts shared, and ends cycles

    def of(self, value: Any) -> Any:
        if id(value) in self._made:
            return self._made[id(value)]
        if isinstance(value, Stored):
            return self._object(value)
        if isinstance(value, dict):
            made = self._made[id(value)] = type(value)()
            made.update((self.of(key), self.of(part)) for key, part in value.items())
            return made
        if isinstance(value, list):
            items: list[Any] = self._made.setdefault(id(value), [])
            items.extend(map(self.of, value))
            return items
        if isinstance(value, tuple | set | frozenset):
            return type(value)(map(self.of, value))
        return value

    def _object(self, stored: Stored) -> Any:
        if stored.name:
            module, _, name = stored.name.partition(":")
            return import_name(f"{_MOVED.get(module, module)}:{name}", str(stored.origin.path))
        if (space := stored_space(stored)) is not None:
            return space
        if stored.kind == "_load_from_bytes":
            return _storage_on_cpu(stored.args[0])
        maker = stored.maker.kind if isinstance(stored.maker, Stored) and stored.maker.name else ""
        if stored.origin.has_foreign_bytecode and maker in _MAKES_CODE + _MAKES_CLASS:
            return self._replacement(stored, maker)
        try:
            return self._construct(stored)
        except UserError:
            raise
        except Exception as error:
            raise UserError(
                f"{stored.origin.path} holds a {stored.kind} that cannot be rebuilt with the "
                f"installed libraries ({error!r}). Install the versions that trained the run."
            ) from error

    def _replacement(self, stored: Stored, maker: str) -> Any:
        for module in self._modules if maker in _MAKES_CLASS else ():
            if isinstance(found := getattr(module, stored.kind, None), type):
                return found
        what, other_fix = "a function", ""
        if maker in _MAKES_CLASS:
            what = f"class {stored.kind}"
            other_fix = ", or pass --import with a module that defines it"
        raise ForeignBytecode(
            f"{stored.origin.path} holds {what} as bytecode of another Python version, which "
            f"cannot be run safely. Use the Python that trained the run{other_fix}."
        )

    def _construct(self, stored: Stored) -> Any:
        maker, args, kwargs = self.of(stored.maker), self.of(stored.args), self.of(stored.kwargs)
        if id(stored) in self._made:  # by way of its own arguments
            return self._made[id(stored)]
        made = maker.__new__(maker, *args, **kwargs) if stored.is_allocation else maker(*args)
        self._made[id(stored)] = made
        for element in stored.elements:
            made.append(self.of(element))
        for key, value in stored.entries.items():
            made[self.of(key)] = self.of(value)
        if stored.state is not None:
            _set_state(made, self.of(stored.state))
        for finisher in stored.finishers:
            self.of(finisher)
        return made


def _set_state(target: Any, state: Any) -> None:
    if hasattr(target, "__setstate__"):
        target.__setstate__(state)
        return
    attributes, slots = state if isinstance(state, tuple) else (state, None)
    if attributes:
        vars(target).update(attributes)
    for name, value in (slots or {}).items():
        setattr(target, name, value)


def _storage_on_cpu(content: bytes) -> Any:
    import torch

    return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)


def _tensor_values(stored: Stored) -> Array:
    import torch

    storage, layout = _storage_on_cpu(stored.args[0].args[0]), stored.args[1:4]
    with warnings.catch_warnings(action="ignore"):  # torch deprecates the class that it returned.
        return torch.empty(0, dtype=storage.dtype).set_(storage.untyped(), *layout).numpy()


def stored_array(value: Any) -> Array | None:
    """An array, in any of the ways that RLlib stores one. Runs none of the file's code."""
    if isinstance(value, str):
        return np.asarray(np.load(io.BytesIO(zlib.decompress(base64.b64decode(value)))))
    if isinstance(value, Stored) and value.kind == "_rebuild_parameter":
        return stored_array(value.args[0])
    if isinstance(value, Stored) and value.kind == "_rebuild_tensor_v2":
        return _tensor_values(value)
    return np.asarray(value) if isinstance(value, np.ndarray | np.generic | float | int) else None


def stored_space(value: Any) -> Space | None:
    """A space that was pickled, or written as a dict. Runs none of the file's code."""
    if isinstance(value, Stored):
        is_stock = isinstance(value.maker, Stored) and value.maker.name.startswith("gym")
        original = stored_space(value.fields.get("original_space"))
        if original is not None:
            return original
        return build_space(value.kind, value.fields, stored_space) if is_stock else None
    if not isinstance(value, dict):
        return None
    if not isinstance(kind := value.get("space"), str):
        return stored_space(value.get("original_space") or kind)
    arrays = {key: stored_array(value[key]) for key in ("low", "high", "nvec") if key in value}
    return build_space(kind.title().replace("-", ""), {**value, **arrays}, stored_space)

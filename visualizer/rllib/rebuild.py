"""Make the object that a pickle describes. This runs the checkpoint's code."""

from collections.abc import Sequence
from types import ModuleType
from typing import Any

from visualizer.errors import Flag, UserError
from visualizer.portable.scripts.imports import import_name
from visualizer.rllib.checkpoints.unpickle import Pickled
from visualizer.rllib.checkpoints.values import read_space, read_storage

_MOVED = {
    "ray.cloudpickle.cloudpickle_fast": "ray.cloudpickle.cloudpickle",
    "cloudpickle.cloudpickle": "ray.cloudpickle.cloudpickle",
    "ray.rllib.examples.policy.random_policy": (
        "ray.rllib.examples._old_api_stack.policy.random_policy"
    ),
}
# The default modules and catalogs of Ray 2.40, with their new homes under ray.rllib.algorithms.
_RENAMED = {
    "BCTorchRLModule": "bc.torch.default_bc_torch_rl_module:DefaultBCTorchRLModule",
    "CQLTorchRLModule": "cql.torch.default_cql_torch_rl_module:DefaultCQLTorchRLModule",
    "DQNRainbowCatalog": "dqn.dqn_catalog:DQNCatalog",
    "DQNRainbowTorchRLModule": "dqn.torch.default_dqn_torch_rl_module:DefaultDQNTorchRLModule",
    "SACTorchRLModule": "sac.torch.default_sac_torch_rl_module:DefaultSACTorchRLModule",
}
_MAKES_CODE = ("_make_function", "_make_skel_func", "_fill_function", "_builtin_type")
_MAKES_CLASS = ("_make_skeleton_class", "_rehydrate_skeleton_class")


class ForeignBytecode(UserError):
    """A stored function or class that another version of Python compiled."""


def rebuild(value: Any, modules: Sequence[ModuleType] = ()) -> Any:
    """Return `value` with each `Pickled` in it made into its object.

    `modules` may define classes that the pickle holds only as another Python's bytecode.
    """
    return _Rebuilder(modules).of(value)


class _Rebuilder:
    def __init__(self, modules: Sequence[ModuleType]) -> None:
        self._modules = modules
        self._made: dict[int, Any] = {}  # This keeps shared parts shared, and stops at cycles.

    def of(self, value: Any) -> Any:
        if id(value) in self._made:
            return self._made[id(value)]
        if isinstance(value, Pickled):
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

    def _object(self, stored: Pickled) -> Any:
        if stored.name:
            module, _, name = stored.name.partition(":")
            if module.startswith("ray.rllib.algorithms.") and name in _RENAMED:
                module, _, name = f"ray.rllib.algorithms.{_RENAMED[name]}".partition(":")
            return import_name(f"{_MOVED.get(module, module)}:{name}", str(stored.origin.path))
        if (space := read_space(stored)) is not None:
            return space
        if stored.kind == "_load_from_bytes":
            return read_storage(stored.args[0])
        maker = stored.maker.kind if isinstance(stored.maker, Pickled) and stored.maker.name else ""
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

    def _replacement(self, stored: Pickled, maker: str) -> Any:
        for module in self._modules if maker in _MAKES_CLASS else ():
            if isinstance(found := getattr(module, stored.kind, None), type):
                return found
        what, other_fix = "a function", ""
        if maker in _MAKES_CLASS:
            what = f"class {stored.kind}"
            other_fix = f", or pass {Flag('imports')} with a module that defines it"
        raise ForeignBytecode(
            f"{stored.origin.path} holds {what} as bytecode of another Python version, which "
            f"cannot be run safely. Use the Python that trained the run{other_fix}."
        )

    def _construct(self, stored: Pickled) -> Any:
        maker, args, kwargs = self.of(stored.maker), self.of(stored.args), self.of(stored.kwargs)
        if id(stored) in self._made:  # Rebuilding its arguments has already made it.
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

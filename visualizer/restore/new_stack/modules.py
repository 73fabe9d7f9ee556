"""Rebuild RLModules from their own constructor arguments and weights."""

import dataclasses
import logging
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from ray.rllib.core.rl_module.apis import InferenceOnlyAPI, TargetNetworkAPI
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig

from visualizer.checkpoints.read import CONSTRUCTOR, constructor_of
from visualizer.checkpoints.unpickle import Pickled, as_dict, read_pickle
from visualizer.checkpoints.values import check_finite, read_array
from visualizer.core import Array
from visualizer.errors import UserError
from visualizer.restore.ray_internals import multi_module_of
from visualizer.restore.rebuild import rebuild


def load_modules(
    folders: Mapping[str, Path], modules: Sequence[ModuleType]
) -> tuple[Any, set[str]]:
    """Return a MultiRLModule, and the ids of those of its modules that have all their weights.

    It is of the user's own class, if the run has one. A module may lack its critic's weights.
    """
    parent = next(iter(folders.values())).parent
    stored = constructor_of(parent) if (parent / CONSTRUCTOR).exists() else None
    with _no_deprecation_notes():
        if stored and "rl_module_specs" in stored[2] and stored[0].kind != "MultiRLModule":
            multi_module = _construct(parent, modules)
        else:
            multi_module = multi_module_of(
                {name: _construct(path, modules) for name, path in folders.items()}
            )
    complete = {name for name, path in folders.items() if _load_weights(multi_module[name], path)}
    return multi_module, complete


@contextmanager
def _no_deprecation_notes() -> Iterator[None]:
    """RLlib warns about its own use of a retired class whenever it builds a module."""
    before = logging.root.manager.disable
    logging.disable(max(before, logging.WARNING))
    try:
        yield
    finally:
        logging.disable(before)


def _construct(folder: Path, modules: Sequence[ModuleType]) -> Any:
    stored_class, args, kwargs = constructor_of(folder)
    module_class = rebuild(stored_class, modules)
    if getattr(module_class, "framework", None) == "tf2":
        raise UserError(f"{folder} holds a TensorFlow RLModule, which is not supported.")
    kwargs = dict(kwargs)
    model = kwargs.get("model_config")
    if isinstance(model, Pickled) and model.kind == "DefaultModelConfig":
        kwargs["model_config"] = model.fields
    args, kwargs = rebuild((args, kwargs), modules)
    if module_class.__module__.startswith("ray.rllib.algorithms"):
        # Fields added since the run was saved take their defaults.
        defaults = dataclasses.asdict(DefaultModelConfig())
        kwargs["model_config"] = defaults | (kwargs.get("model_config") or {})
    return module_class(*args, **kwargs)


def _load_weights(module: Any, folder: Path) -> bool:
    """Return whether the weights that only training needs were there too."""
    path = min(folder.glob("module_state.*"), default=folder / "module_state.pkl")
    state = _read_state(path)
    if not isinstance(module, torch.nn.Module):
        module.set_state(rebuild(state))
        return False
    arrays: dict[str, Array] = {k: a for k, v in state.items() if (a := read_array(v)) is not None}
    check_finite(arrays, str(path))
    wanted = module.eval().state_dict()
    spare = (
        tuple(module.get_non_inference_attributes()) if isinstance(module, InferenceOnlyAPI) else ()
    )
    faults = [
        f"{name} is missing"
        for name in wanted
        if name not in arrays and not name.startswith(spare) and not name.endswith("_const")
    ]
    for name, values in arrays.items():
        if name in wanted and values.shape != wanted[name].shape:
            faults.append(f"{name} has shape {values.shape}, not {tuple(wanted[name].shape)}")
        elif name not in wanted and not (name.startswith(spare) or _is_target(module, name)):
            faults.append(f"{name} has no place in it")
    if faults:
        raise UserError(
            f"The weights in {path} do not fit {type(module).__name__}: {'; '.join(faults[:4])}. "
            "Use the module's code as it was in training."
        )
    module.load_state_dict(
        {k: torch.tensor(v) for k, v in arrays.items() if k in wanted}, strict=False
    )
    return all(n in arrays or n.endswith("_const") for n in wanted)


def _is_target(module: Any, name: str) -> bool:
    """Only a Learner makes the target networks."""
    return isinstance(module, TargetNetworkAPI) and ("target" in name or "_old" in name)


def _read_state(path: Path) -> dict[str, Any]:
    if not zipfile.is_zipfile(path):
        return as_dict(read_pickle(path))
    tensors = torch.load(path, map_location="cpu", weights_only=True)
    return {name: tensor.numpy() for name, tensor in tensors.items()}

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
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModule

from visualizer.core import Array, UserError
from visualizer.loading.brains import check_finite
from visualizer.loading.pickles import Stored, as_dict, read_pickle
from visualizer.loading.revival import revive, stored_array
from visualizer.loading.saved import CONSTRUCTOR, constructor_of


def load_modules(folders: Mapping[str, Path], imported: Sequence[ModuleType]) -> Any:
    """A MultiRLModule: the user's own class, if the run has one."""
    parent = next(iter(folders.values())).parent
    stored = constructor_of(parent) if (parent / CONSTRUCTOR).exists() else None
    with _no_deprecation_notes():
        if stored and "rl_module_specs" in stored[2] and stored[0].kind != "MultiRLModule":
            team = _construct(parent, imported)
        else:
            team = MultiRLModule(rl_module_specs={})
            # add_module() would want a spec for each, which older versions cannot give.
            team._rl_modules.update(
                {name: _construct(path, imported) for name, path in folders.items()}
            )
            team.framework = "torch"
    for name, folder in folders.items():
        _load_weights(team[name], folder)
    return team


@contextmanager
def _no_deprecation_notes() -> Iterator[None]:
    """RLlib warns about its own use of a retired class whenever it builds a module."""
    before = logging.root.manager.disable
    logging.disable(max(before, logging.WARNING))
    try:
        yield
    finally:
        logging.disable(before)


def _construct(folder: Path, imported: Sequence[ModuleType]) -> Any:
    stored_class, args, kwargs = constructor_of(folder)
    module_class = revive(stored_class, imported)
    if getattr(module_class, "framework", None) == "tf2":
        raise UserError(f"{folder} holds a TensorFlow RLModule, which is not supported.")
    kwargs = dict(kwargs)
    model = kwargs.get("model_config")
    if isinstance(model, Stored) and model.kind == "DefaultModelConfig":
        kwargs["model_config"] = model.fields
    args, kwargs = revive((args, kwargs), imported)
    if module_class.__module__.startswith("ray.rllib.algorithms"):
        # Fields added since the run was saved take their defaults.
        defaults = dataclasses.asdict(DefaultModelConfig())
        kwargs["model_config"] = defaults | (kwargs.get("model_config") or {})
    return module_class(*args, **kwargs)


def _load_weights(module: Any, folder: Path) -> None:
    path = min(folder.glob("module_state.*"), default=folder / "module_state.pkl")
    state = _read_state(path)
    if not isinstance(module, torch.nn.Module):
        module.set_state(revive(state))
        return
    arrays: dict[str, Array] = {
        k: a for k, v in state.items() if (a := stored_array(v)) is not None
    }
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
    vars(module)["has_all_weights"] = all(n in arrays or n.endswith("_const") for n in wanted)


def _is_target(module: Any, name: str) -> bool:
    """Only a Learner makes the target networks."""
    return isinstance(module, TargetNetworkAPI) and ("target" in name or "_old" in name)


def _read_state(path: Path) -> dict[str, Any]:
    if not zipfile.is_zipfile(path):
        return as_dict(read_pickle(path))
    tensors = torch.load(path, map_location="cpu", weights_only=True)
    return {name: tensor.numpy() for name, tensor in tensors.items()}

"""Rebuild RLModules from their own constructor arguments and weights."""

import dataclasses
import logging
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from ray.rllib.core.rl_module.apis import InferenceOnlyAPI, TargetNetworkAPI
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig

from visualizer.core import Array
from visualizer.errors import DamagedFile, Flag, UserError, listed
from visualizer.rllib.checkpoints.read import CONSTRUCTOR, constructor_of
from visualizer.rllib.checkpoints.unpickle import Pickled, as_dict, read_pickle
from visualizer.rllib.checkpoints.values import check_finite, read_array
from visualizer.rllib.config.keys import UnknownKeys, known_keys
from visualizer.rllib.overrides import overridden_in
from visualizer.rllib.ray_internals import multi_module_of
from visualizer.rllib.rebuild import rebuild

_OLDER_FILTERS_64 = [[32, [4, 4], 2], [64, [4, 4], 2], [128, [4, 4], 2], [256, [4, 4], 2]]


@dataclasses.dataclass(frozen=True)
class ModuleLoader:
    """Loads the RLModules of one checkpoint."""

    user_modules: Sequence[ModuleType]
    overrides: Mapping[str, Any]  # the user's changes to each model config
    unknown_keys: UnknownKeys

    def load(self, folders: Mapping[str, Path]) -> tuple[Any, set[str]]:
        """Return a MultiRLModule, and the ids of its modules that have all their weights.

        The MultiRLModule has the user's own class if the run has one. The other modules lack the
        weights of their critic.
        """
        parent = next(iter(folders.values())).parent
        stored = constructor_of(parent) if (parent / CONSTRUCTOR).exists() else None
        states = {name: _read_state(_state_file(folder)) for name, folder in folders.items()}
        with no_deprecation_notes():
            if stored and "rl_module_specs" in stored[2] and stored[0].kind != "MultiRLModule":
                multi_module = self._construct(parent, {})
            else:
                multi_module = multi_module_of(
                    {name: self._construct(path, states[name]) for name, path in folders.items()}
                )
        complete = {
            name
            for name, folder in folders.items()
            if _load_weights(multi_module[name], states[name], _state_file(folder))
        }
        return multi_module, complete

    def _construct(self, folder: Path, state: Mapping[str, Any]) -> Any:
        stored_class, args, kwargs = constructor_of(folder)
        module_class = rebuild(stored_class, self.user_modules)
        if getattr(module_class, "framework", None) == "tf2":
            raise UserError(f"{folder} holds a TensorFlow RLModule, which is not supported.")
        args, kwargs = current_arguments(args, kwargs)
        model = kwargs.get("model_config")
        if isinstance(model, Pickled) and model.kind == "DefaultModelConfig":
            kwargs["model_config"] = model.fields
            self.unknown_keys.add("model", model.fields, rllib_only=True)
        args, kwargs = rebuild((args, kwargs), self.user_modules)
        config = kwargs.get("model_config") or {}
        if module_class.__module__.startswith("ray.rllib.algorithms"):
            # An algorithm adds some of its own config keys to its modules' model config.
            self.unknown_keys.add(
                "model", {k: v for k, v in config.items() if k not in known_keys("config")}
            )
            # Fields added since the run was saved take their defaults.
            config = dataclasses.asdict(DefaultModelConfig()) | config
            kwargs["model_config"] = config | older_model_config(
                config, _arrays(state), str(folder)
            )
        if self.overrides:
            if unused := [key for key in self.overrides if key not in config]:
                raise UserError(
                    f"{Flag('config')} sets model.{unused[0]}, which the module in {folder} does "
                    f"not have. It has: {listed(sorted(config), 60) or 'no model config'}."
                )
            kwargs["model_config"] = {**kwargs["model_config"], **self.overrides}
        module = module_class(*args, **kwargs)
        if stored_class.kind == "DQNRainbowTorchRLModule":
            centre_atoms_over_actions(module)
        return module


@contextmanager
def no_deprecation_notes() -> Iterator[None]:
    """Keep RLlib from warning about its own use of a retired class whenever it builds a module."""
    before = logging.root.manager.disable
    logging.disable(max(before, logging.WARNING))
    try:
        yield
    finally:
        logging.disable(before)


def _state_file(folder: Path) -> Path:
    return min(folder.glob("module_state.*"), default=folder / "module_state.pkl")


def _arrays(state: Mapping[str, Any]) -> dict[str, Array]:
    numeric = ((name, value) for name, value in state.items() if not isinstance(value, str))
    return {name: array for name, value in numeric if (array := read_array(value)) is not None}


def _load_weights(module: Any, state: Mapping[str, Any], path: Path) -> bool:
    """Load a module's weights, and return whether those that only training needs were there too."""
    if not hasattr(module, "state_dict"):
        module.set_state(rebuild(state))
        return False
    arrays = _arrays(state)
    # A buffer is not learned, and may well hold -inf, as an attention mask does.
    buffers = dict(module.named_buffers(remove_duplicate=False))
    check_finite({name: each for name, each in arrays.items() if name not in buffers}, str(path))
    if overridden_in(type(module.eval()), ["set_state", "get_state"]):
        module.set_state(rebuild(state))  # Its state may be more than its weights.
        return True
    wanted = module.state_dict()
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
        raise DamagedFile(
            f"The weights in {path} do not fit {type(module).__name__}: {'; '.join(faults[:4])}. "
            "Use the module's code as it was in training."
        )
    module.load_state_dict(
        {k: torch.tensor(v) for k, v in arrays.items() if k in wanted}, strict=False
    )
    return all(name in arrays or name.endswith("_const") for name in wanted)


def _is_target(module: Any, name: str) -> bool:
    """Tell whether a weight belongs to a target network, which only a Learner makes."""
    return isinstance(module, TargetNetworkAPI) and ("target" in name or "_old" in name)


def _read_state(path: Path) -> dict[str, Any]:
    if not zipfile.is_zipfile(path):
        return as_dict(read_pickle(path))
    tensors = torch.load(path, map_location="cpu", weights_only=True)
    return {name: tensor.numpy() for name, tensor in tensors.items()}


def current_arguments(
    args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[Sequence[Any], dict[str, Any]]:
    """Turn the RLModuleConfig, which a module took until Ray 2.39, into today's keywords."""
    config = args[0] if args else kwargs.get("config")
    if not isinstance(config, Pickled) or config.kind != "RLModuleConfig":
        return args, dict(kwargs)
    if "model_config" in kwargs:
        return (), {name: value for name, value in kwargs.items() if name != "config"}
    fields = dict(config.fields)
    model = dict(fields.pop("model_config_dict", None) or {})
    # When the keywords were introduced, the layers of the heads got new names too.
    for name in ("hiddens", "activation"):
        if f"post_fcnet_{name}" in model:
            model[f"head_fcnet_{name}"] = model[f"post_fcnet_{name}"]
    return (), fields | {"model_config": model}


def older_model_config(
    config: Mapping[str, Any], arrays: Mapping[str, Array], place: str
) -> dict[str, Any]:
    """Return the entries that stand for defaults which have changed since the run was saved."""
    if config.get("noisy"):
        raise UserError(f"{place} uses noisy nets (noisy), which is not supported.")
    kernels = [values.shape for values in arrays.values() if values.ndim == 4]
    is_older_cnn = [(shape[0], shape[2]) for shape in kernels[:4]] == [
        (32, 4),
        (64, 4),
        (128, 4),
        (256, 4),
    ]
    return (
        {"conv_filters": _OLDER_FILTERS_64}
        if is_older_cnn and not config.get("conv_filters")
        else {}
    )


def centre_atoms_over_actions(module: Any) -> None:
    """Make a dueling DQN with atoms centre over actions, as it did.

    Later Rays centre over atoms.
    """
    if module.uses_dueling and module.num_atoms > 1:
        module.af.register_forward_hook(partial(_centred, module.num_atoms))


def _centred(atoms: int, head: Any, inputs: Any, output: Any) -> Any:
    logits = output.unflatten(-1, (-1, atoms))
    return (logits - logits.mean(dim=-2, keepdim=True)).flatten(-2)

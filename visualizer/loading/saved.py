"""What a checkpoint's files say, in one shape for all Ray versions. Runs none of their code."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from visualizer.core import UserError
from visualizer.loading.files import (
    MAX_PARAMS_BYTES,
    read_bytes,
    read_json_object,
    read_params_json,
)
from visualizer.loading.locate import Checkpoint
from visualizer.loading.pickles import Stored, as_dict, read_pickle
from visualizer.loading.settings import merged
from visualizer.loading.training_log import json_rows

CONSTRUCTOR = "class_and_ctor_args.pkl"
MODULES = "learner_group/learner/rl_module"


@dataclass
class Saved:
    checkpoint: Checkpoint
    root: Path  # the whole checkpoint, if the path is one policy inside it
    is_new_stack: bool
    config: dict[str, Any]
    policies: dict[str, Any]  # id -> its folder; before Ray 2.1, its state
    ray_version: str | None
    iteration: int | None
    algorithm_class: Any = None
    worker: dict[str, Any] = field(default_factory=dict)  # of the old API stack

    def is_before(self, *version: int) -> bool:
        if self.ray_version is None:  # The oldest runs do not say, nor do files moved on their own.
            return self.root.is_file() and "policy_specs" not in self.worker
        return tuple(int(part) for part in re.findall(r"\d+", self.ray_version)[:2]) < version

    def files(self) -> list[Path]:
        """All that loading may read, besides the params files."""
        if self.root.is_file():
            return [self.root, *_tune_metadata_files(self.root)]
        return sorted(path for path in self.root.rglob("*") if path.is_file())

    def digest(self) -> str:
        hashed = hashlib.sha256()
        for path in [self.root] if self.root.is_file() else self.files():
            if path.suffix in (".pkl", ".pt") or path == self.root:
                with path.open("rb") as file:
                    hashed.update(hashlib.file_digest(file, "sha256").digest())
        return hashed.hexdigest()


def read_saved(checkpoint: Checkpoint) -> Saved:
    path = checkpoint.path
    if path.is_file():
        return _read_single_file(checkpoint)
    if next(path.glob("*.msg*"), None):
        raise UserError(
            f"{path} is a msgpack checkpoint, which is not supported: it holds neither the "
            "config nor the modules' classes. Give the pickle checkpoint that it was made from."
        )
    root = next(
        (p for p in [path, *path.parents[:4]] if (p / "algorithm_state.pkl").exists()), path
    )
    is_new_stack = any((folder / CONSTRUCTOR).exists() for folder in (path, root / MODULES))
    is_new_stack &= not (root / "policies").is_dir()
    return (_read_new_stack if is_new_stack else _read_policy_folders)(checkpoint, root)


def iteration_of(checkpoint: Checkpoint) -> int | None:
    """From Ray 2.7 on, a checkpoint's number counts saves rather than iterations."""
    path = checkpoint.path
    if "iteration" in (metadata := _tune_metadata(path)):
        return int(metadata["iteration"])
    if path.is_dir() and (path / "algorithm_state.pkl").exists():
        return _iteration_in(_read_dict(path / "algorithm_state.pkl"))
    return checkpoint.number if path.is_file() else None


def _iteration_in(state: Mapping[str, Any]) -> int | None:
    return None if "training_iteration" not in state else int(state["training_iteration"])


def constructor_of(folder: Path) -> tuple[Any, Any, dict[str, Any]]:
    """The class, arguments and keywords that the new API stack stores for each component."""
    stored = _read_dict(folder / CONSTRUCTOR, "class", "ctor_args_and_kwargs")
    return stored["class"], *stored["ctor_args_and_kwargs"]


def policy_state(folder: Path) -> dict[str, Any]:
    return _read_dict(folder / "policy_state.pkl", "weights")


def _read_new_stack(checkpoint: Checkpoint, root: Path) -> Saved:
    config, algorithm, iteration, modules = {}, None, None, checkpoint.path
    if (root / "algorithm_state.pkl").exists():
        algorithm, args, kwargs = constructor_of(root)
        config = _flat_config(args[0] if args else kwargs.get("config"))
        algorithm = config.get("class", algorithm)
        iteration = iteration_of(Checkpoint(root, None, None))
    inner = (modules / tail for tail in (MODULES, "learner/rl_module", "rl_module"))
    modules = next((folder for folder in inner if folder.is_dir()), modules)
    if modules == root and config:
        raise UserError(
            f"{root / MODULES} is missing: it holds the weights. Copy the whole checkpoint."
        )
    folders = sorted(path.parent for path in modules.glob("*/module_state.*")) or [modules]
    policies = {folder.name: folder for folder in folders}
    return Saved(checkpoint, root, True, config, policies, _ray_version(root), iteration, algorithm)


def _read_policy_folders(checkpoint: Checkpoint, root: Path) -> Saved:
    path = checkpoint.path
    if (path / "policy_state.pkl").exists():
        policies = {path.name: path}
        state = _read_dict(root / "algorithm_state.pkl") if root != path else {}
    else:
        state = _read_dict(root / "algorithm_state.pkl")
        policies = {folder.name: folder for folder in sorted(root.glob("policies/*/"))}
    if not policies:
        raise UserError(
            f"{path} holds no policy weights, in neither policies/ nor {MODULES}/. Copy the whole "
            "checkpoint. (ES and ARS save none, and are not supported.)"
        )
    worker = as_dict(state.get("worker"))
    stored = state.get("config") or _config_of_policy(next(iter(policies.values())))
    config = _flat_config(stored) or _read_params(checkpoint, {})
    if "policy_mapping_fn" in worker:  # The worker's is the latest, if training changed it.
        config["policy_mapping_fn"] = worker["policy_mapping_fn"]
    iteration = _iteration_in(state) or _tune_metadata(root).get("iteration")
    algorithm = state.get("algorithm_class")
    return Saved(
        checkpoint, root, False, config, policies, _ray_version(root), iteration, algorithm, worker
    )


def _config_of_policy(folder: Path) -> Any:
    return as_dict(policy_state(folder).get("policy_spec")).get("config")


def _read_single_file(checkpoint: Checkpoint) -> Saved:
    path = checkpoint.path
    outer = _read_dict(path)
    nested = outer.get("worker", outer.get("evaluator"))
    worker = as_dict(read_pickle(path, nested) if isinstance(nested, bytes) else nested)
    if not isinstance(worker.get("state"), dict):
        raise UserError(
            f"{path} holds no policy weights. Give a checkpoint folder, or its file checkpoint-N. "
            "(ES and ARS save none, and are not supported.)"
        )
    metadata = _tune_metadata(path)
    config = _flat_config(worker.get("policy_config")) or _read_params(checkpoint, metadata)
    policies = {str(name): state for name, state in worker["state"].items()}
    iteration = metadata.get("iteration", checkpoint.number)
    version = metadata.get("ray_version")
    return Saved(checkpoint, path, False, config, policies, version, iteration, worker=worker)


def _read_params(checkpoint: Checkpoint, metadata: Mapping[str, Any]) -> dict[str, Any]:
    """What the user passed, over the full config that the last result repeats."""
    trial, params = checkpoint.trial, {}
    result = as_dict(metadata.get("last_result"))
    if trial and not result:
        result = dict(next(json_rows(trial), {}))
    if trial and (path := trial / "params.pkl").exists():
        params = as_dict(read_pickle(path, read_bytes(path, MAX_PARAMS_BYTES)))
    elif trial and (trial / "params.json").exists():
        params = read_params_json(trial / "params.json")
    return merged(_flat_config(result.get("config")), _flat_config(params))


def _flat_config(stored: Any) -> dict[str, Any]:
    config = dict(as_dict(stored))
    config.update(as_dict(config.pop("multiagent", None)))
    if "policy_graphs" in config:
        config["policies"] = config.pop("policy_graphs")
    for key in ("env_config", "model"):
        if isinstance(config.get(key), Stored):
            config[key] = as_dict(config[key])
    return config


def _read_dict(path: Path, *required: str) -> dict[str, Any]:
    value = read_pickle(path)
    if not isinstance(value, dict) or not all(key in value for key in required):
        raise UserError(
            f"{path} is not the file that RLlib writes there. Copy the checkpoint again."
        )
    return value


def _tune_metadata_files(path: Path) -> list[Path]:
    folder = path if path.is_dir() else path.parent
    candidates = (Path(f"{path}.tune_metadata"), folder / ".tune_metadata")
    return [candidate for candidate in candidates if candidate.is_file()]


def _tune_metadata(path: Path) -> dict[str, Any]:
    return next((_read_dict(file) for file in _tune_metadata_files(path)), {})


def _ray_version(folder: Path) -> str | None:
    for name in ("rllib_checkpoint.json", "metadata.json"):
        if (folder / name).exists():
            return read_json_object(folder / name).get("ray_version")
    return None

"""Read a checkpoint into one shape for all Ray versions, without running any of its code."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any

from visualizer.errors import DamagedFile
from visualizer.portable.guard.overlay import OVERLAY
from visualizer.portable.merging import merged
from visualizer.rllib.checkpoints.files import (
    MAX_PARAMS_BYTES,
    json_rows,
    read_bytes,
    read_json_object,
)
from visualizer.rllib.checkpoints.locate import CheckpointPath
from visualizer.rllib.checkpoints.run_config import as_class, flat_config, policy_ids
from visualizer.rllib.checkpoints.unpickle import Pickled, as_dict, read_pickle

CONSTRUCTOR = "class_and_ctor_args.pkl"
MODULES = "learner_group/learner/rl_module"


@dataclass
class Checkpoint:
    """The config and metadata of a checkpoint, and where its policies are."""

    location: CheckpointPath
    root: Path  # the whole checkpoint, even if the user named one policy inside it
    is_new_stack: bool
    config: dict[str, Any]
    policies: dict[str, Any]  # each policy's folder by its id, or before Ray 2.1 its state
    ray_version: str | None
    iteration: int | None
    algorithm_class: Any = None
    worker: dict[str, Any] = field(default_factory=dict)  # the worker's state, on the old API stack

    def is_before(self, *version: int) -> bool:
        """Tell whether a Ray older than (major, minor) wrote it."""
        # The oldest runs record no version, nor do files that were moved without their metadata.
        if self.ray_version is None:
            return self.root.is_file() and "policy_specs" not in self.worker
        return tuple(int(part) for part in re.findall(r"\d+", self.ray_version)[:2]) < version

    def missing_policies(self) -> list[str]:
        """Return the policies that the run had and this checkpoint lacks.

        No policy counts as missing if the user pointed at one policy's own folder.
        """
        if any(self.location.path is folder for folder in self.policies.values()):
            return []
        named = [
            *policy_ids(self.config.get("policies")),
            *policy_ids(self.worker.get("policy_ids")),
        ]
        specs = _module_specs(self.root / MODULES) if self.is_new_stack else {}
        named += [name for name, spec in specs.items() if not spec.get("learner_only")]
        missing = set(named) - self.policies.keys()
        # A config that names no policy holds RLlib's default id, whatever was saved.
        return [] if set(named) <= {"default_policy", "default"} else sorted(missing)

    def files(self) -> list[Path]:
        """Return every file that loading may read, apart from the params files."""
        if self.root.is_file():
            return [self.root, *_tune_metadata_files(self.root)]
        return sorted(path for path in self.root.rglob("*") if path.is_file())

    @cached_property
    def digest(self) -> str:
        """A SHA-256 hash of its pickle files."""
        hashed = hashlib.sha256()
        for path in [self.root] if self.root.is_file() else self.files():
            if path.suffix in (".pkl", ".pt") or path == self.root:
                with path.open("rb") as file:
                    hashed.update(hashlib.file_digest(file, "sha256").digest())
        return hashed.hexdigest()


def read_checkpoint(location: CheckpointPath) -> Checkpoint:
    """Read a checkpoint of any Ray version. Weights in files of their own are left for later."""
    path = location.path
    location.fetch()
    OVERLAY.runs.add(path.resolve())
    if path.is_file():
        return _read_single_file(location)
    if next(path.glob("*.msg*"), None):
        raise DamagedFile(
            f"{path} is a msgpack checkpoint, which is not supported: it holds neither the "
            "config nor the modules' classes. Give the pickle checkpoint that it was made from."
        )
    root = next(
        (p for p in [path, *path.parents[:4]] if (p / "algorithm_state.pkl").exists()), path
    )
    OVERLAY.runs.add(root.resolve())
    is_new_stack = any((folder / CONSTRUCTOR).exists() for folder in (path, root / MODULES))
    if is_new_stack and (root / "policies").is_dir():  # An earlier run may have left either.
        state = root / "algorithm_state.pkl"
        is_new_stack = state.exists() and "worker" not in _read_dict(state)
    return (_read_new_stack if is_new_stack else _read_policy_folders)(location, root)


def iteration_of(location: CheckpointPath) -> int | None:
    """Return the training iteration.

    From Ray 2.7 on, a checkpoint's number only counts the saves.
    """
    path = location.path
    if "iteration" in (metadata := tune_metadata(path)):
        return int(metadata["iteration"])
    if path.is_dir() and (path / "algorithm_state.pkl").exists():
        return _iteration_in(_read_dict(path / "algorithm_state.pkl"))
    return location.number if path.is_file() else None


def _iteration_in(state: Mapping[str, Any]) -> int | None:
    return None if "training_iteration" not in state else int(state["training_iteration"])


def policy_spec(checkpoint: Checkpoint, policy: str) -> dict[str, Any]:
    """Read an old-stack policy's class, spaces and config. Each is None if the files lack it."""
    names = ("policy_class", "observation_space", "action_space", "config")
    spec = dict.fromkeys(names)
    sources = [
        as_dict(checkpoint.config.get("policies")),
        as_dict(checkpoint.worker.get("policy_specs")),
    ]
    found = [{str(key): each for key, each in source.items()}.get(policy) for source in sources]
    if not checkpoint.root.is_file():
        found.append(policy_state(checkpoint.policies[policy]).get("policy_spec"))
    for each in found:
        each = each.args or each.fields if isinstance(each, Pickled) else each
        given = as_dict(each)
        if isinstance(each, list | tuple):
            given = dict(zip(names, each, strict=False))
        # Later sources are more complete, but may hold only a name where an earlier one has the
        # class.
        if isinstance(spec["policy_class"], Pickled) and isinstance(given.get("policy_class"), str):
            given = {**given, "policy_class": None}
        spec.update({name: given[name] for name in names if given.get(name) is not None})
    return spec | {"policy_class": as_class(spec["policy_class"])}


def constructor_of(folder: Path) -> tuple[Any, Any, dict[str, Any]]:
    """Read the class, arguments and keywords that the current API stack stores for a component."""
    stored = _read_dict(folder / CONSTRUCTOR, "class", "ctor_args_and_kwargs")
    return stored["class"], *stored["ctor_args_and_kwargs"]


def policy_state(folder: Path) -> dict[str, Any]:
    """Read the weights, spec and connectors in an old-stack policy's folder."""
    state = _read_dict(path := folder / "policy_state.pkl")
    # QMIX stores its networks at the top level, and not under "weights".
    return state | {"weights": state} if "mixer" in state else _checked_dict(path, state, "weights")


def _read_new_stack(location: CheckpointPath, root: Path) -> Checkpoint:
    config, algorithm, iteration, modules = {}, None, None, location.path
    if (root / "algorithm_state.pkl").exists():
        algorithm, args, kwargs = constructor_of(root)
        config = flat_config(args[0] if args else kwargs.get("config"))
        algorithm = config.get("class", algorithm)
        iteration = iteration_of(CheckpointPath(root, None, None))
    inner = (modules / tail for tail in (MODULES, "learner/rl_module", "rl_module"))
    modules = next((folder for folder in inner if folder.is_dir()), modules)
    if modules == root and config:
        raise DamagedFile(
            f"{root / MODULES} is missing: it holds the weights. Copy the whole checkpoint."
        )
    folders = sorted(path.parent for path in modules.glob("*/module_state.*"))
    specs = _module_specs(modules)
    if specs and not folders:
        raise DamagedFile(
            f"{modules} has no file module_state.pkl, which holds a module's weights. Copy the "
            "whole checkpoint."
        )
    if specs:
        folders = _without_leftovers(folders, [*specs, *policy_ids(config.get("policies"))])
    acting = [each for each in folders if not specs.get(each.name, {}).get("learner_only")]
    policies = {folder.name: folder for folder in acting or folders or [modules]}
    return Checkpoint(
        location, root, True, config, policies, _ray_version(root), iteration, algorithm
    )


def _without_leftovers(folders: list[Path], own: list[str]) -> list[Path]:
    """Return the folders of the checkpoint's own policies, if it lists them.

    RLlib does not empty the folder that it saves to, so an earlier run's policies may lie there.
    """
    return [folder for folder in folders if folder.name in own or not own]


def sampled_steps(checkpoint: Checkpoint) -> int:
    """Return the env steps that training had sampled on the current API stack, or 0 if unknown."""
    path = checkpoint.root / "env_runner/state.pkl"
    state = as_dict(read_pickle(path)) if path.exists() else {}
    return int(state.get("num_env_steps_sampled_lifetime") or 0)


def _module_specs(folder: Path) -> dict[str, dict[str, Any]]:
    """Return the spec of each module that a MultiRLModule was built with."""
    stored = constructor_of(folder)[2] if (folder / CONSTRUCTOR).exists() else {}
    return {name: as_dict(spec) for name, spec in as_dict(stored.get("rl_module_specs")).items()}


def _read_policy_folders(location: CheckpointPath, root: Path) -> Checkpoint:
    path = location.path
    if (path / "policy_state.pkl").exists():
        policies = {path.name: path}
        state = _read_dict(root / "algorithm_state.pkl") if root != path else {}
    else:
        state = _read_dict(root / "algorithm_state.pkl")
        if _is_evolved(state):
            return _read_evolved(location, root / "algorithm_state.pkl", state)
        own = policy_ids(as_dict(state.get("worker")).get("policy_ids"))
        folders = _without_leftovers(sorted(root.glob("policies/*/")), own)
        policies = {folder.name: folder for folder in folders}
    if not policies and (root / "learner/module_state").is_dir():
        raise DamagedFile(
            f"{path} holds RLModules as the env runners of Ray 2.10 to 2.33 saved them, in "
            "learner/module_state/, which is not supported."
        )
    if not policies:
        raise DamagedFile(
            f"{path} holds no policy weights in policies/ or in {MODULES}/. Copy the whole "
            "checkpoint."
        )
    worker = as_dict(state.get("worker"))
    stored = state.get("config") or _config_of_policy(next(iter(policies.values())))
    config = flat_config(stored) or _read_params(location, {})
    # If training changed the mapping, the worker has the latest one.
    if "policy_mapping_fn" in worker:
        config["policy_mapping_fn"] = worker["policy_mapping_fn"]
    iteration = _iteration_in(state) or tune_metadata(root).get("iteration")
    algorithm = state.get("algorithm_class")
    return Checkpoint(
        location, root, False, config, policies, _ray_version(root), iteration, algorithm, worker
    )


def _config_of_policy(folder: Path) -> Any:
    return as_dict(policy_state(folder).get("policy_spec")).get("config")


def _read_single_file(location: CheckpointPath) -> Checkpoint:
    path = location.path
    outer = _read_dict(path)
    if _is_evolved(outer):
        return _read_evolved(location, path, outer)
    nested = outer.get("worker", outer.get("evaluator"))
    worker = as_dict(read_pickle(path, nested) if isinstance(nested, bytes) else nested)
    if not isinstance(worker.get("state"), dict):
        raise DamagedFile(
            f"{path} holds no policy weights. Give a checkpoint folder, or its file checkpoint-N."
        )
    metadata = tune_metadata(path)
    config = flat_config(worker.get("policy_config")) or _read_params(location, metadata)
    policies = {str(name): state for name, state in worker["state"].items()}
    iteration = metadata.get("iteration", location.number)
    version = metadata.get("ray_version")
    return Checkpoint(location, path, False, config, policies, version, iteration, worker=worker)


def _is_evolved(state: Mapping[str, Any]) -> bool:
    """Tell whether a state is that of ES or ARS, which save only a vector of weights."""
    return {"weights", "episodes_so_far"} <= state.keys()


def _read_evolved(location: CheckpointPath, file: Path, state: dict[str, Any]) -> Checkpoint:
    metadata = tune_metadata(file)
    config = _read_params(location, metadata)
    iteration, version = metadata.get("iteration", location.number), metadata.get("ray_version")
    algorithm = "ARS" if "rollouts_used" in config else "ES"
    policies = {"default_policy": state}
    return Checkpoint(location, file, False, config, policies, version, iteration, algorithm)


def _read_params(location: CheckpointPath, metadata: Mapping[str, Any]) -> dict[str, Any]:
    """Return the full config from the last logged result, with the user's params file on top."""
    trial, params = location.trial, {}
    result = as_dict(metadata.get("last_result"))
    if trial and not result:
        result = dict(next(json_rows(trial), {}))
    if trial and (path := trial / "params.pkl").exists():
        params = as_dict(read_pickle(path, read_bytes(path, MAX_PARAMS_BYTES)))
    elif trial and (trial / "params.json").exists():
        params = read_json_object(trial / "params.json")
    return merged(flat_config(result.get("config")), flat_config(params))


def _read_dict(path: Path, *required: str) -> dict[str, Any]:
    return _checked_dict(path, read_pickle(path), *required)


def _checked_dict(path: Path, value: Any, *required: str) -> dict[str, Any]:
    if not isinstance(value, dict) or not all(key in value for key in required):
        raise DamagedFile(
            f"{path} is not the file that RLlib writes there. Copy the checkpoint again."
        )
    return value


def _tune_metadata_files(path: Path) -> list[Path]:
    folder = path if path.is_dir() else path.parent
    candidates = (Path(f"{path}.tune_metadata"), folder / ".tune_metadata")
    return [candidate for candidate in candidates if candidate.is_file()]


def tune_metadata(path: Path) -> dict[str, Any]:
    """Read the metadata that Tune kept beside a checkpoint up to Ray 2.6. It may be empty."""
    for file in _tune_metadata_files(path):
        metadata = _read_dict(file)
        for key, kind in {"iteration": Integral, "ray_version": str}.items():
            if not isinstance(metadata.get(key), kind | None):
                raise DamagedFile(
                    f"{file} has {metadata[key]!r:.60} as its {key}, which Tune never writes. "
                    "Copy the file again, or remove it."
                )
        return {key: value for key, value in metadata.items() if value is not None}
    return {}


def _ray_version(folder: Path) -> str | None:
    for name in ("rllib_checkpoint.json", "metadata.json"):
        if (folder / name).exists():
            return read_json_object(folder / name).get("ray_version")
    return None

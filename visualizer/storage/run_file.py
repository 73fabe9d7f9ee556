"""Read and write run.json, and tell how the settings of two runs differ."""

import json
import uuid
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from platform import python_version
from typing import Any

from visualizer.errors import UserError
from visualizer.system.files import atomic_file, check_version
from visualizer.system.secrets import Cleaner, slow_hash

RUN_FILE, RUN_FORMAT = "run.json", 1
_LIBRARIES = ("visualize-rllib", "ray", "torch", "gymnasium", "numpy", "numba")
_TYPES = {"command": str, "complete": bool, "settings": dict, "files": list, "earlier_runs": dict}

_USERS_SETTINGS = ("env_grid", "env_config", "config", "reset_options", "import_args")

RunInfo = dict[str, Any]


def new_run_info(description: Mapping[str, Any]) -> RunInfo:
    """Return the content of run.json for a run that is about to start."""
    info = {**description, "versions": _versions(), "id": uuid.uuid4().hex, "complete": False}
    return without_secrets(json.loads(json.dumps(info)))


@cache
def _versions() -> dict[str, str]:
    versions = {"python": python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def without_secrets(info: RunInfo, cleaner: Cleaner | None = None) -> RunInfo:
    """Return the content of a run.json with its secrets hidden.

    Each setting that had any gets a hash under `hidden`, so that a resume notices a change.
    """
    cleaner, settings = cleaner or Cleaner(), info.get("settings", {})
    own = {key: cleaner.setting(settings[key]) for key in _USERS_SETTINGS if key in settings}
    if grid := settings.get("env_grid"):
        own["env_grid"] = {key: cleaner.alternatives(values, key) for key, values in grid.items()}
    hashes = {key: slow_hash(settings[key], own[key]) for key in own if own[key] != settings[key]}
    changes = {"settings": settings | own | ({"hidden": hashes} if hashes else {})}
    changes |= {"env_config": cleaner.setting(info.get("env_config"))}
    earlier = info.get("earlier_runs", {})
    changes |= {"earlier_runs": {k: without_secrets(run, cleaner) for k, run in earlier.items()}}
    return dict(cleaner.labels({key: changes.get(key, value) for key, value in info.items()}))


def read_run_file(folder: Path) -> RunInfo:
    """Return the content of the run.json in `folder`."""
    path = folder / RUN_FILE
    try:
        content = json.loads(path.read_bytes())
        check_version(path, int(content["format_version"]), RUN_FORMAT)
        for key in ("command", "complete", *_TYPES.keys() & content.keys()):
            if not isinstance(content[key], _TYPES[key]):
                raise TypeError(f"{key} is {content[key]!r}")
    except FileNotFoundError as error:
        raise UserError(
            f"{folder} has no run.json. Give a folder that visualize-rllib wrote."
        ) from error
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise UserError(
            f"{path} is damaged, or is not one that visualize-rllib wrote ({error!r}). Copy it "
            "again, or use another folder."
        ) from error
    return dict(content)


def run_in(folder: Path) -> RunInfo | None:
    """Return the content of the run.json in `folder`, or None if there is none."""
    return read_run_file(folder) if (folder / RUN_FILE).exists() else None


def write_run_file(folder: Path, content: Mapping[str, Any]) -> None:
    """Write run.json."""
    with atomic_file(folder / RUN_FILE) as path:
        text = json.dumps({"format_version": RUN_FORMAT, **content}, indent=2)
        path.write_text(text + "\n", "utf-8")


def runs_by_command(info: RunInfo | None) -> dict[str, RunInfo]:
    """Return the run that `info` describes and the other runs in its folder, by command."""
    if info is None:
        return {}
    latest = {key: value for key, value in info.items() if key != "earlier_runs"}
    return {**info.get("earlier_runs", {}), info["command"]: latest}


def release_of(info: RunInfo) -> str | None:
    """Return the version of this package that wrote a run.json."""
    version: str | None = info.get("versions", {}).get(_LIBRARIES[0])
    return version


def difference(earlier: RunInfo, now: RunInfo) -> str | None:
    """Return why `now` cannot continue the run `earlier`, or None if it can."""
    if release_of(earlier) != release_of(now):
        return "another release began it"
    before, after = (
        {"command": each.get("command"), **each.get("settings", {})} for each in (earlier, now)
    )
    if earlier.get("plan", {}).get("one_copy_from") is not None:  # Play itself may have set it.
        before["batch_size"] = after.get("batch_size")
    for key in sorted({**after, **before}, key="hidden".__eq__):
        value, new = before.get(key), after.get(key)
        if key == "hidden" and value != new:
            hashes = (value or {}).items() ^ (new or {}).items()
            return f"a hidden value in its {min(hashes)[0].replace('_', ' ')} has changed"
        if key == "metric_values" and value != new:
            return (
                "its metric was a function with other code, or with other values in its variables"
            )
        is_open = key == "checkpoint_hash" and not earlier["complete"]
        if value != new and not (is_open and _overlap_agrees(value, new)):
            return f"its {key.replace('_', ' ')} was {value!r}, and is now {new!r}"
    return None


def _overlap_agrees(before: Any, after: Any) -> bool:
    """Tell whether two sweeps agree on their shared checkpoints.

    Training may add and prune others.
    """
    if not (isinstance(before, dict) and isinstance(after, dict)):
        return False
    shared = before.keys() & after.keys()
    return bool(shared) and all(before[key] == after[key] for key in shared)

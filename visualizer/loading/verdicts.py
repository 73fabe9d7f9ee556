"""Remember what the self-check has found, by the hashes of the checkpoint and the code."""

import hashlib
import json
import sys
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import platformdirs

from visualizer.adapters.env_layers import layers
from visualizer.adapters.factory import EnvFactory
from visualizer.options.declaration import as_json
from visualizer.rllib.checkpoints.facts import named_modules
from visualizer.rllib.policy_set import PolicySet
from visualizer.system.patching import is_installed
from visualizer.user_code.digest import digest_of
from visualizer.user_code.training_script.source import project_files


class Verdict(NamedTuple):
    """The outcome of one self-check."""

    outcome: str  # "agreed", "differed" or "not possible"
    reason: str = ""


def key_of(policies: PolicySet, env: EnvFactory) -> str:
    """Return a hash of all that the verdict depends on."""
    options, checkpoint = policies.options, policies.checkpoint
    own = [env.creator, *map(type, layers(env.open().example))]
    names = [*named_modules(checkpoint), *(getattr(each, "__module__", "") for each in own)]
    modules = [*policies.modules, *map(sys.modules.get, names)]
    paths = [Path(file) for each in modules if (file := getattr(each, "__file__", None))]
    files = {file for path in paths if not is_installed(path) for file in project_files(path)}
    settings = env.name, env.config, options.config, options.policy_map, options.import_args
    in_notebook = digest_of(env.creator) if "__main__" in names else ""
    code = _our_code(), in_notebook, sorted(map(_hash_of, files))
    parts = [checkpoint.digest, code, as_json(settings), options.members]
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()


@cache
def _our_code() -> list[str]:
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return [metadata.version("ray"), *map(_hash_of, files)]


def _hash_of(file: Path) -> str:
    with suppress(OSError):
        return hashlib.sha256(file.read_bytes()).hexdigest()
    return ""


def folder() -> Path:
    """Return the folder that holds one small file for each verdict."""
    return platformdirs.user_cache_path("visualize-rllib") / "self-check"


def recall(key: str) -> Verdict | None:
    """Return the verdict that was stored under `key`, if it can be read."""
    with suppress(OSError, ValueError, TypeError):
        return Verdict(**json.loads((folder() / f"{key}.json").read_bytes()))
    return None


def remember(key: str, verdict: Verdict) -> None:
    """Store a verdict. Where that is not possible, the check is just made again next time."""
    with suppress(OSError):
        folder().mkdir(parents=True, exist_ok=True)
        (folder() / f"{key}.json").write_text(json.dumps(verdict._asdict()))

"""Remember what the self-check has found, by the hashes of the checkpoint and the code."""

import hashlib
import json
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import platformdirs

from visualizer.adapters.env_layers import layers
from visualizer.adapters.factory import EnvFactory
from visualizer.loading.sources import sources_of
from visualizer.options.declaration import as_json
from visualizer.rllib.policy_set import PolicySet
from visualizer.system.files import atomic_file
from visualizer.user_code.digest import digest_of
from visualizer.user_code.sources import hash_of


class Verdict(NamedTuple):
    """The outcome of one self-check."""

    outcome: str  # "agreed", "differed" or "not possible"
    reason: str = ""


def key_of(policies: PolicySet, env: EnvFactory) -> str:
    """Return a hash of all that the verdict depends on."""
    options, checkpoint = policies.options, policies.checkpoint
    is_in_notebook = type(layers(env.open().example)[-1]).__module__ == "__main__"
    settings = env.name, env.config, options.config, options.policy_map, options.import_args
    code = (
        _our_code(),
        sources_of(env, policies, options),
        is_in_notebook and digest_of(env.creator),
    )
    parts = [checkpoint.digest, code, as_json(settings), options.members]
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()


@cache
def _our_code() -> list[str]:
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return [metadata.version("ray"), *map(hash_of, files)]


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
        with atomic_file(folder() / f"{key}.json") as partial:
            partial.write_text(json.dumps(verdict._asdict()))

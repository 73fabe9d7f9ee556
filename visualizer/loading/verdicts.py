"""Hash the code that a run plays with, and remember under that what the self-check has found."""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import platformdirs

from visualizer.adapters.factory import EnvFactory, UserEnvFactory
from visualizer.options.declaration import as_json
from visualizer.options.loading import LoadOptions
from visualizer.policies.user_function import UserFunction
from visualizer.portable.envs.layers import layers
from visualizer.rllib.checkpoints.facts import named_modules
from visualizer.rllib.policy_set import PolicySet
from visualizer.system.files import atomic_file
from visualizer.user_code.digest import digest_of, files_of_modules, hash_of, source_hashes


class Verdict(NamedTuple):
    """The outcome of one self-check."""

    outcome: str  # as in run.json
    reason: str = ""


def key_of(policies: PolicySet, env: EnvFactory, *sample: object) -> str:
    """Return a hash of all that the verdict depends on. `sample` says what is compared."""
    options, checkpoint = policies.options, policies.checkpoint
    is_in_notebook = type(layers(env.open().example)[-1]).__module__ == "__main__"
    settings = env.name, env.config, options.config, options.policy_map, options.import_args
    code = (
        _our_code(),
        sources_of(env, policies, options),
        is_in_notebook and digest_of(env.creator),
    )
    parts = [checkpoint.digest, code, as_json(settings), options.members, sample]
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


def keep(key: str, verdict: Verdict) -> None:
    """Store a verdict. Where that is not possible, the check is just made again next time."""
    with suppress(OSError):
        folder().mkdir(parents=True, exist_ok=True)
        with atomic_file(folder() / f"{key}.json") as partial:
            partial.write_text(json.dumps(verdict._asdict()))


def sources_of(
    env: EnvFactory, policies: PolicySet | None, options: LoadOptions, others: Iterable[object] = ()
) -> dict[str, str]:
    """Return the hashes of the files behind an env, a run's policies, and functions in `others`."""
    references = [each.reference for each in others if isinstance(each, UserFunction)]
    references += [options.env] if isinstance(options.env, str) else []
    names = [*options.imports, *(each.rpartition(":")[0] for each in references)]
    names += named_modules(policies.checkpoint) if policies else []
    if isinstance(env, UserEnvFactory):
        parts = [env.creator, *map(type, layers(env.open().example))]
        names += [getattr(each, "__module__", "") for each in parts]
    # With --python, the modules are not imported here, so they are looked for by their paths.
    paths = (Path(each).expanduser() for name in names for each in (name, _as_path(name)))
    return source_hashes([*files_of_modules(names), *filter(Path.is_file, paths)])


def _as_path(module: str) -> str:
    return module.replace(".", "/") + ".py"

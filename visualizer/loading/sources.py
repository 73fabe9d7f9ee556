"""Which of the user's source files a loaded run plays with."""

from collections.abc import Iterable
from pathlib import Path

from visualizer.adapters.env_layers import layers
from visualizer.adapters.factory import EnvFactory, UserEnvFactory
from visualizer.options.loading import LoadOptions
from visualizer.policies.user_function import UserFunction
from visualizer.rllib.checkpoints.facts import named_modules
from visualizer.rllib.policy_set import PolicySet
from visualizer.user_code.sources import files_of_modules, source_hashes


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

"""What a replay needs besides the run's files. `inspect` asks this, so it imports nothing slow."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from visualizer.errors import Flag
from visualizer.loading.suggestions import Need, Script, scripts_for
from visualizer.portable.envs.ids import gymnasium_id
from visualizer.rllib.algorithms import stored_algorithm_name
from visualizer.rllib.checkpoints.facts import custom_models
from visualizer.rllib.checkpoints.read import Checkpoint
from visualizer.rllib.checkpoints.run_config import env_name
from visualizer.rllib.checkpoints.unpickle import Pickled
from visualizer.rllib.envs.games import GAME_NAMES
from visualizer.user_code.registrations import needs_registration


def needs(checkpoint: Checkpoint) -> Iterator[str]:
    """Yield what a replay will need besides the run's files, judged without running any code."""
    env = checkpoint.config.get("env")
    name = env_name(env)
    is_known = name in GAME_NAMES or gymnasium_id(name)
    models = filter(needs_registration, custom_models(checkpoint))
    wanted = [Need("model", str(each)) for each in models]
    if not name:
        yield f"{Flag('env')}, since the run names none"
    elif isinstance(env, str) and re.fullmatch(r"[^.:]+", name) and not is_known:
        wanted.insert(0, Need("env", name))
    function = checkpoint.config.get("policy_mapping_fn")
    is_usable = isinstance(function, Pickled) and not function.origin.has_foreign_bytecode
    if len(checkpoint.policies) > 1 and not is_usable:
        wanted.append(mapping_of(checkpoint))
    for script in scripts_near([each for each in wanted if each.name], checkpoint):
        gives = " and ".join(map(str, script.gives))
        yield f"{Flag('imports', shortest_path(script.file))}, which gives {gives}"
        wanted = [each for each in wanted if each not in script.gives]
    for need in (each for each in wanted if not each.is_mapping):
        yield f"{Flag('imports')} with the script that registers {need}"
    stored = [env, *custom_models(checkpoint)]
    modules = {each.name.partition(":")[0] for each in stored if isinstance(each, Pickled)}
    for module in sorted(modules - {""}):
        if not module.startswith(("ray.", "dilemmas.")):
            yield f"the module {module}, installed or in the working directory"
    if any(each.is_mapping for each in wanted):
        yield f"{Flag('policy_map')}, unless each agent has the same id as its policy"


def mapping_of(checkpoint: Checkpoint) -> Need:
    """Return the need for the policy mapping of a run."""
    return Need("mapping", env_name(checkpoint.config.get("env")))


def scripts_near(needs: Sequence[Need], checkpoint: Checkpoint | None) -> list[Script]:
    """Return the scripts that meet these needs, from around the run if there is one."""
    if checkpoint is None:
        return scripts_for(needs, None)
    return scripts_for(needs, checkpoint.root, stored_algorithm_name(checkpoint) or "")


def shortest_path(file: Path) -> str:
    """Return a file's path as it is quickest to type."""
    return min(os.path.relpath(file), str(file), key=len)

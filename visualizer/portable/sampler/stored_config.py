"""A run's algorithm class and config, as whichever Ray is installed wants them."""

import copy
import pickle
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import Flag, UserError
from ..merging import KEYS_THAT_MATTER, ON_THIS_CPU, merged, with_changes
from ..patching import find
from ..scripts.run import import_file

# The further settings for a sampler that steps one env, and neither checks nor records it.
FOR_PLAY = {
    **ON_THIS_CPU,
    **dict.fromkeys(("num_envs_per_worker", "num_envs_per_env_runner"), 1),
    **dict.fromkeys(("sample_async", "remote_worker_envs", "monitor", "record_env"), False),
    **dict.fromkeys(("evaluation_interval", "output"), None),
    "disable_env_checking": True,
    "learner_queue_timeout": 10**6,  # IMPALA's idle learner would print a traceback after this.
    "render_env": False,
    "restart_failed_sub_environments": False,
    "seed": None,  # With a seed, RLlib would reset each new env once more.
}
# These algorithms differ from the simpler ones only in how they spread training over workers, for
# which they need a Ray instance.
_ON_ONE_MACHINE = {
    **dict.fromkeys(("APEX", "APEXDQN"), "DQN"),
    "APEXDDPG": "DDPG",
    "APEXQMIX": "QMIX",
    "A3C": "A2C",
    "DDPPO": "PPO",
}


def load_pickle(path: Path) -> Any:
    """Unpickle a file, which may run code."""
    with path.open("rb") as file:
        return _pickle().load(file)


def _pickle() -> Any:
    # Ray brings pickle5, which lets an older Python read the newer protocol.
    return find("pickle5") or pickle


def stored_class_and_config(run: "Mapping[str, Any]") -> "tuple[Any, Any]":
    """Return the algorithm's class and its config, as an AlgorithmConfig if this Ray has those."""
    for name in run["modules"]:  # Unpickling would let a script among them train.
        with suppress(ImportError):
            import_file(name, None, lambda: True)
    path, algorithm_class, config = Path(run["path"]), None, None
    if run["is_new_stack"]:
        stored = load_pickle(path / "class_and_ctor_args.pkl")
        args, kwargs = stored["ctor_args_and_kwargs"]
        algorithm_class, config = stored["class"], args[0] if args else kwargs["config"]
    elif path.is_dir():
        stored = load_pickle(path / "algorithm_state.pkl")
        algorithm_class, config = stored["algorithm_class"], stored["config"]
    elif run["params"]:
        config = load_pickle(Path(run["params"]))
    else:
        config = _pickle().loads(load_pickle(path)["worker"]).get("policy_config") or run["config"]
    name = run["algorithm"]
    simpler = _ON_ONE_MACHINE.get(str(name).upper().replace("_", ""))
    if algorithm_class is None or simpler:
        if not name:
            raise UserError(
                f"The run's files do not name its algorithm. Pass {Flag('run')}, as in "
                f"{Flag('run', 'PPO')}."
            )
        lookup = find(
            "ray.tune.registry:get_trainable_cls", "ray.rllib.agents.registry:get_agent_class"
        )
        algorithm_class = lookup(simpler or name)
    default = _default_config(algorithm_class)
    if simpler:
        config = _for_simpler_algorithm(config, default)
    if not isinstance(config, dict):
        return algorithm_class, config.copy(copy_frozen=False)
    if isinstance(default, dict):
        return algorithm_class, copy.copy(config)
    if "class" in config:
        return algorithm_class, default.from_state(config).copy(copy_frozen=False)
    return algorithm_class, default.update_from_dict(config)


def _for_simpler_algorithm(config: Any, default: Any) -> Any:
    """Return the settings that the simpler algorithm has too.

    The settings for distributed training are left out.
    """
    is_plain = isinstance(config, dict) and "class" not in config
    known = default if isinstance(default, dict) or not is_plain else default.to_dict()
    keys = settings_of(known).keys() - {"algo_class", "optimizer", "replay_buffer_config"}
    kept = {key: value for key, value in settings_of(config).items() if key in keys}
    if is_plain:
        return kept
    vars(default).update(kept)
    return default


def _default_config(algorithm_class: Any) -> Any:
    own = getattr(algorithm_class, "_default_config", None)
    return own if isinstance(own, dict) else algorithm_class.get_default_config()


def settings_of(config: Any) -> "dict[str, Any]":
    """Return the dict that holds a config's settings."""
    return config if isinstance(config, dict) else vars(config)


def changes_for_play(config: Any, run: "Mapping[str, Any]") -> "dict[str, Any]":
    """Return the changes that the evaluation config and the user make to the config.

    Some versions store a whole config for evaluation, so only the keys that matter are taken.
    """
    stored = settings_of(settings_of(config).get("evaluation_config") or {})
    keys = {*KEYS_THAT_MATTER, "policy_mapping_fn"} - {"evaluation_config"}
    sections = (stored, stored.get("multiagent") or {})
    evaluation = {k: each[k] for each in sections for k in keys if each.get(k) not in (None, -1)}
    return with_changes({}, evaluation, run["changes"], run["env_config"])


def change_settings(config: Any, changes: "Mapping[str, Any]", algorithm_class: Any = None) -> None:
    """Make those changes for which the config, or the algorithm's default config, has a setting."""
    settings = settings_of(config)
    known = {*settings, *(settings_of(_default_config(algorithm_class)) if algorithm_class else ())}
    # RLlib marks a setting that it has retired with -1.
    current = (
        key for key in known if not (isinstance(settings.get(key), int) and settings[key] == -1)
    )
    settings.update(merged(settings, {key: changes[key] for key in current if key in changes}))

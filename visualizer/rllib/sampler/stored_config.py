"""A run's algorithm class and config, as whichever Ray is installed wants them."""

import copy
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...errors import Flag, UserError
from ...system.patching import find

# These differ only in how they spread training over workers, for which they need an instance.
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
    return find("pickle5") or pickle  # Ray brings the later protocol to an earlier Python.


def stored_class_and_config(run: "Mapping[str, Any]", path: Path) -> "tuple[Any, Any]":
    """Return both. The config is an AlgorithmConfig where this Ray has them, and else a dict."""
    algorithm_class, config = None, None
    if (path / "class_and_ctor_args.pkl").is_file() and not (path / "policies").is_dir():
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
    """Keep the settings that it has too, apart from those of distributed training."""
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


def evaluation_settings(config: Any) -> "dict[str, Any]":
    """Return what a replay takes from the evaluation config, which may be a whole config."""
    stored = settings_of(settings_of(config).get("evaluation_config") or {})
    return {key: stored[key] for key in ("env", "env_config", "horizon") if stored.get(key)}


def change_settings(config: Any, changes: "Mapping[str, Any]", algorithm_class: Any) -> None:
    """Make those changes for which this Ray has a setting."""
    settings = settings_of(config)
    known = {*settings, *settings_of(_default_config(algorithm_class))}
    for key in known.intersection(changes):
        is_retired = isinstance(settings.get(key), int) and settings[key] == -1
        if not is_retired:
            settings[key] = _merged(settings.get(key), changes[key])


def _merged(base: Any, change: Any) -> Any:
    if not (isinstance(base, Mapping) and isinstance(change, Mapping)):
        return change
    return {**base, **{key: _merged(base.get(key), part) for key, part in change.items()}}

"""What run.json says about the checkpoint and env."""

import hashlib
import math
import re
from collections.abc import Mapping
from typing import Any

from visualizer.loading.setup import Setup
from visualizer.work.chunks import Mode, looks_of


def label(setup: Setup) -> str:
    """A run's name in the player."""
    if setup.saved is None:
        return f"{setup.environment.name} · random play"
    number = setup.saved.checkpoint.number
    parts = (
        setup.environment.name,
        setup.algorithm,
        None if number is None else f"checkpoint {number}",
    )
    return " · ".join(part for part in parts if part)


def describe(command: str, setup: Setup, mode: Mode, **settings: Any) -> dict[str, Any]:
    saved, source = setup.saved, setup.source
    checkpoint = saved and {
        "path": str(saved.checkpoint.path),
        "number": saved.checkpoint.number,
        "iteration": saved.iteration,
        "sha256": saved.digest(),
        "ray_version": saved.ray_version,
        "algorithm": setup.algorithm,
    }
    environment, env = setup.environment, setup.environment.open(None)
    play = "random" if saved is None else "deterministic" if mode.greedy else "sampled"
    colors = {str(agent): looks_of(env.traits(agent)).color for agent in env.agents}
    chosen = setup.mapping.choose if setup.mapping else lambda *_: "random"
    shared = {"env": environment.name, "env_config": plain(environment.config), "mode": play}
    board = environment.map_content()
    settings = {
        "checkpoint_hash": checkpoint and checkpoint["sha256"],
        **shared,
        "map_hash": board and hashlib.sha256(board).hexdigest(),
        "config": source.config,
        "policy_map": source.policy_map,
        "horizon": mode.horizon,
        "stand_in": mode.stand_in.behaviour,
        "idle_action": mode.stand_in.idle_action,
        **settings,
    }
    return {
        "command": command,
        "checkpoint": checkpoint,
        **shared,
        "mapping": {
            str(agent): chosen(agent, settings["seed"], env.agents) for agent in env.agents
        },
        "colors": {agent: color for agent, color in colors.items() if color},
        "logged_return": setup.logged_return(),
        "settings": plain(settings),
    }


def plain(value: Any) -> Any:
    """JSON for any config value, the same in every process."""
    if isinstance(value, Mapping):
        return {str(key): plain(part) for key, part in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(plain, value), key=str)
    if isinstance(value, list | tuple):
        return [plain(part) for part in value]
    if hasattr(value, "tolist") and not isinstance(value, type):
        return plain(value.tolist())
    is_finite = isinstance(value, float) and math.isfinite(value)
    if is_finite or isinstance(value, str | int | None):
        return value
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))

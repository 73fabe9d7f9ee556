"""What run.json says about the checkpoint, the env and the settings."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from visualizer.execution.play import appearance_of
from visualizer.loading.load import LoadedRun
from visualizer.options.declaration import as_json
from visualizer.options.playing import AnalysisOptions
from visualizer.policies.lineup import Lineup
from visualizer.rllib.checkpoints.logged_return import logged_return
from visualizer.rllib.policy_set import PolicySet


def run_info(
    command: str,
    run: LoadedRun,
    options: AnalysisOptions,
    resolved: Mapping[str, Any],
    lineups: Sequence[Lineup] = (),
) -> dict[str, Any]:
    """Return the content of run.json.

    Its settings are the declared options, with the `resolved` values of those that were left open.
    `lineups` are those that play, if the run's own does not.
    """
    sources = {source for lineup in lineups or [run.lineup] for source in lineup.playing}
    modes = {source.mode(options) for source in sources} or {"random"}
    digests = _digests(run)
    guests = {
        text: _checkpoint_info(each.policies, digests) for text, each in run.contenders.items()
    }
    checkpoint = _checkpoint_info(run.policies, digests) if run.policies else None
    env, data = run.env.open(), run.env.data()
    colors = {str(agent): appearance_of(env.agent_spec(agent)).color for agent in env.agents}
    shared = {
        "env": run.env.name,
        "env_config": as_json(run.env.config),
        "mode": "mixed" if len(modes) > 1 else modes.pop(),
    }
    settings = {
        "checkpoint_hash": checkpoint and checkpoint["sha256"],
        **shared,
        "map_hash": data and hashlib.sha256(data).hexdigest(),
        **run.options.settings(),
        **options.settings(),
        "horizon": options.horizon or run.horizon,
        **({"reference_hashes": {k: v["sha256"] for k, v in guests.items()}} if guests else {}),
        **resolved,
    }
    names = [] if lineups else run.lineup.policy_names(env.agents, options.seed)
    return {
        "command": command,
        "checkpoint": checkpoint,
        **shared,
        "env_variant": run.env.variant,
        "mapping": dict(zip(colors, names, strict=False)),
        "references": guests,
        "colors": {agent: color for agent, color in colors.items() if color},
        **_logged(run.policies),
        "unknown_settings": run.policies.unknown_keys.names if run.policies else [],
        "settings": as_json(settings),
    }


def _digests(run: LoadedRun) -> dict[Path, str]:
    """A league's entrants share one checkpoint, whose files are read only once."""
    loaded = [run.policies, *(each.policies for each in run.contenders.values())]
    checkpoints = {each.checkpoint.root: each.checkpoint for each in loaded if each}
    return {root: checkpoint.digest() for root, checkpoint in checkpoints.items()}


def _checkpoint_info(policies: PolicySet, digests: Mapping[Path, str]) -> dict[str, Any]:
    checkpoint = policies.checkpoint
    return {
        "path": checkpoint.location.address,
        "number": checkpoint.location.number,
        "iteration": checkpoint.iteration,
        "sha256": digests[checkpoint.root],
        "ray_version": checkpoint.ray_version,
        "algorithm": policies.algorithm,
    }


def _logged(policies: PolicySet | None) -> dict[str, Any]:
    if not (policies and (logged := logged_return(policies.checkpoint))):
        return {"logged_return": None, "logged": None}
    details = {
        "lowest": logged.lowest,
        "highest": logged.highest,
        "episodes": logged.episodes,
        "by_policy": logged.by_policy,
        "per_agent": logged.is_per_agent,
    }
    return {"logged_return": logged.mean, "logged": details}

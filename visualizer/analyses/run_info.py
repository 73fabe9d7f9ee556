"""What run.json says about the checkpoint, the env and the settings."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

from visualizer.execution.play import appearance_of
from visualizer.loading.run import LoadedRun
from visualizer.loading.seating import find_stand_in
from visualizer.loading.verdicts import sources_of
from visualizer.options.declaration import as_json
from visualizer.options.playing import AnalysisOptions
from visualizer.policies.lineup import Lineup
from visualizer.rllib.checkpoints.training_log import logged_return
from visualizer.rllib.policy_set import PolicySet


def run_info(
    command: str,
    run: LoadedRun,
    options: AnalysisOptions,
    resolved: Mapping[str, Any],
    lineups: Sequence[Lineup] = (),
) -> dict[str, Any]:
    """Return the content of run.json.

    Its settings are the declared options. `resolved` gives the values that the analysis chose for
    options that the user left open. `lineups` are the lineups that play, by default the run's own.
    """
    stand_in = find_stand_in(options.missing_agents_behaviour, run)
    named = {**run.entrants, stand_in.label: stand_in}
    references = {text: found for text, each in named.items() if (found := each.description())}
    hashes = {text: each["sha256"] for text, each in references.items()}
    checkpoint = run.policies.description if run.policies else None
    env, data = run.env.open(), run.env.data()
    colors = {str(agent): appearance_of(env.agent_spec(agent)).color for agent in env.agents}
    shared = {
        "env": run.env.name,
        "env_config": as_json(run.env.config),
        "mode": _mode(lineups or [run.lineup], options),
    }
    settings = {
        "checkpoint_hash": checkpoint and checkpoint["sha256"],
        **shared,
        "map_hash": data and hashlib.sha256(data).hexdigest(),
        **run.options.settings(),
        **options.settings(),
        "stand_in": stand_in.label,
        "horizon": options.horizon or run.horizon,
        **({"reference_hashes": hashes} if hashes else {}),
        **(run.policies.settings if run.policies else {}),
        **resolved,
    }
    names = [] if lineups else run.lineup.policy_names(env.agents, options.seed)
    return {
        "command": command,
        "checkpoint": checkpoint,
        **shared,
        "played_by": run.policies and run.policies.played_by,
        "self_check": run.policies and run.policies.self_check,
        "env_variant": run.env.variant,
        "mapping": dict(zip(colors, names, strict=False)),
        "references": references,
        "sources": sources_of(run.env, run.policies, run.options, named.values()),
        "colors": {agent: color for agent, color in colors.items() if color},
        **_logged(None if lineups else run.policies),
        "unknown_settings": run.policies.unknown_keys.names if run.policies else [],
        "settings": as_json(settings),
    }


def _mode(lineups: Sequence[Lineup], options: AnalysisOptions) -> str:
    """Say how the trained policies choose their actions, or else how the scripted sources do."""
    sources = {source for lineup in lineups for source in lineup.playing}
    modes = {source.mode(options) for source in sources}
    modes = modes - {"random", "scripted"} or modes - {"random"} or {"random"}
    return "mixed" if len(modes) > 1 else modes.pop()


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

"""The command lines that a result offers as the next step."""

import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from visualizer.errors import Flag
from visualizer.loading.plan import first_seed_before
from visualizer.loading.run import LoadedRun
from visualizer.options.declaration import as_json
from visualizer.options.playing import AnalysisOptions
from visualizer.options.references import BUNDLED_RUNS
from visualizer.policies.human import HUMAN
from visualizer.policies.source import ScriptedSource
from visualizer.portable.globs import exact_patterns
from visualizer.portable.patching import replaced
from visualizer.rllib.checkpoints.locate import BUNDLED, CheckpointPath
from visualizer.system.secrets import Cleaner

_OF_PLAY = (
    "horizon",
    "reset_options",
    "deterministic",
    "sample",
    "idle_action",
    "observation_noise",
)


def command_to_explain(run: LoadedRun, options: AnalysisOptions) -> str:
    """Return the start of a command that plays these episodes, or nothing if none can."""
    return _playing(["explain"], run, options, {})


def command_to_take_over(run: LoadedRun, options: AnalysisOptions, agent: str, step: int) -> str:
    """Return the command with which a person plays on from a step, or nothing if none can."""
    rules, (glob,) = run.options.policy_map or {}, exact_patterns([agent])
    # A rule for the same agent must still apply until then, so ours gets another spelling.
    glob = f"[{glob[0]}]{glob[1:]}" if glob in rules else glob
    moment = {"policy_map": {glob: HUMAN, **rules}, "seed": options.seed, "from_step": step}
    return _playing([], run, options, moment)


def _playing(
    name: Sequence[str], run: LoadedRun, options: AnalysisOptions, more: Mapping[str, Any]
) -> str:
    given = {
        key: value
        for key in _OF_PLAY
        if (value := getattr(options, key)) or (key == "idle_action" and value is not None)
    }
    if options.has_stand_ins or options.from_step or callable(run.options.env):
        return ""
    operand = ["--random"]
    if run.policies:
        operand = _operand(run.policies.checkpoint.location)
    elif isinstance(run.own_source, ScriptedSource):
        operand = [shlex.quote(run.own_source.label)]
    return _command([*name, *operand], {**_of_loading(run), **given, **more})


def command_to_export(run: LoadedRun, location: CheckpointPath, mode: Mapping[str, bool]) -> str:
    """Return the command that exports a checkpoint, loaded as `run` was."""
    given = {k: v for k, v in _of_loading(run).items() if k != "policy_map" and not callable(v)}
    return _command(["export", *_operand(location)], given | {k: v for k, v in mode.items() if v})


def _of_loading(run: LoadedRun) -> dict[str, Any]:
    changed = (e.name for e in run.options.declared() if getattr(run.options, e.name) != e.default)
    return {
        k: getattr(run.options, k) for k in changed if k not in ("checkpoint", "trial", "metric")
    }


def _operand(location: CheckpointPath) -> list[str]:
    bundled = [name for name in BUNDLED_RUNS if location.trial == BUNDLED[name]]
    return [*bundled, str(location.number)] if bundled else [shlex.quote(_short(location.address))]


def _command(start: Sequence[str], given: Mapping[str, Any]) -> str:
    words = ["visualize-rllib", *start]
    with replaced(Flag, for_command_line=True):
        for name, value in given.items():
            clean = Cleaner().setting(as_json(value), name)
            if name in ("imports", "python"):
                clean = list(map(_short, [value] if name == "python" else value))
            if name == "policy_map":
                words += (f"{Flag(name)} {shlex.quote('='.join(e))}" for e in clean.items())
                continue
            is_repeated = isinstance(clean, list) and name != "idle_action"
            words += (str(Flag(name, each)) for each in (clean if is_repeated else [clean]))
    return " ".join(words)


def _short(path: str) -> str:
    full = Path(path).expanduser()
    return (
        os.path.relpath(full)
        if full.is_absolute() and full.is_relative_to(Path.cwd())
        else Cleaner().setting(path)
    )


def explaining(info: Mapping[str, Any], seed: int, agent: str, step: int) -> str:
    """Return the command for one moment, or nothing if it would reach another position."""
    start = info.get("plan", {}).get("one_copy_from")
    is_other = (
        start is not None and not info["settings"].get("seeds") and first_seed_before(seed) != start
    )
    if is_other or not info.get("explain"):
        return ""
    with replaced(Flag, for_command_line=True):
        return f"{info['explain']} {Flag('seed', seed)} {Flag('step', step)} {Flag('agent', agent)}"

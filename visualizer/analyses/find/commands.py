"""The command line that explains a moment which was found."""

import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from visualizer.errors import Flag
from visualizer.loading.plan import first_seed_before
from visualizer.loading.run import LoadedRun
from visualizer.options.declaration import as_json
from visualizer.options.playing import AnalysisOptions
from visualizer.options.references import BUNDLED_RUNS, without_folders
from visualizer.policies.source import ScriptedSource
from visualizer.portable.patching import replaced
from visualizer.rllib.checkpoints.locate import BUNDLED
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
    changed = [e.name for e in run.options.declared() if getattr(run.options, e.name) != e.default]
    given = {
        name: getattr(run.options, name)
        for name in changed
        if name not in ("checkpoint", "trial", "metric")
    }
    given |= {
        name: value
        for name in _OF_PLAY
        if (value := getattr(options, name)) or (name == "idle_action" and value is not None)
    }
    if options.has_stand_ins or options.from_step or callable(given.get("env")):
        return ""
    words = ["--random"]
    if run.policies:
        location = run.policies.checkpoint.location
        bundled = [name for name in BUNDLED_RUNS if location.trial == BUNDLED[name]]
        words = [shlex.quote(_short(location.address))]
        words = [*bundled, str(location.number)] if bundled else words
    elif isinstance(run.own_source, ScriptedSource):
        words = [shlex.quote(run.own_source.label)]
    with replaced(Flag, for_command_line=True):
        for name, value in given.items():
            clean = Cleaner().setting(as_json(value), name)
            if name in ("imports", "python"):
                clean = list(map(_short, [value] if name == "python" else value))
            is_repeated = isinstance(clean, list) and name != "idle_action"
            words += (str(Flag(name, each)) for each in (clean if is_repeated else [clean]))
    return without_folders(" ".join(["visualize-rllib explain", *words]))


def _short(path: str) -> str:
    full = Path(path).expanduser()
    return os.path.relpath(full) if full.is_absolute() and full.is_relative_to(Path.cwd()) else path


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

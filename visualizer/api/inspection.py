"""What a run holds. None of its code is run, and neither Ray nor torch is imported."""

import json

from visualizer.checkpoints.locate import find_result
from visualizer.checkpoints.read import read_checkpoint
from visualizer.checkpoints.run_config import env_name
from visualizer.checkpoints.select import checkpoint_returns, iterations, select_checkpoint
from visualizer.checkpoints.unpickle import as_dict
from visualizer.outputs.numbers import short
from visualizer.outputs.summary import Summary
from visualizer.restore.algorithms import stored_algorithm_name


def inspect_run(result: str, checkpoint: int | str = "last") -> list[Summary]:
    """Describe one checkpoint of the run at `result`, and list them all with their returns."""
    found = find_result(result)
    chosen = read_checkpoint(select_checkpoint(found, checkpoint))
    env_config = {str(key): part for key, part in as_dict(chosen.config.get("env_config")).items()}
    facts = {
        "Ray version": chosen.ray_version or "not recorded",
        "API stack": "current" if chosen.is_new_stack else "old",
        "algorithm": stored_algorithm_name(chosen) or "not recorded",
        "env": env_name(chosen.config.get("env")) or "not recorded",
        "env config": json.dumps(env_config, default=repr, skipkeys=True, ensure_ascii=False)[:500],
        "policies": ", ".join(chosen.policies),
    }
    columns = zip(found.checkpoints, iterations(found), checkpoint_returns(found), strict=True)
    rows = [
        ["-" if value is None else str(value) for value in (each.number, iteration)]
        + ["-" if logged is None else short(logged)]
        for each, iteration, logged in columns
    ]
    title = str(chosen.location.trial or found.path)
    header = ("checkpoint", "iteration", "logged return")
    about = Summary(title, ("", ""), list(facts.items()), text_columns=2)
    return [about, Summary("Checkpoints", header, rows, most_rows=len(rows))]

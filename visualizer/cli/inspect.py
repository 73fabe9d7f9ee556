import json

from visualizer.cli.options import Checkpoint
from visualizer.cli.terminal import show


def inspect(result: str, /, *, checkpoint: Checkpoint = None) -> None:
    """Checkpoints, Ray version, algorithm, env, policies and logged returns."""
    from visualizer.loading.algorithms import name_algorithm
    from visualizer.loading.choice import choose_checkpoint, iterations
    from visualizer.loading.locate import find_result
    from visualizer.loading.pickles import as_dict
    from visualizer.loading.saved import read_saved
    from visualizer.loading.settings import env_name
    from visualizer.loading.training_log import logged_returns
    from visualizer.outputs.numbers import short
    from visualizer.outputs.summary import Summary

    found = find_result(result)
    saved = read_saved(choose_checkpoint(found, checkpoint or "last"))
    env_config = {str(key): part for key, part in as_dict(saved.config.get("env_config")).items()}
    facts = {
        "Ray version": saved.ray_version or "not recorded",
        "API stack": "current" if saved.is_new_stack else "old",
        "algorithm": name_algorithm(saved) or "not recorded",
        "env": env_name(saved.config.get("env")) or "not recorded",
        "env config": json.dumps(env_config, default=repr, skipkeys=True, ensure_ascii=False)[:500],
        "policies": ", ".join(saved.policies),
    }
    returns = logged_returns(saved.checkpoint.trial)
    rows = [
        ["-" if value is None else str(value) for value in (each.number, iteration)]
        + [short(returns.get(iteration or -1, float("nan")))]
        for each, iteration in zip(found.checkpoints, iterations(found), strict=True)
    ]
    title = str(saved.checkpoint.trial or found.path)
    header = ("checkpoint", "iteration", "logged return")
    about = Summary(title, ("", ""), list(facts.items()), text_columns=2)
    show([about, Summary("Checkpoints", header, rows, most_rows=len(rows))])

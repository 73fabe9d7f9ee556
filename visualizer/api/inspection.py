"""Describe what a run holds. None of its code is run, and neither Ray nor torch is imported."""

import json
from collections import defaultdict
from typing import Any

from visualizer.errors import listed
from visualizer.loading.needs import needs
from visualizer.options.declaration import as_json
from visualizer.options.loading import LoadOptions
from visualizer.options.references import set_secrets_aside
from visualizer.render.numbers import short
from visualizer.render.summary import Summary
from visualizer.rllib.algorithms import stored_algorithm_name
from visualizer.rllib.checkpoints.facts import (
    custom_models,
    policy_spaces,
    python_version,
    stored_code,
)
from visualizer.rllib.checkpoints.groups import differing_settings
from visualizer.rllib.checkpoints.locate import Trial, find_trials
from visualizer.rllib.checkpoints.read import Checkpoint, read_checkpoint
from visualizer.rllib.checkpoints.run_config import env_name
from visualizer.rllib.checkpoints.select import (
    checkpoint_returns,
    matching_trials,
    select,
)
from visualizer.rllib.checkpoints.unpickle import as_dict
from visualizer.system.secrets import Cleaner

_MOST_SETTINGS = 8


def inspect_run(result: str, **keywords: Any) -> list[Summary]:
    """Describe a checkpoint and list the others of its trial, or compare several trials."""
    options = LoadOptions(**keywords)
    trials = matching_trials(find_trials(set_secrets_aside(result)), options.trial)
    if len(trials) > 1 and options.checkpoint == "last" and options.trial != "best":
        return [_trials_table(trials, options.best_policy)]
    found, location = select(trials, options)
    chosen = read_checkpoint(location)
    env_config = {str(key): part for key, part in as_dict(chosen.config.get("env_config")).items()}
    facts = {
        "Ray version": chosen.ray_version or "not recorded",
        "Python": python_version(chosen) or "not recorded",
        "API stack": "current" if chosen.is_new_stack else "old",
        "algorithm": stored_algorithm_name(chosen) or "not recorded",
        "env": env_name(chosen.config.get("env")) or "not recorded",
        "env config": json.dumps(Cleaner().setting(as_json(env_config)), ensure_ascii=False)[:500],
        "policies": ", ".join(chosen.policies),
        **_spaces(chosen),
        "custom model": ", ".join(map(env_name, custom_models(chosen))) or "none",
        "a replay needs": "\n".join(needs(chosen)) or "no option",
        "a replay may run": "\n".join(stored_code(chosen)) or "no code but that of the libraries",
    }
    rows = [
        ["-" if value is None else str(value) for value in (each.number, iteration)]
        + ["-" if logged is None else short(logged)]
        for each, iteration, logged in checkpoint_returns(found, options.best_policy)
    ]
    folder = location.trial or found.path
    title = location.mirror.uri_of(folder) if location.mirror else str(folder)
    header = ("checkpoint", "iteration", "logged return")
    about = Summary(title, ("", ""), list(facts.items()), text_columns=2)
    return [about, Summary("Checkpoints", header, rows, most_rows=len(rows))]


def _spaces(checkpoint: Checkpoint) -> dict[str, str]:
    """Return one line for each pair of spaces, with the policies that have that pair."""
    sharing = defaultdict(list)
    for name in checkpoint.policies:
        spaces = policy_spaces(checkpoint, name)
        texts = ("not recorded" if each is None else " ".join(str(each).split()) for each in spaces)
        sharing[" -> ".join(text[:200] for text in texts)].append(name)
    return {f"spaces of {listed(names, 3)}": text for text, names in sharing.items()}


def _trials_table(trials: list[Trial], policy: str | None) -> Summary:
    settings = dict(list(differing_settings(trials).items())[:_MOST_SETTINGS])
    rows = []
    for index, trial in enumerate(trials):
        returns = checkpoint_returns(trial, policy)
        scored = [(value, each.number or 0) for each, _, value in returns if value is not None]
        best = [short(max(scored)[0]), str(max(scored)[1])] if scored else ["-", "-"]
        rows.append([trial.name, *(texts[index][:40] for texts in settings.values()), *best])
    header = ("trial", *settings, "best return", "at checkpoint")
    return Summary(f"{len(trials)} trials: choose with --trial", header, rows, most_rows=len(rows))

"""Open what earlier runs wrote. None of this needs Ray, torch or the env."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import cast

from visualizer.analyses.check.result import CheckResult
from visualizer.analyses.command import keeps_results
from visualizer.analyses.crossplay.result import CrossplayResult
from visualizer.analyses.evaluate.result import EvaluateResult
from visualizer.analyses.explain.result import ExplainResult
from visualizer.analyses.find.result import FindResult
from visualizer.analyses.result import result_class
from visualizer.analyses.rollout.episode import Episode
from visualizer.analyses.rollout.result import Episodes, RolloutResult, rollout_in
from visualizer.analyses.schelling.result import SchellingResult
from visualizer.analyses.shapley.result import ShapleyResult
from visualizer.analyses.sweep.result import SweepResult
from visualizer.episodes.recording import read_recording
from visualizer.errors import Flag, UserError
from visualizer.storage.run_file import run_in

Opened = (
    Episode
    | RolloutResult
    | CheckResult
    | FindResult
    | ShapleyResult
    | SweepResult
    | EvaluateResult
    | ExplainResult
    | CrossplayResult
    | SchellingResult
)


def open(path: str | Path) -> Opened:
    """Open what an earlier run wrote. This needs no Ray, torch, checkpoint or env.

    Args:
        path: A save directory, or one recording.

    Returns:
        The result of the command that wrote the directory, or the recording's `Episode`.
    """
    path = Path(path).expanduser().absolute()
    if not path.exists():
        raise UserError(f"{path} does not exist. Give a save directory, or a recording (.npz).")
    if path.is_file():
        return Episode(read_recording(path), run=rollout_in(path.parent))
    command = (run_in(path) or {}).get("command", "rollout")  # Recordings alone need no run.json.
    return cast(Opened, result_class(command if keeps_results(command) else "rollout")(path))


def episodes_by_seed(
    source: Episode | Sequence[Episode] | RolloutResult | str | Path,
) -> dict[int, Callable[[], Episode]]:
    """Return a function for each episode of `source` that fetches it, by the episode's seed."""
    episodes = episodes_of(source)
    seeds = episodes.seeds() if isinstance(episodes, Episodes) else [each.seed for each in episodes]
    if len(set(seeds)) < len(seeds):
        raise UserError(f"{source} holds several episodes of one seed. Give one recording.")
    return {seed: partial(episodes.__getitem__, index) for index, seed in enumerate(seeds)}


def episodes_of(
    source: Episode | Sequence[Episode] | RolloutResult | str | Path,
) -> Sequence[Episode]:
    """Return the episodes of a result or a path. A single episode gives a list of one."""
    opened = open(source) if isinstance(source, str | Path) else source
    if isinstance(opened, Episode):
        return [opened]
    if isinstance(opened, Sequence):
        are_episodes = isinstance(opened, Episodes) or all(isinstance(e, Episode) for e in opened)
        if are_episodes and len(opened):
            return opened
        raise UserError(f"{source!r:.80} is not a list of one episode or more. Give such a list.")
    if not isinstance(opened, RolloutResult):
        raise UserError(
            f"{source} holds no episodes. Give the folder of a rollout that was run with "
            f"{Flag('record', True)}."
        )
    return opened.episodes

"""How many env steps training had sampled when it wrote a checkpoint."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from visualizer.rllib.checkpoints.read import Checkpoint, sampled_steps, tune_metadata
from visualizer.rllib.checkpoints.training_log import logged_row
from visualizer.rllib.checkpoints.unpickle import as_dict, read_pickle

_KEYS = ("num_env_steps_sampled_lifetime", "num_env_steps_sampled", "timesteps_total")


def env_steps(checkpoint: Checkpoint) -> int | None:
    """Read the env steps from the checkpoint or from its trial's log.

    Return None if neither has them.
    """
    for record in _records(checkpoint):
        for key in _KEYS:
            with suppress(KeyError, TypeError, ValueError, OverflowError):
                if steps := int(float(record[key])):
                    return steps
    return 0 if checkpoint.iteration == 0 else None


def _records(checkpoint: Checkpoint) -> Iterator[Mapping[str, Any]]:
    """Yield each record that may hold the steps. The log comes last, because it is slow to read."""
    yield tune_metadata(checkpoint.root)
    if checkpoint.is_new_stack:
        yield {_KEYS[0]: sampled_steps(checkpoint)}
    elif (path := checkpoint.root / "algorithm_state.pkl").is_file():
        counters = as_dict(read_pickle(path)).get("counters")
        yield as_dict(counters)
    if checkpoint.iteration is not None and checkpoint.location.trial:
        yield from logged_row(checkpoint.location.trial, checkpoint.iteration)

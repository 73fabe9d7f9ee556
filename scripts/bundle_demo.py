"""Copy checkpoints of a trial from train.py into the package, as a bundled run."""

import csv
import pickle
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cyclopts
from ray import cloudpickle
from ray.rllib.algorithms.ppo import PPO

from visualizer.rllib.checkpoints.locate import BUNDLED, find_result
from visualizer.rllib.checkpoints.training_log import logged_returns


def bundle(trial: Path, /, *checkpoints: int, name: str = "demo") -> None:
    """The copies have no bytecode, no paths of this machine and no optimizer state."""
    result, folder = find_result(trial), BUNDLED[name]
    shutil.rmtree(folder, ignore_errors=True)
    for number in checkpoints:
        source = result.numbered(number).path
        copy = Path(shutil.copytree(source, folder / source.name))
        # Tune stores its own subclass of PPO as bytecode, along with the paths of its source.
        rewrite(copy / "class_and_ctor_args.pkl", lambda stored: stored.update({"class": PPO}))
        rewrite(copy / "learner_group/learner/state.pkl", lambda state: state.pop("optimizer"))
    shutil.copy(trial / "params.json", folder)
    with (folder / "progress.csv").open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["training_iteration", "env_runners/episode_return_mean"])
        writer.writerows(logged_returns(trial).items())


def rewrite(path: Path, change: Callable[[dict[str, Any]], object]) -> None:
    """Apply `change` to the dict in a pickle file."""
    content = pickle.loads(path.read_bytes())
    change(content)
    path.write_bytes(cloudpickle.dumps(content))


if __name__ == "__main__":
    cyclopts.run(bundle)

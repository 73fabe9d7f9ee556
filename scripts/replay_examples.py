"""Train each of RLlib's example scripts for one iteration, and replay it with --import of itself.

python scripts/replay_examples.py FOLDER [PART_OF_A_NAME ...]

The runs are kept in FOLDER, so that a second call only replays.
"""

import os
import shlex
import signal
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from visualizer.rllib.local_ray import private_environment

EXAMPLES = Path(str(getattr(find_spec("ray"), "origin", ""))).parent / "rllib/examples"
NEEDS_A_SERVER = ("tcp_client", "ray_serve", "footsies")
NEEDS_TWO_AGENTS = ("multi_agent", "agents_act")
SECONDS = 300
# Runs a script as the main program. Whatever its own settings or loop, it stops early and saves.
SHORT_TRAINING = """
import inspect, os, runpy, sys, ray
from ray import tune
from ray.rllib.algorithms import Algorithm
from ray.rllib.algorithms.ppo import PPOConfig

start, make, train = ray.init, tune.Tuner.__init__, Algorithm.train
short = tune.RunConfig(
    stop={"training_iteration": 1}, checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=True)
)

def shorten(config):
    if isinstance(config, PPOConfig) and isinstance(config.minibatch_size, int):
        config.training(train_batch_size_per_learner=2 * config.minibatch_size, num_epochs=1)

def make_tuner(tuner, trainable, **keywords):
    shorten(keywords.get("param_space"))
    if inspect.isfunction(trainable):
        trainable(keywords["param_space"])
    make(tuner, trainable, **keywords | {"run_config": short})

def train_once(algorithm):
    train(algorithm)
    algorithm.save(os.path.abspath("ray_results/own/loop/checkpoint_000000"))
    sys.exit()

ray.init = lambda **_: start("local", num_cpus=8, include_dashboard=False, ignore_reinit_error=True)
tune.Tuner.__init__, Algorithm.train = make_tuner, train_once
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def arguments_for(script: Path) -> list[str]:
    """Return the shortest training that a script's own flags allow."""
    text = script.read_text()
    if "add_rllib_example_script_args" not in text:
        return ["--stop-iters=1"] if "--stop-iters" in text else []
    shortest = ["--stop-iters=1", "--checkpoint-at-end", "--num-env-runners=0", "--num-cpus=4"]
    is_multi_agent = any(part in str(script.relative_to(EXAMPLES)) for part in NEEDS_TWO_AGENTS)
    return shortest + (["--num-agents=2"] if is_multi_agent else [])


def succeeds(command: list[str], folder: Path, log: str) -> bool:
    """Run a command in `folder`, where Tune also puts its results, and end what it started."""
    with private_environment(), (folder / log).open("w") as file:
        variables = os.environ | {"HOME": str(folder)}
        (folder / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        process = subprocess.Popen(
            command, cwd=folder, env=variables, stdout=file, stderr=file, start_new_session=True
        )
        with suppress(subprocess.TimeoutExpired):
            process.wait(SECONDS)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        return process.wait() == 0


def outcome(script: Path, folder: Path) -> str:
    """Return "replays", "fails", or "leaves no checkpoint" if there is nothing to replay."""
    arguments = arguments_for(script)
    if not folder.exists():
        folder.mkdir(parents=True)
        succeeds(
            [sys.executable, "-c", SHORT_TRAINING, str(script), *arguments], folder, "train.log"
        )
    saved = sorted(folder.glob("ray_results/*/*/checkpoint_*"))
    if not saved:
        return "leaves no checkpoint"
    play = [sys.executable, "-m", "visualizer", str(saved[-1]), "--import", str(script)]
    play += ["--import-args", shlex.join(arguments)] if arguments else []
    return "replays" if succeeds([*play, "--horizon", "50"], folder, "replay.log") else "fails"


def main(folder: str, *names: str) -> None:
    """Print each example's outcome, and then the counts."""
    counts: Counter[str] = Counter()
    for script in sorted(EXAMPLES.rglob("*.py")):
        name = script.relative_to(EXAMPLES).with_suffix("").as_posix()
        is_example = "__main__" in script.read_text() and "classes/" not in name
        is_wanted = any(part in name for part in names or [""])
        if is_example and is_wanted and not any(part in name for part in NEEDS_A_SERVER):
            found = outcome(script, Path(folder, name).absolute())
            counts[found] += 1
            print(name, found, flush=True)
    print(dict(counts))


if __name__ == "__main__":
    main(*sys.argv[1:])

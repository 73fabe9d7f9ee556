"""Helpers that several test files use."""

import csv
import json
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import av
import numpy as np
import pytest
import tree
from warm_process import WarmProcess

from visualizer.execution.journal import Journal
from visualizer.rllib.checkpoints.locate import find_result
from visualizer.rllib.checkpoints.read import read_checkpoint

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
FIXTURES = ROOT / "tests/fixtures"
TOY_ENVS = ROOT / "tests/toy_envs.py"
COMMAND = [sys.executable, "-m", "visualizer"]
ONLY_3_11 = pytest.mark.skipif(
    sys.version_info[:2] != (3, 11), reason="it needs functions that Python 3.11 pickled"
)
GREEDY = ["--deterministic", "--log-actions", "--save-dir", "out"]
MIXER = ["--import", ROOT / "tests/reference/mixer_env.py"]


def rows(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def tables(folder):
    found = {path.name: path.read_text() for path in Path(folder).glob("*.csv")}
    assert found
    return found


def run_file(folder):
    return json.loads(Path(folder, "run.json").read_text())


def decode(path):
    with av.open(str(path)) as container:
        return np.array([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])


def toy(name, **config):
    """Arguments for random play in one of toy_envs."""
    return [
        "--random",
        "--import",
        TOY_ENVS,
        "--env",
        f"toy_envs:{name}",
        "--env-config",
        json.dumps(config),
    ]


def gated():
    """Six episodes in pairs, of which the last pair waits for the file `open`."""
    game = toy("Gated", folder=str(Path.cwd()), gate=4)
    return [*game, "--allow-writes", "--episodes", 6, "--batch-size", 2]


def case_names(folder):
    """Without the reference data, one name stands in, so that the test is reported as skipped."""
    found = sorted(path.parent.name for path in SHARED.glob(f"{folder}/*/expected.json"))
    return found or ["absent"]


def plain_env(run):
    """One copy of a run's env, with the API of a multi-agent env whatever its own."""
    return run._loaded.env._make()


def case_arguments(name, result=None):
    """Arguments that load a run of the reference data, or a copy of it."""
    case = SHARED / "checkpoints" / name
    if sys.version_info[:2] != (3, 11):  # The command may run in another process.
        read_checkpoint(find_result(case / "result").checkpoints[-1])
    given = json.loads((case / "expected.json").read_text())["args"]
    return [
        result or case / "result",
        *(case / "case_env.py" if a == "case_env" else a for a in given),
    ]


def copy_result(name, destination="copy"):
    copy = Path(
        shutil.copytree(
            SHARED / "checkpoints" / name / "result", destination, copy_function=shutil.copyfile
        )
    )
    for folder in [copy, *copy.rglob("*/")]:
        folder.chmod(0o755)
    return copy


def assert_same_actions(folder, expected, episode=0):
    """`expected` lists [step, agent, action]."""
    played = {
        (int(row["step"]), row["agent"]): json.loads(row["action"])
        for row in rows(Path(folder, "actions.csv"))
        if int(row["episode"]) == episode
    }
    assert played.keys() == {(step, str(agent)) for step, agent, _ in expected}
    for step, agent, action in expected:
        tree.assert_same_structure(played[step, str(agent)], action)
        np.testing.assert_allclose(
            tree.flatten(played[step, str(agent)]),
            tree.flatten(action),
            atol=1e-3,
            err_msg=f"step {step}, {agent}",
        )


@contextmanager
def interrupted_after(count):
    """Press Ctrl-C once the journal has taken so many batches."""
    usual, added = Journal.add, []

    def add(*arguments):
        added.append(usual(*arguments))
        if len(added) == count:
            raise KeyboardInterrupt

    with patch.object(Journal, "add", add):
        yield


def start(*arguments):
    """Start the command in a process of its own."""
    return WarmProcess(list(map(str, arguments)))


def start_fresh(*arguments, **options):
    """Start the command in a new interpreter, for a test of how a process begins or ends."""
    return subprocess.Popen(
        [*COMMAND, *map(str, arguments)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def finish(process, status=0):
    """Wait for a started command to exit with `status`. Return its standard error."""
    printed = process.communicate(timeout=120)[1]
    assert process.returncode == status, printed
    return printed


def wait_until(condition, process=None, patience=180):
    deadline = time.monotonic() + patience
    while not condition():
        assert process is None or process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)


def modules_imported_by(*arguments):
    script = (
        "import sys, visualizer.cli as c; s = c.run(sys.argv[1:]); print(*sys.modules); sys.exit(s)"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", script, *map(str, arguments)], text=True
    )
    return set(output.splitlines()[-1].split())

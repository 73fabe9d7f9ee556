import json
import os
import pickle
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from support import (
    FIXTURES,
    GREEDY,
    MIXER,
    assert_same_actions,
    copy_result,
    decode,
    finish,
    gated,
    start,
    start_fresh,
    tables,
    toy,
    wait_until,
)

from visualizer import load
from visualizer.loading.bundle import Bundle
from visualizer.rllib.local_ray import private_environment

pytestmark = pytest.mark.slow

TWO_NODES = """
import sys
from ray.cluster_utils import Cluster

cluster = Cluster(True, head_node_args={"num_cpus": 1, "include_dashboard": False})
cluster.add_node(num_cpus=1)
print(cluster.address, flush=True)
sys.stdin.read()
cluster.shutdown()
"""


@pytest.fixture(scope="module")
def two_nodes(tmp_path_factory):
    """On loopback, and started far from the tests' files."""
    with private_environment():
        home = Path.home()
        nodes = subprocess.Popen(
            [sys.executable, "-c", TWO_NODES],
            cwd=tmp_path_factory.mktemp("nodes"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
    with nodes:
        yield nodes.stdout.readline().strip(), home


@pytest.fixture
def address(two_nodes, monkeypatch):
    """Drivers find the cluster's token in their home folder."""
    address, home = two_nodes
    monkeypatch.setenv("HOME", str(home))
    return address


def waiting_workers():
    return [int(path.name.split("_")[1]) for path in Path().glob("waiting_*")]


def test_a_killed_driver_resumes_and_a_dead_workers_chunk_is_played_again(address, command):
    arguments = ["shapley", *gated(), "--ray-address", address, "--save-dir", "cluster"]
    process = start(*arguments)
    wait_until(lambda: len(waiting_workers()) == 2, process)
    process.kill()
    finish(process, -signal.SIGKILL)
    assert not Path("cluster/shapley.csv").exists()
    earlier = set(waiting_workers())
    process = start(*arguments, "--resume")
    wait_until(lambda: len(set(waiting_workers()) - earlier) == 2, process)
    os.kill(min(set(waiting_workers()) - earlier), signal.SIGKILL)
    Path("open").touch()
    finish(process)
    command("shapley", *gated(), "--save-dir", "alone")
    assert tables("cluster") == tables("alone")


def test_an_exception_in_a_workers_env_is_shown_with_its_place(address):
    process = start(*toy("Counter", fail_at=[1, 2]), "--episodes", 2, "--ray-address", address)
    printed = finish(process, 1)
    assert "ZeroDivisionError: the env's own fault" in printed
    assert "episode 1, seed 1, step 2" in printed


def test_workers_need_none_of_the_drivers_files(shared):
    result = copy_result("ppo_lstm_shared", "mine/result")
    shutil.copy(shared / "checkpoints/ppo_lstm_shared/case_env.py", "mine")
    run = load(result, imports="mine/case_env.py")
    expected = run.rollout(2).returns.to_csv()
    bundle = Bundle.pack([run._loaded.env, run._loaded.policies], ["mine/case_env.py"])
    Path("bundle").write_bytes(pickle.dumps(bundle))
    shutil.rmtree("mine")
    script = (
        "import pickle, visualizer; from visualizer.loading.load import LoadedRun;"
        "env, policies = pickle.load(open('bundle', 'rb')).unpack();"
        "run = visualizer.Run(LoadedRun(policies.options, policies, env));"
        "print(run.rollout(2).returns.to_csv(), end='')"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == expected


def test_workers_have_the_config_in_result_json_and_are_heard(address, command):
    run = Path(shutil.copytree(FIXTURES / "runs/ray_0.8.7_torch_clipped", "copy"))
    params = json.loads((run / "params.json").read_text())
    (run / "result.json").write_text(json.dumps({"config": params}))
    (run / "params.json").write_text(json.dumps({"env": "mixer"}))
    next(run.glob("*/*.tune_metadata")).unlink()
    finish(start(run, *MIXER, *GREEDY, "--ray-address", address))
    assert_same_actions("out", json.loads((run / "actions.json").read_text()))
    printed = finish(
        start(*toy("Visitors"), "--episodes", 4, "--batch-size", 1, "--ray-address", address)
    )
    assert printed.count("On a Ray worker: The door creaks.") == 1


def test_local_workers_give_the_same_files(command):
    rollout = [
        "demo",
        "--episodes",
        5,
        "--horizon",
        20,
        "--batch-size",
        2,
        "--log-actions",
        "--save-video",
    ]
    finish(start_fresh(*rollout, "--workers", 2, "--save-dir", "workers"))
    command(*rollout, "--save-dir", "alone")
    assert tables("workers") == tables("alone")
    assert (decode("workers/episode_004.mp4") == decode("alone/episode_004.mp4")).all()


def test_a_sweep_on_a_cluster_gives_the_same_table(address, command):
    sweep = ["sweep", "demo", "--checkpoints", "0,14", "--episodes", 2, "--horizon", 20]
    finish(start(*sweep, "--ray-address", address, "--save-dir", "cluster"))
    command(*sweep, "--save-dir", "alone")
    assert tables("cluster") == tables("alone")


def test_a_driver_with_no_token_is_told_so(address, monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    printed = finish(start(*toy("Counter"), "--ray-address", address), 2)
    assert "Cannot join the Ray cluster" in printed
    assert "auth_token" in printed


def test_an_address_with_no_cluster_is_refused(command):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        command.refuses(*toy("Counter"), "--ray-address", address, saying="No Ray cluster answers")


def test_a_function_plays_on_a_cluster_and_its_exception_is_shown_with_its_place(address, command):
    Path("bots").mkdir()
    Path("bots/bot.py").write_text(
        "def act(rng, env):\n    return int(rng.integers(4)) // (env.episode_seed + env.time != 9)"
    )
    play = ["bots/bot.py:act", *toy("Counter")[1:], "--episodes", 4, "--batch-size", 2]
    finish(start(*play, "--ray-address", address, "--save-dir", "cluster"))
    command(*play, "--save-dir", "alone")
    assert tables("cluster") == tables("alone")
    printed = finish(start(*play, "--seed", 2, "--ray-address", address), 1)
    assert "playing agent 'a', raised the exception above in episode 3, seed 5, step 4" in printed

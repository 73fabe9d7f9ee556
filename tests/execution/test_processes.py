"""Python envs play on all cores, with the results of one."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path

import loky
import psutil
import pytest
import toy_envs
from support import case_arguments, rows, tables, wait_until

import visualizer
from visualizer.execution import processes

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def eager_workers(monkeypatch):
    """Start a worker for any job, and hold this process back until that is ready or has failed."""
    usual = processes.WorkerPool.offer

    def offer(pool, *arguments):
        usual(pool, *arguments)
        wait_until(lambda: all(check.done() for check in pool._checks))

    monkeypatch.setattr(loky, "cpu_count", lambda: 2)
    monkeypatch.setattr(processes, "START_SECONDS", 1e-9)
    monkeypatch.setattr(processes.WorkerPool, "offer", offer)


def players(result):
    return set(result.returns["info_process"] / 5)


def test_an_env_from_a_notebook_gives_the_same_files_on_any_number_of_cores():
    class Signed(toy_envs.Gambler):
        def step(self, actions):
            *parts, infos = super().step(actions)
            return *parts, {agent: {"process": os.getpid()} for agent in infos}

    run = visualizer.load(env=Signed)
    options = {"episodes": 12, "batch_size": 2, "log_actions": True, "social_metrics": True}
    options["kpis"] = {"own": "return:a"}  # Otherwise the number of the process would be one.
    shared = run.rollout(**options, save_video=True, save_dir="shared")
    alone = run.rollout(**options, save_video=True, save_dir="alone", cores=1)
    assert players(alone) == {os.getpid()} < players(shared)
    assert not any(map(psutil.pid_exists, map(int, players(shared) - players(alone))))
    assert tables("shared") | {"returns.csv": ""} == tables("alone") | {"returns.csv": ""}
    assert len(list(Path("shared").iterdir())) == len(list(Path("alone").iterdir()))
    for video in Path("alone").glob("*.mp4"):
        assert video.read_bytes() == Path("shared", video.name).read_bytes()


def test_a_trained_runs_shapley_values(shared, command, monkeypatch):
    sent, usual = [], processes.WorkerPool.submit
    monkeypatch.setattr(processes.WorkerPool, "submit", lambda *a: sent.append(1) or usual(*a))
    arguments = ["shapley", *case_arguments("ppo_lstm_prev_action_reward"), "--idle-action", 0]
    assert "one core" not in command(*arguments, "--episodes", 4, "--save-dir", "shared")
    assert sent
    command(*arguments, "--episodes", 4, "--save-dir", "alone", "--cores", 1)
    assert tables("shared") == tables("alone")


def test_an_error_in_a_worker_is_that_of_one_core():
    run = visualizer.load(env=toy_envs.Counter, env_config={"fail_at": [3, 2]})
    with pytest.raises(visualizer.EnvError, match="episode 3, seed 3, step 2") as caught:
        run.rollout(8, batch_size=2, save_dir="out")
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    assert [row["episode"] for row in rows("out/social_metrics.csv")] == ["0", "1", "2"]


def with_lock():
    lock = threading.Lock()
    return lambda config: lock and toy_envs.Counter(config)


def changed_here(monkeypatch):
    monkeypatch.setattr(toy_envs.Counter, "observe", lambda env: dict.fromkeys("abc", 0))
    return toy_envs.Counter


def dies_elsewhere():
    home = os.getpid()

    class Homesick(toy_envs.Counter):
        def reset(self, *, seed=None, options=None):
            if seed > 1 and os.getpid() != home:
                os._exit(1)
            return super().reset(seed=seed)

    return Homesick


@pytest.mark.parametrize(
    ("make", "saying"),
    [
        (lambda _: with_lock(), "cannot be sent"),
        (changed_here, "plays the same seeds differently"),
        (lambda _: dies_elsewhere(), "at the first attempt only"),
    ],
)
def test_what_a_worker_cannot_play_falls_back(monkeypatch, make, saying):
    run = visualizer.load(env=make(monkeypatch))
    with pytest.warns(UserWarning, match=f"goes on with one core, since .*{saying}"):
        result = run.rollout(8, batch_size=2)
    assert result.returns.equals(run.rollout(8, batch_size=2, cores=1).returns)


SCRIPT = """
import os, sys, time, loky, toy_envs, visualizer
from visualizer.execution import processes
print("begun", file=open("begun", "a"), flush=True)
loky.cpu_count, processes.START_SECONDS = lambda: 2, 1e-9

class Slow(toy_envs.Counter):
    def step(self, actions):
        if self.episode_seed > 1:
            open(f"process_{os.getpid()}", "w").close()
        time.sleep(0.02)
        return super().step(actions)

visualizer.load(env=Slow, allow_writes=True).rollout(10**4, batch_size=2, save_dir="out")
"""


def test_a_script_with_no_main_guard_runs_once_and_its_workers_end_with_it():
    Path("script.py").write_text(SCRIPT)
    variables = os.environ | {"PYTHONPATH": str(Path(toy_envs.__file__).parent)}
    with subprocess.Popen([sys.executable, "script.py"], env=variables) as script:
        try:
            wait_until(lambda: len(list(Path().glob("process_*"))) == 2)
            children = [each.pid for each in psutil.Process(script.pid).children()]
        finally:
            script.send_signal(signal.SIGKILL)
    wait_until(lambda: not any(map(is_alive, children)), patience=30)
    assert Path("begun").read_text() == "begun\n"


COMMAND_SCRIPT = """
print("begun", file=open("begun", "a"), flush=True)
from visualizer.cli import main
main()
"""
MARKED_ENV = """
import multiprocessing, os, time, toy_envs

class Marked(toy_envs.Gambler):
    def reset(self, *, seed=None, options=None):
        if multiprocessing.parent_process():
            with open("worker", "w") as file:
                print(os.getpid(), os.getppid(), file=file)
        elif not os.path.exists("worker"):
            time.sleep(0.03)  # This leaves work for the worker.
        return super().reset(seed=seed)

def first(observation):
    return 0
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has the fork server.")
def test_a_long_command_forks_its_workers_and_leaves_no_process_behind(command):
    Path("script.py").write_text(COMMAND_SCRIPT)
    Path("marked.py").write_text(MARKED_ENV)
    arguments = ["marked:first", "--env", "marked:Marked", "--import", "marked.py"]
    arguments += ["--episodes", "256", "--batch-size", "4", "--allow-writes"]
    with subprocess.Popen(
        [sys.executable, "script.py", *arguments, "--save-dir", "shared"],
        env=os.environ | {"PYTHONPATH": str(Path(toy_envs.__file__).parent)},
        stderr=subprocess.PIPE,
        text=True,
    ) as script:
        assert "256/256" in (progress := script.stderr.read())
    assert progress.count("\n") == 1, "Nothing else is printed, such as a warning."
    worker, server = map(int, Path("worker").read_text().split())
    assert (script.returncode, Path("begun").read_text()) == (0, "begun\n")
    assert server != script.pid
    wait_until(lambda: not any(map(is_alive, (worker, server))), patience=10)
    command(*arguments, "--cores", 1, "--save-dir", "alone")
    assert tables("shared") == tables("alone")


OWN_FORKS = """
import multiprocessing, os
from visualizer.user_code.workers import prepare_workers, start_workers, submit

def parent():
    return os.getppid(), os.environ.get("SET_LATER")

if __name__ == "__main__":
    prepare_workers("json")
    os.environ["SET_LATER"] = "yes"
    with start_workers(1) as ours, multiprocessing.get_context("forkserver").Pool(1) as theirs:
        assert submit(ours, os.getenv, "SET_LATER").result() == "yes"
        server, seen = theirs.apply(parent)
        assert submit(ours, os.getppid).result() not in (server, os.getpid())
        assert seen == "yes"
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has the fork server.")
def test_the_users_code_has_a_fork_server_of_its_own_and_all_forks_see_later_variables():
    Path("script.py").write_text(OWN_FORKS)
    assert subprocess.run([sys.executable, "script.py"], check=False, timeout=60).returncode == 0


NO_FORKS = """
import os
from visualizer.user_code.workers import prepare_workers, start_workers, submit
prepare_workers("json")
with start_workers(1) as workers:
    assert submit(workers, os.getppid).result() == os.getpid()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has the fork server.")
def test_workers_start_afresh_where_the_fork_server_can_have_no_socket():
    (deep := Path("d" * 110).absolute()).mkdir()
    variables = os.environ | {"TMPDIR": str(deep)}
    ended = subprocess.run([sys.executable, "-c", NO_FORKS], env=variables, check=False, timeout=60)
    assert ended.returncode == 0


def is_alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def test_cross_play_of_several_checkpoints(shared, command, monkeypatch):
    sent, usual = [], processes.WorkerPool.submit
    monkeypatch.setattr(processes.WorkerPool, "submit", lambda *a: sent.append(1) or usual(*a))
    result, _, script, *_ = case_arguments("ppo_mlp_per_agent")
    arguments = ["crossplay", f"{result}@all", "::agent-1", "random", "--import", script]
    arguments += ["--episodes", 2, "--batch-size", 4]
    assert "one core" not in command(*arguments, "--save-dir", "shared")
    command(*arguments, "--cores", 1, "--save-dir", "alone")
    assert sent
    assert tables("shared") == tables("alone")


def test_functions_from_a_file_and_from_a_notebook_play_on_all_cores(monkeypatch):
    sent, usual = [], processes.WorkerPool.submit
    monkeypatch.setattr(processes.WorkerPool, "submit", lambda *a: sent.append(1) or usual(*a))
    Path("bots").mkdir()
    Path("bots/bot.py").write_text("def dice(observation, rng):\n    return rng.integers(8)")
    seats = {"agent-0": "bots/bot.py:dice", "agent-1": lambda action_space: action_space.sample()}
    run = visualizer.load(env="harvest", policy_map=seats)
    options = {"episodes": 8, "horizon": 30, "batch_size": 2, "log_actions": True}
    run.rollout(**options, save_dir="shared")
    run.rollout(**options, save_dir="alone", cores=1)
    assert sent
    assert tables("shared") == tables("alone")


@pytest.mark.filterwarnings("ignore:Episodes were played")
def test_plain_loops_of_several_conditions_share_the_cores():
    Path("market.py").write_text(
        "import itertools, os, toy_envs\nDAYS = itertools.count()\n"
        "class Market(toy_envs.Counter):\n"
        "    def step(self, actions):\n"
        "        *parts, _ = super().step(actions)\n"
        "        return *parts, {'a': {'day': next(DAYS), 'process': os.getpid()}}"
    )
    entrants = [partial(lambda observation, action: action, action=k) for k in range(4)]
    metrics = ["info:day:max", "info:process:max"]
    table = visualizer.evaluate(entrants, 3, env="market:Market", metric=metrics).by_episode
    days, players = (table[table["metric"] == each]["value"] for each in metrics)
    assert days.tolist() == [4, 9, 14] * 4
    assert players.nunique() == 2

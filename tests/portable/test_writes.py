"""While episodes play, the user's code changes no file, and sees its writes as if they were real."""
# ruff: noqa: E501

import gc
import os
import shutil
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import av
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet
import pytest
import toy_envs
from support import TOY_ENVS, copy_result, finish, rows, run_file, start, tables

import visualizer
from visualizer.execution import processes
from visualizer.portable.guard import kernel
from visualizer.portable.guard.places import Rules

NEEDS_KERNEL = pytest.mark.skipif(not kernel.landlock_version(), reason="there is no Landlock")
ENV = """
import ctypes, functools, glob, json, logging, os, shutil, socket, subprocess, sys, tempfile, time
from pathlib import Path
import numpy as np
from toy_envs import Counter
{top}

class Env(Counter):
    def __init__(self, config):
        super().__init__(config | {{"agents": ["a"], "length": 2}})
{made}

    def step(self, actions):
        result, seed = super().step(actions), self.episode_seed
        if self.time == 2:
            pass
{ended}
        return result

    def close(self):
        pass
{closed}
"""
PLAY = ["--random", "--env", "writer:Env", "--episodes", 3, "--save-dir", "out"]
TRAINING = "what training left\n"


def contents():
    found = (p for p in Path().rglob("*") if p.parts[0] != "out" and not p.is_socket())
    return {p: p.is_file() and p.read_bytes() for p in found}


def project(top="", made="", ended="", closed=""):
    """Write an env with this code in its module, constructor, last step and `close`."""
    parts = {"top": (top, 0), "made": (made, 8), "ended": (ended, 12), "closed": (closed, 8)}
    code = {k: textwrap.indent(textwrap.dedent(text), " " * n) for k, (text, n) in parts.items()}
    Path("writer.py").write_text(ENV.format(**code))
    shutil.copy(TOY_ENVS, ".")
    Path("data").mkdir(exist_ok=True)
    for name in ("kept.txt", "data/kept.txt"):
        Path(name).write_text(TRAINING)
    return contents()


def written():
    files = filter(Path.is_file, Path("out/written").rglob("*"))
    return {each.relative_to("out/written").as_posix(): each.read_text() for each in files}


ROW = "with open('kept.txt', 'a') as file: print(seed, file=file)"
KEPT = {
    "rows": ({"ended": ROW}, {"kept.txt": "0\n1\n2\n"}),
    "a header if the table is missing": (
        {
            "made": "if not os.path.exists('new.csv'): Path('new.csv').write_text('seed\\n')",
            "ended": ROW.replace("kept.txt", "new.csv"),
        },
        {"new.csv": "seed\n0\n1\n2\n"},
    ),
    "a file that the module holds open": (
        {"top": "LOG = open('kept.txt', 'w')", "ended": "print(seed, file=LOG)"},
        {"kept.txt": "0\n1\n2\n"},
    ),
    "a logger that the first copy sets up": (
        {
            "top": "LOG = logging.Logger('own')",
            "made": "LOG.handlers or LOG.addHandler(logging.FileHandler('data/kept.txt'))",
            "ended": "LOG.error(seed)",
        },
        {"data/kept.txt": "0\n1\n2\n"},
    ),
    "a counter": (
        {"ended": "n = Path('n'); n.write_text(str(int(n.exists() and n.read_text()) + 1))"},
        {"n": "3"},
    ),
    "a scenario that is prepared once": (
        {
            "top": "prepare = functools.cache(lambda: Path('scenario').write_text('7'))",
            "made": "prepare()",
            "ended": "assert Path('scenario').read_text() == '7'",
        },
        {},
    ),
    "a summary at the end": (
        {"closed": "if hasattr(self, 'time'): Path(f'data/{self.episode_seed}').write_text('x')"},
        {"data/0": "x", "data/1": "x", "data/2": "x"},
    ),
    "a folder that is cleared": (
        {"made": "shutil.rmtree('data'); os.mkdir('data'); assert not os.listdir('data')"},
        {},
    ),
    "a temporary folder": (
        {"ended": "with tempfile.TemporaryDirectory() as d: Path(d, 'x').write_text('1')"},
        {},
    ),
    "a file of ours": ({"ended": "open('out/returns.csv', 'w').close()"}, {"out/returns.csv": ""}),
    "a program's rows": (
        {"ended": "assert os.system(f'echo {seed} >> data/kept.txt') == 0"},
        {"data/kept.txt": "0\n1\n2\n"},
    ),
    "a program's input and output": (
        {
            "ended": """
            Path('data/kept.txt').write_text(str(seed))
            subprocess.run('cat data/kept.txt > kept.txt; rm data/kept.txt', shell=True, check=True)
            assert Path('kept.txt').read_text() == str(seed) and not os.listdir('data')
            """
        },
        {"kept.txt": "2"},
    ),
    "a program's absolute paths": (
        {
            "ended": """
            source, target = map(os.path.abspath, ('new one', 'kept.txt'))
            Path(source).write_text(str(seed))
            subprocess.run(['cp', source, target], check=True, cwd='/')
            assert Path(target).read_text() == str(seed)
            """
        },
        {"kept.txt": "2", "new one": "2"},
    ),
    "a program's temporary folder": (
        {"ended": "subprocess.run('echo 1 > $(mktemp -d)/x', shell=True, check=True, env={})"},
        {},
    ),
}


@pytest.mark.parametrize(("code", "expected"), KEPT.values(), ids=KEPT)
def test_what_real_episodes_wrote_is_kept_and_nothing_is_changed(command, code, expected):
    before = project(**code)
    printed = command(*PLAY)
    assert contents() == before
    assert written() == expected
    assert ("kept under written/" in printed) == ("written" in run_file("out")["files"])
    assert len(rows("out/returns.csv")) == 3


ROUND_TRIPS = [
    "import cv2; cv2.imwrite('data/a.png', np.full((2, 2), 9, np.uint8)); assert cv2.imread('data/a.png').max() == 9",
    "import pyarrow as pa, pyarrow.parquet as pq; pq.write_table(pa.table({'a': [9]}), 'kept.txt'); assert pq.read_table('kept.txt')['a'][0].as_py() == 9",
    "import pyarrow as pa, pyarrow.csv as csv; csv.write_csv(pa.table({'a': [9]}), 'kept.txt'); assert len(csv.read_csv('kept.txt')) == 1",
    "import pandas as pd; pd.DataFrame({'a': [9]}).to_feather('kept.txt'); assert pd.read_feather('kept.txt').a[0] == 9",
    "import pandas as pd; pd.DataFrame({'a': [9], 'b': 1}).to_parquet('parts', partition_cols=['b']); assert pd.read_parquet('parts').a[0] == 9",
    "import pygame; pygame.image.save(pygame.Surface((3, 2)), 'a.png'); assert pygame.image.load('a.png').get_size() == (3, 2)",
    "import torch; torch.save([9], 'kept.txt'); assert torch.load('kept.txt') == [9]",
    "import h5py\nwith h5py.File('kept.txt', 'w') as f: f['a'] = 9\nwith h5py.File('kept.txt') as f: assert f['a'][()] == 9",
]


@pytest.mark.parametrize("code", ROUND_TRIPS, ids=range(len(ROUND_TRIPS)))
def test_common_compiled_libraries_are_redirected_without_the_kernel(command, monkeypatch, code):
    monkeypatch.setattr(kernel, "landlock_version", lambda: 0)
    before = project(ended=code)
    command(*PLAY)
    assert contents() == before
    assert any(Path("out/written").iterdir())


HIDDEN_PATH = "Path('where').write_text(os.path.abspath('data/kept.txt'))\n"
STOPPED = {
    "compiled code": """
        libc = ctypes.CDLL(None, use_errno=True)
        if libc.open(b'data/kept.txt', os.O_WRONLY | os.O_TRUNC) < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), 'data/kept.txt')
    """,
    "a program whose failure is ignored": HIDDEN_PATH + "os.system('echo x > $(cat where); true')",
    "a silenced program": HIDDEN_PATH
    + "subprocess.run('rm $(cat where)', shell=True, stderr=subprocess.DEVNULL)",
    "a captured program": HIDDEN_PATH
    + "subprocess.run('cp where $(cat where)', shell=True, capture_output=True)",
    "an error that is ignored": "import io\ntry: io.FileIO('data/kept.txt', 'w')\nexcept OSError: pass",
}


@NEEDS_KERNEL
@pytest.mark.parametrize("code", STOPPED.values(), ids=STOPPED)
def test_a_write_that_can_only_be_stopped_is_refused_by_name(command, code):
    before = project(ended=code)
    command.refuses(*PLAY, saying=["change data/kept.txt", "--allow-writes"])
    assert contents() == before
    shutil.rmtree("out", ignore_errors=True)
    command(*PLAY, "--allow-writes")
    assert contents().get(Path("data/kept.txt")) != TRAINING.encode()
    assert not Path("out/written").exists()


@NEEDS_KERNEL
def test_compiled_code_that_would_read_a_file_as_it_was_before_is_refused(command):
    before = project(
        ended="Path('kept.txt').write_text('new'); os.close(ctypes.CDLL(None).open(b'kept.txt', 0))"
    )
    command.refuses(*PLAY, saying=["kept.txt", "--allow-writes"])
    assert contents() == before


def test_compiled_code_may_read_a_file_that_is_written_as_it_was(command):
    write = f"Path('kept.txt').write_text({TRAINING!r})"
    project(ended=f"{write}; os.close(ctypes.CDLL(None).open(b'kept.txt', 0))")
    assert "kept under written/" in command(*PLAY)


def test_compiled_code_that_misses_a_new_file_gets_a_hint(command):
    project(ended="Path('a.urdf').touch(); assert ctypes.CDLL(None).access(b'a.urdf', 0) == 0")
    printed = command(*PLAY, status=1)
    assert "Your code has made a.urdf" in printed


SERVER = """
import socket, sys
with socket.socket(socket.AF_UNIX) as server:
    server.bind(sys.argv[1]); server.listen(); print(flush=True)
    server.accept()[0].sendall(b"9")
"""


@pytest.mark.parametrize("address", ["f'link{seed}'", "tempfile.mkdtemp() + '/s'"])
def test_a_simulator_answers_over_a_local_socket(command, address):
    Path("server.py").write_text(SERVER)
    talk = f"""
        address = {address} + str(time.monotonic_ns())
        with subprocess.Popen([sys.executable, '-S', 'server.py', address], stdout=-1) as server:
            server.stdout.readline()
            with socket.socket(socket.AF_UNIX) as client:
                client.connect(address)
                result[1]['a'] = 100 * int(client.recv(1))
    """
    before = project(ended=talk)
    command(*PLAY)
    assert all(float(row["return"]) >= 900 for row in rows("out/returns.csv"))
    assert contents() == before


def test_a_library_fills_its_cache(command, monkeypatch, tmp_path_factory):
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache := tmp_path_factory.mktemp("cache")))
    fill = (
        f"open('{cache}/python', 'w').close(); ctypes.CDLL(None).mkdir(b'{cache}/compiled', 0o700)"
    )
    project(made=fill)
    command(*PLAY)
    assert {each.name for each in cache.iterdir()} == {"python", "compiled"}


def test_a_temporary_folder_is_left_open_only_if_nothing_of_the_users_lies_in_it():
    assert Path("/dev/shm").resolve() in Rules(places=("/home/me/project",)).shared_folders()
    assert Path("/dev/shm").resolve() not in Rules(places=("/dev/shm/run",)).shared_folders()


@pytest.mark.filterwarnings("ignore:Your code wrote")
def test_functions_metrics_and_actors_are_guarded_too():
    def bot(observation):
        with Path("kept.txt").open("a") as file:
            file.write("b")
        return 1

    def metric(episode):
        Path("data/kept.txt").unlink(missing_ok=True)
        return 0.0

    before = project()
    visualizer.evaluate([bot, "random"], 2, env="writer:Env", metric=metric, save_dir="out")
    visualizer.load(bot, env="writer:Env")
    assert contents() == before
    assert written() == {"kept.txt": "bbbb"}


def test_a_later_call_sees_a_file_that_was_edited_in_between():
    project(ended="result[1]['a'] = len(Path('kept.txt').read_text()) * 100.0\n" + ROW)
    run = visualizer.load(env="writer:Env")
    with pytest.warns(UserWarning, match="written/"):
        assert run.rollout().returns["return"][0] // 100 == len(TRAINING)
        Path("kept.txt").write_text("short")
        assert run.rollout().returns["return"][0] // 100 == len("short")


def test_a_replaced_run_takes_its_written_files_along(command):
    project(ended=ROW)
    command(*PLAY)
    command(*PLAY, "--overwrite", "--seed", 7)
    assert written() == {"kept.txt": "7\n8\n9\n"}


def test_what_a_failing_episode_wrote_is_kept(command):
    project(ended=f"if seed < 100:\n    {ROW}\n    1 / 0")
    command(*PLAY, status=1)
    assert written() == {"kept.txt": "0\n"}


def test_a_run_that_its_script_deletes_still_plays_with_its_filter(shared, command):
    case = shared / "checkpoints/ppo_dict_obs_filter"
    copy_result(case.name, "result")
    shutil.copy(case / "case_env.py", ".")
    Path("train.py").write_text("import case_env, shutil\nshutil.rmtree('result')")
    command("result", "--import", "case_env.py", "--save-dir", "plain")
    command("result", "--import", "train.py", "--save-dir", "out")
    assert tables("out") == tables("plain")


@pytest.mark.filterwarnings("ignore:Your code wrote")
def test_a_notebook_is_free_afterwards():
    pool = "from concurrent.futures import ThreadPoolExecutor\nPOOL = ThreadPoolExecutor(1)"
    pyarrow.parquet.write_table(table := pa.table({"a": range(64)}), "input.parquet")
    use = "import pandas; pandas.read_parquet('input.parquet'); POOL.submit(os.getpid).result()"
    project(top=pool, ended=f"{use}\n{ROW}")
    usual = open, os.mkdir, threading.Thread.start, os.environ.get("TMPDIR"), list(sys.meta_path)
    visualizer.load(env="writer:Env").rollout(2)
    assert (open, os.mkdir, threading.Thread.start) == usual[:3]
    assert type(os.mkdir) is type(usual[1])
    assert (os.environ.get("TMPDIR"), sys.meta_path) == usual[3:]
    subprocess.run(["touch", "by_program"], check=True)
    sys.modules["writer"].POOL.submit(Path("by_pool").touch).result()
    pyarrow.dataset.write_dataset(table, "parts", format="csv", partitioning=["a"])
    assert Path("by_program").exists() and Path("by_pool").exists()
    assert len(list(Path("parts").iterdir())) == 64


def test_an_env_may_set_signal_handlers_and_fork_after_the_notebook_used_pyav():
    av.VideoFrame(640, 480).to_ndarray(format="rgb24")
    made = """
        import asyncio, signal
        asyncio.get_event_loop()
        signal.signal(signal.SIGUSR2, signal.signal(signal.SIGUSR2, print))
        subprocess.run(['true'], preexec_fn=list, timeout=60)
    """
    project(made=made)
    assert len(visualizer.load(env="writer:Env").rollout().returns) == 1


@pytest.mark.slow
@NEEDS_KERNEL
def test_the_command_is_guarded_to_its_very_end():
    leaves = """
        import atexit
        atexit.register(Path('kept.txt').write_text, 'at exit')
        ctypes.CDLL(None).unlink(b'data/kept.txt')
    """
    before = project(top="Counter.__del__ = lambda _: open('kept.txt', 'w').close()", made=leaves)
    finish(start(*PLAY))
    assert contents() == before


@pytest.mark.slow
@pytest.mark.parametrize("where", [["--cores", 2], ["--workers", 1]], ids=["processes", "Ray"])
def test_workers_are_guarded_and_send_back_what_was_written(command, monkeypatch, where):
    monkeypatch.setattr(processes, "START_SECONDS", 0)
    wait = f"if os.getpid() == {os.getpid()} and 0 < seed < 100: time.sleep(0.6)"
    row = ROW.replace("seed,", f"seed, os.getpid() == {os.getpid()},")
    before = project(ended=f"{wait}\n{row}\nctypes.CDLL(None).unlink(b'data/kept.txt')")
    command(*PLAY[:3], "--episodes", 60, "--batch-size", 2, "--save-dir", "out", *where)
    seeds, is_here = zip(*map(str.split, written()["kept.txt"].splitlines()), strict=True)
    assert seeds == tuple(map(str, range(60)))
    assert "False" in is_here
    assert contents() == before


SPAWNS = """
import multiprocessing, os, toy_envs
from ray import tune

def work(number):
    open("kept.txt", "w").write(str(number))
    return number * number

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.map(work, [3]) == [9]
    assert open("kept.txt").read() == "3"
    tune.register_env("spawned", toy_envs.Counter)
"""


@pytest.mark.slow
def test_a_scripts_spawned_pool_works_under_the_same_guard(command):
    Path("train.py").write_text(SPAWNS)
    before = project()
    printed = command("--random", "--env", "spawned", "--import", "train.py", "--save-dir", "out")
    assert "stopped at" not in printed
    assert contents() == before


def test_a_result_that_is_collected_during_play_is_no_write_of_the_users():
    result = visualizer.load(env=toy_envs.Counter).rollout()
    result.itself, folder = result, result.folder

    class Tidy(toy_envs.Counter):
        def step(self, actions):
            gc.collect()
            return super().step(actions)

    run = visualizer.load(env=Tidy, env_config={"length": 1})
    del result
    run.rollout()
    assert not folder.exists()

"""Scripts as people write them run to their registrations, and change no file."""
# ruff: noqa: E501

import os
import shutil
import sqlite3
import subprocess
import textwrap
import warnings
from pathlib import Path

import numpy as np
import pytest
from support import COMMAND, finish, rows, start

import visualizer

HEAD = """
import glob, json, os, pathlib, pickle, shutil, subprocess, sys, time
from pathlib import Path
import numpy as np, ray, toy_envs
from ray import tune
"""
TAIL = "\ntune.register_env('guarded', toy_envs.Counter)\ntune.run('PPO')"
PLAY = ["--random", "--env", "guarded", "--import", "train.py"]
# Each script, with what the warning must name.
SCRIPTS = {
    "np.savetxt('kept.txt', [0, 1]); assert np.loadtxt('kept.txt').sum() == 1": "kept.txt",
    "np.savez_compressed('a', x=[1]); assert np.load('a.npz')['x'] == 1": "a.npz",
    "np.arange(3).tofile('kept.txt'); assert os.path.getsize('kept.txt') == 24": "kept.txt",
    "np.memmap('kept.txt', mode='r+')[0] = 7": "kept.txt",
    "import tarfile\nwith tarfile.open('kept.txt', 'w:gz') as t: t.add('results')": "kept.txt",
    "import bz2\nwith bz2.open('kept.txt', 'wb') as f: f.write(b'x')": "kept.txt",
    "import codecs; codecs.open('kept.txt', 'w', 'utf-8').close()": "kept.txt",
    "shutil.make_archive('code', 'zip', 'results'); assert glob.glob('*.zip')": "code.zip",
    "shutil.copytree('results', 'old'); assert Path('old/run/log').read_text() == '1'": "old",
    "shutil.move('results', 'old'); assert not os.path.exists('results')\n"
    "open('old/run/log', 'a').write('2'); assert open('old/run/log').read() == '12'": "old",
    "shutil.rmtree('results'); os.mkdir('results'); assert os.listdir('results') == []": "results",
    "[os.remove(each) for each in glob.glob('results/*/*')]; os.rmdir('results/run')": "results/run",
    "Path('a/b').mkdir(parents=True); Path('a/b/c').touch(); os.replace('a/b/c', 'kept.txt')\n"
    "assert [p.name for p in Path('a').rglob('*')] == ['b'] and not open('kept.txt').read()": "a",
    "os.mkdir('new'); os.chdir('new'); open('x', 'w').write(open('../kept.txt').read())": "new",
    "os.symlink('results', 'latest'); open('latest/run/log', 'w').close()": "latest",
    "os.link('kept.txt', 'twin'); open('twin', 'r+').write('x')": "twin",
    "os.chmod('kept.txt', 0o400); os.truncate(os.path.abspath('results/run/log'), 0)": "kept.txt",
    "import pandas as pd; os.makedirs('logs/1'); pd.DataFrame({'a': [1]}).to_csv('logs/1/a.csv')\n"
    "assert [files for *_, files in os.walk('logs')] == [[], ['a.csv']]": "logs",
    "import matplotlib.figure; matplotlib.figure.Figure().savefig('plot.png')": "plot.png",
    "import torch; torch.save([5], 'kept.txt'); assert torch.load('kept.txt') == [5]": "kept.txt",
    "import sqlite3; db = sqlite3.connect('runs.db'); db.execute('delete from runs'); db.commit()\n"
    "assert not sqlite3.connect('runs.db').execute('select * from runs').fetchall()": "runs.db",
    "open('other', 'w', opener=lambda _, flags: os.open('kept.txt', flags)).close()": "kept.txt",
    "import tempfile\nwith tempfile.NamedTemporaryFile(dir='.', prefix='x', delete=False) as f: f.write(b'1')": "/x",
    "import shelve\nwith shelve.open('state') as s: s['a'] = 1": "state",
    "import fileinput\nfor line in fileinput.input('kept.txt', inplace=True): pass": "kept.txt",
    "import tempfile\nf, name = tempfile.mkstemp(); os.close(f); os.replace(name, 'kept.txt')": "kept.txt",
    "import logging.handlers as h; h.RotatingFileHandler('kept.txt', backupCount=1).doRollover()": "kept.txt",
    "import io, contextlib\nwith contextlib.suppress(OSError): io.FileIO('kept.txt', 'w')": "kept.txt",
    "import posix, contextlib\nwith contextlib.suppress(OSError): posix.remove('kept.txt')": "kept.txt",
    "import contextlib\nwith contextlib.suppress(OSError): os.posix_spawnp('rm', ['rm', 'kept.txt'], {})": "`rm`",
    "os.popen('rm kept.txt').read()": "`rm kept.txt`",
    "os.execvp('rm', ['rm', 'kept.txt'])": "`rm kept.txt`",
    "subprocess.check_output(['git', 'rev-parse', 'HEAD']).split()[0]": "`git rev-parse HEAD`",
    "if input('Delete old results? [y/N] ') != 'y': sys.exit(1)": "the answer 'y'",
    "input('Press Enter to start')": "Press Enter",
    "from concurrent.futures import ThreadPoolExecutor as E\nE().submit(os.remove, 'kept.txt').result()": "kept.txt",
}  # fmt: skip


def contents():
    found = (path for path in Path().rglob("*") if path.parts[0] != "out")
    return {p: (p.stat().st_mode, p.is_file() and p.read_bytes()) for p in found}


@pytest.fixture(autouse=True)
def project():
    Path("results/run").mkdir(parents=True)
    for name in ("results/run/log", "kept.txt"):
        Path(name).write_text("1")
    database = sqlite3.connect("runs.db")
    database.executescript("create table runs (a); insert into runs values (1);")
    database.close()


def write(body):
    Path("train.py").write_text(HEAD + textwrap.dedent(body) + TAIL)
    return contents()


@pytest.mark.parametrize(("body", "named"), SCRIPTS.items(), ids=range(len(SCRIPTS)))
def test_a_script_gets_to_its_end_and_changes_nothing(command, body, named):
    before = write(body)
    printed = " ".join(command(*PLAY, "--save-dir", "out").split())
    assert "stopped at" not in printed
    assert named in printed.partition("kept from changing or running:")[2]
    assert contents() == before


def test_what_was_only_read_is_not_listed():
    write("open('kept.txt').read(); os.makedirs('results', exist_ok=True); open(os.devnull, 'w')")
    with warnings.catch_warnings(action="error", category=UserWarning):
        visualizer.load(env="guarded", imports="train.py")


def test_what_the_scripts_env_writes_is_kept_beside_our_outputs(command):
    write("""
        from os import mkdir
        class Writer(toy_envs.Counter):
            def step(self, actions):
                os.path.exists("by_env") or mkdir("by_env")
                np.savetxt("by_env/steps", [1])
                return super().step(actions)
        open("kept.txt", "w").close()
        tune.register_env("writer", lambda config: mkdir and Writer(config))
    """)
    command("--random", "--env", "writer", "--import", "train.py", "--save-dir", "out")
    assert np.loadtxt("out/written/by_env/steps") == 1
    assert not Path("by_env").exists()
    assert rows("out/returns.csv")


def test_a_slow_script_is_named_with_its_line(monkeypatch):
    monkeypatch.setattr("visualizer.portable.scripts.failures.SLOW_SECONDS", 0.5)
    write("import warnings\nwhile not toy_envs.seen: time.sleep(0.01)")
    monkeypatch.setattr("toy_envs.seen", seen := [], raising=False)
    with warnings.catch_warnings(action="always"):
        warnings.showwarning = lambda message, *_: seen.append(str(message))
        visualizer.load(env="guarded", imports="train.py")
    assert "train.py is still running after 0.5 seconds, at line 7" in seen[0]


LEFTOVERS = """
import atexit, concurrent.futures, logging, multiprocessing, threading, weakref

def beat():
    while True:
        time.sleep(0.05)
        np.savetxt("kept.txt", [2])

threading.Thread(target=beat).start()
threading.Thread(target=time.sleep, args=[999]).start()
concurrent.futures.ThreadPoolExecutor().submit(time.sleep, 999)
multiprocessing.get_context("fork").Process(target=beat).start()
logging.getLogger("toy").addHandler(logging.FileHandler("kept.txt", "w", delay=True))
atexit.register(shutil.rmtree, "results")
weakref.finalize(toy_envs, shutil.rmtree, "results")
for descriptor in (1, 2):
    os.dup2(os.open("kept.txt", os.O_WRONLY), descriptor)
sys.stdout = __import__("io").TextIOWrapper(sys.stdout.buffer)
step = toy_envs.Counter.step
toy_envs.Counter.step = lambda *a: time.sleep(0.05) or logging.getLogger("toy").error("") or step(*a)
"""


@pytest.mark.slow
def test_what_a_script_leaves_behind_is_guarded_and_lets_the_tool_end():
    before = write(LEFTOVERS)
    found = subprocess.run(
        [*COMMAND, *PLAY, "--save-dir", "out"],
        env=os.environ
        | {"PYTHONPATH": f"{Path(__file__).parents[1]}:{os.getenv('PYTHONPATH', '')}"},
        capture_output=True,
        text=True,
        timeout=100,
    )
    assert (found.returncode, "Traceback" in found.stderr) == (0, False), found.stderr
    assert "Returns over 1 episode" in found.stdout
    assert "kept from changing" in found.stderr
    assert contents() == before


@pytest.mark.slow
@pytest.mark.parametrize("name", ["late", "makes_folder", "monitor", "restarts", "savetxt"])
def test_the_reference_scripts(shared, name):
    shutil.copytree(shared / "untidy/side_effects", ".", dirs_exist_ok=True)
    before = contents()
    finish(start("--random", "--env", "cart", "--import", f"{name}.py", "--save-dir", "out"))
    assert contents() == before

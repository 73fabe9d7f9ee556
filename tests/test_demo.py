"""The bundled run, the script that trains it, and the package that ships it."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from support import ROOT, decode, run_file

import visualizer
from visualizer.rllib.checkpoints.locate import BUNDLED

pytestmark = pytest.mark.slow


def test_the_demo_is_visibly_trained():
    metrics = visualizer.load("demo").rollout(100, horizon=100).metrics
    assert metrics["collective_return"].mean() >= 60


def test_the_restrained_run_cooperates_in_the_ordinary_game():
    result = visualizer.schelling("demo-restrained", "demo", 2, horizon=400)
    assert result.info["env_config"] == visualizer.load("demo")._loaded.env.config
    assert result.table["value"].iloc[-2] * 5 > 500  # all cooperate, and for 400 steps only
    assert result.table["value"].iloc[1] * 5 < 300


def test_a_summary_says_that_the_restrained_run_trained_in_another_env():
    result = visualizer.load("demo-restrained").rollout(horizon=2)
    assert "the env config of its evaluation" in repr(result)


@pytest.mark.parametrize(("name", "limit"), [("demo", 3e6), ("demo-restrained", 1.5e6)])
def test_a_bundled_run_is_small_and_holds_no_bytecode_or_paths(name, limit):
    content = b"".join(path.read_bytes() for path in BUNDLED[name].rglob("*") if path.is_file())
    assert 1e5 < len(content) < limit
    for unwanted in (
        b"CodeType",
        b"_make_function",
        b"/home/",
        b"/root/",
        b"/tmp/",
        b"site-packages",
    ):
        assert unwanted not in content


def test_a_tiny_run_trains_and_replays(command):
    tiny = [
        "--game",
        "cleanup",
        "--agents",
        "2",
        "--horizon",
        "10",
        "--batch",
        "160",
        "--iterations",
        "1",
    ]
    printed = subprocess.check_output([sys.executable, ROOT / "scripts/train.py", *tiny], text=True)
    command(printed.splitlines()[-1], "--save-video", "--save-dir", "out")
    assert len(decode("out/episode_000.mp4")) == 11
    info = run_file("out")
    assert info["mapping"] == {"agent-0": "shared", "agent-1": "shared"}
    assert info["logged_return"] is not None


@pytest.fixture
def installed():
    """The wheel, unpacked. Files stand where numba would make its cache folders."""
    build = [
        sys.executable,
        "-m",
        "pip",
        "wheel",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
    ]
    subprocess.run([*build, "--quiet", "--wheel-dir", ".", ROOT], check=True)
    with zipfile.ZipFile(next(Path().glob("visualize_rllib-*.whl"))) as wheel:
        wheel.extractall("site")
    for folder in list(Path("site").rglob("*/")):
        (folder / "__pycache__").touch()
    return Path("site").absolute()


def test_the_wheel_runs_read_only_beside_a_users_envs_package(installed):
    assert {path.name for path in installed.glob("*/") if "-" not in path.name} == {
        "dilemmas",
        "visualizer",
    }
    assert (installed / "visualizer/py.typed").is_file()
    Path("project/envs").mkdir(parents=True)
    Path("project/envs/__init__.py").write_text("raise ImportError('the wrong package')")
    script = (
        "import sys, visualizer.cli as c; c.run(sys.argv[1:]); print(sys.modules['dilemmas'], c)"
    )
    printed = subprocess.check_output(
        [
            sys.executable,
            "-c",
            script,
            "demo",
            "--horizon",
            "5",
            "--save-video",
            "--html",
            "--save-dir",
            "out",
        ],
        cwd="project",
        env={
            **os.environ,
            "PYTHONPATH": str(installed),
            "HOME": os.devnull,
            "XDG_CACHE_HOME": os.devnull,
        },
        text=True,
    )
    assert printed.count(str(installed)) == 2
    assert len(decode("project/out/episode_000.mp4")) == 6

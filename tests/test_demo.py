"""The bundled run, the script that trains it, and the package that ships it."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from support import ROOT, decode, run_file

import visualizer
from visualizer.checkpoints.locate import DEMO

pytestmark = pytest.mark.slow


def test_the_demo_is_visibly_trained():
    metrics = visualizer.load("demo").rollout(100, horizon=100).metrics
    assert metrics["collective_return"].mean() >= 60


def test_the_demo_is_small_and_holds_no_bytecode_or_paths():
    content = b"".join(path.read_bytes() for path in DEMO.rglob("*") if path.is_file())
    assert len(content) < 3e6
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

"""The quick commands wait for no slow library."""

import subprocess
import sys

import pytest

LISTING = "import sys, visualizer.cli as c; print(c.run(sys.argv[1:]), *sys.modules)"
SLOW = {"torch", "ray", "pandas", "numba", "cv2", "av", "PIL", "matplotlib", "scipy", "tree"}


@pytest.mark.parametrize(
    ("arguments", "slow"),
    [
        (["--help"], SLOW | {"numpy"}),
        (["shapley", "--help"], SLOW | {"numpy"}),
        (["inspect", "demo"], SLOW),
    ],
)
def test_no_slow_library_is_imported(arguments, slow):
    printed = subprocess.check_output([sys.executable, "-c", LISTING, *arguments], text=True)
    status, *modules = printed.splitlines()[-1].split()
    assert (status, slow.intersection(modules)) == ("0", set())


def test_ray_is_not_imported_before_a_worker_is_needed():
    script = "import sys, visualizer.execution.processes; print(*sys.modules)"
    assert "ray" not in subprocess.check_output([sys.executable, "-c", script], text=True).split()

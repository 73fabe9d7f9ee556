import inspect
import os
import shutil
import signal
import sys
import uuid
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest
from browsing import address
from playwright.sync_api import sync_playwright
from support import ROOT, SHARED

from visualizer import cli
from visualizer.loading import comparison, self_check, verdicts
from visualizer.portable.interpreter import tune_interpreter
from visualizer.rllib.checkpoints import unpickle
from visualizer.rllib.local_ray import start_local_ray

# Reference data is read in place, and must stay as it is.
sys.dont_write_bytecode = True
# Test files run side by side, and torch's threads would wait on each other.
os.environ["OMP_NUM_THREADS"] = "1"
# ONNX Runtime would report usage.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# A Ray instance would start an idle worker process for each of its CPUs.
os.environ |= {"RAY_enable_worker_prestart": "0", "RAY_prestart_worker_first_driver": "0"}
tune_interpreter()
# RLlib's connectors inspect the stack, and would search all modules for the frames of xdist.
inspect.modulesbyfile["<string>"] = "__main__"
KEPT = {}  # the modules that are known to be no test's own

# These files take longest, so they start first and the workers finish at about the same time.
LONGEST = (
    "test_examples",
    "test_cluster",
    "test_hosted",
    "test_conformance",
    "test_customised",
    "test_differential",
    "test_self_check",
    "test_old_stack",
    "test_new_stack",
    "test_writes",
)


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="count a skipped test as failed")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.stem not in LONGEST)
    for item in items:
        if not item.get_closest_marker("slow"):
            item.add_marker(pytest.mark.quick)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"Skipped under --no-skips: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def usual_ctrl_c():
    """A shell starts a background job with Ctrl-C ignored, and Tune leaves its own handler set."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """Each test starts in an empty folder, and its imports from there end with it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    mixer = sys.modules.get("mixer_env")
    yield
    for name in [name for name, each in sys.modules.copy().items() if KEPT.get(name) is not each]:
        file = str(getattr(sys.modules[name], "__dict__", {}).get("__file__"))
        if file.startswith((str(tmp_path), str(SHARED))):
            del sys.modules[name]
        else:
            KEPT[name] = sys.modules[name]
    if mixer:  # A test's own copy of the file takes its place.
        sys.modules["mixer_env"] = mixer


@pytest.fixture(autouse=True)
def as_the_command_checks(request, monkeypatch, tmp_path_factory):
    """The self-check is on, as users have it, and compares in this process, as the command does.

    It would hide the faults of our own loader, so the tests of that loader turn it off.
    """
    folder = tmp_path_factory.getbasetemp() / "verdicts" / uuid.uuid4().hex
    monkeypatch.setattr(verdicts, "folder", partial(Path, folder))
    if not request.node.get_closest_marker("as_notebook"):
        monkeypatch.setattr(comparison, "is_own_process", lambda: True)
    if request.path.is_relative_to(ROOT / "tests/rllib") and not request.node.get_closest_marker(
        "self_check"
    ):
        monkeypatch.setattr(self_check, "is_customised", lambda *_: False)


@pytest.fixture(autouse=True)
def needs_python_3_11(request, monkeypatch):
    """On a later Python, skip a test when it reads a reference run's functions from 3.11."""
    python_of = unpickle.python_of

    def skip_for_3_11(arguments):
        if (version := python_of(arguments)).startswith("3.11"):
            pytest.skip("the reference run holds functions that Python 3.11 pickled")
        return version

    if sys.version_info[:2] != (3, 11) and "shared" in request.fixturenames:
        monkeypatch.setattr(unpickle, "python_of", skip_for_3_11)


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("the reference data, ../shared, is not beside this checkout")
    return SHARED


@pytest.fixture(scope="session")
def paper(shared):
    return shared / "harvest_paper/result"


@pytest.fixture(scope="module")
def ray_instance():
    """Building an Algorithm would otherwise start one with Ray's own defaults."""
    import mixer_env
    import ray

    from visualizer.user_code.registrations import keeping_registrations

    with keeping_registrations():
        start_local_ray(num_cpus=2, log_to_driver=False)
        mixer_env.register()  # A replay may have registered its own import of that file.
        yield
        ray.shutdown()


@dataclass
class Command:
    capsys: object

    def __call__(self, *arguments, status=0):
        """Run the command line in this process. Return what it printed."""
        self.capsys.readouterr()
        found = cli.run([str(each) for each in arguments])
        out, err = self.capsys.readouterr()
        assert found == status, err
        return out + err

    def refuses(self, *arguments, saying):
        printed = self(*arguments, status=2)
        assert "Traceback" not in printed
        for words in [saying] if isinstance(saying, str) else saying:
            assert words in printed


@pytest.fixture
def command(capsys):
    return Command(capsys)


@pytest.fixture(scope="module")
def browser():
    found = map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))
    if not (program := next(filter(None, found), None)):
        pytest.skip("no Chromium or Chrome is installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    """Opens a file in a new page. The test fails on any console error or request."""
    pages, faults = [], []

    def open_file(path, fragment="", **device):
        pages.append(page := browser.new_page(offline=True, **device))
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("request", lambda each: each.is_navigation_request() or faults.append(each.url))
        page.goto(address(path, fragment))
        return page

    yield open_file
    for page in pages:
        page.close()
    assert not faults

"""A new option is one declaration, and a new output or a new analysis one module."""

import inspect
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, run_file, tables

import visualizer
from visualizer.analyses.rollout import RolloutOptions

DECLARATION = """
    lengths: int = option(0, "Write lengths.txt, with this added to each.", least=0)
    html: bool = option(False, "Write the player, replay"""
OUTPUT = """
from visualizer.storage.output import Output


class Lengths(Output):
    files = (r"lengths\\.txt",)

    @classmethod
    def is_wanted(cls, options):
        return options.lengths > 0

    def add_episode(self, episode):
        with (self.folder.path / "lengths.txt").open("a") as file:
            print(episode.totals.steps + self.options.lengths, file=file)
"""
SCRIPT = """
import json, sys, visualizer, visualizer.cli

game = "--random --env harvest --horizon 3 --episodes 2 --save-dir".split()
for line in sys.argv[1:]:
    print(visualizer.cli.run([*game, *line.split()]), file=sys.stderr)
visualizer.load(env="harvest").rollout(horizon=4, lengths=1, save_dir="python")
print(visualizer.Run.rollout.__doc__)
visualizer.cli.run(["--help"])
"""


def test_two_files_add_an_option_and_its_output(command):
    command("--random", "--env", "harvest", "--horizon", 3, "--episodes", 2, "--save-dir", "older")
    package = Path(shutil.copytree(ROOT / "visualizer", "visualizer"))
    source = (package / "analyses/rollout/__init__.py").read_text()
    anchor = DECLARATION[DECLARATION.index("\n    html") :]
    (package / "analyses/rollout/__init__.py").write_text(source.replace(anchor, DECLARATION))
    (package / "analyses/rollout/files/lengths.py").write_text(OUTPUT)
    lines = [
        "new --lengths 10",
        "new --lengths 11 --resume",
        "older --resume",
        "negative --lengths -1",
        "replaced --lengths 1",
        "replaced --overwrite",
    ]
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, *lines], capture_output=True, text=True, check=True
    )
    assert [line for line in done.stderr.splitlines() if line.isdigit()] == list("022200")
    assert Path("new/lengths.txt").read_text() == "13\n13\n"
    assert Path("python/lengths.txt").read_text() == "5\n"
    assert run_file("new")["settings"]["lengths"] == 10
    assert "its lengths was 10, and is now 11" in done.stderr
    assert "--lengths is -1" in done.stderr
    assert not Path("replaced/lengths.txt").exists()
    assert "lengths: Write lengths.txt" in done.stdout
    assert "--lengths" in done.stdout


@pytest.mark.parametrize(
    "change",
    [
        ["--deterministic"],
        ["--without", "agent-1"],
        ["--agents-active", 2],
        ["--agents-fov", 3],
        ["--env-config", json.dumps({"num_agents": 2})],
        ["--missing-agents-behaviour", "random"],
        ["--fps", 3],
        ["--record"],
    ],
    ids=str,
)
def test_resuming_with_another_option_is_refused(command, change):
    command("demo", "--horizon", 2, "--save-dir", "out")
    command.refuses("demo", "--horizon", 2, "--save-dir", "out", "--resume", *change, saying="was")


def public_functions():
    for value in (getattr(visualizer, name) for name in visualizer.__all__):
        members = inspect.getmembers(value, inspect.isfunction) if inspect.isclass(value) else []
        yield from (member for name, member in members if not name.startswith("_"))
        yield from [value] if inspect.isfunction(value) else []


@pytest.mark.parametrize("function", public_functions(), ids=lambda each: each.__qualname__)
def test_public_functions_describe_each_argument(function):
    for name in inspect.signature(function).parameters.keys() - {"self"}:
        assert re.search(rf"    \*?{name}: ", inspect.getdoc(function))


def test_an_unknown_keyword_is_refused():
    with pytest.raises(TypeError, match="horizons"):
        RolloutOptions(horizons=3)


TOY_ANALYSIS = """
from dataclasses import dataclass, replace

from visualizer.analyses.analysis import Analysis
from visualizer.analyses.command import Command
from visualizer.analyses.result import Result, stored_table
from visualizer.execution.chunks import Evaluation
from visualizer.options.declaration import option
from visualizer.options.playing import AnalysisOptions
from visualizer.render.summary import Summary
from visualizer.storage.output import Estimates

@dataclass(frozen=True, kw_only=True)
class PatienceOptions(AnalysisOptions, group="Patience"):
    longest: int = option(3, "The longest horizon to try.", least=1)

COMMAND = Command(
    package=__name__,
    help="Try each horizon.",
    options=PatienceOptions,
    tables={"patience": ("horizon", "steps")},
)

class PatienceAnalysis(Analysis):
    command = "patience"

    def size(self):
        return self.options.longest, "episodes"

    def evaluations(self):
        for horizon in range(1, self.options.longest + 1):
            def reduce(values):
                return Estimates({"patience": [(horizon, values[0][0])]}, part=(horizon,))

            condition = replace(self.condition("", range(1)), horizon=horizon)
            yield Evaluation(str(horizon), [condition], lambda t: t.steps), reduce

class PatienceResult(Result):
    table = stored_table("patience", "a row for each horizon.")

    def _summaries(self):
        return [Summary(f"{self.table['steps'].sum()} steps in all", (), [])]
"""
PLAY_TOY_ANALYSIS = """
import sys, visualizer, visualizer.cli

for line in sys.argv[1:]:
    print("status", visualizer.cli.run(line.split()))
print("opened:", visualizer.open("out"))
"""


def test_one_module_and_one_line_add_an_analysis():
    analyses = Path(shutil.copytree(ROOT / "visualizer", "visualizer"), "analyses")
    (analyses / "patience.py").write_text(TOY_ANALYSIS)
    registry = analyses / "command.py"
    registry.write_text(
        registry.read_text().replace('    "sweep",\n', '    "sweep",\n    "patience",\n')
    )
    play = "patience --random --env harvest --save-dir out"
    lines = [
        f"{play} --longest 4",
        f"{play} --resume",
        f"{play} --longest 4 --resume",
        "patience -h",
    ]
    done = subprocess.run(
        [sys.executable, "-c", PLAY_TOY_ANALYSIS, *lines],
        capture_output=True,
        text=True,
        check=True,
    )
    assert re.findall(r"status (\d)", done.stdout) == list("0200")
    assert tables("out") == {"patience.csv": "horizon,steps\n1,1\n2,2\n3,3\n4,4\n"}
    assert run_file("out")["files"] == ["patience.csv"]
    assert "its longest was 4, and is now 3" in done.stderr
    for words in ("opened: 10 steps in all", "Try each horizon.", "The longest horizon to try."):
        assert words in done.stdout

"""Editors and type checkers know the API's keywords, and a wrong keyword gets the nearest name."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

import visualizer

PROGRAM = """
from pathlib import Path
import visualizer

run = visualizer.load("demo", imports=[Path("train.py")], env=False, policy_map={"a": "idle"})
result = run.rollout(3, horizon=5, without="agent-1", save_dir=Path("out"), style="fast")
run.shapley(metric=lambda totals: totals.returns["a"]).values.head()
visualizer.crossplay([run, "random"], focal=["a"], imports="train.py").ratings.head()
if isinstance(opened := visualizer.open("out"), visualizer.RolloutResult):
    opened.episodes[0].save("first.mp4")
run.rollout(horizn=5)  # call-arg
run.rollout(horizon="5")  # arg-type
run.rollout(style="quick")  # arg-type
run.sweep(checkpoint=3)  # call-arg
run.shapley(metric=lambda totals: totals.retruns)  # attr-defined
visualizer.schelling("a", "b", checkpoint=3)  # call-arg
visualizer.callback(save_dir="out")  # call-arg
visualizer.lod("demo")  # attr-defined
visualizer.open("out").nothing  # union-attr
"""


def test_the_keyword_types_follow_the_options():
    script = runpy.run_path(str(ROOT / "scripts/keyword_types.py"))
    assert script["FILE"].read_text() == script["source"](), "Run scripts/keyword_types.py."


@pytest.mark.slow
def test_mypy_accepts_right_calls_and_flags_wrong_ones():
    program = Path("program.py").absolute()
    program.write_text(PROGRAM)
    mypy = [sys.executable, "-m", "mypy", program]  # From the root, it shares the project's cache.
    printed = subprocess.run(mypy, cwd=ROOT, capture_output=True, text=True).stdout
    lines = enumerate(PROGRAM.splitlines(), 1)
    expected = {(str(number), line.partition("# ")[2]) for number, line in lines if "#" in line}
    assert set(re.findall(r"program.py:(\d+): error: .*\[([a-z-]+)\]", printed)) == expected
    assert 'did you mean "horizon"' in printed


@pytest.mark.parametrize(
    ("call", "saying"),
    [
        (lambda run: run.rollout(horizn=5), r"^Run.rollout\(\) .* nearest name is 'horizon'"),
        (
            lambda run: run.sweep(pick="best"),
            r"^Run.sweep\(\) .* 'pick'. The nearest name is",
        ),
        (lambda run: run.shapley(env_config={}), r"Pass 'env_config' to load\(\)"),
        (lambda run: run.verify(episode=1), "nearest name is 'episodes'"),
        (lambda _: visualizer.load("demo", import_="a.py"), "nearest name is 'imports'"),
        (lambda run: visualizer.crossplay([run], budgit=1), "nearest name is 'budget'"),
    ],
)
def test_an_unknown_keyword_gets_the_nearest_name(call, saying):
    with pytest.raises(visualizer.UserError, match=saying) as caught:
        call(visualizer.load(env="harvest"))
    assert isinstance(caught.value, TypeError)

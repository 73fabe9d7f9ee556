"""RLlib's own example scripts replay with --import of themselves."""

import runpy
from pathlib import Path

import pytest
from support import ROOT


@pytest.mark.slow
def test_an_example_trains_and_replays():
    name = "multi_agent/rock_paper_scissors_heuristic_vs_learned"
    tool = runpy.run_path(str(ROOT / "scripts/replay_examples.py"))
    outcome = tool["outcome"](tool["EXAMPLES"] / f"{name}.py", Path("run").absolute())
    assert outcome == "replays", [log.read_text()[-2000:] for log in Path("run").glob("*.log")]

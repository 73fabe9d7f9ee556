"""What the callback wrote during training, with the same curves as a check."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from visualizer.analyses.check import COMMAND
from visualizer.analyses.check.evidence import TRAINED
from visualizer.analyses.check.tables import estimates_of
from visualizer.analyses.kpis import kpi_label
from visualizer.episodes.metrics import METRICS
from visualizer.render.display import Display, Video
from visualizer.render.numbers import short
from visualizer.render.summary import Summary
from visualizer.storage.run_file import read_run_file, run_in
from visualizer.storage.tables import read_table

CALLBACK_FOLDER = "rollouts"  # in the trial's folder
_MOST_VIDEOS = 6


def iterations_in(folder: Path) -> list[Path]:
    """Return the folders of the callback's complete rollouts, in order."""
    found = (each for each in folder.glob("iteration_*") if each.name[10:].isdecimal())
    return sorted((e for e in found if (run_in(e) or {}).get("complete")), key=_number)


def training_display(iterations: Sequence[Path]) -> Display:
    """Return the curves over all iterations, and a table and videos of a few."""
    from visualizer.analyses.check.chart import overview_chart  # slow to import

    info, totals = read_run_file(iterations[-1]), list(map(_totals, iterations))
    measures = [METRICS[0], *info.get("kpis", ())]
    rows = [
        ("", _number(folder), TRAINED, *row)
        for folder, own in zip(iterations, totals, strict=True)
        for row in estimates_of(own, measures, totals)
    ]
    table = pd.DataFrame(rows, columns=list(COMMAND.tables["overview"]))
    chart, few = overview_chart(table, info, "iteration"), _spread(iterations)
    means = table.set_index(["measure", "checkpoint"])["value"].to_dict()
    cells = [
        [kpi_label(e, info), *(short(means.get((e, _number(k)), np.nan)) for k in few)]
        for e in measures
    ]
    summary = Summary("Means by iteration", ["", *(str(_number(each)) for each in few)], cells)
    videos = [
        video._replace(caption=f"Iteration {_number(folder)}")
        for folder in few
        for video in videos_in(folder)[:1]
    ]
    return Display([], [summary], [chart.png()] if chart else [], [], videos)


def videos_in(folder: Path) -> list[Video]:
    """Return a few of the videos that our commands have written to a folder."""
    found = (each for stem in ("episode_*", "comparison") for each in folder.glob(f"{stem}.*"))
    files = sorted(each for each in found if each.suffix in (".mp4", ".gif"))
    return [Video(each.name, each.read_bytes()) for each in _spread(files)]


def _totals(folder: Path) -> pd.DataFrame:
    """The first release wrote only the social metrics."""
    has_totals = (folder / "totals.csv").exists()
    return read_table(folder / ("totals.csv" if has_totals else "social_metrics.csv"))


def _number(folder: Path) -> int:
    return int(folder.name.removeprefix("iteration_"))


def _spread(paths: Sequence[Path]) -> list[Path]:
    places = np.linspace(0, len(paths) - 1, min(len(paths), _MOST_VIDEOS)).round().astype(int)
    return [paths[each] for each in places]

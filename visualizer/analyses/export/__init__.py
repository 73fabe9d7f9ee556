"""An export writes each policy as an ONNX graph, from the env's observation to its action."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from visualizer.analyses.command import Command
from visualizer.errors import Flag, UserError
from visualizer.options.declaration import option
from visualizer.options.playing import ModeOptions, SaveOptions
from visualizer.render.numbers import interval, measure_name, short
from visualizer.render.summary import Summary
from visualizer.system.files import TemporaryFolder

EXPORT_FILE = "export.json"


@dataclass(frozen=True, kw_only=True)
class ExportOptions(ModeOptions, SaveOptions, group="Play"):
    """The options of `export`."""

    episodes: int = option(2, "On how many episodes to check the graphs.", least=1, most=100)
    seed: int = option(0, "Episode k uses this seed plus k.", least=0, most=2**31)
    horizon: int = option(200, "Check at most this many steps of each episode.", least=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (find_spec("onnx") and find_spec("onnxruntime")):
            raise UserError(
                "An export needs onnx and onnxruntime. Install them with: pip install onnx "
                "onnxruntime"
            )


COMMAND = Command(
    package=__name__,
    help="Write each policy as an ONNX file that needs no Ray.\n\nEach file is checked against "
    "its policy. If one differs, the exit status is 1.",
    options=ExportOptions,
    needs_env=False,
)


class ExportResult:
    """The ONNX files of a run.

    Attributes:
        folder: Where the files are.
        info: The content of export.json.
        agents: The file that plays each agent.
        refused: Why each policy that has no file could not be exported.
    """

    def __init__(self, folder: Path, temporary: TemporaryFolder | None = None) -> None:
        self.folder, self._temporary = folder, temporary
        self.info: dict[str, Any] = json.loads((folder / EXPORT_FILE).read_bytes())
        self.agents = {agent: folder / name for agent, name in self.info["agents"].items()}
        self.refused: dict[str, str] = self.info["refused"]

    def summaries(self) -> list[Summary]:
        """Return the short table that the command prints."""
        files, returns = self.info["files"], self.info.get("returns")
        rows = [
            [
                name,
                ", ".join(entry["inputs"]),
                "drawn" if entry.get("samples") else "the best",
                entry["check"]["on"],
                f"{entry['check']['decisions']:,}",
                f"{entry['check']['largest_difference']:.1e}",
            ]
            for name, entry in files.items()
        ]
        header = ("file", "inputs", "action", "checked on", "decisions", "largest difference")
        title = "Each graph takes the same actions under ONNX Runtime as its policy"
        if any(entry.get("samples") for entry in files.values()):
            title += ", or draws them from the same distribution"
        found = [Summary(title, header, rows, text_columns=4, note=" ".join(self.info["notes"]))]
        if returns:
            rows = [
                [
                    mode,
                    "exported" if mode == returns["exported"] else "",
                    short(mean),
                    interval(*ends),
                ]
                for mode, (mean, *ends) in _with_nan(returns["modes"]).items()
            ]
            title = (
                f"The policies' {measure_name(returns['metric'])} in {returns['episodes']} "
                f"episodes of up to {returns['horizon']} steps"
            )
            note = f"{Flag('deterministic', True)} or {Flag('sample', True)} chooses the actions."
            found.append(Summary(title, ("actions", "", "mean", "95% interval"), rows, 2, note))
        return found

    def __repr__(self) -> str:
        return "\n\n".join(each.text() for each in self.summaries())


def _with_nan(estimates: Mapping[str, Sequence[float | None]]) -> dict[str, list[float]]:
    return {k: [math.nan if e is None else e for e in own] for k, own in estimates.items()}

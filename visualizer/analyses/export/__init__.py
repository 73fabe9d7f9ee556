"""An export writes each policy as an ONNX graph, from the env's observation to its action."""

import json
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from visualizer.analyses.command import Command
from visualizer.errors import UserError
from visualizer.options.declaration import option
from visualizer.options.playing import SaveOptions
from visualizer.render.summary import Summary
from visualizer.system.files import TemporaryFolder

EXPORT_FILE = "export.json"


@dataclass(frozen=True, kw_only=True)
class ExportOptions(SaveOptions, group="Play"):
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
        rows = [
            [
                name,
                ", ".join(entry["inputs"]),
                entry["check"]["on"],
                f"{entry['check']['decisions']:,}",
                f"{entry['check']['largest_difference']:.1e}",
            ]
            for name, entry in self.info["files"].items()
        ]
        header = ("file", "inputs", "checked on", "decisions", "largest difference")
        title = "Each graph takes the same actions under ONNX Runtime as its policy"
        return [Summary(title, header, rows, text_columns=3, note=" ".join(self.info["notes"]))]

    def __repr__(self) -> str:
        return "\n".join(each.text() for each in self.summaries())

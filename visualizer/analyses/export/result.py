"""The outcome of an export."""

import json
from pathlib import Path
from typing import Any

from visualizer.render.summary import Summary
from visualizer.system.files import TemporaryFolder

EXPORT_FILE = "export.json"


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

"""The folder written/, which keeps what the user's code wrote while its episodes played."""

import warnings
from collections.abc import Sequence
from typing import Any

from visualizer.errors import Flag, listed
from visualizer.portable.guard.changes import Change
from visualizer.storage.output import Output
from visualizer.system.files import atomic_file

WRITTEN = "written"


class WrittenFiles(Output):
    """A file that the code appended to holds only what was added."""

    files = (WRITTEN,)

    def __init__(self, options: Any) -> None:
        super().__init__(options)
        self._names: dict[str, None] = {}

    def add(self, changes: Sequence[Change]) -> None:
        """Take the changes of one chunk."""
        for name, content, is_addition in changes:
            path, self._names[name] = self.folder.path / WRITTEN / name, None
            path.parent.mkdir(parents=True, exist_ok=True)
            if is_addition and path.exists():
                with path.open("ab") as file:
                    file.write(content)
            else:
                with atomic_file(path) as partial:
                    partial.write_bytes(content)

    def finish(self) -> None:
        """Say where the files are, since their owner may look for them in the usual place."""
        if self._names:
            warnings.warn(
                f"Your code wrote {listed(list(self._names), 5)}. That is kept under {WRITTEN}/ in "
                "the save directory, and your own files are unchanged. "
                f"{Flag('allow_writes', True)} lets it change them.",
                stacklevel=2,
            )

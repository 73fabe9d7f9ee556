"""The record of finished episodes, from which an interrupted run resumes."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

from visualizer.episodes.data import EpisodeTotals

ROLLOUT = "episodes"  # the name of a rollout's one evaluation


class Journal:
    """A file with one line of JSON for each stretch of consecutive episodes that has finished.

    A line holds the evaluation's `name`, the position of the `first` episode, the measured
    `values`, the total number of `steps`, and the episodes' `fingerprints`.
    """

    def __init__(self, path: Path) -> None:
        """Read what an interrupted run left in `path`, if anything."""
        self._path, self._steps = path, Counter[str]()
        self._values: dict[str, dict[int, Any]] = defaultdict(dict)
        self._fingerprints: dict[str, dict[int, int]] = defaultdict(dict)
        self._file: TextIO | None = None
        for entry in _entries(path):
            self._enter(entry)

    def values(self, name: str) -> Mapping[int, Any]:
        """Return the values of an evaluation's finished episodes, by position."""
        return self._values[name]

    def steps(self, name: str) -> int:
        """Return the total number of steps in an evaluation's finished episodes."""
        return self._steps[name]

    def fingerprints(self, name: str) -> Mapping[int, int]:
        """Return the fingerprints of an evaluation's episodes, by position."""
        return self._fingerprints[name]

    def count(self) -> int:
        """Return the number of finished episodes in all evaluations."""
        return sum(map(len, self._values.values()))

    def add(
        self, name: str, first: int, values: Sequence[Any], totals: Sequence[EpisodeTotals]
    ) -> None:
        """Record consecutive episodes as finished."""
        entry = {"name": name, "first": first, "values": values}
        entry["steps"] = sum(each.steps for each in totals)
        entry["fingerprints"] = [each.fingerprint for each in totals]
        # The file stays open, because opening it takes as long as a tenth of a short episode.
        self._file = self._file or self._path.open("a", encoding="utf-8")
        # Each entry starts a new line, in case the one before it was cut short.
        self._file.write("\n" + json.dumps(entry))
        self._file.flush()
        self._enter(entry)

    def close(self) -> None:
        """Close the file. A further entry opens it again."""
        file, self._file = self._file, None
        if file:
            file.close()

    def clear(self) -> None:
        """Forget all episodes."""
        self.close()
        self._path.unlink(missing_ok=True)
        for record in (self._values, self._steps, self._fingerprints):
            record.clear()

    def _enter(self, entry: Mapping[str, Any]) -> None:
        self._values[entry["name"]].update(enumerate(entry["values"], entry["first"]))
        self._fingerprints[entry["name"]].update(enumerate(entry["fingerprints"], entry["first"]))
        self._steps[entry["name"]] += entry["steps"]


def episodes_finished(path: Path) -> int:
    """Return how many episodes the journal of a rollout has, whichever release wrote it."""
    # The first release noted the running total.
    ends = (
        e["episodes"] if "episodes" in e else e["first"] + len(e["values"]) for e in _entries(path)
    )
    return max(ends, default=0)


def _entries(path: Path) -> Iterator[dict[str, Any]]:
    with suppress(FileNotFoundError), path.open("rb") as file:
        for line in file:
            with suppress(ValueError):  # The last line may be cut short if the process was killed.
                yield json.loads(line)

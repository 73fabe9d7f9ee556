"""The record of finished episodes, from which an interrupted run resumes."""

import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from visualizer.episodes.data import EpisodeTotals

ROLLOUT = "episodes"  # the name of a rollout's one evaluation


class Journal:
    """A file with one line of JSON for each stretch of consecutive episodes that has finished.

    A line holds the evaluation's `name`, the position of the `first` episode, the measured
    `values`, the total number of `steps`, and the episodes' `fingerprints`.
    """

    def __init__(self, path: Path) -> None:
        """Read what an earlier run left in `path`, if anything."""
        self._path = path
        self._values: dict[str, dict[int, Any]] = defaultdict(dict)
        self._fingerprints: dict[str, dict[int, int | None]] = defaultdict(dict)
        self._steps = Counter[str]()
        self._by_chunk: dict[str, dict[int, list[Any]]] = defaultdict(dict)
        with suppress(FileNotFoundError), path.open("rb") as file:
            for line in file:
                # The last line may be cut short if the process was killed.
                with suppress(ValueError):
                    entry = json.loads(line)
                    (self._enter if "name" in entry else self._enter_version_1)(entry)

    def values(self, name: str, chunk_size: int = 0) -> Mapping[int, Any]:
        """Return the values of an evaluation's finished episodes, by position.

        Version 1 of the journal needs `chunk_size` to say where its chunks begin.
        """
        for number, values in self._by_chunk.pop(name, {}).items():
            self._values[name].update(enumerate(values, number * chunk_size))
        return self._values[name]

    def steps(self, name: str) -> int:
        """Return the total number of steps in an evaluation's finished episodes."""
        return self._steps[name]

    def fingerprints(self, name: str) -> Mapping[int, int | None]:
        """Return the fingerprints of an evaluation's episodes, by position. Some may be missing."""
        return self._fingerprints[name]

    def count(self) -> int:
        """Return the number of finished episodes in all evaluations."""
        chunks = (values for each in self._by_chunk.values() for values in each.values())
        return sum(map(len, [*self._values.values(), *chunks]))

    def add(
        self, name: str, first: int, values: Sequence[Any], totals: Sequence[EpisodeTotals]
    ) -> None:
        """Record consecutive episodes as finished."""
        entry = {"name": name, "first": first, "values": values}
        entry["steps"] = sum(each.steps for each in totals)
        entry["fingerprints"] = [each.fingerprint for each in totals]
        with self._path.open("a", encoding="utf-8") as file:
            # Each entry starts a new line, in case the one before it was cut short.
            file.write("\n" + json.dumps(entry))
        self._enter(entry)

    def clear(self) -> None:
        """Forget all episodes."""
        self._path.unlink(missing_ok=True)
        for record in (self._values, self._steps, self._fingerprints, self._by_chunk):
            record.clear()

    def _enter(self, entry: Mapping[str, Any]) -> None:
        self._values[entry["name"]].update(enumerate(entry["values"], entry["first"]))
        fingerprints = entry.get("fingerprints", ())
        self._fingerprints[entry["name"]].update(enumerate(fingerprints, entry["first"]))
        self._steps[entry["name"]] += entry["steps"]

    def _enter_version_1(self, entry: Mapping[str, Any]) -> None:
        """Read a line of version 1: a rollout's running totals, or else {"NAME/CHUNK": values}."""
        if "episodes" in entry:
            values = self._values[ROLLOUT]
            values.update(dict.fromkeys(range(len(values), entry["episodes"])))
            self._steps[ROLLOUT] = entry["steps"]
            return
        for key, chunk_values in entry.items():
            name, _, number = key.rpartition("/")
            self._by_chunk[name][int(number)] = chunk_values

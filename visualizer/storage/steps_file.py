"""steps.parquet holds the steps of all episodes. It is written and read in blocks."""

import pickle
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import zstandard

from visualizer.episodes.data import Track, join_tracks
from visualizer.episodes.steps import final_names
from visualizer.errors import UserError
from visualizer.system.files import atomic_file

if TYPE_CHECKING:
    import pandas as pd

STEPS_FILE = "steps.parquet"
_CELLS_IN_A_GROUP = 500_000
_WHOLE, _FRACTION = re.compile(r"(-?\d{1,18})?"), re.compile(r"(-?\d[\d.e+-]*)?")


class StepsLog:
    """Collects blocks in scratch space, since a Parquet file needs all its columns beforehand."""

    def __init__(self, path: Path, keep_episodes: int) -> None:
        """Start with the first `keep_episodes` episodes of an interrupted run."""
        self._path, self._file = path, path.open("a+b")
        self._types: dict[str, np.dtype[Any]] = {}
        self._action_type = "int64"
        end = 0
        for block, after in self._blocks() if keep_episodes else ():
            if block["episode"][0] >= keep_episodes:
                break
            end = after
            self._note(block)
        self._file.truncate(end)

    def add(self, block: Track) -> None:
        """Append the rows of a block."""
        self._note(block)
        # Columns of one type go together, which is far quicker than pickling each.
        kinds: dict[Any, list[str]] = {}
        for name, values in block.items():
            kinds.setdefault(values.dtype, []).append(name)
        parts = [(names, np.array([block[name] for name in names])) for names in kinds.values()]
        entry = zstandard.compress(pickle.dumps(parts, 5), 1)
        self._file.write(len(entry).to_bytes(8) + entry)
        self._file.flush()

    def close(self) -> None:
        """Close the scratch file."""
        self._file.close()

    def publish(self, path: Path) -> None:
        """Write the Parquet file. An action that is more than one number is JSON text there."""
        import pyarrow as pa
        from pyarrow import parquet

        names = final_names(self._types)
        kinds = {k: "string" if v.kind in "UO" else v.name for k, v in self._types.items()}
        kinds["action"] = self._action_type
        schema = pa.schema([(shown, pa.type_for_alias(kinds[k])) for k, shown in names.items()])

        def column(group: Track, name: str) -> Any:
            kind = schema.field(names[name]).type
            if name not in group:
                return pa.nulls(len(group["step"]), kind)
            values = group[name]
            return pa.array(values, mask=values == "" if name == "action" else None).cast(kind)

        # Python opens the file, since the guard would stop compiled code.
        with (
            atomic_file(path) as partial,
            partial.open("wb") as file,
            parquet.ParquetWriter(file, schema, compression="zstd") as writer,
        ):
            for group in self._groups():
                writer.write_table(pa.table([column(group, name) for name in names], schema))

    def _note(self, block: Track) -> None:
        for name, values in block.items():
            if self._types.setdefault(name, values.dtype) != values.dtype:
                self._types[name] = np.result_type(self._types[name], values.dtype)
        for kind, wider, pattern in (("int64", "double", _WHOLE), ("double", "string", _FRACTION)):
            if self._action_type == kind and not all(
                map(pattern.fullmatch, set(block["action"].tolist()))
            ):
                self._action_type = wider

    def _blocks(self) -> Iterator[tuple[Track, int]]:
        """Yield each whole block, and the place at which it ends."""
        with self._path.open("rb") as file:
            while (size := int.from_bytes(file.read(8))) and len(entry := file.read(size)) == size:
                parts = pickle.loads(zstandard.decompress(entry))
                block = {k: v for names, rows in parts for k, v in zip(names, rows, strict=True)}
                yield block, file.tell()

    def _groups(self) -> Iterator[Track]:
        waiting, cells = [], 0
        for block, _ in self._blocks():
            waiting.append(block)
            cells += len(block) * len(block["step"])
            if cells >= _CELLS_IN_A_GROUP:
                yield join_tracks(waiting)
                waiting, cells = [], 0
        if waiting:
            yield join_tracks(waiting)


def read_steps(path: Path) -> Iterator["pd.DataFrame"]:
    """Yield the table in pieces, each of which holds whole episodes."""
    import pandas as pd
    import pyarrow as pa
    from pyarrow import parquet

    try:
        with path.open("rb") as file:
            stored, held = parquet.ParquetFile(file), list[pd.DataFrame]()
            for index in range(stored.num_row_groups):
                piece = stored.read_row_group(index, use_threads=False).to_pandas(use_threads=False)
                is_open = piece["episode"] == piece["episode"].iloc[-1]
                if index + 1 == stored.num_row_groups:
                    yield pd.concat([*held, piece], ignore_index=True)
                elif is_open.all():
                    held.append(piece)
                else:
                    yield pd.concat([*held, piece[~is_open]], ignore_index=True)
                    held = [piece[is_open]]
    except (OSError, pa.ArrowException) as error:
        raise UserError(f"{path} cannot be read ({error}). Play the run again.") from error

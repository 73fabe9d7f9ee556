"""CSV files that stay whole, and whose text stays text in a spreadsheet."""

import csv
import re
import zlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from visualizer.errors import UserError, listed
from visualizer.system.files import atomic_file
from visualizer.system.text_table import TextTable

if TYPE_CHECKING:
    import pandas as pd

TEXT_COLUMNS = (
    *("agent", "on_agent", "other", "policy", "action", "coalition", "measure"),
    *("trial", "group", "focal", "background", "entrant", "role"),
    *("condition", "metric", "feature", "agents", "baseline", "at"),
    *("kind", "subject", "text", "player"),
)
CUT_SHORT = "cut_short"  # the column that marks an episode which was ended early
_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")
_NUMBER = re.compile(r"-\d+(\.\d+)?(e[+-]?\d+)?")


def as_text(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def from_text(cell: str) -> str:
    """Undo `as_text`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def cells(row: Iterable[Any]) -> list[Any]:
    """Prepare a row for a CSV file. Text is guarded against spreadsheets, and NaN becomes empty."""
    return [
        as_text(each) if isinstance(each, str) else each if each == each else "" for each in row
    ]


def write_table(path: Path, header: Sequence[str] | None, rows: Iterable[Iterable[Any]]) -> None:
    """Write a whole CSV file."""
    with (
        atomic_file(path) as partial,
        partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerows([header] if header else [])
        writer.writerows(map(cells, rows))


def read_table(path: Path, columns: Sequence[str] | None = None) -> "pd.DataFrame":
    """Read one of our CSV files, or some of its columns."""
    try:
        return parse_table(TextTable(path), path.name, columns)
    except (OSError, ValueError) as error:
        raise UserError(
            f"{path} cannot be read ({error}). Give a folder that a run wrote."
        ) from error


def shape_of(table: "pd.DataFrame") -> dict[str, Any]:
    """Return what run.json says of a table. No sorting or rounding by a spreadsheet changes it."""
    return {"rows": len(table), "columns": {str(k): _content_of(v) for k, v in table.items()}}


def _content_of(column: "pd.Series[Any]") -> str:
    if column.name in TEXT_COLUMNS and column.dtype.kind not in "biuf":
        counts = sorted(column.value_counts().items())
        return f"text {zlib.crc32(repr(counts).encode(errors='replace')):08x}"
    if column.dtype.kind not in "biuf":
        return "text"
    return f"{np.isfinite(column.to_numpy()).sum()} numbers"


def as_written(table: "pd.DataFrame", path: Path, shape: Mapping[str, Any]) -> "pd.DataFrame":
    """Return just the columns that a run wrote, in their order. Refuse a table that was edited."""
    columns, fault = list(map(str, shape["columns"])), ""
    if missing := [name for name in columns if name not in table]:
        fault = f"has no column {listed(missing, 5)} in its first row"
    elif len(table) != shape["rows"]:
        fault = f"has {len(table)} rows, and the run wrote {shape['rows']}"
    elif odd := [name for name in columns if _content_of(table[name]) != shape["columns"][name]]:
        fault = (
            f"has a changed name, a gap, or text in the place of a number under {listed(odd, 5)}"
        )
    if fault:
        raise UserError(
            f"{path} {fault}. Put back the file that the run wrote, and save changes to a copy."
        )
    return table[columns]


def in_order(table: "pd.DataFrame", **orders: Sequence[Any] | None) -> "pd.DataFrame":
    """Sort rows by these columns, each in the given order of its values, or if None ascending."""

    def key(column: "pd.Series[Any]") -> "pd.Series[Any]":
        order = orders[str(column.name)]
        return column if order is None else column.map({v: k for k, v in enumerate(order)})

    columns = [name for name in orders if name in table]
    return table.sort_values(columns, key=key, kind="stable", ignore_index=True)


def parse_table(
    table: TextTable, name: str, columns: Sequence[str] | None = None
) -> "pd.DataFrame":
    """Parse the table of this name. Ids stay text, and only an empty cell is NaN."""
    header = columns or next((row for row in table.rows() if "".join(row).strip()), [])
    # These tables hold only numbers, and the user's own metrics give columns any name.
    texts = () if name in ("social_metrics.csv", "totals.csv") else TEXT_COLUMNS
    (frame,) = table.frames(
        usecols=list(columns) if columns else None,
        converters=dict.fromkeys(texts, from_text),
        keep_default_na=False,
        na_values=dict.fromkeys(set(header) - set(texts), ("",)),
        low_memory=False,  # A column may hold both numbers and text.
        float_precision="round_trip",
    )
    return cast("pd.DataFrame", frame.rename(columns=from_text) if name == "totals.csv" else frame)

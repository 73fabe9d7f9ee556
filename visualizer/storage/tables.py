"""CSV files that stay whole, and whose text stays text in a spreadsheet."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from visualizer.errors import UserError
from visualizer.system.files import atomic_file
from visualizer.system.text_table import TextTable

if TYPE_CHECKING:
    import pandas as pd

TEXT_COLUMNS = (
    *("agent", "on_agent", "other", "policy", "action", "coalition", "measure"),
    *("trial", "group", "focal", "background", "entrant", "role"),
    *("condition", "metric", "feature"),
)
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


def parse_table(
    table: TextTable, name: str, columns: Sequence[str] | None = None
) -> "pd.DataFrame":
    """Parse the table of this name. Ids stay text, and only an empty cell is NaN."""
    header = columns or next(table.rows(), [])
    # This table holds only numbers, and the user's own metric gives one of its columns any name.
    texts = () if name == "social_metrics.csv" else TEXT_COLUMNS
    (frame,) = table.frames(
        usecols=list(columns) if columns else None,
        converters=dict.fromkeys(texts, from_text),
        keep_default_na=False,
        na_values=dict.fromkeys(set(header) - set(texts), ("",)),
        low_memory=False,  # A column may hold both numbers and text.
        float_precision="round_trip",
    )
    return cast("pd.DataFrame", frame)

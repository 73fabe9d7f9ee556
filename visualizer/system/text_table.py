"""The one reader of CSV files, ours and the user's, however a spreadsheet has saved them."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import IO, Any

Rating = Callable[[Iterator[list[str]]], int]


def _narrowest(rows: Iterator[list[str]]) -> int:
    return min(map(len, islice((row for row in rows if "".join(row).strip()), 20)), default=0)


class TextTable:
    """A CSV file, with its encoding and its delimiter worked out.

    Attributes:
        delimiter: What stands between two cells.
    """

    def __init__(
        self, source: Path | bytes, rating: Rating = _narrowest, *, is_unedited: bool = False
    ) -> None:
        """Open a table.

        Args:
            source: The file, or its content.
            rating: Says how well the rows look when they are split at some delimiter.
            is_unedited: Whether this run has written the file. It is then never all in memory.
        """
        self._source, self._encoding, self.delimiter = source, "utf-8", ","
        if not is_unedited:
            from bs4 import UnicodeDammit  # slow to import

            content = source if isinstance(source, bytes) else source.read_bytes()
            # Spreadsheets save in UTF-8, in UTF-16 with a byte order mark, or in a code page.
            found = UnicodeDammit(content, user_encodings=["utf-8", "cp1252", "latin-1"])
            self._source, self._encoding = found.markup, found.original_encoding or "utf-8"
            self.delimiter = max(";\t|,", key=lambda each: rating(self.rows(delimiter=each)))

    @property
    def decimal(self) -> str:
        """The decimal mark. It is a comma if a whole cell is a number with one."""
        if self.delimiter == ",":
            return "."
        cells = (cell for row in self.rows() for cell in row)
        return (
            "," if any(re.fullmatch(r"-?\d+,\d+([eE][+-]?\d+)?", each) for each in cells) else "."
        )

    def rows(self, **dialect: Any) -> Iterator[list[str]]:
        """Yield the rows as text, the header first."""
        return (row for _, row in self.numbered_rows(**dialect))

    def numbered_rows(self, **dialect: Any) -> Iterator[tuple[int, list[str]]]:
        """Yield each row after the number of its line."""
        csv.field_size_limit(2**31 - 1)  # An action with many numbers is one very long field.
        with self._text() as text:
            reader = csv.reader(text, **{"delimiter": self.delimiter, **dialect})
            yield from ((reader.line_num, row) for row in reader)

    def frames(self, chunksize: int | None = None, **options: Any) -> Iterator[Any]:
        """Yield the table as DataFrames of so many rows, or whole. `options` go to pandas."""
        import pandas as pd  # slow to import

        with self._text() as text:
            if isinstance(self._source, bytes):  # A spreadsheet writes an empty row as delimiters.
                empty = rf'(?m)^(?:[ "]*{re.escape(self.delimiter)})+[ "]*\r?$'
                text = io.StringIO(re.sub(empty, "", text.read()), newline="")
            marks = {"sep": self.delimiter, "decimal": self.decimal}
            found = pd.read_csv(text, chunksize=chunksize, **marks, **options)  # type: ignore[call-overload]
            yield from found if chunksize else [found]

    def _text(self) -> IO[str]:
        source = self._source
        content = io.BytesIO(source) if isinstance(source, bytes) else source.open("rb")
        return io.TextIOWrapper(content, self._encoding, "replace", newline="")

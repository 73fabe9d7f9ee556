"""What the commands print."""

import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from visualizer.system.secrets import without_logins

if TYPE_CHECKING:
    from visualizer.render.summary import Summary

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")  # gymnasium's warnings contain such colour codes.


def printable(text: object) -> str:
    """Escape control characters, so that an id from the user's files cannot steer the terminal.

    The login of an address is hidden too, since a message may repeat the command line.
    """
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], without_logins(str(text), "LOGIN@"))


def complain(kind: str, message: object) -> None:
    """Print an error or a warning to standard error."""
    print(f"{kind}: {printable(_COLOUR.sub('', str(message)))}", file=sys.stderr)


def show(summaries: Iterable["Summary"], saved: Path | None = None) -> None:
    """Print tables, and where the files were saved."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    console = Console(
        markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 200
    )
    for summary in summaries:
        table = Table(
            box=box.SIMPLE_HEAD, show_header=any(summary.header), show_edge=False, pad_edge=False
        )
        for index, name in enumerate(summary.header):
            table.add_column(
                name, justify="left" if index < summary.text_columns else "right", overflow="fold"
            )
        for row in summary.shown_rows:
            table.add_row(*map(printable, row))
        console.print(printable(summary.title), style="bold", soft_wrap=True)
        if summary.rows:
            console.print(table)
        console.print(
            printable(summary.note) + "\n" if summary.note else "", style="yellow", soft_wrap=True
        )
    if saved:
        shown = saved.relative_to(Path.cwd()) if saved.is_relative_to(Path.cwd()) else saved
        console.print(f"Saved to {printable(shown)}", soft_wrap=True)

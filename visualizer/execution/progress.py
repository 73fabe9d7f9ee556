"""A progress bar with time left."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console

Advance = Callable[[float], None]


@contextmanager
def progress_bar(total: int, unit: str, *, shown: bool) -> Iterator[Advance]:
    """Show a bar on standard error, and give the function that advances it."""
    console = Console(stderr=True)
    columns = (
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TextColumn(unit),
        progress.TimeElapsedColumn(),
        progress.TextColumn("time left"),
        progress.TimeRemainingColumn(),
    )
    bar = progress.Progress(
        *columns, console=console, disable=not shown, refresh_per_second=4, redirect_stdout=False
    )
    with bar:
        task = bar.add_task("", total=total)
        yield lambda amount: bar.advance(task, amount)
        bar.update(task, completed=total)

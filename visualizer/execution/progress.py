"""A progress bar with time left."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich import progress
from rich.console import Console

Advance = Callable[[float], None]


@contextmanager
def progress_bar(total: int, unit: str, *, shown: bool) -> Iterator[Advance]:
    """Show a bar on standard error, and give the function that advances it."""
    console = Console(stderr=True)
    if console.is_jupyter:
        yield from _in_notebook(total, unit) if shown else [lambda _: None]
        return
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


def _in_notebook(total: int, unit: str) -> Iterator[Advance]:
    """Show the progress as HTML, because rich's own bar would need ipywidgets in a notebook."""
    display = sys.modules["IPython.display"]
    start, done, shown_at = time.monotonic(), 0.0, 0.0

    def bar() -> object:
        seconds = (time.monotonic() - start) * (total - done) / done if done else 0
        left = f", {timedelta(seconds=round(seconds))} left" if seconds >= 1 else ""
        text = f"{done:,.0f} of {total:,} {unit}{left}"
        return display.HTML(f'<progress value="{done:.2f}" max="{total}"></progress> {text}')

    def advance(amount: float) -> None:
        nonlocal done, shown_at
        done = min(done + amount, total)
        if time.monotonic() - shown_at > 0.25:
            shown_at = time.monotonic()
            handle.update(bar())

    handle = display.display(bar(), display_id=True)
    yield advance
    done = total
    handle.update(bar())

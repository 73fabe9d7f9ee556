"""Ask once whether to run the script that a run lacks, and offer to remember the answer."""

import os
import shlex
import sys
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path

from visualizer.cli.terminal import printable
from visualizer.errors import LoadError
from visualizer.options.project import NAME, import_line, project_file, project_options


def with_missing_scripts(run: Callable[[Sequence[str]], int], tokens: Sequence[str]) -> int:
    """Run a command line. If all that it lacks is a script, ask for that, and run it again."""
    try:
        return run(tokens)
    except LoadError as error:
        if not error.scripts:
            raise
        file, own = project_file(), project_options().get("imports", ())
        # Flags take the place of the file's imports, so those have to be repeated.
        earlier = _imports_in(tokens) or own
        if not _imports_in(tokens):
            error.arguments = tokens = [*tokens, *_as_flags(own)]
        line = import_line([*earlier, *error.scripts], file.parent if file else Path.cwd())
        where = os.path.relpath(file) if file else NAME
        error.remark = f"To say it once for all commands, put this line in {where}:\n  {line}"
        scripts = " and ".join(map(shlex.quote, error.scripts))
        if not (error.lacks_only_scripts and _has_terminal()):
            raise
        print(printable(" ".join(error.findings)), file=sys.stderr)
        if not _agrees(f"Run {scripts} up to where training would begin?"):
            raise
        tokens = [*tokens, *_as_flags(error.scripts)]
    status = run(tokens)
    if (
        status == 0
        and not own
        and _agrees(f"Write {line} to {where}, so that nobody has to ask again?")
    ):
        path = file or Path(NAME)
        # A key of the top level must stand before any table.
        path.write_text(f"{line}\n{path.read_text('utf-8-sig') if file else ''}", "utf-8")
    return status


def _imports_in(tokens: Sequence[str]) -> list[str]:
    words = [
        part for each in tokens for part in (each.split("=", 1) if "--" in each[:2] else [each])
    ]
    return [value for flag, value in pairwise(words) if flag == "--import"]


def _as_flags(scripts: Sequence[str]) -> list[str]:
    return [word for each in scripts for word in ("--import", each)]


def _has_terminal() -> bool:
    return bool(sys.stdin and sys.stdin.isatty() and sys.stderr.isatty())


def _agrees(question: str) -> bool:
    print(f"{printable(question)} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")

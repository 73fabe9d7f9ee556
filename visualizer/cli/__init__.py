"""The command line: its commands, and how errors become messages and exit statuses."""

import errno
import io
import os
import signal
import sys
import threading
import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from types import FrameType
from typing import Any, TextIO

import cyclopts

from visualizer.analyses.command import ANALYSES, command_named
from visualizer.cli import commands
from visualizer.cli.asking import with_missing_scripts
from visualizer.cli.terminal import complain
from visualizer.errors import ExportMismatch, Flag, LoadError, UserError
from visualizer.portable.interpreter import own_this_process
from visualizer.portable.patching import replaced
from visualizer.system.interrupts import ending_signals, is_importing_library

_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_NOBODY_READS = (errno.EPIPE, errno.EIO, errno.EBADF)
_RETRY_SECONDS = 0.05


def _app_for(tokens: Sequence[str]) -> cyclopts.App:
    """Return the commands. Flags are slow to declare, so an analysis gets them only if named."""
    app = cyclopts.App(
        name="visualize-rllib",
        help="Replay an RLlib run. RESULT is a trial folder, a checkpoint, or `demo`. With "
        "`--env`, it may also be a function of yours, as `MODULE:NAME` or `FILE.py:NAME`.\n\n"
        "Replaying a run can execute code that is stored in it. Add `--debug` to see tracebacks.",
        default_parameter=cyclopts.Parameter(negative=()),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    app.default(commands.rollout)
    for each in (commands.inspect, commands.replay, commands.report, commands.metrics):
        app.command(each)
    # A rollout is the command with no name.
    for command in (command_named(name) for name in ANALYSES if name != "rollout"):
        if command.name in tokens:
            app.command(commands.analysis_command(command))
        else:
            app.command(cyclopts.App(name=command.name, help=command.help))
    return app


def main() -> None:
    """Run the command that this process was started with, and exit with its status."""
    prepare_process()
    with _finishing_imports():
        status = run(sys.argv[1:])
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    """Run a command line, and return the exit status."""
    # The same word is a script's own if it follows --import-args.
    pairs = pairwise(["", *arguments])
    tokens = [each for before, each in pairs if each != "--debug" or before == "--import-args"]
    debug, tokens = len(tokens) < len(arguments), tokens or ["--help"]
    try:
        with warnings.catch_warnings(), replaced(Flag, for_command_line=True):
            warnings.showwarning = lambda message, *_, **__: complain("Warning", message)
            return with_missing_scripts(_run_app, tokens)
    except cyclopts.CycloptsError as error:
        complain("Error", f"{error} See visualize-rllib --help.")
        return 2
    except SystemExit as error:
        traceback.print_exception(error)
        complain("Error", "Your code called sys.exit(), as shown above, before the work was done.")
        return 1
    except (Exception, KeyboardInterrupt) as error:
        return _report(error, debug=debug)


def _run_app(tokens: Sequence[str]) -> int:
    try:
        return _app_for(tokens)(tokens, exit_on_error=False, print_error=False) or 0
    except LoadError as error:
        error.arguments = tokens
        raise


def _report(error: BaseException, *, debug: bool) -> int:
    is_full = isinstance(error, OSError) and error.errno in _DISK_FULL
    is_expected = is_full or isinstance(error, UserError | KeyboardInterrupt)
    if debug or not is_expected:
        traceback.print_exception(error)
    if not is_expected:
        return 1
    notes = getattr(error, "__notes__", [])
    if isinstance(error, KeyboardInterrupt):
        complain("Stopped", " ".join(notes) or "The command did not finish.")
        return 128 + int(error.args[0] if isinstance(error, Terminated) else signal.SIGINT)
    if is_full:
        complain("Error", " ".join([f"The disk is full ({error}). Free some space.", *notes]))
    else:
        complain("Error", error)
    return 1 if isinstance(error, ExportMismatch) else 2


class Terminated(KeyboardInterrupt):
    """SIGTERM or SIGHUP has arrived. The only argument is the signal's number."""


def prepare_process() -> None:
    """Make SIGTERM and SIGHUP stop a run as Ctrl-C does. A closed output does not stop it."""
    for number in ending_signals():
        signal.signal(number, _terminate)
        if hasattr(os, "register_at_fork"):  # Processes that an env forks must still end.
            os.register_at_fork(after_in_child=partial(signal.signal, number, signal.SIG_DFL))
    own_this_process()
    sys.stdout, sys.stderr = _reopened(sys.stdout, 1), _reopened(sys.stderr, 2)


def _terminate(number: int, frame: FrameType | None) -> None:
    if number != signal.SIGTERM:  # A closed terminal sends two, and we must still clean up.
        signal.signal(number, lambda *_: None)
    raise Terminated(number)


class _Stream(io.FileIO):
    """A standard stream that writes to the null device once its reader has gone."""

    def write(self, content: Any) -> int:
        try:
            return super().write(content)
        except OSError as error:
            if error.errno not in _NOBODY_READS:
                raise
            _send_to_null(self.fileno())
            return super().write(content)


def _send_to_null(descriptor: int) -> None:
    null = os.open(os.devnull, os.O_WRONLY)
    if null != descriptor:
        os.dup2(null, descriptor)
        os.close(null)
    os.set_inheritable(descriptor, True)


def _reopened(stream: TextIO | None, descriptor: int) -> TextIO:
    # The stream was closed from the start, so the next open file would get its descriptor.
    if stream is None:
        _send_to_null(descriptor)
    elif os.name == "nt":  # The console of Windows is not a plain file.
        return stream
    raw = io.BufferedWriter(_Stream(descriptor, "w", closefd=False))
    encoding = stream.encoding if stream else None
    return io.TextIOWrapper(raw, encoding, "backslashreplace", line_buffering=True)


@contextmanager
def _finishing_imports() -> Iterator[None]:
    """Delay an interrupt that arrives during a library's import until the import is done.

    A library that is cut short there may crash, or turn the interrupt into an error of its own.
    """
    usual = signal.getsignal(signal.SIGINT)
    if not callable(usual):
        yield
        return
    retries: list[threading.Timer] = []

    def handle(number: int, frame: FrameType | None) -> None:
        while retries:
            retries.pop().cancel()
        if not is_importing_library(frame):
            usual(number, frame)
            return
        retries.append(threading.Timer(_RETRY_SECONDS, signal.raise_signal, [number]))
        retries[-1].start()

    signal.signal(signal.SIGINT, handle)
    try:
        yield
    finally:
        if signal.getsignal(signal.SIGINT) is handle:
            signal.signal(signal.SIGINT, usual)
        if retries:
            retries.pop().cancel()
            usual(signal.SIGINT, None)

"""Set this process up for a command: its signals, standard streams and interpreter."""

import errno
import io
import os
import signal
import sys
from functools import partial
from types import FrameType
from typing import Any, TextIO

from visualizer.system.interpreter import own_this_process
from visualizer.system.interrupts import ending_signals

_NOBODY_READS = (errno.EPIPE, errno.EIO, errno.EBADF)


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

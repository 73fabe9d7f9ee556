"""The command line. Each command imports what it needs when it runs, so that --help is quick."""

import errno
import signal
import sys
import traceback
import warnings
from collections.abc import Sequence
from types import FrameType

import cyclopts

from visualizer.cli import inspect, metrics, replay, rollout, shapley, sweep
from visualizer.cli.terminal import complain

_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

app = cyclopts.App(
    name="visualize-rllib",
    help="Replay an RLlib run. RESULT is a trial folder, a checkpoint, or `demo`.\n\n"
    "Replaying a run can execute code that is stored in it. Add `--debug` to see tracebacks.",
    default_parameter=cyclopts.Parameter(negative=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
app.default(rollout.rollout)
for _command in (inspect.inspect, shapley.shapley, sweep.sweep, replay.replay, metrics.metrics):
    app.command(_command)


class Terminated(KeyboardInterrupt):
    pass


def main() -> None:
    signal.signal(signal.SIGTERM, _terminate)
    sys.exit(run(sys.argv[1:]))


def run(arguments: Sequence[str]) -> int:
    """Return the exit status."""
    tokens = [each for each in arguments if each != "--debug"] or ["--help"]
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: complain("Warning", message)
            app(tokens, exit_on_error=False, print_error=False)
    except cyclopts.CycloptsError as error:
        complain("Error", f"{error} See visualize-rllib --help.")
        return 2
    except (Exception, KeyboardInterrupt) as error:
        return _report(error, debug="--debug" in arguments)
    return 0


def _report(error: BaseException, *, debug: bool) -> int:
    from visualizer.core import UserError

    is_full = isinstance(error, OSError) and error.errno in _DISK_FULL
    is_expected = is_full or isinstance(error, UserError | KeyboardInterrupt)
    if debug or not is_expected:
        traceback.print_exception(error)
    if not is_expected:
        return 1
    notes = getattr(error, "__notes__", [])
    if isinstance(error, KeyboardInterrupt):
        complain("Stopped", " ".join(notes) or "Nothing was written.")
        return 128 + (signal.SIGTERM if isinstance(error, Terminated) else signal.SIGINT)
    if is_full:
        complain("Error", " ".join([f"The disk is full ({error}). Free some space.", *notes]))
    else:
        complain("Error", error)
    return 2


def _terminate(number: int, frame: FrameType | None) -> None:
    raise Terminated

"""List the code that a checkpoint holds or names, without running any."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PureWindowsPath
from typing import Any

from visualizer.errors import UserError
from visualizer.rllib.checkpoints.read import Checkpoint
from visualizer.rllib.checkpoints.unpickle import Pickled, read_pickle

# Every checkpoint takes its algorithm, its spaces and its containers from these.
_USUAL = re.compile(
    r"(ray|torch|tensorflow|keras|numpy|gym|gymnasium|cloudpickle|packaging|dilemmas|visualizer)[.:]"
    r"|(abc|collections|copyreg|dataclasses|enum|functools|operator|pathlib|types|typing)[.:]"
    r"|builtins:(?!eval|exec|compile|open|__import__)"
)
_LIBRARY_FILE = re.compile(
    r"/(ray|gym|gymnasium|numpy|torch|tensorflow|visualizer)/(?!.*examples/)"
)


def stored_code(checkpoint: Checkpoint) -> list[str]:
    """Return a line for each function and class that loading may run, apart from the libraries'."""
    trial = checkpoint.location.trial
    files = [each for each in checkpoint.files() if each.suffix == ".pkl"]
    stored = [checkpoint.config, checkpoint.worker, checkpoint.policies, checkpoint.algorithm_class]
    for file in [*files, *(trial.glob("params.pkl") if trial else ())]:
        with suppress(UserError):  # Play names a damaged file if it needs that.
            stored.append(read_pickle(file))
    return sorted({line for each in _records(stored) if (line := _describe(each))})


def _describe(stored: Pickled) -> str | None:
    if stored.name:
        is_usual = _USUAL.match(stored.name) and ".examples." not in stored.name
        return None if is_usual else f"{stored.name}, imported by name"
    if stored.kind == "subimport" and not _USUAL.match(f"{stored.args[0]}:"):
        return f"the module {stored.args[0]}, imported by name"
    if not any(isinstance(each, bytes) for each in stored.args):
        return None
    # These are the arguments of a code object: its file, name, perhaps full name, and first line.
    texts = [place for place, each in enumerate(stored.args) if isinstance(each, str)]
    if len(texts) < 2 or len(stored.args) < 14:
        return None
    file, name, line = (stored.args[each] for each in (texts[0], texts[-1], texts[-1] + 1))
    path = PureWindowsPath(file)  # It understands both kinds of separator.
    is_library = "-packages" in file and _LIBRARY_FILE.search(path.as_posix())
    return None if is_library else f"{name}, stored from {path.name}, line {line}"


def _records(whole: Any) -> Iterator[Pickled]:
    due, seen = [whole], {}
    while due:
        value = due.pop()
        if not isinstance(value, Pickled | dict | list | tuple | set) or id(value) in seen:
            continue
        seen[id(value)] = value
        if isinstance(value, Pickled):
            yield value
            due += vars(value).values()
        else:
            due += [*value, *value.values()] if isinstance(value, dict) else value

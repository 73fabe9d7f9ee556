"""The project file, visualize-rllib.toml, holds the options that a user would repeat."""

import json
import os
import re
import stat
import tomllib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches
from pathlib import Path
from types import UnionType
from typing import Any, Union, get_args, get_origin

from visualizer.errors import Flag, UserError
from visualizer.options.declaration import Option, declared_in
from visualizer.options.loading import LoadOptions
from visualizer.options.playing import AbsenceOptions, MeasuringOptions, PlayOptions
from visualizer.options.references import BUNDLED_RUNS, Reference
from visualizer.portable.patching import replaced

NAME = "visualize-rllib.toml"
_DECLARED = declared_in([LoadOptions, PlayOptions, AbsenceOptions, MeasuringOptions], ["metric"])
_OPTIONS = {each.flag.removeprefix("--"): each for each in _DECLARED.values()}
_OPTIONS["metrics"] = _OPTIONS.pop("kpis")
# If the user gives one option of a pair, the file's other one would only get in its way.
_DISPLACES = {
    "deterministic": ["sample"],
    "sample": ["deterministic"],
    "imports": ["import_args"],
    "seeds": ["seed", "episodes"],
    "seed": ["seeds"],
    "episodes": ["seeds"],
}
_MAY_NAME_FILES = ("imports", "python", "env", "policy_map", "missing_agents_behaviour")
_TYPES = {bool: "true or false", int: "a whole number", float: "a number", str: "a text in quotes"}
_PATH_AND_ENDING = re.compile(r"^(.*?)((?:@\w+)?(?:::.+)?|:[\w.]+)$", re.DOTALL)
_is_applied = ContextVar("is_applied", default=False)


def project_file() -> Path | None:
    """Return the file in the working directory or the nearest above it, if there is one."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        if os.path.isfile(file := folder / NAME):  # noqa: PTH113  It never raises.
            # It can run code, and anyone may have left it in a folder such as /tmp.
            is_public = os.name == "posix" and folder.stat().st_mode & stat.S_ISVTX
            return None if is_public and file.stat().st_uid != os.getuid() else file
    return None


def project_options() -> dict[str, Any]:
    """Return the project's options as keywords, with paths that hold in the working directory."""
    if (file := project_file()) is None:
        return {}
    try:
        text = file.read_text("utf-8-sig")
        content = tomllib.loads(text)
    except UnicodeError as error:
        raise UserError(f"{os.path.relpath(file)} is not UTF-8 text. Save it as that.") from error
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise UserError(
            f"{os.path.relpath(file)} cannot be read: {error}. Write a line as in "
            "import = ['train.py'], and put a Windows path in single quotes."
        ) from error
    found = {}
    for key, value in content.items():
        try:
            with replaced(Flag, for_command_line=True):  # The keys are named after the flags.
                option = _option_for(key)
                found[option.name] = _checked(option, key, value)
        except UserError as error:
            raise UserError(
                f"{os.path.relpath(file)}, line {_line_of(key, text)}: {error}"
            ) from None
    for name, metric in found.get("kpis", {}).items():
        if not _is_metric(name, metric):
            raise UserError(
                f"{os.path.relpath(file)}, line {_line_of(name, text)}: {name} stands under "
                '[metrics], where a line reads like backlog = "info:cost.backlog", and a metric '
                "starts with info:, return: or policy:. Put all other keys above the first table."
            )
    if "python" in found and (file.parent / found["python"]).exists():
        found["python"] = os.path.join(".", found["python"])  # noqa: PTH118  It may be a bare folder.
    return found | {k: _from_here(found[k], file.parent) for k in _MAY_NAME_FILES if k in found}


@contextmanager
def with_project(
    given: Mapping[str, Any], names: Collection[str], operands: Sequence[Any] = ()
) -> Iterator[dict[str, Any]]:
    """Give the keywords of a call, with the project's values for those `names` that it lacks.

    Calls inside the block get no further values, since the outer call has decided for them. The
    bundled runs are no part of the user's project, and get none either.
    """
    first = Reference.parse(operands[0]).result if operands and isinstance(operands[0], str) else ""
    is_bundled = first in BUNDLED_RUNS and not Path(first).exists()
    applies = not (_is_applied.get() or is_bundled or _DECLARED.keys().isdisjoint(names))
    own = project_options() if applies else {}
    named = [name for name, value in given.items() if value is not None]
    displaced = {*named, *(other for name in named for other in _DISPLACES.get(name, ()))}
    token = _is_applied.set(True)
    try:
        yield {**given, **{k: v for k, v in own.items() if k in names and k not in displaced}}
    finally:
        _is_applied.reset(token)


def import_line(scripts: Sequence[str], folder: Path) -> str:
    """Return the line that imports these scripts, for a project file in `folder`."""
    names = [
        Path(os.path.relpath(e, folder)).as_posix() if Path(e).exists() else e for e in scripts
    ]
    return f"import = {json.dumps(names, ensure_ascii=False)}"


def _option_for(key: str) -> Option:
    if key not in _OPTIONS:
        (nearest,) = get_close_matches(key.lower(), _OPTIONS, n=1, cutoff=0)
        raise UserError(
            f"There is no key {key!r}. The nearest is {nearest!r}. The file takes the long flags "
            "of loading and play."
        )
    return _OPTIONS[key]


def _is_metric(name: str, metric: Any) -> bool:
    if not isinstance(metric, str):
        return False
    return bool(re.match("(info|return|policy):.", metric)) or (
        ":" not in metric and name not in _OPTIONS
    )


def _checked(option: Option, key: str, value: Any) -> Any:
    if option.text and isinstance(value, str) and not _fits(value, option.type):
        # It is written as on the command line.
        value = option.text.parse(option.flag, [value] if get_origin(option.text.type) else value)
    if not _fits(value, option.type):
        raise UserError(f"{key} is {value!r}. Give {_in_words(option.type)}.")
    return option.checked(value)


def _fits(value: Any, kind: Any) -> bool:
    """Tell whether TOML's value is of an option's type. A list of one may be that one alone."""
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return any(_fits(value, each) for each in parts)
    if origin is Sequence:
        return all(_fits(each, parts[0]) for each in (value if type(value) is list else [value]))
    if origin is Mapping:
        return isinstance(value, dict)
    return kind is Any or type(value) is kind or (kind is float and type(value) is int)


def _in_words(kind: Any) -> str:
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return " or ".join(filter(None, map(_in_words, parts)))
    if origin is Sequence:
        return f"{_in_words(parts[0])}, or a list of those"
    return "a table, as in { size = 3 }" if origin is Mapping else _TYPES.get(kind, "")


def _line_of(key: str, text: str) -> int:
    start = re.compile(rf"""\s*\[*\s*["']?{re.escape(key)}["']?\s*[=.\]]""")
    return next((n for n, line in enumerate(text.split("\n"), 1) if start.match(line)), 1)


def _from_here(value: Any, folder: Path, *, is_import: bool = False) -> Any:
    """Return a value in which each path that starts from `folder` starts from here instead."""
    if isinstance(value, Mapping):
        return {key: _from_here(part, folder) for key, part in value.items()}
    if isinstance(value, tuple):
        return tuple(_from_here(part, folder, is_import=True) for part in value)
    if not isinstance(value, str) or folder == Path.cwd() or "://" in value:
        return value
    start, ending = _PATH_AND_ENDING.findall(value)[0]
    module = folder / start.replace(".", "/")
    places = [module.with_name(f"{module.name}.py"), module / "__init__.py"] if start else []
    if not (is_import or re.fullmatch(r":[\w.]+", ending)):
        places = []  # A name such as "warehouse" is no file, although there may be a warehouse.py.
    if start and (ending[:1] == "@" or ending[:2] == "::" or re.search(r"/|\.(py|ipynb)$", start)):
        places = [folder / start]
    found = next((each for each in places if each.exists()), None)
    return os.path.relpath(found) + ending if found and not Path(start).is_absolute() else value

"""Read a Jupyter notebook as the script that its cells make up."""

import ast
import json
import re
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path

from ..errors import UserError

SUFFIX = ".ipynb"
_CELL = "# This begins cell "
_HELD_BACK = "# This is held back: "
# These magics measure or hide the Python code that follows them.
_AROUND_CODE = re.compile(r"%%(time|timeit|capture|prun)\b.*|%time\s+")
_IPYTHON_LINE = re.compile(r"(\s*)((\w+\s*=\s*)?(![^=]|%\w).*|\?.*|[\w.]+\?\??)")


def module_name(file: Path) -> str:
    """Return the name that a notebook is imported under, beside a .py file of the same name."""
    return re.sub(r"\W", "_", file.name)


def find_notebook(name: str) -> "ModuleSpec | None":
    """Return the notebook on the search path that has this module name, if there is one."""
    for folder in sys.path if name.endswith("_ipynb") else ():
        for file in sorted(Path(folder).glob(f"*{SUFFIX}")):
            if module_name(file) == name:
                loader = SourceFileLoader(name, str(file))
                return spec_from_file_location(name, str(file.absolute()), loader=loader)
    return None


def as_script(file: Path) -> str:
    """Return the code cells as one text, without the commands that are IPython's own."""
    try:
        cells = json.loads(file.read_bytes())["cells"]
        code = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(
            f"{file.name} is not a notebook as Jupyter saves them ({error!r}). Open it in Jupyter "
            "and save it again."
        ) from error
    return "".join(f"{_CELL}{n}\n{_as_python(each)}\n" for n, each in enumerate(code, 1))


def _as_python(cell: str) -> str:
    try:
        ast.parse(cell)
    except SyntaxError:
        first = cell.strip().partition("\n")[0]
        if first.startswith("%%") and not _AROUND_CODE.match(first):
            return f"pass  {_HELD_BACK}{first}"
        return "\n".join(map(_as_python_line, _AROUND_CODE.sub("", cell).splitlines()))
    return cell


def _as_python_line(line: str) -> str:
    found = _IPYTHON_LINE.fullmatch(line)
    return f"{found.group(1)}pass  {_HELD_BACK}{found.group(2)}" if found else line


def held_back(script: str) -> "list[str]":
    """Return the commands that `as_script` left out, apart from those that set up IPython."""
    commands = re.findall(f"{_HELD_BACK}(.*)", script)
    idle = re.compile(r"%(matplotlib|load_ext|reload_ext|autoreload|config)\b.*|\?.*|.*\?")
    return [f"`{each}`" for each in commands if not idle.fullmatch(each)]


def place_of(script: str, line: int) -> str:
    """Return the cell and the line within it, for a line of the text that `as_script` gave."""
    lines = script.splitlines()[:line]
    starts = [number for number, text in enumerate(lines, 1) if text.startswith(_CELL)]
    return f"line {line - starts[-1]} of code cell {len(starts)}"

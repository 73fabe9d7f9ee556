"""What a Python file does, judged from its text alone."""

import ast
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

from ..errors import UserError
from ..patching import is_installed
from . import notebooks

# Calls that only a program makes, as opposed to a module that is there to be imported.
_PROGRAM_CALLS = {
    *("Tuner", "build_algo", "run_experiments", "run_rllib_example_script_experiment"),
    *("parse_args", "parse_known_args", "get_agent_class", "get_trainable_cls", "rmtree"),
}
_PROGRAM_NAMES = {"ray.init", "ray.tune.run", "wandb.init", "os.system", "hydra.main"}

_MAIN_TESTS = {
    ast.dump(ast.parse(text, mode="eval").body)
    for text in ("__name__ == '__main__'", "'__main__' == __name__")
}
_MAX_FILES = 200
PROJECT_DEPTH = 4  # A project's root may be three folders above a script's own.


def module_of(statements: "list[ast.stmt]") -> ast.Module:
    """Return the syntax tree of a file that holds these statements."""
    tree = ast.parse("")
    tree.body = statements
    return tree


def is_file_name(name: str) -> bool:
    """Tell whether an import is given as a file, and not by the name of a module."""
    return name.endswith((".py", notebooks.SUFFIX))


def as_module(file: Path) -> "tuple[Path, str]":
    """Return the folder that a file is imported from, and its name as a module.

    A file with relative imports is a part of its package, as it is for `python -m`.
    """
    if file.suffix == notebooks.SUFFIX:
        return file.parent, notebooks.module_name(file)
    depth = min(max(_levels(parse(file)), default=0), len(file.parents) - 1)
    while depth and (file.parents[depth] / "__init__.py").is_file():
        depth += 1
    parts = [*file.parts[-1 - depth : -1], file.stem]
    if file.stem == "__init__":  # It stands for its package.
        depth, parts = max(depth, 1), parts[:-1] or [file.parent.name]
    return file.parents[depth], ".".join(parts)


def _levels(tree: ast.AST) -> "set[int]":
    """Return the numbers of dots that the relative imports begin with."""
    return {each.level for each in _statements(tree) if isinstance(each, ast.ImportFrom)} - {0}


def _statements(tree: ast.AST) -> "list[ast.AST]":
    """Return the statements at any depth. Walking the expressions too takes ten times as long."""
    found = [tree]
    for node in found:
        for block in ("body", "handlers", "cases", "orelse", "finalbody"):
            found += getattr(node, block, ())
    return found


def files_of(name: str) -> "list[Path]":
    """Return the files of a module's packages and then its own, without running any of them."""
    top, *rest = name.split(".")
    spec = notebooks.find_notebook(top) or find_spec(top)
    if spec is None:
        return []
    files = [Path(str(spec.origin))] if is_file_name(str(spec.origin)) else []
    for folder in spec.submodule_search_locations or ():
        files += _files_along(Path(folder), rest)
    return files


def _files_along(folder: Path, parts: "list[str]") -> "Iterator[Path]":
    for place in (folder.joinpath(*parts[: n + 1]) for n in range(len(parts))):
        yield from _files_at(place)


def _files_at(place: Path) -> "Iterator[Path]":
    return filter(Path.is_file, (Path(f"{place}.py"), place / "__init__.py"))


def code_of(file: Path) -> "bytes | str":
    """Return the Python code of a file or a notebook."""
    return notebooks.as_script(file) if file.suffix == notebooks.SUFFIX else file.read_bytes()


def parse(file: Path) -> ast.Module:
    """Return a file's syntax tree, which is empty if the file cannot be read or parsed."""
    try:
        return _parse(code_of(file))
    except (OSError, SyntaxError, ValueError, RecursionError, UserError):
        return module_of([])


@lru_cache(maxsize=2 * _MAX_FILES)  # There is room for a whole project and the files beside it.
def _parse(text: "bytes | str") -> ast.Module:
    return ast.parse(text)


def is_main_test(node: ast.AST) -> bool:
    """Tell whether `node` is the comparison `__name__ == "__main__"`."""
    return isinstance(node, ast.Compare) and ast.dump(node) in _MAIN_TESTS


def is_main_guard(statement: ast.AST) -> bool:
    """Tell whether a statement runs only when its file is the main program."""
    return isinstance(statement, ast.If) and any(map(is_main_test, ast.walk(statement.test)))


def only_checks(statement: ast.AST) -> bool:
    """Tell whether a statement can stop a script, and gives it no value that it may use later."""
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        return _dotted(statement.value.func) == "os.chdir"
    if not isinstance(statement, ast.If) or is_main_guard(statement):
        return isinstance(statement, ast.Assert) and not _mentions_arguments(statement)
    inner = [*statement.body, *statement.orelse]
    return all(map(_only_stops_or_prints, inner)) and not _mentions_arguments(statement)


def _only_stops_or_prints(statement: ast.AST) -> bool:
    if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        return _dotted(statement.value.func) in ("print", "exit", "quit", "sys.exit", "os.chdir")
    return isinstance(statement, (ast.Raise, ast.Pass)) or only_checks(statement)


def calls(tree: ast.AST) -> "Iterator[tuple[str, ast.Call]]":
    """Yield each call with its dotted name, in which imported names are written in full."""
    imported = dict(_imports(tree))
    for node in ast.walk(tree):
        if isinstance(node, ast.Call):
            first, dot, rest = _dotted(node.func).partition(".")
            yield imported.get(first, first) + dot + rest, node


def _dotted(node: ast.AST) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_dotted(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def _imports(tree: ast.AST) -> "Iterator[tuple[str, str]]":
    """Yield each name that an import binds, with the full name that it stands for."""
    for node in _statements(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.asname or alias.name, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield alias.asname or alias.name, f"{node.module or ''}.{alias.name}".lstrip(".")


def is_training_script(file: Path) -> bool:
    """Tell whether a file, or a file of its project that it imports, is written to be run."""
    return file.suffix == notebooks.SUFFIX or any(_is_program(t) for _, t in project_code(file))


def files_that_may_register(file: Path) -> "list[Path]":
    """Return those of a file and the project's files that it imports which make a registration."""
    return [each for each, tree in project_code(file) if _registers(tree)]


def project_files(file: Path) -> "list[Path]":
    """Return a file, and the files of its project that it imports."""
    return [each for each, _ in project_code(file)]


def project_code(file: Path) -> "Iterator[tuple[Path, ast.Module]]":
    """Yield a file and each file of its project that it imports, with the code that would run."""
    files = [file]
    tried: set[object] = set()
    names_in = lru_cache(maxsize=None)(_names_in)
    for each in files:
        tree = parse(each)
        if each != file:  # The main guard of an imported file never runs.
            tree = module_of([node for node in tree.body if not is_main_guard(node)])
        yield each, tree
        places = _imported_places(tree, each, file) - tried
        tried |= places
        there = (Path(folder, *name) for folder, name in places if name[0] in names_in(folder))
        new = {path for place in there for path in _files_at(place) if not is_installed(path)}
        files += sorted(new - set(files))[: _MAX_FILES - len(files)]


def _names_in(folder: Path) -> "set[str]":
    """Return the names that may be imported from a folder. Asking for each one is far slower."""
    with suppress(OSError):
        return {name.partition(".")[0] for name in os.listdir(str(folder))}  # noqa: PTH208
    return set()


def _registers(tree: ast.Module) -> bool:
    return any(name.rpartition(".")[2].startswith("register") for name, _ in calls(tree))


def _is_program(tree: ast.Module) -> bool:
    names = {name for name, _ in calls(tree)}
    last_parts = {name.rpartition(".")[2] for name in names}
    imported = {".".join(name.split(".")[:3]) for _, name in _imports(tree)}
    return bool(
        names & _PROGRAM_NAMES
        or last_parts & _PROGRAM_CALLS
        or "ray.rllib.agents" in imported
        or ("ray.rllib.algorithms" in imported and last_parts & {"train", "build"})
        or (_registers(tree) and any(map(is_main_guard, tree.body)))
    )


def _imported_places(
    tree: ast.AST, importer: Path, script: Path
) -> "set[tuple[Path, tuple[str, ...]]]":
    """Return where the modules that a file imports, and their packages, might be."""
    packages = {importer.parents[n - 1] for n in _levels(tree) if n <= len(importer.parents)}
    folders = {importer.parent, *list(script.parents)[:PROJECT_DEPTH], Path.cwd(), *packages}
    names = [tuple(name.split(".")) for _, name in _imports(tree)]
    return {(each, name[: n + 1]) for name in names for n in range(len(name)) for each in folders}


def expects_failure(file: Path, line: int) -> bool:
    """Tell whether the import on this line is inside a `try`, which may handle its failure."""
    return any(
        isinstance(node, ast.Try)
        and node.handlers
        and any(
            isinstance(each, (ast.Import, ast.ImportFrom)) and each.lineno == line
            for each in node.body
        )
        for node in ast.walk(parse(file))
    )


def reads_arguments(file: Path) -> bool:
    """Tell whether a script looks at its command line."""
    return _mentions_arguments(parse(file))


def _mentions_arguments(tree: ast.AST) -> bool:
    names = {getattr(node, "attr", getattr(node, "id", "")) for node in ast.walk(tree)}
    return not names.isdisjoint(
        {"argv", "parse_args", "parse_known_args", "click", "typer", "Fire"}
    )

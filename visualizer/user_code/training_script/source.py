"""What a Python file does, judged from its text alone."""

import ast
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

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


def module_of(statements: "list[ast.stmt]") -> ast.Module:
    """Return the syntax tree of a file that holds these statements."""
    tree = ast.parse("")
    tree.body = statements
    return tree


def parse(file: Path) -> ast.Module:
    """Return a file's syntax tree, which is empty if the file cannot be read or parsed."""
    try:
        return _parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError, RecursionError):
        return module_of([])


@lru_cache(maxsize=_MAX_FILES)
def _parse(text: bytes) -> ast.Module:
    return ast.parse(text)


def is_main_test(node: ast.AST) -> bool:
    """Tell whether `node` is the comparison `__name__ == "__main__"`."""
    return isinstance(node, ast.Compare) and ast.dump(node) in _MAIN_TESTS


def is_main_guard(statement: ast.AST) -> bool:
    """Tell whether a statement runs only when its file is the main program."""
    return isinstance(statement, ast.If) and any(map(is_main_test, ast.walk(statement.test)))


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
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.asname or alias.name, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                yield alias.asname or alias.name, f"{node.module or ''}.{alias.name}".lstrip(".")


def is_training_script(file: Path) -> bool:
    """Tell whether a file, or a file of its project that it imports, is written to be run."""
    files = [file]
    for each in files:
        tree = parse(each)
        if each != file:  # The main guard of an imported file never runs.
            tree = module_of([node for node in tree.body if not is_main_guard(node)])
        if _is_program(tree):
            return True
        new = {path for path in _imported_files(tree, each, file) if path not in files}
        files += sorted(new)[: _MAX_FILES - len(files)]
    return False


def _is_program(tree: ast.Module) -> bool:
    names = {name for name, _ in calls(tree)}
    last_parts = {name.rpartition(".")[2] for name in names}
    imported = {".".join(name.split(".")[:3]) for _, name in _imports(tree)}
    registers = any(part.startswith("register") for part in last_parts)
    return bool(
        names & _PROGRAM_NAMES
        or last_parts & _PROGRAM_CALLS
        or "ray.rllib.agents" in imported
        or ("ray.rllib.algorithms" in imported and last_parts & {"train", "build"})
        or (registers and any(map(is_main_guard, tree.body)))
    )


def _imported_files(tree: ast.AST, importer: Path, script: Path) -> "Iterator[Path]":
    for _, name in _imports(tree):
        parts = name.split(".")
        for folder in {importer.parent, script.parent, Path.cwd()}:
            for place in (folder.joinpath(*parts[: n + 1]) for n in range(len(parts))):
                yield from filter(Path.is_file, (Path(f"{place}.py"), place / "__init__.py"))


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

"""Guess the flags that a run lacks. None of the user's code is run."""

import ast
import os
import re
import tempfile
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import gymnasium

from visualizer.core import AgentId
from visualizer.portable.advice import installed_game
from visualizer.portable.guard.places import shared_folders
from visualizer.portable.scripts.source import calls, parse

ENV_REGISTRARS = ("register_env", "register")
MODEL_REGISTRARS = ("register_custom_model", "register_model")
_LEVELS_UP, _LEVELS_DOWN, _MAX_FOLDERS, _MAX_FILE_BYTES = 4, 4, 3000, 2**23
_NOT_SOURCE = re.compile(r"\..*|__pycache__|node_modules|(site|dist)-packages|checkpoint_\d+")


def files_that_register(name: str, registrars: Sequence[str], run: Path) -> list[Path]:
    """Return the files that seem to register `name`, with the likeliest first.

    The search covers the working directory and the folders around `run`.
    """
    shared = {Path(tempfile.gettempdir()), *shared_folders(), Path(run.anchor), Path.home().parent}
    around = [folder for folder in run.parents[:_LEVELS_UP] if folder not in shared]
    files = dict.fromkeys(file for top in (Path.cwd(), *around) for file in _python_files(top))
    certainty = {file: _certainty(file, name, registrars) for file in files}
    return sorted(filter(certainty.get, files), key=lambda file: -certainty[file])


def _python_files(top: Path) -> Iterator[Path]:
    for folder in islice(_folders(top), _MAX_FOLDERS):
        yield from sorted(folder.glob("*.py")) + sorted(folder.glob("*.ipynb"))


def _folders(top: Path) -> Iterator[Path]:
    waiting = deque([(top, 0)])
    while waiting:
        folder, depth = waiting.popleft()
        with suppress(OSError), os.scandir(folder) as entries:
            inner = sorted(entry.name for entry in entries if entry.is_dir(follow_symlinks=False))
            if (folder / "pyvenv.cfg").exists() or "conda-meta" in inner:
                continue
            yield folder
            names = [name for name in inner if not _NOT_SOURCE.fullmatch(name)]
            waiting += [(folder / name, depth + 1) for name in names if depth < _LEVELS_DOWN]


def _certainty(file: Path, name: str, registrars: Sequence[str]) -> int:
    """Return 2 if the file registers `name`, 1 if it may do so under a computed name, or else 0."""
    try:
        if file.stat().st_size > _MAX_FILE_BYTES or name.encode() not in file.read_bytes():
            return 0
    except OSError:
        return 0
    tree = parse(file)
    names = [
        [*call.args, *(keyword.value for keyword in call.keywords)][0]
        for function, call in calls(tree)
        if function.rpartition(".")[2] in registrars and (call.args or call.keywords)
    ]
    if any(isinstance(each, ast.Constant) and each.value == name for each in names):
        return 2
    mentions = any(isinstance(n, ast.Constant) and n.value == name for n in ast.walk(tree))
    return int(mentions and not all(isinstance(each, ast.Constant) for each in names))


def public_env(name: str) -> str | None:
    """Return a gymnasium id in its current version, or the PettingZoo game of that name."""
    stem = _without_version(name)
    versions = [spec for spec in gymnasium.registry.values() if spec.id.rpartition("-v")[0] == stem]
    if versions:
        return max(versions, key=lambda spec: spec.version or 0).id
    # The name may be a module's, with or without its function, as in mpe2.simple_tag_v3:env.
    module, _, function = name.partition(":")
    last = next((part for part in module.split(".") if re.search(r"_v\d+$", part)), module)
    game = installed_game(_without_version(last).lower().replace("-", "_"))
    if game is None:
        return None
    return f"{game}:{function or ('env' if '.classic.' in game else 'parallel_env')}"


def _without_version(name: str) -> str:
    return re.sub(r"([_-]v\d+|[_-]env)+$", "", name)


def policy_rules(agents: Sequence[AgentId], policies: Sequence[str]) -> dict[str, str]:
    """Pair agents and policies whose names match, as "predator_0" and "predator_policy" do.

    Without `agents`, only policies that are named for a role get a rule.
    """
    stems = {name: re.sub(r"(?i)^policy[_-]?|[_-]?policy$", "", name) for name in policies}
    if not agents:
        roles = {f"{stem}*": name for name, stem in stems.items() if stem != name}
        is_clear = len(roles) == len(policies) and all(map(str.isalpha, stems.values()))
        return dict(sorted(roles.items(), key=lambda rule: -len(rule[0]))) if is_clear else {}
    rules = {}
    for agent in map(str, agents):
        role, number = re.findall(r"^(.*?)[_-]?(\d*)$", agent, re.DOTALL)[0]
        exact = [name for name, stem in stems.items() if stem in (agent, number or None)]
        alike = [
            name
            for name, stem in stems.items()
            if role and stem and (role.startswith(stem) or stem.startswith(role))
        ]
        if len(exact) == 1:
            rules[agent] = exact[0]
        elif len(alike) == 1:
            rules[f"{role}*"] = alike[0]
    return dict(sorted(rules.items(), key=lambda rule: (rule[0].endswith("*"), -len(rule[0]))))

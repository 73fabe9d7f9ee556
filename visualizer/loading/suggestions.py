"""Guess the flags that a run lacks. None of the user's code is run."""

import ast
import re
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from visualizer.core import AgentId
from visualizer.portable.advice import installed_game
from visualizer.portable.envs.ids import gymnasium_id
from visualizer.portable.guard.places import shared_folders
from visualizer.portable.guard.scope import trusted
from visualizer.portable.project_folders import folders_under
from visualizer.portable.scripts.source import calls, is_file_name, project_code

_REGISTRARS = {
    "env": ("register_env", "register"),
    "model": ("register_custom_model", "register_model"),
}
_LEVELS_UP, _MAX_FILE_BYTES, _MAX_SCRIPTS = 4, 2**23, 100
_TRAINS = re.compile(rb"\b(Tuner|tune\.run|run_experiments|run_rllib_example\w+)\(|\.train\(\)")


class Need(NamedTuple):
    """Something that a run lacks, and that a script of its project may give."""

    kind: str  # "env", "model" or "mapping"
    name: str  # For a mapping, it is that of the run's env.

    @property
    def is_mapping(self) -> bool:
        """Whether it is the policy mapping function."""
        return self.kind == "mapping"

    def __str__(self) -> str:
        return "the policy mapping" if self.is_mapping else f"the {self.kind} {self.name!r}"


_MAPS = Need("mapping", "policy_mapping_fn")


class Script(NamedTuple):
    """A file to import."""

    file: Path
    gives: list[Need]
    alternatives: list[Path]  # the files that seem to do just as well


def scripts_for(needs: Sequence[Need], run: Path | None, algorithm: str = "") -> list[Script]:
    """Return as few files as give all that can be found. One that trains is preferred.

    The search begins in the working directory, and widens to the folders around `run`.
    """
    shared = {Path(tempfile.gettempdir()), *shared_folders(), Path.home().parent}
    above = run.parents[:_LEVELS_UP] if run else ()
    tops = dict.fromkeys([Path.cwd(), *(e for e in above if e not in shared and e.name)])
    found, left, seen = [], list(needs), set[Path]()
    with trusted():  # This only reads, and the guard would make that several times as slow.
        for top in tops:
            folders = [each for each in folders_under(top) if each not in seen] if left else []
            seen.update(folders)
            found += _best_among(_candidates(folders, left), left, algorithm)
            left = [need for need in left if not any(need in each.gives for each in found)]
    return found


def _best_among(files: Sequence[Path], needs: Sequence[Need], algorithm: str) -> list[Script]:
    known: dict[tuple[Path, bool], _Facts] = {}
    facts = {file: _facts_on_import(file, needs, known) for file in files}
    certainty = {file: {need: own.certainty(need) for need in needs} for file, own in facts.items()}
    chosen, left = [], list(needs)

    def merit(file: Path) -> tuple[int, bool, int]:
        own = [certainty[file][need] for need in left]
        return sum(map(bool, own)), facts[file].trains, sum(own)

    while (best := max(map(merit, certainty), default=(0,)))[0]:
        first, *others = sorted(
            (file for file in certainty if merit(file) == best),
            key=lambda file: (algorithm.encode() not in _content(file), "train" not in file.stem),
        )
        chosen.append(Script(first, [need for need in left if certainty[first][need]], others))
        left = [need for need in left if not certainty[first][need]]
    # The script that trains comes last, since the last import gets its arguments.
    return sorted(chosen, key=lambda each: (facts[each.file].trains, needs.index(each.gives[0])))


def _candidates(folders: Sequence[Path], needs: Sequence[Need]) -> list[Path]:
    """Return the files that mention a name, and then those that may import one of them."""
    named, scripts = [], []
    for file in (file for folder in folders for file in _python_files(folder)):
        content = _content(file)
        if any(_is_written_in(content, need) for need in needs):
            named.append(file)
        elif _TRAINS.search(content):
            scripts.append(file)
    return [*named, *scripts][:_MAX_SCRIPTS] if named else []


def _is_written_in(content: bytes, need: Need) -> bool:
    """Tell whether a name stands in quotes, which a notebook escapes. An env may be a class too."""
    if need.is_mapping:
        return re.split(r"[.:]", need.name)[-1].encode() in content
    return bool(re.search(rb"['\"]%b\\?['\"]" % re.escape(need.name.encode()), content))


def _python_files(folder: Path) -> list[Path]:
    with suppress(OSError):
        return [each for each in sorted(folder.iterdir()) if is_file_name(each.name)]
    return []


def _content(file: Path) -> bytes:
    with suppress(OSError):
        return file.read_bytes() if file.stat().st_size <= _MAX_FILE_BYTES else b""
    return b""


class _Facts(NamedTuple):
    """What some code does. A name that is registered is None if it is computed."""

    mentioned: set[Need]
    registered: set[tuple[str, object]]  # each kind, with a name
    trains: bool

    def certainty(self, need: Need) -> int:
        """Return 2 if the code meets a need, 1 if it may do so, and otherwise 0."""
        if need.is_mapping:
            return 2 if self.trains and {need, _MAPS} <= self.mentioned else 0
        may = need in self.mentioned and (need.kind, None) in self.registered
        return 2 if need in self.registered else int(may)


def _facts_on_import(
    script: Path, needs: Sequence[Need], known: dict[tuple[Path, bool], _Facts]
) -> _Facts:
    """Return what a file does with those that it imports. `known` spares reading one twice."""
    found = []
    for file, tree in project_code(script):
        if (key := (file, file == script)) not in known:
            known[key] = _facts_in(_content(file), tree, needs)
        found.append(known[key])
    mentioned, registered, trains = zip(*found, strict=True)
    return _Facts(set().union(*mentioned), set().union(*registered), any(trains))


def _facts_in(content: bytes, tree: ast.Module, needs: Sequence[Need]) -> _Facts:
    mentioned = {need for need in (*needs, _MAPS) if _is_written_in(content, need)}
    if not (b"register" in content or _TRAINS.search(content)):
        return _Facts(mentioned, set(), False)
    registered, trains = set[tuple[str, object]](), False
    for function, call in calls(tree):
        arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
        trains |= bool(_TRAINS.search(f"{function}({'_' * len(arguments)})".encode()))
        for kind, registrars in _REGISTRARS.items():
            if arguments and function.rpartition(".")[2] in registrars:
                name = arguments[0].value if isinstance(arguments[0], ast.Constant) else None
                registered.add((kind, name))
    return _Facts(mentioned, registered, trains)


def public_env(name: str) -> str | None:
    """Return a gymnasium id in its current version, or the PettingZoo game of that name."""
    if latest := gymnasium_id(_without_version(name)):
        return latest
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

"""What tells the trials of an experiment apart, and which of them differ only in their seed."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from visualizer.errors import UserError
from visualizer.options.declaration import as_json
from visualizer.rllib.checkpoints.files import read_json_object
from visualizer.rllib.checkpoints.locate import Trial
from visualizer.rllib.checkpoints.read import read_checkpoint
from visualizer.rllib.checkpoints.run_config import flat_config
from visualizer.rllib.checkpoints.unpickle import Pickled
from visualizer.system.secrets import Cleaner

Settings = dict[str, str]  # by their dotted keys
_SEED = re.compile(r"(^|[._])seed$", re.IGNORECASE)
_RLLIBS_OUTPUT = re.compile(r"__|logger_config|output$")
_OUTPUT = re.compile(
    r"(^|[._])(logs?|out|output|results?|save|storage|checkpoint|videos?)_?(dir|path|folder|file)$",
    re.IGNORECASE,
)
_LONGEST_LABEL = 80


class Group(NamedTuple):
    """The settings in which some trials differ from the rest, as text. It is empty if none do."""

    training: str
    env: str


def differing_settings(trials: Sequence[Trial]) -> dict[str, list[str]]:
    """Return, for each setting in which the trials differ, its value in each as text."""
    return _differing([_settings_of(trial, in_full=False) for trial in trials])


def seed_groups(
    trials: Sequence[Trial], names: Sequence[str], *, brief: bool = False
) -> list[Group]:
    """Return the group of each trial.

    Trials share a group only if they are shown to be equal apart from the seed, and each has a seed
    of its own. A group with too many settings to list is named after its first trial. If `brief` is
    set, only as many settings are listed as tell the groups apart.
    """
    if len(trials) == 1:
        return [Group("", "")]
    everything = [_settings_of(trial, in_full=True) for trial in trials]
    settings = _differing(list(map(_apart_from_seed, everything, trials)))
    settings = {key: settings[key] for key in _telling_keys(settings)} if brief else settings
    of_env = {key for key in settings if key.partition(".")[0] in ("env", "env_config")}

    def labels(keys: Sequence[str]) -> list[str]:
        texts = [", ".join(f"{key}={settings[key][i]}" for key in keys) for i in range(len(trials))]
        is_short = all(len(text) <= _LONGEST_LABEL for text in texts)
        return texts if is_short else [f"as {names[texts.index(text)]}" for text in texts]

    parts = ([key for key in settings if (key in of_env) == is_env] for is_env in (False, True))
    groups = list(map(Group, *map(labels, parts)))
    # Trials with the same settings and seed are copies, or were trained with different code.
    uses = Counter(zip(groups, map(_seed_of, everything, trials), strict=True))
    doubtful = {group for (group, _), count in uses.items() if count > 1}
    return [
        group._replace(training=name) if group in doubtful or not own else group
        for group, name, own in zip(groups, names, everything, strict=True)
    ]


def _differing(settings: Sequence[Settings]) -> dict[str, list[str]]:
    keys = dict.fromkeys(key for each in settings for key in each)
    columns = {key: [each.get(key, "-") for each in settings] for key in keys}
    readable = [index for index, each in enumerate(settings) if each]
    differing = (key for key, texts in columns.items() if len({texts[i] for i in readable}) > 1)
    return {key: Cleaner().alternatives(columns[key], key) for key in differing}


def _apart_from_seed(settings: Settings, trial: Trial) -> Settings:
    """Leave out the seeds, and in the name of an output put a star for the trial and its seed."""
    seeds = (text for key, text in settings.items() if _SEED.search(key) and text.isdecimal())
    own = "|".join([re.escape(trial.path.name), *(rf"(?<!\d){each}(?!\d)" for each in seeds)])
    return {
        key: re.sub(own, "*", text) if _OUTPUT.search(key) else text
        for key, text in settings.items()
        if not (_SEED.search(key) or _RLLIBS_OUTPUT.match(key))
    }


def _seed_of(settings: Settings, trial: Trial) -> str:
    """Return a trial's seed. One that was given none drew its own, which its weights stand for."""
    if (seed := settings.get("seed", "null")) != "null" or not settings:
        return seed if settings else str(trial.path)
    return read_checkpoint(trial.checkpoints[-1]).digest


def _telling_keys(settings: Mapping[str, Sequence[str]]) -> list[str]:
    """Return a few short settings that tell the trials apart as well as all of them do."""

    def kinds(keys: Sequence[str]) -> int:
        return len(set(zip(*(settings[key] for key in keys), strict=True)))

    chosen: list[str] = []
    for key in sorted(settings, key=lambda key: len(key) + max(map(len, settings[key]))):
        if kinds([*chosen, key]) > max(kinds(chosen), 1):
            chosen.append(key)
    return chosen


def _settings_of(trial: Trial, *, in_full: bool) -> Settings:
    """Return a trial's settings, or none if it is damaged.

    params.json is quick to read, but has only the names of functions and other objects.
    """
    last = trial.checkpoints[-1]
    last.fetch(weights=False)
    params = last.trial / "params.json" if last.trial else None
    with suppress(UserError):  # One damaged trial does not hide the others.
        has_params = params and params.is_file()
        named = (
            dict(_leaves(flat_config(read_json_object(params)))) if params and has_params else {}
        )
        if has_params and not in_full:
            return named
        stored = dict(_leaves(read_checkpoint(last).config))
        return stored | {
            key: text for key, text in named.items() if "<" not in text + stored.get(key, "")
        }
    return {}


def _leaves(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in config.items():
        is_record = isinstance(value, Pickled) and value.kind.endswith("Config") and value.fields
        if isinstance(value, Mapping) or (is_record and prefix.count(".") < 8):
            yield from _leaves(value.fields if is_record else value, f"{prefix}{key}.")
        else:
            text = json.dumps(as_json(value), ensure_ascii=False).strip('"')
            parts = list(_contents(value, set())) if "<" in text else []
            mark = f" {hashlib.sha256(repr(parts).encode()).hexdigest()[:6]}" if parts[1:] else ""
            yield f"{prefix}{key}", _same_in_any_process(text) + mark


def _contents(value: Any, seen: set[int]) -> Iterator[object]:
    """Yield all that a stored object holds, apart from its seeds and where its code lay."""
    parts: Sequence[Any] = ()
    if isinstance(value, Pickled | dict | list):
        if id(value) in seen:  # It may hold itself.
            return
        seen.add(id(value))
    if isinstance(value, Pickled):
        yield value.name
        arguments = value.args[:3] if value.is_class else value.args  # The rest is a random id.
        more = value.kwargs, value.state, value.entries, value.elements, value.finishers
        parts = () if value.name else (value.maker, arguments, *more)
    elif isinstance(value, Mapping):
        kept = (key for key in value if not (_SEED.search(str(key)) or "np_random" in str(key)))
        parts = [(key, value[key]) for key in sorted(kept, key=str)]
    elif isinstance(value, list | tuple | set | frozenset):
        parts = value if isinstance(value, list | tuple) else sorted(value, key=str)
    elif not (isinstance(value, str) and value.endswith(".py")):
        yield value.tobytes() if isinstance(value, np.ndarray) else as_json(value)
    for part in parts:
        yield from _contents(part, seen)


def _same_in_any_process(text: str) -> str:
    """Remove what differs between processes from a repr: addresses, and the order of a set."""
    if re.fullmatch(r"\{'[^':]*'(, '[^':]*')*\}", text):
        return "{" + ", ".join(sorted(text[1:-1].split(", "))) + "}"
    return re.sub(r" at 0x[0-9a-fA-F]+", "", text)

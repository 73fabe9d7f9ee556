"""What tells the trials of an experiment apart."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from visualizer.errors import UserError
from visualizer.options.declaration import as_json
from visualizer.rllib.checkpoints.files import read_json_object
from visualizer.rllib.checkpoints.locate import ResultDir
from visualizer.rllib.checkpoints.read import read_checkpoint
from visualizer.rllib.checkpoints.run_config import flat_config
from visualizer.rllib.checkpoints.unpickle import Pickled
from visualizer.system.secrets import Cleaner

_INCIDENTAL = re.compile(
    r"(^|[._])seed$|^__|^logger_config|^output$|(log|out|output|save|storage|checkpoint|video)_?(dir|path)$",
    re.IGNORECASE,
)
_LONGEST_LABEL = 80


class Group(NamedTuple):
    """The settings in which some trials differ from the rest, as text. It is empty if none do."""

    training: str
    env: str


def differing_settings(trials: Sequence[ResultDir]) -> dict[str, list[str]]:
    """Return, for each setting in which the trials differ, its value in each as text."""
    settings = [dict(_leaves(_config_of(trial))) for trial in trials]
    keys = dict.fromkeys(key for each in settings for key in each)
    columns = {key: [each.get(key, "-") for each in settings] for key in keys}
    readable = [index for index, each in enumerate(settings) if each]
    differing = (key for key, texts in columns.items() if len({texts[i] for i in readable}) > 1)
    return {key: Cleaner().alternatives(columns[key], key) for key in differing}


def seed_groups(
    trials: Sequence[ResultDir], names: Sequence[str], *, brief: bool = False
) -> list[Group]:
    """Return the group of each trial. Trials that differ only in their seed share a group.

    A group with too many settings to list is named after its first trial. If `brief` is set, only
    as many settings are listed as tell the groups apart.
    """
    differing = differing_settings(trials) if len(trials) > 1 else {}
    settings = {key: texts for key, texts in differing.items() if not _INCIDENTAL.search(key)}
    settings = {key: settings[key] for key in _telling_keys(settings)} if brief else settings
    of_env = {key for key in settings if key.partition(".")[0] in ("env", "env_config")}

    def labels(keys: Sequence[str]) -> list[str]:
        texts = [", ".join(f"{key}={settings[key][i]}" for key in keys) for i in range(len(trials))]
        is_short = all(len(text) <= _LONGEST_LABEL for text in texts)
        return texts if is_short else [f"as {names[texts.index(text)]}" for text in texts]

    parts = ([key for key in settings if (key in of_env) == is_env] for is_env in (False, True))
    return list(map(Group, *map(labels, parts)))


def _telling_keys(settings: Mapping[str, Sequence[str]]) -> list[str]:
    """Return a few short settings that tell the trials apart as well as all of them do."""

    def kinds(keys: Sequence[str]) -> int:
        return len(set(zip(*(settings[key] for key in keys), strict=True)))

    chosen: list[str] = []
    for key in sorted(settings, key=lambda key: len(key) + max(map(len, settings[key]))):
        if kinds([*chosen, key]) > max(kinds(chosen), 1):
            chosen.append(key)
    return chosen


def _config_of(trial: ResultDir) -> Mapping[str, Any]:
    last = trial.checkpoints[-1]
    last.fetch(weights=False)
    with suppress(UserError):  # One damaged trial does not hide the others.
        if last.trial and (last.trial / "params.json").is_file():
            return flat_config(read_json_object(last.trial / "params.json"))
        return read_checkpoint(last).config
    return {}


def _leaves(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in config.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{key}.")
        elif not isinstance(value, Pickled):
            text = json.dumps(as_json(value), ensure_ascii=False).strip('"')
            yield f"{prefix}{key}", _same_in_any_process(text)


def _same_in_any_process(text: str) -> str:
    """Remove what differs between processes from a repr: addresses, and the order of a set."""
    if re.fullmatch(r"\{'[^':]*'(, '[^':]*')*\}", text):
        return "{" + ", ".join(sorted(text[1:-1].split(", "))) + "}"
    return re.sub(r" at 0x[0-9a-fA-F]+", "", text)

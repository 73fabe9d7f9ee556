"""What tells the trials of an experiment apart."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from visualizer.checkpoints.files import read_json_object
from visualizer.checkpoints.locate import ResultDir
from visualizer.checkpoints.read import read_checkpoint
from visualizer.checkpoints.run_config import flat_config
from visualizer.checkpoints.unpickle import Pickled
from visualizer.errors import UserError
from visualizer.options import as_json


def differing_settings(trials: Sequence[ResultDir]) -> dict[str, list[str]]:
    """Return, for each setting in which the trials differ, its value in each as text."""
    settings = [dict(_leaves(_config_of(trial))) for trial in trials]
    keys = dict.fromkeys(key for each in settings for key in each)
    columns = {key: [each.get(key, "-") for each in settings] for key in keys}
    readable = [index for index, each in enumerate(settings) if each]
    return {key: texts for key, texts in columns.items() if len({texts[i] for i in readable}) > 1}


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
            yield f"{prefix}{key}", text

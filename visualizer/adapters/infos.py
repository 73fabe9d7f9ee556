"""Read the numbers and the text in an env's infos, however deeply they are nested."""

from collections.abc import Iterator, Mapping
from enum import Enum
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np

from visualizer.core import AgentStep, InnerKey

# An info may have a new key for every order or vehicle, so the keys of an episode are limited too.
MAX_LISTED, MAX_INNER_KEYS, MAX_TEXT = 32, 256, 200
# These types are checked for every agent and step, so the slow abstract class comes last.
NUMBERS = (float, int, np.floating, np.integer, np.bool_, Real)
_FOR_THE_POLICY = "action_mask"


class InfoReader:
    """Enters the infos of one episode into its lane."""

    def __init__(self, lane: int) -> None:
        self._lane = lane
        self._inner_keys: dict[str, InnerKey] = {}

    def enter(self, step: AgentStep, info: Mapping[Any, Any]) -> None:
        """Enter each number and each text of `info` under its dotted key."""
        for key, value in info.items():
            if isinstance(value, NUMBERS):
                self._enter_number(step, str(key), value)
            elif value is not None and key != _FOR_THE_POLICY:
                for path, part in islice(_parts(str(key), value), MAX_INNER_KEYS + 1):
                    self._enter_part(step, str(key), path, part)

    def _enter_part(self, step: AgentStep, key: str, path: str, part: Any) -> None:
        if path not in self._inner_keys and len(self._inner_keys) < MAX_INNER_KEYS:
            self._inner_keys[path] = InnerKey(path)
        if path not in self._inner_keys or part is None:
            step.large_infos |= {path if path in self._inner_keys else key}
        elif not isinstance(part, str):
            self._enter_number(step, self._inner_keys[path], part)
        elif part:
            step.texts.setdefault(path, {})[self._lane] = part[:MAX_TEXT]

    def _enter_number(self, step: AgentStep, key: str, value: Any) -> None:
        if key not in step.infos:
            step.infos[key] = np.full(len(step.reward), np.nan)
        step.infos[key][self._lane] = value
        if value != value:  # In the column, NaN means that the env did not give this info.
            step.texts.setdefault(key, {})[self._lane] = "NaN"


def _parts(path: str, value: Any, depth: int = 8) -> Iterator[tuple[str, Any]]:
    """Yield each number and text with its path, and None for a list that is too long."""
    if isinstance(value, (str, *NUMBERS)):
        yield path, value
    elif isinstance(value, Enum):
        yield path, value.name
    elif isinstance(value, np.ndarray):
        is_small = value.size <= MAX_LISTED
        yield from _parts(path, value.tolist(), depth) if is_small else [(path, None)]
    elif isinstance(value, Mapping) and depth:  # The depth ends a dict that holds itself.
        for key, part in value.items():
            yield from _parts(f"{path}.{key}", part, depth - 1)
    elif isinstance(value, list | tuple) and depth:
        if all(isinstance(each, str) for each in value):
            yield path, ", ".join(value)
            return
        inner = (_parts(f"{path}.{index}", part, depth - 1) for index, part in enumerate(value))
        found = list(islice((each for parts in inner for each in parts), MAX_LISTED + 1))
        yield from found if len(found) <= MAX_LISTED else [(path, None)]

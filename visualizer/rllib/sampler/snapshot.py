"""Put objects back as they were, so that an episode leaves nothing behind for the next one."""

import copy
import random
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterable
from typing import Any

import numpy as np

_GENERATORS = (random.Random, np.random.RandomState, getattr(np.random, "Generator", ()))


class Snapshot:
    """The attributes of some objects. Containers are copied, and other objects are only held."""

    def __init__(self, objects: "Iterable[Any]") -> None:
        self._saved = [(each, _copied(vars(each))) for each in objects if hasattr(each, "__dict__")]

    def restore(self) -> None:
        """Give each object its attributes again."""
        for each, attributes in self._saved:
            vars(each).clear()
            vars(each).update(_copied(attributes))


def _copied(value: Any, depth: int = 8) -> Any:
    if isinstance(value, (np.ndarray, _GENERATORS)):
        return copy.deepcopy(value)
    if not depth or type(value) not in (dict, defaultdict, OrderedDict, list, deque, set):
        return value
    twin = copy.copy(value)
    if not isinstance(value, set):
        for key in value if isinstance(value, dict) else range(len(value)):
            twin[key] = _copied(value[key], depth - 1)
    return twin

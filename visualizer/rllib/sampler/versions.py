"""Tell the versions of Ray apart."""

import sys


def is_before(*version: int) -> bool:
    """Tell whether the installed Ray is older than (major, minor)."""
    return tuple(map(int, sys.modules["ray"].__version__.split(".")[:2])) < version


def has_gymnasium_api() -> bool:
    """Tell whether RLlib has taken up gymnasium's API, and given up its own horizon."""
    return not is_before(2, 3)

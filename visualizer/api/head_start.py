"""Let the workers of a long command import their libraries while the command itself loads."""

import sys
from collections.abc import Mapping
from typing import Any

from visualizer.portable.interpreter import is_own_process

_MANY_EPISODES = 256


def give_workers_a_head_start(flags: Mapping[str, Any]) -> None:
    """Start the fork server, if these flags are likely to have the user's code play on all cores.

    A wrong guess costs only time. Forking is safe on Linux alone.
    """
    is_elsewhere = any(flags.get(name) for name in ("workers", "ray_address", "python"))
    is_long = (flags.get("episodes") or 0) >= _MANY_EPISODES
    is_likely = is_long and flags.get("imports") and flags.get("cores") != 1 and not is_elsewhere
    if is_likely and sys.platform == "linux" and is_own_process():
        from visualizer.user_code.workers import prepare_workers  # slow to import

        prepare_workers("visualizer.execution.preload")

"""Start a Ray instance that talks to this machine only."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from site import getuserbase
from typing import Any
from unittest.mock import patch


@cache
def _scratch_home() -> tempfile.TemporaryDirectory[str]:
    """Ray asks cloud metadata addresses where it runs, unless this file lies in the home folder."""
    home = tempfile.TemporaryDirectory(prefix="ray-home-")
    Path(home.name, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    return home


@contextmanager
def loopback_only() -> Iterator[None]:
    """Otherwise Ray finds its own address through a public DNS server."""
    with patch.dict(os.environ, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"):
        from ray._private import ray_constants

        # Ray reads the switch on import, which may have happened already.
        with patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False):
            yield


@contextmanager
def private_environment() -> Iterator[None]:
    """Keep the Ray processes started inside this block from reaching out."""
    environment = {
        "RAY_USAGE_STATS_ENABLED": "0",
        "HOME": _scratch_home().name,
        "USERPROFILE": _scratch_home().name,
        "PYTHONUSERBASE": getuserbase(),
    }
    with patch.dict(os.environ, environment), loopback_only():
        yield


def start_local_ray(**options: Any) -> None:
    """`options` go to `ray.init`."""
    with private_environment():
        import ray

        ray.init(address="local", include_dashboard=False, logging_level="ERROR", **options)

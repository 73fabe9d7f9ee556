"""Start a Ray instance that talks to this machine only."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from site import getuserbase
from typing import Any

from visualizer.portable.patching import environment_variables
from visualizer.rllib.ray_internals import cluster_mode_off


@cache
def _scratch_home() -> tempfile.TemporaryDirectory[str]:
    """Return a home folder with the file that keeps Ray from asking cloud metadata addresses."""
    home = tempfile.TemporaryDirectory(prefix="ray-home-")
    Path(home.name, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    return home


@contextmanager
def loopback_only() -> Iterator[None]:
    """Keep Ray from finding its own address through a public DNS server."""
    with environment_variables(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"), cluster_mode_off():
        yield


@contextmanager
def private_environment() -> Iterator[None]:
    """Keep the Ray processes that start inside this block from contacting other machines."""
    environment = {
        "RAY_USAGE_STATS_ENABLED": "0",
        "HOME": _scratch_home().name,
        "USERPROFILE": _scratch_home().name,
        "PYTHONUSERBASE": getuserbase(),
    }
    with environment_variables(**environment), loopback_only():
        yield


def start_local_ray(**options: Any) -> None:
    """Start the instance. `options` go to `ray.init`."""
    with private_environment():
        import ray

        ray.init(address="local", include_dashboard=False, logging_level="ERROR", **options)

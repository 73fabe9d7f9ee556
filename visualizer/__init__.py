"""Replay RLlib checkpoints: videos, social metrics, Shapley values and an interactive player."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from visualizer.interrupts import finishing_imports

if TYPE_CHECKING:
    from visualizer.api.actor import Actor, Decision
    from visualizer.api.episodes import Comparison, Episode
    from visualizer.api.results import RolloutResult, ShapleyResult, SweepResult, compare, open
    from visualizer.api.run import Run, load
    from visualizer.errors import EnvError, UserError
    from visualizer.outputs.verification import Verification
    from visualizer.restore.model_registry import register_model

__all__ = [
    "Actor",
    "Comparison",
    "Decision",
    "EnvError",
    "Episode",
    "RolloutResult",
    "Run",
    "ShapleyResult",
    "SweepResult",
    "UserError",
    "Verification",
    "compare",
    "load",
    "open",
    "register_model",
]

# Imported on first use and lightest first, so that the command line starts quickly.
_HOMES = ("errors", "restore.model_registry", "api.episodes", "api.results", "api.actor", "api.run")


def __getattr__(name: str) -> Any:
    with finishing_imports():
        for home in _HOMES if name in __all__ else ():
            if found := getattr(import_module(f"{__name__}.{home}"), name, None):
                return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

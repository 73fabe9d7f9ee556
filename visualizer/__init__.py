"""Replay RLlib checkpoints: videos, social metrics, Shapley values and an interactive player."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from visualizer.system.interrupts import finishing_imports

if TYPE_CHECKING:
    from visualizer.analyses.crossplay.result import CrossplayResult
    from visualizer.analyses.rollout.episode import Episode
    from visualizer.analyses.rollout.result import RolloutResult
    from visualizer.analyses.schelling.result import SchellingResult
    from visualizer.analyses.shapley.result import ShapleyResult
    from visualizer.analyses.sweep.result import SweepResult
    from visualizer.analyses.verify.result import Verification
    from visualizer.api.actor import Actor, Decision
    from visualizer.api.callback import callback
    from visualizer.api.comparison import Comparison, compare
    from visualizer.api.opening import open
    from visualizer.api.run import Run, load
    from visualizer.api.several_runs import crossplay, schelling, sweep
    from visualizer.episodes.data import EpisodeTotals
    from visualizer.errors import EnvError, UserError
    from visualizer.user_code.model_registry import register_model

__all__ = [
    "Actor",
    "Comparison",
    "CrossplayResult",
    "Decision",
    "EnvError",
    "Episode",
    "EpisodeTotals",
    "RolloutResult",
    "Run",
    "SchellingResult",
    "ShapleyResult",
    "SweepResult",
    "UserError",
    "Verification",
    "callback",
    "compare",
    "crossplay",
    "load",
    "open",
    "register_model",
    "schelling",
    "sweep",
]

# Imported on first use and lightest first, so that the command line starts quickly.
_HOMES = (
    "errors",
    "user_code.model_registry",
    "episodes.data",
    "analyses.rollout.episode",
    "analyses.verify.result",
    "api.opening",
    "api.comparison",
    "api.callback",
    "api.actor",
    "api.run",
    "api.several_runs",
)


def __getattr__(name: str) -> Any:
    with finishing_imports():
        for home in _HOMES if name in __all__ else ():
            if found := getattr(import_module(f"{__name__}.{home}"), name, None):
                return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

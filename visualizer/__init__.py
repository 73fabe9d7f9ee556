"""Replay RLlib checkpoints: videos, social metrics, Shapley values and an interactive player."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from visualizer.analyses.check.result import CheckResult
    from visualizer.analyses.crossplay.result import CrossplayResult
    from visualizer.analyses.evaluate.result import EvaluateResult
    from visualizer.analyses.explain.result import ExplainResult
    from visualizer.analyses.export import ExportResult
    from visualizer.analyses.find.result import FindResult
    from visualizer.analyses.rollout.episode import Episode
    from visualizer.analyses.rollout.result import RolloutResult
    from visualizer.analyses.schelling.result import SchellingResult
    from visualizer.analyses.shapley.result import ShapleyResult
    from visualizer.analyses.sweep.result import SweepResult
    from visualizer.analyses.verify import Verification
    from visualizer.api.actor import Actor, Decision
    from visualizer.api.callback import callback
    from visualizer.api.checking import check
    from visualizer.api.commands import crossplay, evaluate, schelling, sweep
    from visualizer.api.comparison import Comparison, compare
    from visualizer.api.opening import open
    from visualizer.api.reporting import report
    from visualizer.api.run import Run, load
    from visualizer.episodes.data import EpisodeTotals
    from visualizer.errors import EnvError, PolicyError, UserError
    from visualizer.user_code.registrations import register_model

__all__ = [
    "Actor",
    "CheckResult",
    "Comparison",
    "CrossplayResult",
    "Decision",
    "EnvError",
    "Episode",
    "EpisodeTotals",
    "EvaluateResult",
    "ExplainResult",
    "ExportResult",
    "FindResult",
    "PolicyError",
    "RolloutResult",
    "Run",
    "SchellingResult",
    "ShapleyResult",
    "SweepResult",
    "UserError",
    "Verification",
    "callback",
    "check",
    "compare",
    "crossplay",
    "evaluate",
    "load",
    "open",
    "register_model",
    "report",
    "schelling",
    "sweep",
]

# Each name is imported from its module on first use, so that the command line starts quickly.
_HOMES = {
    "analyses.check.result": ["CheckResult"],
    "analyses.crossplay.result": ["CrossplayResult"],
    "analyses.evaluate.result": ["EvaluateResult"],
    "analyses.explain.result": ["ExplainResult"],
    "analyses.find.result": ["FindResult"],
    "analyses.export": ["ExportResult"],
    "analyses.rollout.episode": ["Episode"],
    "analyses.rollout.result": ["RolloutResult"],
    "analyses.schelling.result": ["SchellingResult"],
    "analyses.shapley.result": ["ShapleyResult"],
    "analyses.sweep.result": ["SweepResult"],
    "analyses.verify": ["Verification"],
    "api.actor": ["Actor", "Decision"],
    "api.callback": ["callback"],
    "api.checking": ["check"],
    "api.comparison": ["Comparison", "compare"],
    "api.opening": ["open"],
    "api.reporting": ["report"],
    "api.run": ["Run", "load"],
    "api.commands": ["crossplay", "evaluate", "schelling", "sweep"],
    "episodes.data": ["EpisodeTotals"],
    "errors": ["EnvError", "PolicyError", "UserError"],
    "user_code.registrations": ["register_model"],
}

if not TYPE_CHECKING:  # A type checker would take this function to make any name valid.

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{home}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

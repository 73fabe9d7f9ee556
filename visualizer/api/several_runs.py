"""The analyses that take several runs."""

from collections.abc import Sequence
from typing import Any, Unpack, cast

from visualizer.analyses.crossplay import COMMAND as CROSSPLAY
from visualizer.analyses.crossplay.result import CrossplayResult
from visualizer.analyses.evaluate import COMMAND as EVALUATE
from visualizer.analyses.evaluate.result import EvaluateResult
from visualizer.analyses.schelling import COMMAND as SCHELLING
from visualizer.analyses.schelling.result import SchellingResult
from visualizer.analyses.sweep import COMMAND as SWEEP
from visualizer.analyses.sweep.result import SweepResult
from visualizer.api import keyword_types as types
from visualizer.api.commands import run_command
from visualizer.api.keywords import takes
from visualizer.options.loading import LoadOptions


@takes(LoadOptions, EVALUATE.options, without=EVALUATE.without)
def evaluate(
    entrants: Any,
    episodes: int | None = None,
    seed: int = 0,
    **keywords: "Unpack[types.EvaluateKeywords]",
) -> EvaluateResult:
    """Play each entrant on the same seeds, and test the differences between their scores.

    Args:
        entrants: A list, in which each is a `Run`, a function or class, an experiment, or a
            reference such as "bot.py:act", "result_dir@120" or "random". Trials that differ only
            in their seed are one entrant. They play in the first run's env.
    """
    given = {"episodes": episodes, "seed": seed, **keywords}
    return cast(EvaluateResult, run_command(EVALUATE, _as_list(entrants), given))


@takes(LoadOptions, CROSSPLAY.options, without=CROSSPLAY.without)
def crossplay(
    entrants: Sequence[Any],
    episodes: int | None = None,
    seed: int = 0,
    **keywords: "Unpack[types.CrossplayKeywords]",
) -> CrossplayResult:
    """Play every entrant against every other on the same seeds, and rate them.

    Args:
        entrants: Each is a `Run`, a function or class, or a reference such as "bot.py:act",
            "result_dir@120::main", "random" or "idle". "@all" stands for each checkpoint, "::*"
            for each policy, and an experiment for each trial. They play in the first run's env.
    """
    given = {"episodes": episodes, "seed": seed, **keywords}
    return cast(CrossplayResult, run_command(CROSSPLAY, _as_list(entrants), given))


@takes(LoadOptions, SCHELLING.options, without=SCHELLING.without)
def schelling(
    cooperators: Any,
    defectors: Any,
    episodes: int | None = None,
    seed: int = 0,
    **keywords: "Unpack[types.SchellingKeywords]",
) -> SchellingResult:
    """Measure what cooperating and defecting pay, by how many of the others cooperate.

    Args:
        cooperators: What plays the agents that cooperate: a `Run`, a function or class, or a
            reference such as "result_dir@120::main", "bot.py:act", "random" or "idle".
        defectors: What plays the others. Both play in the first run's env.
    """
    given = {"episodes": episodes, "seed": seed, **keywords}
    return cast(SchellingResult, run_command(SCHELLING, [cooperators, defectors], given))


@takes(LoadOptions, SWEEP.options, without=SWEEP.without)
def sweep(
    results: Any,
    episodes: int | None = None,
    seed: int = 0,
    **keywords: "Unpack[types.TrialSweepKeywords]",
) -> SweepResult:
    """Measure the checkpoints of several trials, with intervals over their training seeds.

    Args:
        results: An experiment's path or ResultGrid, or a list of paths and `Run`s.
    """
    given = {"episodes": episodes, "seed": seed, **keywords}
    return cast(SweepResult, run_command(SWEEP, _as_list(results), given))


def _as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]

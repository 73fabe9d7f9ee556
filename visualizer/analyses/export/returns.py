"""What the exported policies earn when they draw their actions, and when they take the best."""

import math
from contextlib import nullcontext, suppress
from typing import Any

from visualizer.analyses.analysis import Stage
from visualizer.analyses.export import ExportOptions
from visualizer.analyses.metric import Metric
from visualizer.episodes.metrics import METRICS, shared_outcomes
from visualizer.errors import UserError
from visualizer.loading.run import LoadedRun
from visualizer.options.playing import AnalysisOptions, ModeOptions
from visualizer.rllib.policy_set import PolicySet
from visualizer.stats.intervals import mean_interval

_FEWEST_EPISODES = 20


def returns_by_mode(run: LoadedRun, policies: PolicySet, options: ExportOptions) -> dict[str, Any]:
    """Play the policies in each mode that they have, and return the entry of export.json."""
    episodes, horizon = max(options.episodes, _FEWEST_EPISODES), options.horizon
    horizon = min(horizon, run.horizon or run.env.episode_length or horizon)
    played, exported = {}, _label(policies, options)
    for name in ("sample", "deterministic"):
        mode: dict[str, Any] = {name: True, "episodes": episodes, "horizon": horizon}
        stage = Stage(run, AnalysisOptions(seed=options.seed, **mode))
        label = _label(policies, stage.options)
        # A mode that cannot be played is no reason to refuse the other one.
        with nullcontext() if label == exported else suppress(UserError):
            if label not in played:
                played[label] = list(stage.preview([stage.condition("", stage.episodes)]))
    everything = [list(each.returns.values()) for own in played.values() for each in own]
    # If the returns cancel out, those of the first agent are shown.
    first = next(iter(next(iter(played.values()))[0].returns), "")
    metric = Metric(f"return:{first}" if shared_outcomes(everything) else METRICS[0])
    estimates = {label: mean_interval(list(map(metric, own))) for label, own in played.items()}
    return {
        "metric": metric.name,
        "episodes": episodes,
        "horizon": horizon,
        "exported": exported,
        "modes": {
            k: [e if math.isfinite(e) else None for e in own] for k, own in estimates.items()
        },
    }


def _label(policies: PolicySet, mode: ModeOptions) -> str:
    if not (greedy := policies.greedy_policies(mode)):
        return "drawn"
    return "the best" if greedy >= set(policies.mapping.policies) else "partly drawn"

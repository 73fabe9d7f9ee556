"""Play an episode up to one decision, force each action in turn, and play on."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from visualizer.analyses.analysis import Analysis, Reduction, check_finite_returns
from visualizer.analyses.direction import direction_of
from visualizer.analyses.explain import ExplainOptions
from visualizer.analyses.explain.alternatives import alternatives
from visualizer.analyses.explain.luck import refuse_hidden_luck
from visualizer.analyses.metric import (
    Reading,
    settings_of,
    several_metrics,
    undefined_in,
    values_of,
)
from visualizer.core import AgentId, Array, Step, Transition
from visualizer.episodes.data import EpisodeTotals, action_text
from visualizer.episodes.fingerprints import are_all_same, lane_checksum
from visualizer.episodes.metrics import bounds_of
from visualizer.errors import Flag, UserError, listed
from visualizer.execution.chunks import Evaluation, Measured
from visualizer.execution.play import appearance_of
from visualizer.loading.plan import Condition
from visualizer.policies.fork import Fork, Opening
from visualizer.policies.source import EnvView
from visualizer.render.numbers import action_name
from visualizer.stats.correlations import trend
from visualizer.stats.intervals import bounds_of_difference, mean_interval, without_rounding
from visualizer.storage.output import Estimates

_LOOK_AHEAD, _NEAREST = 50, 4  # steps


class _Trace(NamedTuple):
    """The start of an episode."""

    actions: list[dict[AgentId, Array]]  # by step
    checksums: list[int]  # by step
    asked: list[Step]  # the step that was asked for, if the episode reached it


class WhatIf:
    """Tries each action at one step, with the same continuations for all of them.

    Attributes:
        size: The number of episodes that it plays.
    """

    def __init__(self, played: Condition, analysis: Analysis[ExplainOptions]) -> None:
        run, options, self._preview = analysis.run, analysis.options, analysis.preview
        self._played = replace(played, is_compared=True)
        self._options, self._step = options, options.step or 0
        trace, again = self._trace(), self._trace()
        agent = self._agent = self._acting_agent(trace)
        self._check_repeats(trace, again)
        refuse_hidden_luck(played, options, len(trace.actions))
        opening = Opening(agent, trace.actions[: self._step + 1], trace.checksums[self._step])
        spec, taken = played.env.open().agent_spec(agent), opening.actions[-1][agent]
        space = EnvView(played.env.open(), trained=run.source).agent_spec(agent).action_space
        actions, self._are_all = alternatives(agent, trace.asked[0].agents[agent], space, taken)
        self._forks = [Fork(opening, each) for each in actions]
        self._texts = [str(action_text(each)[0]) for each in actions]
        self._names = [action_name(text, appearance_of(spec)) for text in self._texts]
        self._taken = self._texts.index(action_text(taken)[0])
        self._metrics = several_metrics(options, None)
        self._metric = next(iter(self._metrics), None)
        for metric in self._metrics:
            metric.check(run)
        analysis.check_names(self._metrics, [played])
        self.size = len(actions) * len(played.episodes) + 2 * options.shows_episode

    def settings(self) -> dict[str, Any]:
        """Return what run.json says of the question."""
        return {"agent": str(self._agent), **settings_of(self._metrics)}

    def evaluations(self) -> Iterator[tuple[Evaluation, Reduction]]:
        """Yield the continuations of all actions, and then the two episodes to show."""
        conditions = [replace(self._played, label="", fork=fork) for fork in self._forks]
        yield (
            Evaluation("actions", conditions, self._measure),
            self._reduce,
        )
        if self._options.shows_episode:
            place, continuation = self._best_other
            when = f"{self._agent} at step {self._step}"
            shown = [
                replace(
                    self._played,
                    label=f"as played: {self._names[self._taken]} by {when}",
                    episodes=range(1),
                ),
                replace(
                    conditions[place],
                    label=f"what if: {self._names[place]} by {when}",
                    episodes=range(continuation, continuation + 1),
                ),
            ]
            for each in shown:
                yield (
                    Evaluation(each.label, [each], self._measure, for_pictures=True),
                    lambda _: Estimates(),
                )

    def _trace(self) -> _Trace:
        trace = _Trace([], [], [])

        def note(transition: Transition, _: object) -> None:
            before, decisions = transition.before, transition.decisions.items()
            if transition.is_reset:  # The episode may be begun again, in a plain loop.
                del trace.actions[:], trace.checksums[:], trace.asked[:]
            else:
                trace.actions.append(
                    {a: each.action for a, each in decisions if before.agents[a].acts[0]}
                )
                trace.checksums.append(lane_checksum(before, 0))
                trace.asked.extend([before] * (before.time == self._step))

        first = replace(self._played, episodes=range(1))
        list(self._preview([first], self._step + _LOOK_AHEAD, note))
        return trace

    def _acting_agent(self, trace: _Trace) -> AgentId:
        wanted, step = self._options.agent, self._step
        turns = defaultdict(list)
        for time, actions in enumerate(trace.actions):
            for agent in (each for each in actions if wanted in (None, str(each))):
                turns[time].append(agent)
        if len(turns.get(step, ())) > 1:
            raise UserError(
                f"Several agents act at step {step}: {listed(turns[step])}. Choose one with "
                f"{Flag('agent')}."
            )
        if step in turns:
            return turns[step][0]
        reason = f"{wanted} does not act at step {step}"
        if step >= len(trace.actions):
            reason = f"The episode has only steps 0 to {len(trace.actions) - 1}"
        nearest = sorted(sorted(turns, key=lambda time: abs(time - step))[:_NEAREST])
        fix = (
            f"The nearest steps that would work are {listed(nearest)}."
            if nearest
            else f"Try another {Flag('seed')}."
        )
        raise UserError(f"{reason} with seed {self._options.seed}. {fix}")

    def _check_repeats(self, trace: _Trace, again: _Trace) -> None:
        pairs = zip(trace.checksums[: self._step + 1], [*again.checksums, None], strict=False)
        differing = next((time for time, (a, b) in enumerate(pairs) if a != b), None)
        if differing is not None:
            usable = [time for time in range(differing) if self._agent in trace.actions[time]]
            fix = f"The nearest steps that would work are {listed(usable[-_NEAREST:])}."
            raise UserError(
                f"The episode does not repeat itself: played twice with seed {self._options.seed}, "
                f"it differs from step {differing} on. The env or a function has randomness that "
                f"the seed does not set. {fix if usable else 'No step would work.'}"
            )

    def _measure(self, totals: EpisodeTotals) -> list[Reading]:
        """Return the reading of the outcome, the agent's return, and any further readings."""
        check_finite_returns(totals)
        own = totals.returns[str(self._agent)]
        first, *more = [each.measure(totals) for each in self._metrics] or [own]
        return [first, own, *more]

    def _reduce(self, measured: Measured) -> Estimates:
        readings, returns, *more = zip(*chain(*measured), strict=True)
        values = np.reshape(values_of(readings), (len(measured), -1))  # [actions, continuations]
        name = self._metric.name if self._metric else "return"
        if self._metric:
            self._metric.check_defined(values.ravel().tolist())
        trends, bounds = {name: trend([(values, returns)])}, bounds_of(name, values)
        upwards = direction_of(name, self._options.lower_is_better, trends[name]).upwards
        estimates = _estimates(name, values, measured)
        means = np.nan_to_num([upwards * each[0] for each in estimates], nan=-np.inf)
        others: Sequence[int] = [k for k in range(len(means)) if k != self._taken] or [self._taken]
        best = max(others, key=means.__getitem__)
        # The continuation that is shown is the most typical one, and not the luckiest.
        distances = np.nan_to_num(np.abs(values[best] - estimates[best][0]), nan=np.inf)
        self._best_other = best, int(distances.argmin())
        gain = mean_interval(
            without_rounding(values[best] - values[self._taken], values),
            1 - 0.05 / len(others),  # The best of many actions is partly best by luck.
            is_one=are_all_same(measured.fingerprints[best], measured.fingerprints[self._taken]),
            outcomes=None,
            bounds=bounds_of_difference(bounds),
        )
        rows = [
            (str(self._agent), text, *estimate, place == self._taken)
            for place, (text, estimate) in enumerate(zip(self._texts, estimates, strict=True))
        ]
        info = {"action_names": self._names, "all_actions": self._are_all, "best_other": best}
        info |= {"gain": [None if np.isnan(each) else each for each in gain], "trends": trends}
        further = [
            (metric.name, action, *estimate)
            for metric, own in zip(self._metrics[1:], more, strict=True)
            for action, estimate in zip(
                self._names, _estimates(metric.name, values_of(own), measured), strict=True
            )
        ]
        tables: dict[str, Any] = {"what_if": rows, **({"more_metrics": further} if further else {})}
        return Estimates(tables, info | undefined_in({name: values}))


def _estimates(metric: str, given: Any, measured: Measured) -> list[tuple[float, float, float]]:
    """Return each action's mean outcome with its interval, from those of all continuations."""
    values = np.reshape(given, (len(measured), -1))
    bounds = bounds_of(metric, values)
    return [
        mean_interval(own, is_one=are_all_same(prints), outcomes=values, bounds=bounds)
        for own, prints in zip(values, measured.fingerprints, strict=True)
    ]

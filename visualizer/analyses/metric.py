"""A metric is the one number that an analysis measures of each episode, as `--metric` names it."""

import math
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import reduce
from operator import or_
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from visualizer.core import COMMON
from visualizer.episodes.data import EpisodeTotals, InfoTotals, over_agents
from visualizer.episodes.kpis import (
    WORDS,
    column_for,
    read_info,
    reduction_for,
    split_info_metric,
    value_of,
)
from visualizer.episodes.metrics import METRICS, social_metrics
from visualizer.errors import Flag, UserError, listed
from visualizer.loading.run import LoadedRun
from visualizer.options.playing import MeasuringOptions, metric_name
from visualizer.options.references import names_policy
from visualizer.policies.stand_ins import BEHAVIOURS
from visualizer.portable.globs import check_patterns, matches_any
from visualizer.user_code.digest import digest_of

_KINDS = ("return", "policy", "info")
# What is kept of an episode: a number, the fields of a `_Flag`, a KPI's `InfoReading` under the key
# "kpi", or None if it counts in no mean.
Reading = float | Sequence[float] | Mapping[str, Any] | None


class _Flag(NamedTuple):
    """The metric of an info that is true or false, and what shows how the env gives that."""

    as_given: float  # over the steps that have it
    by_steps: float  # over all steps, with false where it is absent
    says_false: float
    is_early: float


class Metric:
    """Measures an episode. An undefined value is NaN.

    Attributes:
        name: The metric as the user wrote it, or the name of their function.
        text: What it measures, which differs from its name if the project file gave that.
        kind: "return", "policy", "info", or "kpi" for an info that is reduced as suits it. It is
            empty for a social metric or a function.
        argument: The glob, the policy or the info's key.
        reduction: How an info is reduced over steps and agents.
        warns: Whether a warning is still due if the next episode lacks the info.
    """

    def __init__(self, given: Any, named: Mapping[str, Any] | None = None) -> None:
        """`given` is a text or a function, or one of the names that stand for those in `named`."""
        self.name, self.warns = metric_name(given), True
        if isinstance(given, str) and given in (named or ()):
            self.name, given = column_for(given), (named or {})[given]
        self._function = given if callable(given) else None
        self.text = "" if self._function else str(given)
        kind, _, self.argument = self.text.partition(":")
        self.kind, self.reduction = kind if kind in _KINDS and self.argument else "", "sum"
        if self.kind == "info":
            self.argument, self.reduction = split_info_metric(self.argument)
        elif not (self._function or self.kind or self.text in METRICS):
            self.kind, self.argument = "kpi", self.text
            if ":" in self.text or not self.text:
                raise self.unknown()

    def unknown(self, more: str = "") -> UserError:
        """Return the error for a name that means nothing."""
        return UserError(
            f"{Flag('metric').name} is {self.text!r}. Choose from: {', '.join(METRICS)}; or name a "
            f"KPI, or write return:GLOB, policy:NAME or info:KEY.{more}"
        )

    def settings(self) -> dict[str, Any]:
        """Return what `--resume` compares. A function is known by its code and its values."""
        digest = {"metric_values": digest_of(self._function)} if self._function else {}
        return {"metric": self.name, **digest}

    def how(self, readings: Sequence[Reading]) -> str:
        """Say how the metric is reduced, unless its name does. It takes all its readings."""
        if self.kind == "kpi":
            return WORDS[_reduction_in(readings)]
        if self.text in ("", self.name):
            return ""
        return WORDS[self.reduction] if self.kind == "info" else self.text

    def check(self, run: LoadedRun, agents: Sequence[str] | None = None) -> None:
        """Refuse a metric that names an unknown policy or agent.

        The known agents are `agents`, or by default those that the env declares.
        """
        if agents is None:
            agents = [str(agent) for agent in run.env.open().agents]
        if self.kind == "return" and self.argument not in agents:
            check_patterns("metric", self.argument.split(","), agents)
        if self.kind != "policy":
            return
        known = run.policy_ids
        if not any(names_policy(self.argument, name) for name in [*known, *BEHAVIOURS]):
            raise UserError(
                f"{Flag('metric', self.name)} names no policy. Policies: {listed(known)}."
            )

    def __call__(self, totals: EpisodeTotals) -> float:
        """Return the metric of one episode."""
        if self._function:
            return self._as_number(self._function(totals))
        if self.kind == "return":
            return float(sum(each.reward for each in totals.agents if self._is_in_team(each.agent)))
        if self.kind == "policy":
            own = [a.reward for a in totals.agents if names_policy(self.argument, a.policy)]
            return fmean(own) if own else math.nan
        if self.kind == "info":
            self._warn_if_not_reported(totals)
            return totals.info(self.argument, self.reduction)
        if self.kind == "kpi":
            return values_of([self.read(totals)])[0]
        value = social_metrics(totals)[self.text]
        if self.text == "peace" and math.isnan(value):
            raise UserError(
                f"{Flag('metric', 'peace')} needs the info `tagged`, which the env does not "
                "report. Choose another metric."
            )
        return value

    @property
    def is_by_agent(self) -> bool:
        """Whether it is an info that each agent has its own value of."""
        return self.is_info and not self.argument.startswith((f"{COMMON}.", "env."))

    @property
    def is_info(self) -> bool:
        """Whether it measures an info."""
        return self.kind in ("info", "kpi")

    @property
    def is_of_game(self) -> bool:
        """Whether it is about the whole game, or itself says whom it is about."""
        is_social = self.text in METRICS and self.text != "mean_return"
        is_common = self.is_info and not self.is_by_agent
        return is_common or is_social or self.kind in ("return", "policy")

    def read(self, totals: EpisodeTotals) -> Reading:
        """Return what `values_of` needs of one episode, as JSON data."""
        if self.kind == "kpi":
            return {"kpi": read_info(self.argument, [*totals.agents, totals.of_no_agent])}
        value, key = self(totals), self.argument
        holders = totals.agents if self.is_by_agent else [totals.of_no_agent]
        given = [each for each in holders if key in each.flags and self.kind == "info"]
        if not given:
            return value

        def joined(own: Iterable[InfoTotals]) -> float:
            values = [getattr(each, self.reduction) for each in own]
            return over_agents(values + [0.0] * (len(holders) - len(given)), self.reduction)

        return _Flag(
            joined(each.info_totals[key] for each in given),
            joined(each.flags[key].totals for each in given),
            any(each.info_totals[key].min == 0 for each in given),
            any(each.flags[key].is_early for each in given),
        )

    def measure(self, totals: EpisodeTotals, agents: Collection[str] | None = None) -> Reading:
        """Read an episode for a comparison, if wanted of some agents only. Infinity is refused."""
        if not totals.is_whole:
            return None
        if agents is not None:
            self._warn_if_not_reported(totals)
        reading = self.read(totals.among(agents))
        if math.isinf(value := values_of([reading])[0]):
            raise UserError(
                f"{Flag('metric', self.name)} is {value} with seed {totals.seed}, so no mean can "
                "be taken. Have the env or the function give a finite number there, or none."
            )
        return reading

    def missing_from(self, episodes: Sequence[EpisodeTotals]) -> str:
        """If these episodes lack the metric's info, say so and name the infos that they have."""
        infos = (own for each in episodes for own in (*each.infos.values(), each.common))
        keys = list(dict.fromkeys(key for own in infos for key in own))
        if not self.is_info or self.argument in keys:
            return ""
        endings = f" The endings are :{', :'.join(InfoTotals._fields)}." * (":" in self.argument)
        return f"no numeric info {self.argument!r}. It has: {listed(keys) or 'none'}.{endings}"

    def _warn_if_not_reported(self, totals: EpisodeTotals) -> None:
        # The info may tell of a rare event, so this is only a warning.
        if self.warns and self.kind == "info" and (missing := self.missing_from([totals])):
            warnings.warn(f"The first episode has {missing}", stacklevel=2)
        self.warns = False

    def check_defined(self, values: Collection[float]) -> None:
        """Refuse a metric that no episode gave a value for."""
        reasons = dict.fromkeys(("info", "kpi"), "the env never reported it")
        reasons["policy"] = "that policy never played"
        if all(map(math.isnan, values)):
            usual = "the function gave NaN" if self._function else "no agent ever gained"
            raise UserError(
                f"{Flag('metric', self.name)} is undefined in every episode, since "
                f"{reasons.get(self.kind, usual)}. Choose another metric."
            )

    def _is_in_team(self, agent: str) -> bool:
        return matches_any(agent, [self.argument, *self.argument.split(",")])

    def _as_number(self, value: Any) -> float:
        try:
            return math.nan if value is None else float(value)
        except (TypeError, ValueError) as error:
            raise UserError(
                f"The function {self.name} gave {value!r:.80}. Have it return one number."
            ) from error


def values_of(readings: Sequence[Reading]) -> list[float]:
    """Return the value of each reading, given all that an analysis has taken of one metric.

    An absent flag is false. It takes all episodes to tell a flag from a number that is missing, and
    to tell whether the env says false on a step by leaving the flag out.
    """
    if any(isinstance(each, Mapping) for each in readings):
        reduction = _reduction_in(readings)
        return [
            value_of(e["kpi"], reduction) if isinstance(e, Mapping) else math.nan for e in readings
        ]
    flags = [_Flag(*each) for each in readings if isinstance(each, Sequence)]
    by_steps = any(e.is_early for e in flags) and not any(e.says_false for e in flags)

    def value(reading: Any) -> float:
        if isinstance(reading, Sequence):
            return _Flag(*reading).by_steps if by_steps else _Flag(*reading).as_given
        return (
            math.nan
            if reading is None
            else 0.0
            if flags and math.isnan(reading)
            else float(reading)
        )

    return list(map(value, readings))


def _reduction_in(readings: Sequence[Reading]) -> str:
    infos = (each["kpi"] for each in readings if isinstance(each, Mapping))
    return reduction_for(reduce(or_, (int(each[-1]) for each in infos if each), 0))


def undefined_in(values: Mapping[str, ArrayLike]) -> dict[str, Any]:
    """Return the entry of run.json that says in how many episodes each of these has no value."""
    missing = {name: np.isnan(each) for name, each in values.items()}
    return {"undefined": {k: [int(v.sum()), v.size] for k, v in missing.items() if v.any()}}


def several_metrics(options: MeasuringOptions, default: str | None = METRICS[0]) -> list[Metric]:
    """Return the metrics that the user gave, each once, and with names that differ."""
    given = options.metric or list(filter(None, [default]))
    # A callable object of the user's may not be hashable.
    distinct = [each for place, each in enumerate(given) if each not in given[:place]]
    metrics = [Metric(each, options.kpis) for each in distinct]
    names = [each.name for each in metrics]
    for place, each in enumerate(metrics):
        if earlier := names[:place].count(each.name):  # Two functions may have the same name.
            each.name += f" ({earlier + 1})"
    return metrics


def settings_of(metrics: Sequence[Metric]) -> dict[str, Any]:
    """Return what `--resume` compares of several metrics."""
    more = [each.settings() for each in metrics[1:]]
    return (metrics[0].settings() if metrics else {"metric": None}) | (
        {"more_metrics": more} if more else {}
    )

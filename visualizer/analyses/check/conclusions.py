"""What a check concludes from its evidence, as rows of tables and entries of run.json."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from visualizer.analyses.check import CheckOptions
from visualizer.analyses.check.evidence import RANDOM, TRAINED, Evidence, Example, Played
from visualizer.analyses.check.findings import Finding, findings_in
from visualizer.analyses.check.shipping import Choice, choose
from visualizer.analyses.check.tables import estimates_of
from visualizer.analyses.direction import Direction
from visualizer.analyses.gate import Verdict, gate_entry, not_worse, required, requirements_of
from visualizer.analyses.metric import Metric
from visualizer.options.references import without_shared_folder
from visualizer.stats.contrasts import by_typicality
from visualizer.storage.output import Estimates


class Conclusions:
    """Gathers the findings, the gate's verdicts, the checkpoint to ship and the examples.

    Attributes:
        trials: The evidence on each trial.
    """

    def __init__(
        self, trials: Sequence[Evidence], options: CheckOptions, metrics: Sequence[Metric]
    ) -> None:
        self.trials, self._options, self._metrics = trials, options, [e.name for e in metrics]
        self._findings, kinds = findings_in(trials)
        self._verdicts: list[Verdict] = []
        self._info: dict[str, Any] = {"checked": kinds, "kpis": dict(trials[0].kpis)}
        self._everyone = [played.totals for each in trials for *_, played in _players(each)]

    def judge(self, evidence: Evidence, references: Sequence[Played]) -> None:
        """Put one trial through the gate."""
        own, metrics = evidence.own.totals, self._metrics or [evidence.reward]
        totals = {str(name): values.to_numpy(float)[None] for name, values in own.items()}
        self._verdicts += required(requirements_of(self._options.require), totals, evidence.trial)
        tests = len(self.trials) * len(references) * len(metrics)
        names = without_shared_folder([each.name for each in references])
        for played, name in zip(references, names, strict=True):
            for metric in metrics:
                pair = totals[metric], played.totals[metric].to_numpy(float)[None]
                direction = Direction(evidence.sign(metric))
                self._verdicts.append(
                    not_worse(*pair, metric, direction, (evidence.trial, name), tests)
                )

    def choose(self, trials: Sequence[Evidence], gone: Collection[Played]) -> Choice | None:
        """Return the checkpoint to ship, unless there is none or none has learnt anything."""
        failed = [e.evidence for e in self._findings if "no_better_than_baseline" in e.kinds]
        if not trials or (len(trials) == 1 and failed and not trials[0].earlier):
            return None
        return choose(trials, self._findings, gone, has_metric=bool(self._metrics))

    def ship(self, choice: Choice, number: int | None, fresh: pd.DataFrame, command: str) -> None:
        """Note the checkpoint to ship, with its totals on fresh seeds."""
        ((_, *estimate, episodes),) = estimates_of(fresh, [choice.measure], self._everyone)
        is_other = choice.played is choice.evidence.other_mode
        self._info["ship"] = {
            "trial": choice.evidence.trial,
            "checkpoint": number,
            "mode": choice.played.name if is_other else "",
            "measure": choice.evidence.words(choice.measure),
            "reason": choice.reason,
            "among": choice.among,
            "score": [None if np.isnan(each) else each for each in estimate],
            "episodes": episodes,
            "command": command,
        }

    def examples(self, *, has_moments: bool) -> dict[Played, dict[int, str]]:
        """Return the file of each episode to show, by its player. The first is a typical one."""
        own = self.trials[0].own
        features = own.totals.drop(columns=["episode", "seed"]).to_numpy(float)
        typical = Example(own, int(by_typicality(features, np.ones(len(features), bool))[0]))
        if not has_moments:
            self._findings = [each._replace(example=None) for each in self._findings]
        shown = [
            (None, typical),
            *((k, e.example) for k, e in enumerate(self._findings) if e.example),
        ]
        files: dict[Played, dict[int, str]] = {}
        self._info["examples"] = []
        for place, (played, episode, step, agent) in shown:
            name = f"example_{sum(map(len, files.values()))}.npz"
            name = files.setdefault(played, {}).setdefault(episode, name)
            self._info["examples"].append(
                {"finding": place, "file": name, "step": step, "agent": agent}
            )
        return files

    def label(self, played: Played) -> str:
        """Return what the player calls an example's policy."""
        number, name = next(
            (n, e) for t in self.trials for n, e, own in _players(t) if own is played
        )
        parts = ["" if number is None else f"checkpoint {number}", "" if name == TRAINED else name]
        return " · ".join(filter(None, parts)) or played.name

    def estimates(self) -> Estimates:
        """Return all rows and entries."""
        first, findings = self.trials[0], self._findings
        measures = list(
            dict.fromkeys([*self._metrics, first.reward, *first.successes, *first.kpis])
        )
        overview = [
            (evidence.trial, number, name, *row)
            for evidence in self.trials
            for number, name, played in _players(evidence)
            for row in estimates_of(played.totals, measures, self._everyone)
        ]
        totals = pd.concat(each.own.totals.assign(trial=each.trial) for each in self.trials)
        rows: dict[str, Sequence[Any]] = {
            "findings": list(map(self._row, findings)),
            "overview": overview,
            "totals": [list(totals), *totals.astype({"steps": int}).itertuples(index=False)],
        }
        order = [[each.kinds[0], each.subject, each.evidence.trial] for each in findings]
        info = {"measures": measures, "order": order, "judge": first.judge}
        trials = {each.trial: each.checkpoint for each in self.trials}
        return Estimates(
            rows, {**self._info, **info, "checked_at": trials, **gate_entry(self._verdicts)}
        )

    def _row(self, finding: Finding) -> tuple[Any, ...]:
        evidence, example = finding.evidence, finding.example
        moment = (self._options.seed_of(example.episode), example.step) if example else (None, None)
        return (
            finding.kinds[0],
            finding.subject,
            finding.text,
            evidence.trial,
            evidence.checkpoint,
            *moment,
        )


def _players(evidence: Evidence) -> Iterator[tuple[int | None, str, Played]]:
    """Yield each player's checkpoint, its name in overview.csv, and what it has played."""
    last = evidence.checkpoint
    yield from ((number, TRAINED, each) for number, each in evidence.earlier.items())
    yield last, TRAINED, evidence.own
    others = filter(None, (evidence.other_mode, *evidence.without.values()))
    yield from ((last, each.name, each) for each in others)
    yield from ((None, RANDOM if k == RANDOM else e.name, e) for k, e in evidence.baselines.items())

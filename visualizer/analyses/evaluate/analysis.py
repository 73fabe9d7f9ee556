"""An evaluation plays every entrant on the same seeds, in each env and under each noise."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from typing_extensions import override

from visualizer.analyses.analysis import MOST_EPISODES_AHEAD, Reduction, check_finite_returns
from visualizer.analyses.evaluate import EvaluateOptions
from visualizer.analyses.evaluate.behaviour import action_shares, actions_in, kpi_tables
from visualizer.analyses.evaluate.entrants import (
    entrant_groups,
    own_lineups,
    unequally_trained,
    with_policy_map,
)
from visualizer.analyses.evaluate.games import (
    EPISODES_AHEAD,
    Game,
    Side,
    find_sides,
    games_against,
    games_alone,
    scores_in,
)
from visualizer.analyses.evaluate.tables import Sample, changes_of, gate_verdicts, tables_of
from visualizer.analyses.gate import gate_entry, requirements_of
from visualizer.analyses.grid import GridAnalysis
from visualizer.analyses.metric import Metric, Reading, settings_of, values_of
from visualizer.analyses.outputs import MAX_TILES
from visualizer.episodes.data import EpisodeTotals
from visualizer.episodes.fingerprints import are_all_same
from visualizer.episodes.kpis import TOTALS_HEADER
from visualizer.episodes.metrics import METRICS, bounds_of, shared_outcomes, social_metrics
from visualizer.errors import Flag, UserError
from visualizer.execution.chunks import Evaluation, Measured
from visualizer.execution.play import StepCallback
from visualizer.loading.field import Field
from visualizer.loading.plan import Condition
from visualizer.options.declaration import as_json
from visualizer.options.playing import MAX_EPISODES
from visualizer.options.references import without_shared_folder
from visualizer.policies.lineup import Lineup
from visualizer.portable.globs import matches_any
from visualizer.render.summary import count_episodes
from visualizer.storage.output import Estimates

MAX_ENTRANTS = 50
_OF_A_SIDE = "mean_return"


class _Env(NamedTuple):
    """What is played in one env of the grid."""

    sides: Sequence[Side | None]  # the agents that are scored, where None stands for all
    games: Sequence[Game]
    conditions: Sequence[Condition]  # for each level of noise, one for each game


class EvaluateAnalysis(GridAnalysis[EvaluateOptions]):
    """Plays one evaluation for each env of the grid, with a condition for each noise and game."""

    command, usual_episodes = "evaluate", 30

    def __init__(self, field: Field, options: EvaluateOptions) -> None:
        usual = f"return:{','.join(options.focal)}" if options.focal else METRICS[0]
        super().__init__(field.run, options, usual)
        self._field, self._groups = field, entrant_groups(field, pools=not options.each)
        self.compares = len(self._groups) > 1
        self._levels = options.observation_noise or [0.0]
        self._check_size(len(field.entrants) * len(self.cells) * len(self._levels))
        self._absent: Sequence[str] = ()
        self._tiles = self._choose_tiles()
        self._envs: list[_Env] = []
        for cell in self.cells:
            with self.checking(cell):
                self._envs.append(self._env_of(cell))
        self._check_size(sum(len(each.conditions) for each in self._envs))
        for metric in self.metrics:
            metric.warns = False  # The preview has shown that the env reports its info.
        for each in requirements_of(options.require):
            self.check_totals_names(each, self._envs[0].conditions[0], self.metrics)
        self._measured: list[Measured] = []

    @override
    def info(self) -> dict[str, Any]:
        labels = self._field.labels
        resolved = {"entrants": labels, "absent": self._absent, **settings_of(self.metrics)}
        short = without_shared_folder(labels)
        first = self._envs[0]
        return self.described(resolved, [each.lineup for each in first.conditions]) | {
            "sides": [list(side) for side in first.sides if side],
            "against_each_other": self._are_rivals,
            "iterations": unequally_trained(self._field, self._groups),
            "groups": {name: [short[k] for k in own] for name, own in self._groups.items()},
            "conditions": {
                self._name(cell, level): {"env": self._name(cell, None), "noise": level}
                for cell in self.cells
                for level in self._levels
            },
            "tiles": list(self._tiles.values()),
        }

    @override
    def size(self) -> tuple[int, str]:
        return sum(len(each.conditions) for each in self._envs) * len(self.episodes), "episodes"

    @override
    def evaluations(self) -> Iterator[tuple[Evaluation, Reduction]]:
        for cell, (sides, _, conditions) in enumerate(self._envs):
            is_filmed, measure = any(e.label for e in conditions), partial(self._measure, sides)
            evaluation = Evaluation(f"env {cell}", conditions, measure, for_pictures=is_filmed)
            yield evaluation, partial(self._reduce, cell)

    @override
    def conclude(self) -> Estimates:
        self.warn_of_idle_keys()
        episodes = [each for measured in self._measured for own in measured for each in own]
        self._check_told_apart([each["returns"] for each in episodes])
        scored = [side for each in episodes for side in each["sides"]]
        agents, bounds = max(len(each["returns"]) for each in episodes), {}
        for index, metric in enumerate(self.metrics):
            metric.check_defined(values := values_of([side[index] for side in scored]))
            bounds[metric.name] = bounds_of(metric.name, values, agents)
            for side, value in zip(scored, values, strict=True):
                side[index] = value
        rivals = len(self._groups) - 1 if self._are_rivals else 0
        samples = list(self._samples(list(bounds), "sides"))
        scores = tables_of(samples, bounds, self.options, rivals)
        changes = changes_of(samples, bounds, self._baseline())
        kpis, of_kpis = self._kpi_tables(episodes, rivals)
        rows = {**scores.rows, **changes.rows, **kpis.rows}
        if shares := list(self._action_shares()):
            rows["action_shares"] = shares
        merged = {k: kpis.info.get(k, {}) | scores.info[k] for k in ("trends", "undefined")}
        gate = self._gate(samples, of_kpis, scores.info["trends"])
        return Estimates(rows, {**scores.info, **merged, "kpis": kpis.info["kpis"], **gate})

    def _gate(
        self, samples: Sequence[Sample], of_kpis: Sequence[Sample], trends: dict[str, int]
    ) -> dict[str, Any]:
        reference = self._field.given_for(self.options.not_worse_than)
        rivals = [k for k, own in self._groups.items() if self._field.entrants[own[0]] in reference]
        totals = list(self._samples(TOTALS_HEADER, "totals")) if self.options.require else []
        verdicts = gate_verdicts(samples, [*totals, *of_kpis], rivals, trends, self.options)
        return gate_entry(list(verdicts))

    def _kpi_tables(
        self, episodes: Sequence[dict[str, Any]], rivals: int
    ) -> tuple[Estimates, list[Sample]]:
        readings = [side["kpis"] for each in episodes for side in each["behaviour"]]
        asked = {each.name for each in self.metrics}
        columns = [each for each in self.kpis.columns(readings) if each.name not in asked]
        by_side = iter(zip(*(each.values for each in columns), strict=True))
        for each in episodes if columns else ():
            each["kpis"] = [[*next(by_side), side[-1]] for side in each["sides"]]
        bounds = {each.name: bounds_of(each.name, each.values) for each in columns}
        samples = list(self._samples(list(bounds), "kpis")) if columns else []
        found, hows = (
            kpi_tables(samples, bounds, self.options, rivals),
            {e.name: e.how for e in columns},
        )
        order = dict.fromkeys(row[2] for row in found.rows.get("kpis", ()))
        return replace(found, info={**found.info, "kpis": {k: hows[k] for k in order}}), samples

    def _action_shares(self) -> Iterator[tuple[Any, ...]]:
        for (condition, games, played, _), (name, members) in product(
            self._conditions(), self._groups.items()
        ):
            counts = (
                (episode["behaviour"][side]["actions"], share)
                for game, episodes in zip(games, played, strict=True)
                for side, (member, share) in game.scorers.items()
                if member in members
                for episode in episodes
            )
            yield from ((name, condition, *row) for row in action_shares(counts))

    def _baseline(self) -> str:
        """Return the condition that is nearest to the run's own env, or else the first."""
        own, cells = as_json(self.run.env.config), as_json(self.options.cells)
        cell = max(self.cells, key=lambda k: sum(own.get(key) == v for key, v in cells[k].items()))
        return self._name(cell, min(self._levels))

    @property
    def _are_rivals(self) -> bool:
        return len(self._envs[0].sides) > 1

    def _check_size(self, conditions: int) -> None:
        if len(self._groups) > MAX_ENTRANTS:
            raise UserError(
                f"There are {len(self._groups)} entrants, and the limit is {MAX_ENTRANTS}. Choose "
                f"fewer, for example with {Flag('trial')}, or plot them all with `sweep`."
            )
        if (count := conditions * len(self.episodes)) > MAX_EPISODES:
            raise UserError(
                f"This would take {count:,} episodes, and the limit is {MAX_EPISODES:,}. "
                f"Lower {Flag('episodes')}."
            )

    def _name(self, cell: int, level: float | None) -> str:
        """Return what the tables call an env of the grid under a level of noise."""
        has_noise = level is not None and self.options.observation_noise
        return ", ".join([*self.words_for(cell), *([f"noise={level:g}"] if has_noise else [])])

    def _choose_tiles(self) -> dict[tuple[int, float, int], str]:
        """Return the label of each tile of the video, by its env, its noise and its trial."""
        tiles = {
            (cell, level, members[0]): " · ".join(filter(None, [name, self._name(cell, level)]))
            for cell in self.cells
            for level in self._levels
            for name, members in self._groups.items()
            if self.options.save_video
        }
        if len(tiles) > MAX_TILES:
            warnings.warn(
                f"The video shows the first {MAX_TILES} of {len(tiles)} tiles.", stacklevel=2
            )
        return dict(list(tiles.items())[:MAX_TILES])

    def _env_of(self, cell: int) -> _Env:
        """Return what is played in one env, and refuse what cannot be played or measured."""
        field = self._field.in_env_of(self.load(self.run, cell, plays=False))
        own = own_lineups(field, self.options.focal, plays_first=bool(self.options.from_step))
        first = self.condition_of(with_policy_map(own[0], field), "", self.episodes, field.run)
        self._absent = self.absent_patterns(first, self.options.without)

        def in_play(lineup: Lineup) -> Condition:
            changed = with_policy_map(lineup, field).without(self._absent, self.stand_in)
            return replace(first, lineup=self.taking_over(changed, lambda: lineup))

        self.check(field.run, alone := list(map(in_play, own)))
        sides = self._sides(own, in_play)
        if len(sides) > 1:
            games = games_against(own, list(self._groups.values()), sides)
        else:
            games = games_alone(own)
        played = alone if len(sides) < 2 else [in_play(game.lineup) for game in games]
        self._check_infos(played)
        # An entrant's tile is the first game in which it takes the first side.
        filmed = {
            game.scorers[0][0]: k for k, game in [*enumerate(games)][::-1] if 0 in game.scorers
        }
        tiles = {
            (level, filmed[k]): text for (at, level, k), text in self._tiles.items() if at == cell
        }
        conditions = [
            replace(each, noise=level, label=tiles.get((level, k), ""))
            for level in self._levels
            for k, each in enumerate(played)
        ]
        return _Env(sides or [None], games, conditions)

    def _sides(self, own: Sequence[Lineup], in_play: Callable[[Lineup], Condition]) -> list[Side]:
        """Return the sides that are open to the entrants, if they are scored by side."""
        is_social = self.options.metric and all(each.name in METRICS for each in self.metrics)
        if self.options.focal or is_social or (self._envs and self._envs[0].sides == [None]):
            return []

        def preview(lineups: Sequence[Lineup], note: StepCallback) -> Iterator[EpisodeTotals]:
            few = [replace(in_play(each), episodes=range(EPISODES_AHEAD)) for each in lineups]
            return self.preview(few, on_step=note)

        first, leaders = in_play(own[0]), [own[members[0]] for members in self._groups.values()]
        agents = self.find_agents(replace(first, episodes=range(EPISODES_AHEAD)))
        found = find_sides(first.env, leaders, agents, preview)
        if self._envs and not found:  # All envs of a grid are scored in the same way.
            found = [(agent,) for agent in agents]
        sides = [open_ for side in found if (open_ := tuple(filter(first.lineup.is_default, side)))]
        if len(sides) > 1 and len(leaders) == 1:
            return []
        if sides and not self.options.metric:
            self.metrics = [Metric(_OF_A_SIDE)]
        elif len(sides) > 1 and (odd := [e.name for e in self.metrics if e.is_of_game]):
            raise UserError(
                f"The agents are opposed, so the entrants take turns on each side, where {odd[0]} "
                f"cannot be credited to one of them. Give them one side with "
                f"{Flag('focal', sides[0][0])}, or all agents with {Flag('focal', '*')}."
            )
        return sides

    def _check_infos(self, conditions: Sequence[Condition]) -> None:
        """Refuse a metric whose info does not come."""
        played = self.episodes_with_infos(self.metrics, conditions)
        for metric in self.metrics:
            if missing := metric.missing_from(played):
                raise UserError(
                    f"{Flag('metric', metric.name)} cannot be measured. In "
                    f"{count_episodes(min(MOST_EPISODES_AHEAD, len(self.episodes)))} of each "
                    f"entrant, the env gave {missing} If the info tells of a rare event, have the "
                    "env give 0 on the other steps."
                )
            if metric.name == "peace":
                metric(played[0])  # This refuses an env that reports no tags.

    def _measure(self, sides: Sequence[Side | None], totals: EpisodeTotals) -> dict[str, Any]:
        """Return all returns, and each side's readings, its return and its behaviour."""
        check_finite_returns(totals)

        def readings(side: Side | None) -> list[Reading]:
            team = side or self.options.focal
            own = (value for a, value in totals.returns.items() if not team or _is_in(a, team))
            metrics = (e.measure(totals, None if e.is_of_game else side) for e in self.metrics)
            return [*metrics, sum(own)]

        def behaviour(side: Side | None) -> dict[str, Any]:
            team = side or self.options.focal
            own = [agent for agent in totals.returns if _is_in(agent, team)] if team else None
            own = None if own == list(totals.returns) and not side else own
            kpis = self.kpis.read(totals, own) if totals.is_whole else None
            return {"kpis": kpis, "actions": actions_in(totals.among(own))}

        row = [totals.episode, totals.seed, totals.steps, *social_metrics(totals).values(), 0]
        return {
            **({"totals": [row] * len(sides)} if self.options.require else {}),
            "returns": list(totals.returns.values()),
            "sides": list(map(readings, sides)),
            "behaviour": list(map(behaviour, sides)),
        }

    def _reduce(self, cell: int, measured: Measured) -> Estimates:
        self._measured.append(measured)
        self.note_played("all entrants", cell, measured)
        return Estimates()

    def _conditions(self) -> Iterator[tuple[str, Sequence[Game], list[Any], list[Any]]]:
        """Yield each condition's name and games, and each game's measures and fingerprints."""
        for cell, (place, level) in product(self.cells, enumerate(self._levels)):
            games, measured = self._envs[cell].games, self._measured[cell]
            own = slice(place * len(games), (place + 1) * len(games))
            yield self._name(cell, level), games, measured[own], list(measured.fingerprints[own])

    def _samples(self, names: Sequence[str], key: str) -> Iterator[Sample]:
        """Yield the samples of some measures, whose values each episode holds under `key`."""
        trials = without_shared_folder(self._field.labels)
        for condition, games, played, prints in self._conditions():
            values = scores_in(games, np.array([[e[key] for e in each] for each in played], float))
            for (index, metric), (name, members) in product(enumerate(names), self._groups.items()):
                theirs = (p for g, p in zip(games, prints, strict=True) if g.counts_for(members))
                own = values[members, :, index], values[members, :, -1]
                labels = [trials[k] for k in members]
                yield Sample(name, condition, metric, *own, labels, are_all_same(*theirs))

    def _check_told_apart(self, returns: Sequence[Sequence[float]]) -> None:
        """Refuse a default metric that is always 0, and warn of one that the user chose."""
        if self.metrics[0].name != METRICS[0] or not shared_outcomes(returns):
            return
        text = (
            "The returns sum to 0 in every episode, so their sum says nothing of an entrant. Give "
            f"the entrants one side with {Flag('focal', 'GLOB')}, or use `crossplay`."
        )
        if len(self._groups) > 1 and not self.options.metric:
            raise UserError(text)
        warnings.warn(text, stacklevel=2)


def _is_in(agent: str, team: Sequence[str]) -> bool:
    return agent in team or matches_any(agent, team)

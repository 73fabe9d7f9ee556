"""A check plays each trial in several ways on the same seeds, and gives the tables to the rules."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import pandas as pd
from typing_extensions import override

from visualizer.analyses.analysis import Analysis, Reduction
from visualizer.analyses.check import CheckOptions
from visualizer.analyses.check.conclusions import Conclusions
from visualizer.analyses.check.evidence import RANDOM, Evidence, Played
from visualizer.analyses.check.files import Examples, Steps
from visualizer.analyses.check.players import Cast, Player
from visualizer.analyses.check.sizing import SCREENING, Task, fitted, seconds_per_episode, tasks_for
from visualizer.analyses.check.tables import Entries, entries_of, played_from, totals_of
from visualizer.analyses.command_lines import command_to_export
from visualizer.analyses.gate import requirements_of
from visualizer.analyses.kpis import Kpis
from visualizer.analyses.metric import settings_of, several_metrics
from visualizer.errors import Flag, UserError
from visualizer.execution.chunks import Evaluation, Measured
from visualizer.loading.entrants import Entrant, TrainedEntrant
from visualizer.loading.field import Field
from visualizer.loading.load import load_again
from visualizer.options.references import without_shared_folder
from visualizer.storage.output import Estimates, Output

MAX_TRIALS = 8
Key = tuple[str, ...]
Plays = Generator[tuple[Evaluation, Reduction], None, None]


@dataclass
class Memory:
    """What has been played. With --watch, it lasts from one check to the next.

    Attributes:
        episodes: How many each player has played.
        roles: The roles that there was time for.
        entries: What was measured of each player.
        steps: The steps of the players whose steps the rules read.
        checkpoints: For each trial, the player that each of its checkpoints was.
    """

    episodes: int | None = None
    roles: set[str] | None = None
    left_out: Sequence[str] = ()
    entries: dict[Key, Entries] = field(default_factory=dict)
    steps: dict[Key, pd.DataFrame | None] = field(default_factory=dict)
    checkpoints: dict[str, dict[int, Player]] = field(default_factory=dict)


class CheckAnalysis(Analysis[CheckOptions]):
    """Plays one evaluation for each player, then the one to ship, and then the examples."""

    command = "check"

    def __init__(self, field: Field, options: CheckOptions, memory: Memory | None = None) -> None:
        super().__init__(field.run, options)
        self._field, self._memory = field, memory or Memory()
        self.metrics, self._kpis = several_metrics(options, None), Kpis(options)
        self._references = field.given_for(options.not_worse_than)
        checked = [each for each in field.entrants if each not in self._references]
        if len(checked) > MAX_TRIALS:
            raise UserError(
                f"There are {len(checked)} trials, and the limit is {MAX_TRIALS}. Choose with "
                f"{Flag('trial', 'GLOB')} or {Flag('trial', 'best')}."
            )
        self._casts = list(map(self._cast, checked, _names(checked)))
        (own, _), *_ = self._casts[0].own().games
        for metric in (*self.metrics, *self._kpis.named):
            metric.check(self.run)
        self.check_names(self.metrics, [own])
        for each in requirements_of(options.require):
            self.check_totals_names(each, own, self.metrics)
        self._tasks = self._sized(partial(seconds_per_episode, self, own))
        self._players: dict[Task, Player] = {}
        self._played: dict[Key, Played] = {}
        self._count = 0

    def _cast(self, entrant: Entrant, name: str) -> Cast:
        """Each trial plays in its own env."""
        field, first = self._field, self.run.policies
        if isinstance(entrant, TrainedEntrant) and first:
            policies = entrant.policies
            if any(
                repr(policies.config.get(k)) != repr(first.config.get(k))
                for k in ("env", "env_config")
            ):
                own = load_again(self.run, {}, policies.checkpoint.location, plays=False)
                field = field.in_env_of(own)
        return Cast(self, field, entrant, name)

    def _sized(self, timed: "partial[float]") -> list[Task]:
        memory = self._memory
        since = {name: max(own) for name, own in memory.checkpoints.items()}
        is_opposed = len(self._casts[0].sides) > 1  # Earlier checkpoints then meet a new rival.
        tasks, left_out = tasks_for(self._casts, {} if is_opposed else since)
        if not (memory.episodes or self.options.episodes):
            kept, memory.episodes, memory.left_out = fitted(tasks, timed())
            memory.roles = {each.role for each in kept} if memory.left_out else None
        self.episodes = range(self.options.episodes or memory.episodes or 0)
        self._left_out = [*memory.left_out, *left_out]
        tasks += [Task("reference", c, e.label) for c in self._casts for e in self._references]
        return [e for e in tasks if e.role in (*(memory.roles or [e.role]), "reference")]

    @override
    def info(self) -> dict[str, Any]:
        resolved = {"entrants": self._field.labels, **settings_of(self.metrics)}
        return self.described(resolved, [each.lineup for each in self._casts]) | {
            "is_sized": not self.options.episodes,
            "sides": [list(side) for side in self._casts[0].sides],
        }

    @override
    def size(self) -> tuple[int, str]:
        work = sum(each.games * len(self._episodes_of(each)) for each in self._tasks)
        return work + len(self.episodes), "episodes"

    def _episodes_of(self, task: Task) -> range:
        return range(self.options.episodes or task.episodes(len(self.episodes)))

    @override
    def outputs(self, usual: Sequence[Output]) -> Sequence[Output]:
        (self._steps,) = (each for each in usual if isinstance(each, Steps))
        (self._examples,) = (each for each in usual if isinstance(each, Examples))
        return usual

    @override
    def evaluations(self) -> Iterator[tuple[Evaluation, Reduction]]:
        for task in self._tasks:
            if player := (yield from self._player_for(task)):
                self._players[task] = player
                yield from self._playing(
                    player, self._episodes_of(task), task.role in ("own", "random")
                )
        self._forget()
        self._conclusions = found = Conclusions(self._evidence(), self.options, self.metrics)
        for cast, evidence in zip(self._casts, found.trials, strict=True):
            mine = ((t, p) for t, p in self._players.items() if t.cast is cast)
            found.judge(evidence, [self._played[p.key] for t, p in mine if t.role == "reference"])
        yield from self._shipping(found)
        yield from self._showing(found)

    @override
    def conclude(self) -> Estimates:
        found = self._conclusions.estimates()
        return replace(found, info={**found.info, "left_out": list(dict.fromkeys(self._left_out))})

    def _player_for(
        self, task: Task
    ) -> Generator[tuple[Evaluation, Reduction], None, Player | None]:
        role, cast, which = task
        if role == "constant":
            return (yield from self._best_constant(cast))
        if role in ("first", "earlier"):
            try:
                return cast.named(f"@{which}", f"checkpoint {which}")
            except (UserError, OSError):
                self._left_out.append(f"checkpoint {which} of {cast.name}, which cannot be loaded")
                return None
        if role == "reference":
            return cast.of(next(each for each in self._references if each.label == which))
        makers = {
            "own": cast.own,
            "mode": cast.in_other_mode,
            "random": partial(cast.named, RANDOM, "random play"),
            "without": partial(cast.without, which),
        }
        return makers[role]()  # type: ignore[operator, no-any-return]

    def _best_constant(
        self, cast: Cast
    ) -> Generator[tuple[Evaluation, Reduction], None, Player | None]:
        """Try each constant action on a few episodes, and return the one with the best return."""
        players, returns = [cast.named(*each) for each in cast.constants().items()], []
        for player in players:
            short = player._replace(key=(*player.key, "screening"))
            yield from self._playing(short, range(SCREENING if players[1:] else 0))
            entries = self._memory.entries[short.key]
            returns.append(sum(each["mean_return"] for side in entries for each in side))
        return players[returns.index(max(returns))] if players else None

    def _playing(self, player: Player, episodes: range, keeps_steps: bool = False) -> Plays:
        """Play a player's games, unless that has been done."""
        memory, entries = self._memory, list[Any]()
        if player.key in memory.entries and (player.key in memory.steps or not keeps_steps):
            return

        def keep(measured: Measured) -> Estimates:
            entries.extend(zip(*measured[0], strict=True))
            return Estimates()

        for condition, sides in player.games if episodes else ():
            self._count += 1
            played = replace(condition, episodes=episodes)
            measure = partial(entries_of, sides, self.metrics, self._kpis)
            name = f"{self._count} {player.name}"
            yield Evaluation(name, [played], measure, in_order=True, for_tables=keeps_steps), keep
        memory.entries[player.key] = entries
        if keeps_steps:
            memory.steps[player.key] = self._steps.take()

    def _forget(self) -> None:
        """Note each trial's checkpoints, and drop the steps that no rule will read again."""
        memory, keys = self._memory, {each.key for each in self._players.values()}
        memory.steps = {key: steps for key, steps in memory.steps.items() if key in keys}
        for cast in (each for each in self._casts if len(each.sides) > 1):
            memory.checkpoints.pop(cast.name, None)
        for (role, cast, _), player in self._players.items():
            number = player.checkpoint and player.checkpoint.number
            if role in ("own", "first", "earlier") and isinstance(number, int):
                own = memory.checkpoints.setdefault(cast.name, {})
                own[number] = player._replace(name=f"checkpoint {number}", games=())

    def _evidence(self) -> list[Evidence]:
        memory = self._memory
        earlier = [each for own in memory.checkpoints.values() for each in own.values()]
        players = {each.key: each for each in (*earlier, *self._players.values())}
        entries = [memory.entries[key] for key in players]
        tables, kpis = totals_of(entries, self.metrics, self._kpis)
        for (key, player), own, totals in zip(players.items(), entries, tables, strict=True):
            self._played[key] = played_from(player.name, own, totals, memory.steps.get(key))
        return [self._evidence_on(cast, kpis) for cast in self._casts]

    def _evidence_on(self, cast: Cast, kpis: dict[str, str]) -> Evidence:
        def in_role(*roles: str) -> dict[str, Played]:
            mine = ((t, p) for t, p in self._players.items() if t.cast is cast and t.role in roles)
            return {task.which or player.key[1]: self._played[player.key] for task, player in mine}

        last = cast.origin and cast.origin.checkpoint.location.number
        known = sorted(self._memory.checkpoints.get(cast.name, {}).items())
        reward = "mean_return" if cast.sides else "collective_return"
        return Evidence(
            own=self._played[cast.own().key],
            trial=cast.name,
            checkpoint=last if isinstance(last, int) else None,
            earlier={
                n: self._played[each.key] for n, each in known if isinstance(last, int) and n < last
            },
            other_mode=next(iter(in_role("mode").values()), None),
            samples=bool(cast.samples),
            baselines=in_role("random", "constant"),
            without=in_role("without"),
            reward=reward,
            metric=self.metrics[0].name if self.metrics else reward,
            kpis=kpis,
            lower_is_better=self.options.lower_is_better,
            spaces=cast.spaces(),
            are_opposed=bool(cast.sides),
            sees_raw_numbers=cast.sees_raw_numbers,
        )

    def _player_of(self, played: Played) -> tuple[Cast, Player]:
        """Return who has played something. A checkpoint from an earlier check is loaded again."""
        for task, player in self._players.items():
            if self._played[player.key] is played:
                return task.cast, player
        return next(
            (cast, cast.named(f"@{number}"))
            for cast in self._casts
            for number, player in self._memory.checkpoints.get(cast.name, {}).items()
            if self._played[player.key] is played
        )

    def _shipping(self, found: Conclusions) -> Plays:
        """Score the best checkpoint on fresh seeds, since the best of many is partly luck."""
        casts = zip(self._casts, found.trials, strict=True)
        alike = [own for cast, own in casts if cast.origin and cast.env == self._casts[0].env]
        gone = {
            self._played[each.key]
            for own in self._memory.checkpoints.values()
            for each in own.values()
            if each.checkpoint and not (each.checkpoint.mirror or each.checkpoint.path.exists())
        }
        if not (choice := found.choose(alike, gone)):
            return
        _, player = self._player_of(choice.played)
        fresh, count = player._replace(key=(*player.key, "fresh")), len(self.episodes)
        yield from self._playing(fresh, range(count, 2 * count))
        everyone = [self._memory.entries[key] for key in (*self._played, fresh.key)]
        totals = totals_of(everyone, self.metrics, self._kpis)[0][-1]
        mode = {"deterministic": self.options.deterministic, "sample": self.options.sample}
        if choice.played is choice.evidence.other_mode:
            mode = {"deterministic" if choice.evidence.samples else "sample": True}
        assert player.checkpoint
        command = command_to_export(self.run, player.checkpoint, mode)
        found.ship(choice, player.checkpoint.number, totals, command)

    def _showing(self, found: Conclusions) -> Plays:
        """Play the examples again, now with their pictures."""
        first = self._casts[0].own().games[0][0]
        repeats = self.planner.repeats_itself(first)
        if not repeats:
            self._left_out.append("the examples, since the env does not repeat itself")
        for played, names in found.examples(has_moments=repeats).items():
            cast, player = self._player_of(played)
            label = " · ".join(dict.fromkeys([self.run.env.name, cast.name, found.label(played)]))
            condition = replace(player.games[0][0], episodes=self.episodes, label=label)
            self._examples.names = names
            again = Evaluation("", [condition], lambda _: None, for_pictures=True, only=list(names))
            yield again, lambda _: Estimates()


def _names(entrants: Sequence[Entrant]) -> list[str]:
    """Return a short name for each trial or function."""
    trials = [
        e.trial.path.as_posix() if isinstance(e, TrainedEntrant) and e.trial else e.label
        for e in entrants
    ]
    is_distinct = len(set(trials)) == len(trials)
    return without_shared_folder(trials if is_distinct else [each.label for each in entrants])

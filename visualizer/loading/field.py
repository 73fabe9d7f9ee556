"""The field of a comparison: its entrants, and the env in which they meet."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from visualizer.core import AgentId
from visualizer.errors import UserError, listed
from visualizer.loading.checkpoints import FoundCheckpoint, find_checkpoints, in_its_trial
from visualizer.loading.entrants import Entrant, EntrantFinder, is_scripted
from visualizer.loading.load import load_checkpoint
from visualizer.loading.run import LoadedRun
from visualizer.loading.seating import as_reference
from visualizer.options.loading import LoadOptions
from visualizer.options.references import Reference, set_secrets_aside
from visualizer.policies.lineup import Lineup, Seat
from visualizer.policies.source import EnvView, PolicySource
from visualizer.policies.stand_ins import EVERY_CONSTANT, every_constant
from visualizer.portable.globs import exact_patterns


@dataclass(frozen=True)
class Field:
    """What is compared, and where.

    Attributes:
        run: The first run. It gives the env, and the seats that --policy-map fills throughout.
        entrants: The entrants. An experiment gives one for each trial.
        given_as: For each entrant, the reference that the user gave for it.
    """

    run: LoadedRun
    entrants: Sequence[Entrant]
    given_as: Sequence[str]

    @property
    def labels(self) -> list[str]:
        """The full reference of each entrant."""
        return [each.label for each in self.entrants]

    def given_for(self, reference: str | None) -> list[Entrant]:
        """Return the entrants that one of the user's references stands for."""
        pairs = zip(self.given_as, self.entrants, strict=True)
        return [each for text, each in pairs if text == set_secrets_aside(reference)]

    @property
    def open_seats(self) -> list[AgentId]:
        """The declared agents that --policy-map does not give to a reference."""
        return list(filter(self.run.lineup.is_default, self.run.env.open().agents))

    @cached_property
    def sources(self) -> list[PolicySource]:
        """What each entrant plays with. An entrant that does not fit the open seats is refused."""
        return self.sources_for(self.entrants, self.open_seats)

    def sources_for(
        self, entrants: Sequence[Entrant], agents: Sequence[AgentId]
    ) -> list[PolicySource]:
        """Fit some entrants to these agents, or refuse them."""
        sources = [each.source_for(self.run.env, "*", agents) for each in entrants]
        self.run.code.activate()
        return sources

    def in_env_of(self, other: LoadedRun) -> Self:
        """Return the same entrants in the env of `other`, which is this run with other settings."""
        return replace(self, run=replace(other, entrants=self.run.entrants))

    def lineup(self, chosen: Mapping[str, int], rest: int) -> Lineup:
        """Return the lineup in which entrants, given by their index, take the open seats.

        Args:
            chosen: The entrant that plays each of some agents.
            rest: The entrant that plays all others, also any that the env does not declare.
        """
        usual, other = self.run.lineup, self.sources[rest]
        pairs = zip(exact_patterns(chosen), chosen.values(), strict=True)
        first = [Seat(glob, self.sources[entrant]) for glob, entrant in pairs if entrant != rest]
        kept = [Seat(glob, other if each is usual.default else each) for glob, each in usual.seats]
        return Lineup(usual.default, (*first, *kept, Seat("*", other)))


def load_field(given: Sequence[Any], options: LoadOptions, finder: EntrantFinder) -> Field:
    """Load every entrant that `given` stands for, and the env.

    Each of `given` is a reference as text, a `LoadedRun`, or an object that can play.
    """
    runs = [each for each in given if _has_checkpoint(each)]
    origin = _origin(runs, options)
    if not (runs or options.env):  # A function that was loaded with an env may bring that env.
        runs = [each for each in given if isinstance(each, LoadedRun)]
    run = _first_run(runs, origin, options, finder)
    loading = replace(run.options, trial=options.trial, metric=options.metric)
    texts = [as_reference(each, finder) for each in given]
    if EVERY_CONSTANT in texts:
        env = EnvView(run.env.open(), trained=run.policies)
        agents = [agent for agent in env.agents if run.lineup.is_default(agent)]
        place = texts.index(EVERY_CONSTANT)
        texts[place : place + 1] = every_constant(env, agents)
    found = [
        (text, each) for text in texts for each in finder.find(text, origin, loading, run.code)
    ]
    entrants = [each for _, each in found]
    labels = [each.label for each in entrants]
    if twice := [label for label in dict.fromkeys(labels) if labels.count(label) > 1]:
        raise UserError(f"{listed(twice)} is among the entrants twice. Give each entrant once.")
    run.code.activate()
    everyone = {**run.entrants, **dict(zip(labels, entrants, strict=True))}
    return Field(replace(run, entrants=everyone), entrants, [text for text, _ in found])


def _has_checkpoint(given: object) -> bool:
    return given.trial is not None if isinstance(given, LoadedRun) else not is_scripted(given)


def _origin(runs: Sequence[str | LoadedRun], options: LoadOptions) -> FoundCheckpoint | None:
    """Return the first run that is named in full. References with no RESULT start from it."""
    for each in runs:
        if isinstance(each, LoadedRun):
            return each.origin
        if (first := Reference.parse(each)).result:
            number = "" if first.checkpoint == "all" else first.checkpoint
            run = find_checkpoints(str(Reference(first.result, number)), None, options)[0]
            whole = in_its_trial(run.trial, run.checkpoint)
            return run if whole.trial is run.trial else whole
    return None


def _first_run(
    runs: Sequence[str | LoadedRun],
    origin: FoundCheckpoint | None,
    options: LoadOptions,
    finder: EntrantFinder,
) -> LoadedRun:
    """Load the env of the first run, or the env that the options name if there is no run."""
    for other in runs[1:]:
        if isinstance(other, LoadedRun) and other.foreign_rules:
            raise UserError(
                f"{as_reference(other, finder)} was loaded with a policy_map that seats other "
                "runs. Only the policy_map of the first entrant can apply, so load it without."
            )
    if not runs:
        return load_checkpoint(None, None, options, finder, plays=False)
    if isinstance(runs[0], LoadedRun):
        replace(options, trial=None).refuse_for_loaded("The first entrant", runs[0].options)
        return runs[0]
    first = find_checkpoints(runs[0], origin, options)[0]
    return load_checkpoint(first.trial, first.checkpoint, options, finder, plays=False)

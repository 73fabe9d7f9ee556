"""Load the entrants of a comparison, and the env that they meet in."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from visualizer.errors import UserError, listed
from visualizer.loading.guests import Guests, stand_in
from visualizer.loading.load import LoadedRun, load_checkpoint
from visualizer.loading.referenced import Referenced, find_referenced, in_hand
from visualizer.loading.seating import Contender, seat
from visualizer.options.loading import LoadOptions
from visualizer.options.references import STAND_INS, Reference
from visualizer.policies.lineup import PolicySource
from visualizer.policies.stand_ins import StandIn


class GivenRun(NamedTuple):
    """An entrant that was loaded beforehand."""

    run: LoadedRun
    contender: Contender


@dataclass(frozen=True)
class Entrants:
    """What is compared, and where.

    Attributes:
        host: The first run. It gives the env, and any seats that --policy-map fills for good.
        labels: The reference of each entrant.
        sources: What each plays with. Each fits every seat that is open.
    """

    host: LoadedRun
    labels: Sequence[str]
    sources: Sequence[PolicySource | StandIn]


def load_entrants(
    given: Sequence[str | GivenRun], options: LoadOptions, guests: Guests
) -> Entrants:
    """Load every entrant that `given` stands for, and refuse any that does not fit the env."""
    found = _find(given, options)
    host = _host(found, options, guests)
    open_seats = [each for each in host.env.open().agents if host.lineup.is_default(each)]
    labels, sources, contenders = [], list[PolicySource | StandIn](), dict(host.contenders)
    for each in found:
        if isinstance(each, str):
            labels.append(each)
            sources.append(stand_in(each))
            continue
        host.code.activate()
        if isinstance(each, GivenRun):
            contender = each.contender
        else:
            contender = guests.load(each, host.options, host.code)
        labels.append(contender.label)
        sources.append(seat(contender, host.env, "*", open_seats))
        contenders[contender.label] = contender
    host.code.activate()
    if len(set(labels)) < len(labels):
        twice = dict.fromkeys(each for each in labels if labels.count(each) > 1)
        raise UserError(f"{listed(list(twice))} is among the entrants twice. Give each once.")
    return Entrants(replace(host, contenders=contenders), labels, sources)


def _find(
    given: Sequence[str | GivenRun], options: LoadOptions
) -> list[str | GivenRun | Referenced]:
    """Stand-ins stay text. The first run is in hand for the references with no RESULT."""
    run = _run_in_hand(given, options)
    found: list[str | GivenRun | Referenced] = []
    for each in given:
        if isinstance(each, GivenRun) or each in STAND_INS:
            found.append(each)
        else:
            found += find_referenced(each, run, options)
    return found


def _run_in_hand(given: Sequence[str | GivenRun], options: LoadOptions) -> Referenced | None:
    for each in given:
        if isinstance(each, GivenRun):
            assert each.run.trial
            return in_hand(each.run.trial, each.contender.policies.checkpoint)
        if each not in STAND_INS and (first := Reference.parse(each)).result:
            number = "" if first.checkpoint == "all" else first.checkpoint
            run = find_referenced(str(Reference(first.result, number)), None, options)[0]
            whole = in_hand(run.trial, run.checkpoint)
            return run if whole.trial is run.trial else whole
    return None


def _host(
    found: Sequence[str | GivenRun | Referenced], options: LoadOptions, guests: Guests
) -> LoadedRun:
    runs = [each for each in found if not isinstance(each, str)]
    first = runs[0] if runs else None
    for other in runs[1:]:
        if isinstance(other, GivenRun) and other.run.foreign_rules:
            raise UserError(
                f"{other.contender.label} was loaded with a policy_map that seats other runs. Only "
                "the first entrant's can count."
            )
    if not isinstance(first, GivenRun):
        trial, checkpoint = (first.trial, first.checkpoint) if first else (None, None)
        return load_checkpoint(trial, checkpoint, options, guests, plays=False)
    replace(options, trial=None).refuse_for_loaded("The first entrant")
    return first.run

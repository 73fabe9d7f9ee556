"""The entrants of an evaluation: which trials count as one, their names and their lineups."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from os.path import commonprefix

from visualizer.errors import Flag, UserError, listed
from visualizer.loading.entrants import TrainedEntrant
from visualizer.loading.field import Field
from visualizer.options.references import Reference, without_shared_folder
from visualizer.policies.lineup import Lineup, Seat
from visualizer.portable.globs import check_patterns, matches_any
from visualizer.rllib.checkpoints.locate import Trial
from visualizer.rllib.checkpoints.select import differing_settings, seed_groups

Group = tuple[str, list[int]]  # a name, and the places of its members in the field


def entrant_groups(field: Field) -> dict[str, list[int]]:
    """Return the members of each entrant by its name, in the order in which they were given."""
    trials = {
        place: each.trial
        for place, each in enumerate(field.entrants)
        if isinstance(each, TrainedEntrant) and each.trial
    }
    by_reference: dict[str, dict[int, Trial]] = defaultdict(dict)
    for place, trial in trials.items():
        by_reference[field.given_as[place]][place] = trial
    experiments = [own for own in by_reference.values() if len({t.path for t in own.values()}) > 1]
    single = {k: trial for k, trial in trials.items() if not any(k in own for own in experiments)}
    groups = [(label, [k]) for k, label in enumerate(field.labels) if k not in trials]
    groups += [group for own in experiments for group in _groups(field, own)]
    groups += [
        each for group in _groups(field, single) for each in _if_seeds_differ(field, group, single)
    ]
    groups.sort(key=lambda group: group[1])
    uses = Counter(name for name, _ in groups)
    # Two experiments may have a group of the same settings.
    names = [
        name if uses[name] == 1 else f"{field.given_as[own[0]]} {name}" for name, own in groups
    ]
    short = without_shared_folder(names)
    numbered = [
        f"{e} ({short[:k].count(e) + 1})" if e in short[:k] else e for k, e in enumerate(short)
    ]
    return dict(zip(numbered, (members for _, members in groups), strict=True))


def _groups(field: Field, trials: dict[int, Trial]) -> Iterator[Group]:
    """Group some members by their settings, and by the checkpoint and the policy asked for."""
    results = list(trials.values())
    settings = seed_groups(results, [each.name or each.path.name for each in results], brief=True)
    members: dict[tuple[str, str], list[int]] = defaultdict(list)
    for place, group in zip(trials, settings, strict=True):
        ending = str(Reference.parse(field.labels[place])._replace(result=""))
        members[", ".join(filter(None, group)), ending].append(place)
    for (label, ending), places in members.items():
        yield _name(label, ending, [field.given_as[place] for place in places]), places


def _name(settings: str, ending: str, given: Sequence[str]) -> str:
    if settings:
        return f"{settings} {ending}".strip()
    results = {Reference.parse(each).result for each in given}
    return commonprefix(list(results)) + "*" * (len(results) > 1) + ending  # noqa: RUF071


def _if_seeds_differ(field: Field, group: Group, trials: dict[int, Trial]) -> list[Group]:
    """Keep runs that were given one by one together only if each has its own seed.

    Runs with the same settings and seed were probably trained with different code.
    """
    places = group[1]
    differing = differing_settings([trials[place] for place in places])
    seeds = [texts for key, texts in differing.items() if key.endswith("seed")]
    if len(set(zip(*seeds, strict=True))) == len(places) > 1:
        return [group]
    return [(field.labels[place], [place]) for place in places]


def own_lineups(field: Field, focal: Sequence[str], *, plays_first: bool) -> list[Lineup]:
    """Return each entrant's lineup, before --policy-map and --without apply.

    An entrant plays the `focal` agents, and the first run plays the others. With `plays_first`,
    they must also fit the agents that --policy-map takes over later.
    """
    everyone = field.run.env.open().agents
    agents = everyone if plays_first else field.open_seats
    if everyone and not agents:
        raise UserError(f"{Flag('policy_map')} leaves the entrants no agent to play. Narrow it.")
    if not focal:
        return list(map(Lineup, field.sources_for(field.entrants, agents)))
    check_patterns("focal", focal, agents)
    theirs = [agent for agent in agents if matches_any(agent, focal)]
    runs = [each for each in field.entrants if isinstance(each, TrainedEntrant)]
    others = [agent for agent in agents if agent not in theirs]
    if everyone and not others:
        return list(map(Lineup, field.sources_for(field.entrants, agents)))
    if not runs:
        raise UserError(
            f"With {Flag('focal')}, the first run plays {listed(others) or 'the other agents'}, "
            f"and no entrant is a run. Say what plays them with {Flag('policy_map')}."
        )
    (background,) = field.sources_for(runs[:1], others)
    return [
        Lineup(background, tuple(Seat(glob, source) for glob in focal))
        for source in field.sources_for(field.entrants, theirs)
    ]


def with_policy_map(own: Lineup, field: Field) -> Lineup:
    """Return the lineup with the seats that --policy-map gives to references."""
    usual = field.run.lineup
    fixed = [seat for seat in usual.seats if seat.source is not usual.default]
    return Lineup(own.default, (*fixed, *own.seats))

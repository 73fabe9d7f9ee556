"""The entrants of an evaluation: which trials count as one, their names and their lineups."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from visualizer.errors import Flag, UserError, listed
from visualizer.loading.entrants import TrainedEntrant
from visualizer.loading.field import Field
from visualizer.options.references import Reference, without_shared_folder
from visualizer.policies.lineup import Lineup, Seat
from visualizer.portable.globs import check_patterns, matches_any
from visualizer.rllib.checkpoints.groups import seed_groups
from visualizer.rllib.checkpoints.locate import Trial

Group = tuple[str, list[int]]  # a name, and the places of its members in the field


def entrant_groups(field: Field, *, pools: bool) -> dict[str, list[int]]:
    """Return the members of each entrant by its name, in the order in which they were given.

    Only the trials of an experiment are pooled, and never what the user has named one by one.
    """
    by_reference: dict[str, dict[int, Trial]] = defaultdict(dict)
    for place, each in enumerate(field.entrants):
        if pools and isinstance(each, TrainedEntrant) and each.trial:
            by_reference[field.given_as[place]][place] = each.trial
    experiments = [own for own in by_reference.values() if len({t.path for t in own.values()}) > 1]
    pooled = {place for own in experiments for place in own}
    groups = [(label, [k]) for k, label in enumerate(field.labels) if k not in pooled]
    groups += [group for own in experiments for group in _groups(field, own)]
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
    """Group an experiment by its settings, and by the checkpoint and the policy asked for."""
    results = list({each.path: each for each in trials.values()}.values())
    found = seed_groups(results, [each.name or each.path.name for each in results], brief=True)
    settings = {each.path: group for each, group in zip(results, found, strict=True)}
    members: dict[tuple[str, str], list[int]] = defaultdict(list)
    for place, trial in trials.items():
        ending = str(Reference.parse(field.labels[place])._replace(result=""))
        members[", ".join(filter(None, settings[trial.path])), ending].append(place)
    for (label, ending), places in members.items():
        experiment = Reference.parse(field.given_as[places[0]]).result
        yield f"{label} {ending}".strip() if label else experiment + ending, places


def unequally_trained(field: Field, groups: Mapping[str, Sequence[int]]) -> dict[str, list[int]]:
    """Return the fewest and the most iterations of each entrant whose trials differ in those."""
    found = {}
    for name, members in groups.items():
        entrants = (field.entrants[k] for k in members)
        own = (e.policies.checkpoint.iteration for e in entrants if isinstance(e, TrainedEntrant))
        if len(counts := set(filter(None, own))) > 1:
            found[name] = [min(counts), max(counts)]
    return found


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

"""The lineup in which each entrant of an evaluation plays."""

from collections.abc import Sequence

from visualizer.errors import Flag, UserError, listed
from visualizer.loading.entrants import TrainedEntrant
from visualizer.loading.field import Field
from visualizer.policies.globs import check_patterns, matches_any
from visualizer.policies.lineup import Lineup, Seat


def own_lineups(field: Field, focal: Sequence[str], *, plays_first: bool) -> list[Lineup]:
    """Return each entrant's lineup, before --policy-map and --without apply.

    An entrant plays the `focal` agents, and the first run plays the others. With `plays_first`,
    they must also fit the agents that --policy-map takes over later.
    """
    everyone = field.host.env.open().agents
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
    usual = field.host.lineup
    fixed = [seat for seat in usual.seats if seat.source is not usual.default]
    return Lineup(own.default, (*fixed, *own.seats))

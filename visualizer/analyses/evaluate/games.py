"""Who meets whom in an evaluation: an entrant plays alone, or each side against the others."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from visualizer.adapters.factory import EnvFactory
from visualizer.adapters.games import GameFactory
from visualizer.core import Array, Transition
from visualizer.episodes.data import EpisodeTotals
from visualizer.execution.play import StepCallback
from visualizer.policies.lineup import Lineup, Seat
from visualizer.portable.globs import exact_patterns
from visualizer.stats.correlations import opposed_sides

Side = tuple[str, ...]  # some agents
Preview = Callable[[Sequence[Lineup], StepCallback], Iterator[EpisodeTotals]]
EPISODES_AHEAD, _MOST_RIVALS, _MOST_AGENTS = 4, 3, 256


class Game(NamedTuple):
    """A lineup, and whose score it counts for.

    Attributes:
        lineup: Who plays, before --policy-map and --without apply.
        scorers: For each side that is scored, the place of its entrant in the field, and the share
            that this game has in that entrant's score.
    """

    lineup: Lineup
    scorers: dict[int, tuple[int, float]]

    def counts_for(self, members: Sequence[int]) -> bool:
        """Tell whether any of these is scored."""
        return any(member in members for member, _ in self.scorers.values())


def games_alone(own: Sequence[Lineup]) -> list[Game]:
    """Return a game for each entrant's own lineup."""
    return [Game(lineup, {0: (place, 1.0)}) for place, lineup in enumerate(own)]


def games_against(
    own: Sequence[Lineup], groups: Sequence[Sequence[int]], sides: Sequence[Side]
) -> list[Game]:
    """Return the games in which each member takes each side, against each other entrant's."""
    games: dict[tuple[int, ...], Game] = {}
    for ours, theirs in ((a, b) for a, b in product(groups, groups) if a is not b):
        for member, rival, side in product(ours, theirs, range(len(sides))):
            # With two sides, one game counts for both.
            key = tuple(member if k == side else rival for k in range(len(sides)))
            game = games.setdefault(key, Game(against(own[member], sides[side], own[rival]), {}))
            game.scorers[side] = member, 1 / len(theirs)
    return list(games.values())


def against(ours: Lineup, side: Side, theirs: Lineup) -> Lineup:
    """Return the game in which one lineup's source takes a side, and another's plays the rest."""
    seats = (Seat(glob, ours.default) for glob in exact_patterns(side))
    return Lineup(theirs.default, tuple(seats))


def scores_in(games: Sequence[Game], values: Array) -> Array:
    """Turn [games, episodes, sides, metrics] into [members, episodes, metrics], skipping NaN."""
    members = 1 + max(member for game in games for member, _ in game.scorers.values())
    sums, weights = np.zeros((2, members, values.shape[1], values.shape[3]))
    for game, own in zip(games, values, strict=True):
        for side, (member, share) in game.scorers.items():
            sums[member] += share * np.nan_to_num(own[:, side])
            weights[member] += share * ~np.isnan(own[:, side])
    return np.asarray(sums / np.where(weights > 0, weights, np.nan))


def find_sides(
    env: EnvFactory, own: Sequence[Lineup], agents: Sequence[str], preview: Preview
) -> list[Side]:
    """Play a few episodes among some entrants, and return the sides if the agents are opposed."""
    # The built-in games are social dilemmas, which have no sides.
    if isinstance(env, GameFactory) or not 1 < len(agents) <= _MOST_AGENTS:
        return []
    kinds = [re.sub(r"[\W_]*\d+$", "", agent) for agent in agents]
    first = tuple(a for a, kind in zip(agents, kinds, strict=True) if kind == kinds[0])
    first, few = first[:1] if len(first) == len(agents) else first, own[:_MOST_RIVALS]
    # Against itself, an entrant may only ever draw.
    lineups = [a if a is b else against(a, first, b) for a, b in product(few, few)]
    steps: list[Array] = []

    def note(transition: Transition, _: object) -> None:
        paid = {str(agent): each.reward for agent, each in transition.after.agents.items()}
        live = ~transition.before.done
        if not transition.is_reset:
            steps.append(np.array([paid.get(agent, 0.0 * live) for agent in agents]).T[live])

    returns = [[each.returns.get(a, 0.0) for a in agents] for each in preview(lineups, note)]
    found = opposed_sides(kinds, np.concatenate(steps), np.array(returns)) if steps else []
    return [tuple(agents[k] for k in side) for side in found]

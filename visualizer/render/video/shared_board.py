"""Find out whether agents see one board, although each may see it from its own side."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

import numpy as np

from visualizer.core import Array
from visualizer.episodes.sights import Sight

Turn = Callable[[Array], Array]
# A game may swap the channels, the signs, or the codes 1 and 2, so that "mine" always looks alike.
_TURNS: Sequence[Turn] = (
    lambda board: board,
    lambda board: board[::-1],
    lambda board: -board,
    lambda board: np.where((board == 1) | (board == 2), 3 - board, board),
)
_MOST_LOST = 0.2  # A move may take a few marks off the board, but not many.


def turns_to_one_board(seen: Sequence[Sight]) -> dict[str, Turn]:
    """Return how each agent's view becomes that of the first agent, or nothing if it cannot."""
    if len({each.values.shape for each in seen}) != 1:
        return {}
    turns = {seen[0].agent: _TURNS[0]}
    for agent in dict.fromkeys(each.agent for each in seen if each.agent not in turns):
        pairs = [(a, b) for a, b in pairwise(seen) if b.agent == agent and a.agent in turns]
        before = np.nan_to_num([turns[a.agent](a.values) for a, _ in pairs])
        lost = [
            np.count_nonzero((before != 0) & (before != [turn(b.values) for _, b in pairs]))
            for turn in _TURNS
        ]
        if not pairs or min(lost) > _MOST_LOST * np.count_nonzero(before):
            return {}
        turns[agent] = _TURNS[int(np.argmin(lost))]
    return turns


def owners_of_marks(boards: Iterable[tuple[str, Array]]) -> dict[int, str]:
    """Return whose mark each code is, from the boards on which the agents moved, in order."""
    added: Counter[tuple[int, str]] = Counter()
    for (mover, before), (following, after) in pairwise(boards):
        if mover != following:
            added.update((int(code), mover) for code in after[after != before] if code)
    owners: dict[int, str] = {}
    for (code, agent), _ in added.most_common():
        if code not in owners and agent not in owners.values():
            owners[code] = agent
    return owners

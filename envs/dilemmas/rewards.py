"""What agents are paid for what they earn."""

import numpy as np

from dilemmas.board import APPLE
from dilemmas.rules import Array
from dilemmas.settings import Settings

# Eating an apple that has fewer neighbours than this nearly always ends its patch.
SAFE_NEIGHBOURS = 2


def overharvested(cells: Array, position: Array) -> Array:
    """Return [N, B] whether an agent ate an apple with too few others beside it.

    Args:
        cells: [B, H, W] the boards before the step.
        position: [B, N, 2] where the agents are after it.
    """
    apples = np.pad(cells == APPLE, ((0, 0), (1, 1), (1, 1)))
    squares = np.lib.stride_tricks.sliding_window_view(apples, (3, 3), axis=(1, 2))
    around = squares[np.arange(len(cells)), *position.T]
    return np.asarray(around[..., 1, 1] & (around.sum(axis=(2, 3)) <= SAFE_NEIGHBOURS))


def paid(settings: Settings, earned: Array) -> Array:
    """Return the [N, B] rewards of a step in which the agents `earned` this."""
    if settings.use_collective_reward:
        return np.tile(earned.sum(axis=0), (len(earned), 1))
    if not settings.inequity_averse_reward or len(earned) == 1:
        return earned
    lead = earned[:, None] - earned  # how far each agent is ahead of each other agent
    behind, ahead = (np.maximum(each, 0).sum(axis=1) for each in (-lead, lead))
    # Being ahead is rewarded. The 2020 code does that, although Hughes et al. 2018 do not.
    aversion = settings.alpha * behind - settings.beta * ahead
    return np.asarray(earned - aversion / (len(earned) - 1))

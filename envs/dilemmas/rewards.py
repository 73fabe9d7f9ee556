"""What agents are paid for what they earn."""

import numpy as np

from dilemmas.rules import Array
from dilemmas.settings import Settings


def paid(settings: Settings, earned: Array) -> Array:
    """Return the [N, B] rewards of a step in which the agents `earned` this."""
    if settings.use_collective_reward:
        return np.tile(earned.sum(axis=0), (len(earned), 1))
    if not settings.inequity_averse_reward or len(earned) == 1:
        return earned
    lead = earned[:, None] - earned  # of each agent over each other
    behind, ahead = (np.maximum(each, 0).sum(axis=1) for each in (-lead, lead))
    # As in the 2020 code, and unlike in Hughes et al. 2018, being ahead is paid.
    aversion = settings.alpha * behind - settings.beta * ahead
    return np.asarray(earned - aversion / (len(earned) - 1))

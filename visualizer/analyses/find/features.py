"""What the agents saw and did, as numbers that can be compared."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from visualizer.episodes.action_counts import MAX_ACTIONS
from visualizer.episodes.series import action_numbers
from visualizer.episodes.sights import is_mask
from visualizer.episodes.steps import OBSERVATION

ActionNames = Mapping[int, str]
MOST_SHOWN, _MOST_OBSERVED, _MOST_ACTION_NUMBERS = 24, 256, 16


def observed(steps: pd.DataFrame) -> pd.DataFrame:
    """Return the observed numbers under their names, without the action masks."""
    names = {k: k.removeprefix(OBSERVATION) for k in steps.columns if k.startswith(OBSERVATION)}
    kept = [column for column, name in names.items() if not is_mask(name)][:_MOST_OBSERVED]
    return steps[kept].rename(columns=lambda column: f"observation.{names[column]}")


def behaviour(steps: pd.DataFrame, names: ActionNames) -> pd.DataFrame:
    """Return what was observed and done in steps with an action.

    A discrete action is a column of 0 and 1, so that its mean is the action's share.
    """
    actions, columns = steps["action"].to_numpy(), {}
    if actions.dtype.kind not in "if":
        numbers = action_numbers(actions.astype(str))[:, :_MOST_ACTION_NUMBERS]
        columns = {f"action.{place}": values for place, values in enumerate(numbers.T)}
    elif (actions % 1).any() or np.abs(actions).max(initial=0) > 16 * MAX_ACTIONS:
        columns = {"action.0": actions}
    else:
        taken = np.unique(actions).astype(int).tolist()
        columns = {f"action {names.get(each, each)}": actions == each for each in taken}
    done = pd.DataFrame(columns, steps.index, dtype=np.float32)
    return pd.concat([observed(steps), done], axis=1)

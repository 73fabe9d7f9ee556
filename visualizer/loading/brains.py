"""What either API stack makes of a checkpoint."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from visualizer.core import AgentId, Array, BatchEnv, Policy, Space, UserError


class Brains(NamedTuple):
    policy: Callable[[BatchEnv, bool], Policy]  # given the env, and whether to be greedy
    check: Callable[[BatchEnv, AgentId, str], object]  # refuses an agent that a policy cannot play
    action_space: Callable[[str], Space | None]  # that a policy was trained on
    is_stock: bool  # none of the user's code runs in inference


def check_finite(arrays: Mapping[str, Array], place: str) -> None:
    for name, values in arrays.items():
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            raise UserError(
                f"{place} has non-finite values (NaN or infinity) in {name}: training had "
                "diverged. Choose an earlier checkpoint with --checkpoint."
            )

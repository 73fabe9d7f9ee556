"""From the env's observations to the old API stack's network inputs: preprocessor and filter."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete

from visualizer.core import Array, Space
from visualizer.errors import Flag, UserError
from visualizer.rllib.old_stack.policy_state import PolicyState
from visualizer.spaces.batches import (
    flatten,
    leaves,
    map_leaves,
    to_batch,
)
from visualizer.spaces.packing import unpacked

# RLlib treats any observation of these shapes as Atari's, whatever the env is.
ATARI_RAM, ATARI_SCREEN = (128,), (210, 160, 3)


def rllibs_preprocessor(policy: PolicyState, space: Space) -> Any:
    """Return RLlib's own preprocessor, for the rare spaces that have no batched one here."""
    is_rare = any(leaf.shape in (ATARI_SCREEN, None) for leaf in leaves(space))
    if not (policy.preprocesses and is_rare):
        return None
    from ray.rllib.models import MODEL_DEFAULTS  # slow to import
    from ray.rllib.models.preprocessors import get_preprocessor

    return get_preprocessor(space)(space, {**MODEL_DEFAULTS, **policy.model})


@dataclass(frozen=True)
class Preprocessor:
    """Does for a batch what RLlib's preprocessors and filter do for one observation."""

    policy: PolicyState
    space: Space  # as `PolicyState.input_space` gives it
    # whether the network takes observations that are not preprocessed unchanged
    keeps_structure: bool

    def __call__(self, column: Array) -> Any:
        """Preprocess and filter a column of observations."""
        policy, space = self.policy, self.space
        if self._rllibs:
            batch = np.array(
                [self._rllibs.transform(each) for each in unpacked(column)], np.float32
            )
        else:
            batch = self._preprocess(to_batch(space, column))
        if policy.filter is None:
            return batch
        if np.shape(policy.filter.mean) != np.shape(batch)[1:]:
            raise UserError(
                f"The filter of policy {policy.name!r} has shape {np.shape(policy.filter.mean)}, "
                f"but the env's observations, {space}, have {np.shape(batch)[1:]}. Check "
                f"{Flag('env')} and {Flag('env_config')}."
            )
        return policy.filter(batch)

    def _preprocess(self, batch: Any) -> Any:
        policy, space = self.policy, self.space
        if self._changes_leaves:
            batch = _in_order_of(batch, map_leaves(self._change_leaf, space, batch))
        is_flattened = policy.preprocesses or not self.keeps_structure
        if is_flattened and not isinstance(space, Box | MultiBinary):
            # An OrderedDict is joined in its own order, any other dict in sorted order.
            return flatten(space, batch, sort_keys=not policy.preprocesses)
        return batch

    @cached_property
    def _rllibs(self) -> Any:
        return rllibs_preprocessor(self.policy, self.space)

    @cached_property
    def _changes_leaves(self) -> bool:
        return self.policy.preprocesses and any(
            leaf.shape == ATARI_RAM or np.any(getattr(leaf, "start", 0))
            for leaf in leaves(self.space)
        )

    def _change_leaf(self, leaf: Space, values: Array) -> Array:
        if isinstance(leaf, Discrete | MultiDiscrete):
            return values if self.policy.is_before(2, 1) else np.asarray(values - leaf.start)
        if leaf.shape != ATARI_RAM:
            return values
        # Before Ray 1.3 the subtraction was done on bytes, so negative results wrapped around.
        values = values if self.policy.is_before(1, 3) else values.astype(np.float32)
        return np.asarray((values - 128) / 128, np.float32)


def _in_order_of(model: Any, batch: Any) -> Any:
    if isinstance(model, dict):
        return {key: _in_order_of(part, batch[key]) for key, part in model.items()}
    return tuple(map(_in_order_of, model, batch)) if isinstance(model, tuple) else batch

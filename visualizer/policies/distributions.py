"""From a network's output to an action, as RLlib's own distributions do it.

Sampling takes uniform numbers from the caller, so that each episode keeps its own randomness.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiDiscrete

from visualizer.core import Array, Space
from visualizer.errors import UserError
from visualizer.spaces.batches import choices, leaves, map_leaves

LOG_STD_RANGE = (-20, 2)  # of a squashed Gaussian


class _Part(NamedTuple):
    """One simple space, with its place among the logits and among the uniform numbers."""

    inputs: Any
    draws: Any
    counts: list[int]  # of its categories, if it has any
    shape: tuple[int, ...]


@dataclass(frozen=True)
class ActionDistribution:
    """The distribution over one action space: categorical or Gaussian for each of its parts."""

    space: Space
    # SAC passes its Gaussian through tanh. On the current API stack it does so only when it
    # samples.
    tanh: Literal["never", "when sampling", "always"] = "never"

    @cached_property
    def width(self) -> int:
        """How many numbers the network must give."""
        return sum(_width(leaf) for leaf in leaves(self.space))

    @cached_property
    def draws(self) -> int:
        """How many uniform numbers one action takes."""
        return sum(_size(leaf) for leaf in leaves(self.space))

    def choose(self, logits: Array, uniform: Array | None) -> Any:
        """Return actions from `logits` [rows, width].

        They are sampled with `uniform` [rows, draws]. If that is None, they are the best actions.
        """
        parts = iter(self._parts)

        def choose_leaf(_: Space) -> Array:
            inputs, draws, counts, shape = next(parts)
            own = logits[inputs], None if uniform is None else uniform[draws]
            action = _categorical(*own, counts) if counts else self._gaussian(*own)
            return action.reshape(len(logits), *shape)

        return map_leaves(choose_leaf, self.space)

    @cached_property
    def _parts(self) -> list[_Part]:
        parts, used, drawn = [], 0, 0
        for leaf in leaves(self.space):
            inputs = np.s_[:, used : (used := used + _width(leaf))]
            draws = np.s_[:, drawn : (drawn := drawn + _size(leaf))]
            parts.append(_Part(inputs, draws, _categories(leaf), leaf.shape or ()))
        return parts

    def probabilities(self, logits: Array) -> Array | None:
        """Return the probability of each action if the space is Discrete, and otherwise None."""
        if not isinstance(self.space, Discrete):
            return None
        weights = np.exp(logits - logits.max(axis=1, keepdims=True))
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    def is_close_call(self, logits: Array) -> bool:
        """Tell whether rounding could change the best action for one row of logits."""
        start, scores = 0, np.nan_to_num(logits.astype(float), nan=-np.inf, neginf=-1e300)
        for leaf in leaves(self.space):
            for count in _categories(leaf):
                best = np.sort(scores[start : (start := start + count)])[-2:]
                if count > 1 and np.isclose(best[0], best[1], rtol=1e-4, atol=1e-4):
                    return True
            start += 0 if _categories(leaf) else _width(leaf)
        return False

    def _gaussian(self, inputs: Array, uniform: Array | None) -> Array:
        action, log_std = np.split(inputs, 2, axis=1)
        squashes = self.tanh == "always" or (self.tanh == "when sampling" and uniform is not None)
        if uniform is not None:
            from scipy.special import ndtri  # slow to import, and most runs are discrete

            log_std = log_std.clip(*LOG_STD_RANGE) if squashes else log_std
            action = action + np.exp(log_std) * ndtri(uniform).astype(np.float32)
        return np.tanh(action) if squashes else action


def _size(leaf: Space) -> int:
    return 1 if isinstance(leaf, Discrete) else int(np.prod(leaf.shape or ()))


def _categories(leaf: Space) -> list[int]:
    if not isinstance(leaf, Box | Discrete | MultiDiscrete):
        raise UserError(
            f"The action space {leaf} is not supported. Supported are Discrete, MultiDiscrete, "
            "Box, and Tuples and Dicts of them."
        )
    if isinstance(leaf, Box) and leaf.low.dtype.kind == "i":
        return [int(leaf.high.max() - leaf.low.min()) + 1] * leaf.low.size
    return choices(leaf)


def _width(leaf: Space) -> int:
    return sum(_categories(leaf)) or 2 * _size(leaf)


def _categorical(logits: Array, uniform: Array | None, counts: list[int]) -> Array:
    picks, start = [], 0
    for part, count in enumerate(counts):
        # NumPy reduces far faster down a long axis than along a short one.
        scores = np.ascontiguousarray(logits[:, start : (start := start + count)].T)
        if uniform is None:
            picks.append(scores.argmax(axis=0))
        else:
            cumulative = np.exp(scores - scores.max(axis=0)).cumsum(axis=0)
            picks.append((cumulative < uniform[:, part] * cumulative[-1]).sum(axis=0))
    return picks[0] if len(picks) == 1 else np.stack(picks, axis=1)


def unsquash(leaf: Space, action: Array) -> Array:
    """Map an action from [-1, 1] to the space's bounds, as RLlib's `normalize_actions` does."""
    if not (isinstance(leaf, Box) and leaf.is_bounded()):
        return action
    if leaf.low.dtype.kind != "f":
        return np.asarray(leaf.low + action)
    return clip(leaf, leaf.low + (action + 1.0) * (leaf.high - leaf.low) / 2.0)


def squash(leaf: Space, action: Array) -> Array:
    """Undo `unsquash`."""
    if not (isinstance(leaf, Box) and leaf.is_bounded()):
        return action
    if leaf.low.dtype.kind != "f":
        return np.asarray(action - leaf.low)
    span = np.where(leaf.high > leaf.low, leaf.high - leaf.low, 1)
    return np.asarray((action - leaf.low) * 2.0 / span - 1.0)


def clip(leaf: Space, action: Array) -> Array:
    """Keep a Box action within its bounds, as RLlib's `clip_actions` does."""
    return action.clip(leaf.low, leaf.high) if isinstance(leaf, Box) else action

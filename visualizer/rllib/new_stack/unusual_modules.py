"""Recognise the user's modules that `BatchedPolicy` cannot serve, and RLlib's connectors can."""

import copy
from typing import Any

import numpy as np
import torch
import tree
from ray.rllib.core.columns import Columns
from ray.rllib.utils.numpy import convert_to_numpy
from ray.rllib.utils.torch_utils import convert_to_torch_tensor

from visualizer.rllib.overrides import is_users_module
from visualizer.system.randomness import IsolatedRandomState


def has_random_initial_state(module: Any) -> bool:
    """Tell whether the module draws a new initial state for each episode."""
    if not (is_users_module(type(module).__module__) and module.is_stateful()):
        return False
    with IsolatedRandomState(0):
        first, second = (tree.flatten(convert_to_numpy(module.get_initial_state())) for _ in "12")
    return not all(map(np.array_equal, first, second))


def has_unusual_outputs(module: Any) -> bool:
    """Tell whether the module gives actions for the env, or a state unlike its initial state."""
    if not is_users_module(type(module).__module__):
        return False
    try:
        with IsolatedRandomState(0), torch.no_grad():
            # A copy is run, because a module may count its own calls.
            state, outputs = _run_once(copy.deepcopy(module))
    except Exception:  # It needs inputs from a connector or another module, or a real observation.
        return False
    after = convert_to_numpy(outputs.get(Columns.STATE_OUT, {}))
    return Columns.ACTIONS_FOR_ENV in outputs or _layout(after) != _layout(state)


def _run_once(module: Any) -> tuple[Any, Any]:
    """Return the initial state as a batch of one row, and the module's outputs for that row."""
    state = convert_to_numpy(module.get_initial_state()) if module.is_stateful() else {}
    state = tree.map_structure(lambda part: np.asarray(part)[None], state)
    axes = (0, 1) if module.is_stateful() else (0,)  # A recurrent module also gets a time axis.
    seen = tree.map_structure(lambda x: np.expand_dims(x, axes), module.observation_space.sample())
    batch = {Columns.OBS: seen, **({Columns.STATE_IN: state} if module.is_stateful() else {})}
    return state, module.forward_inference(convert_to_torch_tensor(batch))


def _layout(state: Any) -> list[Any]:
    parts = ((path, np.asarray(part)) for path, part in tree.flatten_with_path(state))
    return [(path, part.shape, part.dtype.kind) for path, part in parts]

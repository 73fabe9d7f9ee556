"""Batched equivalents of RLlib's own env-to-module connectors."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict
from ray.rllib.connectors.common.flatten_observations import FlattenObservations
from ray.rllib.connectors.common.frame_stacking import FrameStacking
from ray.rllib.connectors.env_to_module import MeanStdFilter, PrevActionsPrevRewards
from ray.rllib.utils.numpy import SMALL_NUMBER

from visualizer.core import AgentId, Space
from visualizer.policies.history import AgentHistory
from visualizer.rllib.filters import FrozenFilter
from visualizer.rllib.ray_internals import filters_of, flattening_exceptions, is_multi_agent
from visualizer.spaces.batches import flatten

Transform = Callable[[Any, AgentHistory], Any]


def can_be_batched(pieces: Sequence[Any], *, multi_agent: bool) -> bool:
    """Tell whether every connector has a batched equivalent."""
    return all(
        type(piece) in _BATCHED
        and is_multi_agent(piece) == multi_agent
        and _is_plain(piece, pieces)
        for piece in pieces
    )


def _is_plain(piece: Any, pieces: Sequence[Any]) -> bool:
    # This connector writes straight to the batch, so later connectors have no effect.
    if isinstance(piece, FrameStacking):
        return piece is pieces[-1]
    if isinstance(piece, MeanStdFilter):
        space = piece.input_observation_space
        return all(
            isinstance(each, Box) for each in (space.values() if is_multi_agent(piece) else [space])
        )
    if isinstance(piece, PrevActionsPrevRewards):
        return bool(piece.n_prev_actions and piece.n_prev_rewards)
    return True


def batched_transforms(pieces: Sequence[Any], agent: AgentId) -> list[Transform]:
    """Return the batched equivalent of each connector, for one agent."""
    return [_BATCHED[type(piece)](piece, agent) for piece in pieces]


def _input_space(piece: Any, agent: AgentId, what: str = "observation") -> Any:
    space = getattr(piece, f"input_{what}_space")
    return space[agent] if is_multi_agent(piece) else space


def _flatten(piece: Any, agent: AgentId) -> Transform:
    space = _input_space(piece, agent)
    only_agents, dropped_keys = flattening_exceptions(piece)
    if is_multi_agent(piece) and only_agents is not None and agent not in only_agents:
        return lambda batch, _: batch
    if isinstance(space, Dict):
        space = Dict({key: part for key, part in space.items() if key not in dropped_keys})
    return lambda batch, _: flatten(
        space, {k: batch[k] for k in space} if isinstance(space, Dict) else batch
    )


def _normalise(piece: Any, agent: AgentId) -> Transform:
    source = filters_of(piece)[agent if is_multi_agent(piece) else None]
    statistics = source.running_stats
    mean = statistics.mean if source.demean else 0.0
    frozen = FrozenFilter(mean, statistics.std + SMALL_NUMBER if source.destd else 1.0, source.clip)
    return lambda batch, _: frozen(batch)


def _previous(piece: Any, agent: AgentId) -> Transform:
    action_space: Space = _input_space(piece, agent, "action")

    def transform(batch: Any, history: AgentHistory) -> Any:
        result = {piece.ORIG_OBS_KEY: batch}
        # Before the first action, RLlib gives zeros and not the encoding of action 0.
        action = flatten(action_space, history.action) * history.has_acted[:, None]
        actions = history.window((id(piece), "actions"), action, piece.n_prev_actions)
        result[piece.PREV_ACTIONS_KEY] = actions.reshape(history.count, -1)
        result[piece.PREV_REWARDS_KEY] = history.window(
            (id(piece), "rewards"), history.reward, piece.n_prev_rewards
        )
        return result

    return transform


def _stack_frames(piece: Any, agent: AgentId) -> Transform:
    def transform(batch: Any, history: AgentHistory) -> Any:
        frames = history.window(id(piece), batch, piece.num_frames)
        return np.concatenate(list(frames.swapaxes(0, 1)), axis=3)

    return transform


_BATCHED: dict[type, Callable[[Any, AgentId], Transform]] = {
    FlattenObservations: _flatten,
    MeanStdFilter: _normalise,
    PrevActionsPrevRewards: _previous,
    FrameStacking: _stack_frames,
}

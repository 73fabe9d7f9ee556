"""Batched twins of RLlib's stock env-to-module connectors."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict
from ray.rllib.connectors.common.flatten_observations import FlattenObservations
from ray.rllib.connectors.common.frame_stacking import FrameStacking
from ray.rllib.connectors.env_to_module import MeanStdFilter, PrevActionsPrevRewards
from ray.rllib.utils.numpy import SMALL_NUMBER

from visualizer.core import AgentId, Space
from visualizer.loading.filters import FrozenFilter
from visualizer.policies.past import Past
from visualizer.spaces import flatten

Stage = Callable[[Any, Past], Any]


def have_twins(pieces: Sequence[Any], *, multi_agent: bool) -> bool:
    return all(
        type(piece) in _TWINS and piece._multi_agent == multi_agent and _is_plain(piece, pieces)
        for piece in pieces
    )


def _is_plain(piece: Any, pieces: Sequence[Any]) -> bool:
    if isinstance(piece, FrameStacking):  # It writes to the batch, past any later piece.
        return piece is pieces[-1]
    if isinstance(piece, MeanStdFilter):
        space = piece.input_observation_space
        return all(
            isinstance(each, Box) for each in (space.values() if piece._multi_agent else [space])
        )
    if isinstance(piece, PrevActionsPrevRewards):
        return bool(piece.n_prev_actions and piece.n_prev_rewards)
    return True


def stages_for(pieces: Sequence[Any], agent: AgentId) -> list[Stage]:
    return [_TWINS[type(piece)](piece, agent) for piece in pieces]


def _input_space(piece: Any, agent: AgentId, what: str = "observation") -> Any:
    space = getattr(piece, f"input_{what}_space")
    return space[agent] if piece._multi_agent else space


def _flatten(piece: Any, agent: AgentId) -> Stage:
    space = _input_space(piece, agent)
    if piece._multi_agent and piece._agent_ids is not None and agent not in piece._agent_ids:
        return lambda batch, _: batch
    if isinstance(space, Dict):
        space = Dict({key: part for key, part in space.items() if key not in piece._keys_to_remove})
    return lambda batch, _: flatten(
        space, {k: batch[k] for k in space} if isinstance(space, Dict) else batch
    )


def _normalise(piece: Any, agent: AgentId) -> Stage:
    source = piece._filters[agent if piece._multi_agent else None]
    statistics = source.running_stats
    mean = statistics.mean if source.demean else 0.0
    frozen = FrozenFilter(mean, statistics.std + SMALL_NUMBER if source.destd else 1.0, source.clip)
    return lambda batch, _: frozen(batch)


def _previous(piece: Any, agent: AgentId) -> Stage:
    action_space: Space = _input_space(piece, agent, "action")

    def stage(batch: Any, past: Past) -> Any:
        result = {piece.ORIG_OBS_KEY: batch}
        # Before the first action there are zeros, not action 0.
        action = flatten(action_space, past.action) * past.has_acted[:, None]
        actions = past.window((id(piece), "actions"), action, piece.n_prev_actions)
        result[piece.PREV_ACTIONS_KEY] = actions.reshape(past.count, -1)
        result[piece.PREV_REWARDS_KEY] = past.window(
            (id(piece), "rewards"), past.reward, piece.n_prev_rewards
        )
        return result

    return stage


def _stack_frames(piece: Any, agent: AgentId) -> Stage:
    def stage(batch: Any, past: Past) -> Any:
        frames = past.window(id(piece), batch, piece.num_frames)
        return np.concatenate(list(frames.swapaxes(0, 1)), axis=3)

    return stage


_TWINS: dict[type, Callable[[Any, AgentId], Stage]] = {
    FlattenObservations: _flatten,
    MeanStdFilter: _normalise,
    PrevActionsPrevRewards: _previous,
    FrameStacking: _stack_frames,
}

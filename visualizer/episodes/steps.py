"""The table of steps has a row for each agent and step: what it saw, did and was told."""

import json
from collections.abc import Collection
from typing import Any

import numpy as np

from visualizer.core import Array
from visualizer.episodes.data import (
    INFO,
    TEXT,
    AgentTotals,
    Appearance,
    Block,
    EpisodeData,
    Track,
    join_tracks,
)
from visualizer.episodes.series import observed_names

OBSERVATION = "observation_"
_COMMON = ("common.", "env.")
_FAMILIES = ("probability_", "q_", OBSERVATION, TEXT)


def step_columns(episode: EpisodeData, block: Block) -> Track:
    """Return the rows of a block, with each action as JSON text. It is empty if there are none."""
    parts = [
        _of_agent(each, episode.appearance.get(each.agent, Appearance()), block.tracks[each.agent])
        for each in episode.totals.agents
        if each.agent in block.tracks
    ]
    if not parts:
        return {}
    table = join_tracks(parts)
    order = np.argsort(table["step"], kind="stable")
    table = {name: values[order] for name, values in table.items()}
    if common := block.common:
        rows = np.searchsorted(common["step"], table["step"]).clip(max=len(common["step"]) - 1)
        is_given = common["step"][rows] == table["step"]
        for name in (each for each in common if each.startswith((INFO, TEXT))):
            blank = np.nan if name.startswith(INFO) else ""
            table[name] = np.where(is_given, common[name][rows], blank)
    return table


def with_episode(episode: EpisodeData, columns: Track) -> Track:
    """Put the columns `episode` and `seed` in front of some rows of that episode."""
    count, totals = len(columns["step"]), episode.totals
    return {
        "episode": np.full(count, totals.episode),
        "seed": np.full(count, totals.seed),
    } | columns


def final_names(columns: Collection[str]) -> dict[str, str]:
    """Return the name that users see of each column, in the table's order.

    A text is called info_KEY too, unless KEY also holds numbers.
    """

    def place(name: str) -> tuple[bool, int]:
        is_common = name.startswith((INFO, TEXT)) and name.partition("_")[2].startswith(_COMMON)
        return is_common, sum(k for k, each in enumerate(_FAMILIES, 1) if name.startswith(each))

    def shown(name: str) -> str:
        as_info = INFO + name.removeprefix(TEXT)
        return as_info if name.startswith(TEXT) and as_info not in columns else name

    return {name: shown(name) for name in sorted(columns, key=place)}


def decoded_actions(texts: Array) -> list[Any]:
    """Return the actions that some JSON texts stand for, with None for an empty text."""
    return [json.loads(text) if text else None for text in texts]


def _of_agent(agent: AgentTotals, appearance: Appearance, track: Track) -> Track:
    columns = {
        "step": track["step"],
        "agent": np.full(len(track["step"]), agent.agent, object),
        "policy": agent.policy_at(track["step"]),
        "action": track["action"],
        "reward": track["reward"],
    }
    columns |= {k: v for k, v in track.items() if k.startswith((INFO, TEXT)) or k == "value"}
    for name, stored in (("probability", "probabilities"), ("q", "q_values")):
        columns |= {f"{name}_{k}": v for k, v in enumerate(np.transpose(track.get(stored, ())))}
    if names := observed_names(appearance, track):
        seen = np.where((track["action"] == "")[:, None], np.nan, track["observation"])
        columns |= {OBSERVATION + name: v for name, v in zip(names, seen.T, strict=True)}
    return columns

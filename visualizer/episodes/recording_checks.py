"""Check that a recording has the documented types and shapes. Each fault raises a ValueError."""

from collections.abc import Mapping
from typing import Any

from visualizer.episodes.data import GRID, INFO, TEXT, Block, Track

_NUMBER = int | float
_EPISODE = {"label": str, "episode": int, "seed": int, "steps": int, "agents": list, "looks": dict}
_AGENT = {"agent": str, "policy": str, "reward": _NUMBER, "tagged": int | None, "infos": dict}
_AGENT |= dict.fromkeys(("actions", "gains", "gain_times", "from_step"), int)
_AGENT |= {"earlier_policy": str}
_LOOK: dict[str, Any] = {"color": list | None, "action_names": list | None}
_LOOK |= {"first_action": int, "observation_names": list | None, "left_out": list}
# Older recordings lack these keys.
LATER_APPEARANCE: dict[str, Any] = {"first_action": 0, "observation_names": None, "left_out": []}
LATER_AGENT: dict[str, Any] = {"earlier_policy": "", "from_step": 0}
LATER_BLOCK: dict[str, Any] = {"positions": {}, "common": {}, "finals": {}, "joined": {}}
_BLOCK = {"first_frame": int, "frames": str | None, "tracks": dict}
# Each column's dimensions, and the kinds of its dtype.
_COLUMNS = {"step": (1, "iu"), "action": (1, "U"), "probabilities": (2, "f"), "view": (4, "u")}
_COLUMNS |= {"q_values": (2, "f"), "observation": (2, "f"), "left": (1, "b")}
_COLUMNS |= {"reward": (1, "fiub"), "value": (1, "fiub")}
_FAMILIES = {INFO: (1, "fiub"), TEXT: (1, "U"), GRID: (4, "fu")}  # by the start of the name


def check_header(header: Mapping[str, Any]) -> None:
    """Check the header."""
    _check_types(header, _EPISODE)
    _require(header["steps"] >= 0, "steps is negative")
    for agent in header["agents"]:
        _check_types(LATER_AGENT | agent, _AGENT)
    for look in header["looks"].values():
        _check_types(LATER_APPEARANCE | look, _LOOK)
        color = look["color"] or [0] * 3
        _require(
            len(color) == 3 and all(each in range(256) for each in color),
            "a color is not three bytes",
        )
    agents = {agent["agent"] for agent in header["agents"]}
    for block in header["blocks"]:
        _check_types(LATER_BLOCK | block, _BLOCK | dict.fromkeys(LATER_BLOCK, dict))
        _check_types(joined := block.get("joined", {}), dict.fromkeys(joined, int))
        for name, columns in block["tracks"].items():
            _require(name in agents, f"{name!r} has a track, but is not among the agents")
            _check_types(columns, dict.fromkeys(("step", "reward", "action"), str))


def checked_block(block: Block) -> Block:
    """Check a block's arrays, and return it."""
    if (frames := block.frames) is not None:
        is_rgb = frames.shape[3:] == (3,) and frames.dtype == "u1" and frames.size
        _require(is_rgb, f"frames are {frames.dtype} of shape {frames.shape}")
    for agent, track in [*block.tracks.items(), *block.finals.items(), ("common", block.common)]:
        if track:
            _check_track(agent, track)
            _require((track["step"] + 1 >= block.first_frame).all(), "a step lies before its block")
    for rows, width in [*((each, 3) for each in block.positions.values()), (block.extents, 5)]:
        fits = rows is None or (rows.shape[1:] == (width,) and rows.dtype.kind == "f")
        _require(fits, "positions or extents do not fit")
    return block


def _check_track(agent: str, track: Track) -> None:
    for name, values in track.items():
        form = _COLUMNS.get(name) or _FAMILIES.get(name.partition("_")[0] + "_")
        fits = form is None or (values.ndim == form[0] and values.dtype.kind in form[1])
        is_whole = values.shape[:1] == track["step"].shape
        _require(is_whole and fits, f"{name} of {agent!r} does not fit")


def _check_types(entry: Mapping[str, Any], types: Mapping[str, Any]) -> None:
    for key, kind in types.items():
        _require(isinstance(entry[key], kind), f"{key} is {entry[key]!r:.60}")


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise ValueError(fault)

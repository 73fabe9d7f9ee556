"""Recordings: an episode as a versioned .npz file with no pickles. docs/files.md has the layout."""

import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from visualizer.core import Array
from visualizer.episodes.data import (
    GRID,
    INFO,
    TEXT,
    AgentTotals,
    Appearance,
    Block,
    EpisodeData,
    EpisodeTotals,
    Kpi,
    Track,
)
from visualizer.episodes.kpis import WORDS
from visualizer.errors import Flag, UserError
from visualizer.system.files import atomic_file, check_version

FORMAT_VERSION = 1
# The header's schema: each stored key, with the attribute that holds it. Stored keys never change.
_EPISODE_KEYS = {"episode": "episode", "seed": "seed", "steps": "steps"}
_AGENT_KEYS = {
    "agent": "agent",
    "policy": "policy",
    "reward": "reward",
    "actions": "actions",
    "gains": "gains",
    "gain_times": "gain_times",
    "tagged": "tagged",
    "infos": "infos",
    "earlier_policy": "earlier_policy",
    "from_step": "from_step",
    "first_infos": "first_infos",
}
_APPEARANCE_KEYS = {
    "color": "color",
    "action_names": "action_names",
    "first_action": "first_action",
    "observation_names": "observation_names",
    "left_out": "left_out",
}
_FAULTS = (
    OSError,
    EOFError,
    ValueError,
    LookupError,
    TypeError,
    RuntimeError,
    zipfile.BadZipFile,
    zlib.error,
)
_NUMBER = int | float
_EPISODE = {"label": str, "episode": int, "seed": int, "steps": int, "agents": list, "looks": dict}
_AGENT = {"agent": str, "policy": str, "reward": _NUMBER, "tagged": int | None, "infos": dict}


def write_recording(path: Path, episode: EpisodeData) -> None:
    """Write an episode, one block at a time."""
    numbers = {agent.agent: number for number, agent in enumerate(episode.totals.agents)}
    with (
        atomic_file(path) as partial_path,
        zipfile.ZipFile(partial_path, "w", zipfile.ZIP_DEFLATED, compresslevel=3) as archive,
    ):
        blocks = [
            _write_block(archive, index, block, numbers)
            for index, block in enumerate(episode.blocks())
        ]
        header = {
            "format_version": FORMAT_VERSION,
            "label": episode.label,
            **_stored(episode.totals, _EPISODE_KEYS),
            "agents": [_stored(agent, _AGENT_KEYS) for agent in episode.totals.agents],
            "looks": {
                agent: _stored(each, _APPEARANCE_KEYS) for agent, each in episode.appearance.items()
            },
            "blocks": blocks,
            "kpis": [each._asdict() for each in episode.totals.kpis],
        }
        _write_array(archive, "header", np.frombuffer(json.dumps(header).encode(), np.uint8))


def _stored(source: object, keys: Mapping[str, str]) -> dict[str, Any]:
    return {key: getattr(source, attribute) for key, attribute in keys.items()}


def _attributes(stored: Mapping[str, Any], keys: Mapping[str, str]) -> dict[str, Any]:
    return {attribute: stored[key] for key, attribute in keys.items()}


def _write_block(
    archive: zipfile.ZipFile, index: int, block: Block, numbers: Mapping[str, int]
) -> dict[str, Any]:
    """Return the block's entry in the header, which says under what name each array lies."""
    entry: dict[str, Any] = {"first_frame": block.first_frame, "frames": None}
    if block.frames is not None:
        entry["frames"] = _write_array(archive, f"block_{index}/frames", block.frames)
    for key, tracks, suffix in (("tracks", block.tracks, ""), ("finals", block.finals, "/final")):
        # Agent ids and info keys may hold any character, so they stay out of the names.
        entry[key] = {
            agent: _write_track(archive, f"block_{index}/agent_{numbers[agent]}{suffix}", track)
            for agent, track in tracks.items()
        }
    entry["common"] = _write_track(archive, f"block_{index}/common", block.common or {})
    entry["joined"] = {agent: step for agent, step in block.joined.items() if agent in numbers}
    entry["positions"] = {
        agent: _write_array(archive, f"block_{index}/agent_{numbers[agent]}/positions", rows)
        for agent, rows in block.positions.items()
        if agent in numbers
    }
    if block.extents is not None:
        entry["extents"] = _write_array(archive, f"block_{index}/extents", block.extents)
    return entry


def _write_track(archive: zipfile.ZipFile, folder: str, track: Track) -> dict[str, str]:
    return {
        column: _write_array(archive, f"{folder}/column_{number}", values)
        for number, (column, values) in enumerate(track.items())
        if values.dtype != object
    }


def _write_array(archive: zipfile.ZipFile, name: str, values: Array) -> str:
    with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
        np.lib.format.write_array(file, values, allow_pickle=False)
    return name


def read_recording(path: Path) -> EpisodeData:
    """Read a recording's header. Its blocks are read when they are asked for."""
    with _opened(path) as archive:
        header = json.loads(archive["header"].tobytes())
        check_version(path, header["format_version"], FORMAT_VERSION)
        check_header(header)
        agents = [
            AgentTotals(**_attributes(LATER_AGENT | each, _AGENT_KEYS)) for each in header["agents"]
        ]
        kpis = [Kpi(*map(each.get, Kpi._fields)) for each in header.get("kpis", ())]
        totals = EpisodeTotals(**_attributes(header, _EPISODE_KEYS), agents=agents, kpis=kpis)
        appearance = {
            agent: Appearance(**_attributes(LATER_APPEARANCE | each, _APPEARANCE_KEYS))
            for agent, each in header["looks"].items()
        }
        blocks = partial(_read_blocks, path, header["blocks"], _checksums(archive))
        return EpisodeData(totals, appearance, blocks, header["label"])


def _checksums(archive: Any) -> list[int]:
    return [member.CRC for member in archive.zip.infolist()]


def _read_blocks(path: Path, entries: list[dict[str, Any]], sums: list[int]) -> Iterator[Block]:
    replaced = UserError(
        f"{path} was removed or replaced since this episode was opened. Open it again, or give "
        "each run a save_dir of its own."
    )
    if not path.exists():
        raise replaced
    with _opened(path) as archive:
        if _checksums(archive) != sums:
            raise replaced
        for entry in entries:
            yield checked_block(_read_block(archive, LATER_BLOCK | entry))


def _read_block(archive: Any, entry: Mapping[str, Any]) -> Block:
    def arrays(names: Mapping[str, str]) -> dict[str, Array]:
        return {key: archive[name] for key, name in names.items()}

    return Block(
        entry["first_frame"],
        archive[entry["frames"]] if entry["frames"] else None,
        {agent: arrays(names) for agent, names in entry["tracks"].items()},
        arrays(entry["positions"]),
        archive[entry["extents"]] if entry.get("extents") else None,
        arrays(entry["common"]) or None,
        {agent: arrays(names) for agent, names in entry["finals"].items()},
        entry["joined"],
    )


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            yield archive
    except _FAULTS as error:
        raise UserError(
            f"{path} is damaged, or is not a recording ({error!r}). Copy it again, or make a new "
            f"one with {Flag('record', True)}."
        ) from error


_AGENT |= dict.fromkeys(("actions", "gains", "gain_times", "from_step"), int)
_AGENT |= {"earlier_policy": str, "first_infos": dict}
_LOOK: dict[str, Any] = {"color": list | None, "action_names": list | None}
_LOOK |= {"first_action": int, "observation_names": list | None, "left_out": list}
# Older recordings lack these keys.
LATER_APPEARANCE: dict[str, Any] = {"first_action": 0, "observation_names": None, "left_out": []}
LATER_AGENT: dict[str, Any] = {"earlier_policy": "", "from_step": 0, "first_infos": {}}
LATER_BLOCK: dict[str, Any] = {"positions": {}, "common": {}, "finals": {}, "joined": {}}
_BLOCK = {"first_frame": int, "frames": str | None, "tracks": dict}
# Each column's dimensions, and the kinds of its dtype.
_COLUMNS = {"step": (1, "iu"), "action": (1, "U"), "probabilities": (2, "f"), "view": (4, "u")}
_COLUMNS |= {"q_values": (2, "f"), "observation": (2, "f"), "left": (1, "b")}
_COLUMNS |= {"reward": (1, "fiub"), "value": (1, "fiub"), "facing": (2, "i")}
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
    for kpi in header.get("kpis", ()):
        _check_types(kpi, dict.fromkeys(Kpi._fields, str))
        _require(kpi["reduction"] in WORDS, f"a KPI is reduced by {kpi['reduction']!r:.60}")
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

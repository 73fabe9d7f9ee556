"""Recordings: an episode as a versioned .npz file with no pickles. docs/files.md has the layout."""

import dataclasses
import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from visualizer.core import Array, UserError
from visualizer.metrics import AgentTotals, EpisodeTotals
from visualizer.outputs.folder import check_version, whole_file
from visualizer.outputs.tracks import Block, Looks, Played

FORMAT_VERSION = 1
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


def write_recording(path: Path, episode: Played) -> None:
    numbers = {agent.agent: number for number, agent in enumerate(episode.totals.agents)}
    with (
        whole_file(path) as partial_path,
        zipfile.ZipFile(partial_path, "w", zipfile.ZIP_DEFLATED, compresslevel=3) as archive,
    ):
        blocks = [
            _write_block(archive, index, block, numbers)
            for index, block in enumerate(episode.blocks())
        ]
        header = {
            "format_version": FORMAT_VERSION,
            "label": episode.label,
            **dataclasses.asdict(episode.totals),
            "looks": {agent: dataclasses.asdict(looks) for agent, looks in episode.looks.items()},
            "blocks": blocks,
        }
        _write_array(archive, "header", np.frombuffer(json.dumps(header).encode(), np.uint8))


def _write_block(
    archive: zipfile.ZipFile, index: int, block: Block, numbers: Mapping[str, int]
) -> dict[str, Any]:
    """Return the block's entry in the header, which says under what name each array lies."""
    entry: dict[str, Any] = {"first_frame": block.first_frame, "frames": None, "tracks": {}}
    if block.frames is not None:
        entry["frames"] = _write_array(archive, f"block_{index}/frames", block.frames)
    for agent, track in block.tracks.items():
        # Agent ids and info keys may hold any character, so they stay out of the names.
        entry["tracks"][agent] = {
            column: _write_array(
                archive, f"block_{index}/agent_{numbers[agent]}/column_{number}", values
            )
            for number, (column, values) in enumerate(track.items())
            if values.dtype != object
        }
    return entry


def _write_array(archive: zipfile.ZipFile, name: str, values: Array) -> str:
    with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
        np.lib.format.write_array(file, values, allow_pickle=False)
    return name


def read_recording(path: Path) -> Played:
    with _opened(path) as archive:
        header = json.loads(archive["header"].tobytes())
        check_version(path, header["format_version"], FORMAT_VERSION)
        agents = [AgentTotals(**agent) for agent in header["agents"]]
        totals = EpisodeTotals(header["episode"], header["seed"], header["steps"], agents)
        looks = {agent: Looks(**each) for agent, each in header["looks"].items()}
        return Played(totals, looks, partial(_read_blocks, path, header["blocks"]), header["label"])


def _read_blocks(path: Path, entries: list[dict[str, Any]]) -> Iterator[Block]:
    with _opened(path) as archive:
        for entry in entries:
            tracks = {
                agent: {column: archive[name] for column, name in names.items()}
                for agent, names in entry["tracks"].items()
            }
            frames = archive[entry["frames"]] if entry["frames"] else None
            yield Block(entry["first_frame"], frames, tracks)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            yield archive
    except _FAULTS as error:
        raise UserError(
            f"{path} is damaged, or is not a recording ({error!r}). Copy it again, or make a new "
            "one with --record."
        ) from error

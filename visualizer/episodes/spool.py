"""The observer that turns lockstep lanes into one spool file for each episode.

Videos, tables and recordings are made from a spool once its episode has ended. So the choice of
outputs never changes how episodes are batched, and memory does not grow with their length.
"""

import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import tree
import zstandard

from visualizer.core import AgentId, AgentSpec, Array, Transition
from visualizer.episodes.data import Block
from visualizer.episodes.tracks import Rows, TrackWriter
from visualizer.spaces.batches import as_position

if TYPE_CHECKING:
    from visualizer.episodes.frame_codec import FrameEncoder

LARGEST_GRID = 256  # A picture with a longer side is not enlarged for video, unless the user asks.
_FLUSH_BYTES, _FLUSH_STEPS = 8 * 2**20, 250


@dataclass(frozen=True)
class Capture:
    """What is kept of an episode, besides its rewards, actions and infos."""

    frames: float = 0  # how many frames to keep, counted from the first
    exact_frames: bool = False  # If false, large frames are kept only at the quality of a video.
    details: bool = False  # each agent's observation, action probabilities and value
    positions: bool = False
    # the info that holds positions, if the env does not give them itself
    position_key: str | None = None
    raw: bool = False  # observations, actions and infos as Python objects
    # is called with the first frame, and may refuse it
    check_frame: Callable[[Array], object] | None = None
    # the numbers that agents observe. They are also kept in place of frames that the env lacks.
    series: bool = False
    steps: bool = False  # all that policies were shown, so that they can be asked again
    estimates: bool = False  # action probabilities and values, which `details` include

    def __or__(self, other: "Capture") -> "Capture":
        return Capture(
            max(self.frames, other.frames),
            self.exact_frames or other.exact_frames,
            self.details or other.details,
            self.positions or other.positions,
            self.position_key or other.position_key,
            self.raw or other.raw,
            self.check_frame or other.check_frame,
            self.series or other.series,
            self.steps or other.steps,
            self.estimates or other.estimates,
        )


class _Packet(NamedTuple):
    """An encoded frame."""

    shape: tuple[int, ...]
    content: bytes


def read_spool(path: Path) -> Iterator[Block]:
    """Yield the blocks of a spool file."""
    decoder = None
    for first, frames, *rest in _entries(path):
        if isinstance(frames, list):
            from visualizer.episodes.frame_codec import FrameDecoder  # slow to import

            if decoder is None or decoder.shape != frames[0].shape:
                decoder = FrameDecoder(frames[0].shape)
            frames = np.stack([decoder.decode(packet.content) for packet in frames])
        yield Block(first, frames, *rest)


def append_block(path: Path, block: Block) -> None:
    """Add a block to a spool file."""
    _append(path, tuple(vars(block).values()))


def _append(path: Path, fields: tuple[Any, ...]) -> None:
    entry = zstandard.compress(pickle.dumps(fields, 5), 1)
    with path.open("ab") as file:
        file.write(len(entry).to_bytes(8) + entry)


def _entries(path: Path) -> Iterator[tuple[Any, ...]]:
    with path.open("rb") as file:
        while size := int.from_bytes(file.read(8)):
            yield pickle.loads(zstandard.decompress(file.read(size)))


class SpoolWriter:
    """Buffers the steps of some lanes, and appends them to their spool files in blocks."""

    def __init__(
        self,
        capture: Capture,
        paths: Mapping[int, Path],
        lanes: int,
        agent_spec: Callable[[AgentId], AgentSpec],
    ) -> None:
        """`paths` says which lanes to spool, and where."""
        self._capture, self._paths = capture, paths
        self._lanes = np.isin(np.arange(lanes), list(paths))
        self._frames: dict[int, list[Any]] = defaultdict(list)  # arrays, or packets
        self._encoders: dict[int, FrameEncoder] = {}
        self._tracks = TrackWriter(
            agent_spec, details=capture.details, raw=capture.raw, estimates=capture.estimates
        )
        self._tracks.has_facing, self._positions = capture.positions, Rows()
        self._steps: dict[int, list[Any]] = defaultdict(list)
        self._joined: dict[int, dict[str, int]] = defaultdict(dict)
        self._extents: dict[int, list[tuple[float, ...]]] = defaultdict(list)
        self._last_frame: dict[int, Array] = {}
        self._live: set[int] = set()
        self._first = self._next = self._bytes = 0

    def add(self, transition: Transition) -> None:
        """Take one transition."""
        time = transition.after.time
        live = self._lanes & (transition.is_reset | ~transition.before.done)
        lanes = live.nonzero()[0].tolist()
        frames = self._take_frames(transition, lanes) if time < self._capture.frames else {}
        for lane, frame in frames.items():
            is_late = time == 1 and not self._frames[lane] and not self._first
            # An env that cannot draw before its first step has that frame shown for the reset too.
            for _ in range(2 if is_late else 1):
                self._frames[lane].append(self._stored(lane, frame))
            self._bytes += frame.nbytes
        if self._capture.positions and lanes:
            self._add_positions(transition, lanes, frames)
        for lane in lanes if self._capture.details else ():
            for agent in transition.roster(lane):
                self._joined[lane].setdefault(str(agent), time)
        if not transition.is_reset:
            self._tracks.lacks_frames = bool(self._capture.frames and not self._last_frame)
            self._tracks.has_series = self._capture.series or self._tracks.lacks_frames
            self._tracks.add(transition, live)
            for lane in lanes if self._capture.steps else ():
                self._add_step(transition, lane)
        self._live.update(lanes)
        self._next = time + 1
        size = self._bytes + self._tracks.steps.size + self._positions.size
        if size > _FLUSH_BYTES or self._next - self._first >= _FLUSH_STEPS:
            self.flush()

    def flush(self) -> None:
        """Write what is buffered as one block for each lane."""
        tracks, finals = self._tracks.steps.take(), self._tracks.finals.take()
        common, positions = self._tracks.common.take(), self._positions.take()
        for lane in self._live:
            frames: Any = self._frames[lane] or None
            frames = np.stack(frames) if frames and isinstance(frames[0], np.ndarray) else frames
            extents = np.array(self._extents[lane]) if self._extents[lane] else None
            places = {agent: track["place"] for agent, track in positions[lane].items()}
            joined = {a: time for a, time in self._joined[lane].items() if time >= self._first}
            fields = self._first, frames, tracks[lane], places, extents
            rest = common[lane].get(""), finals[lane], joined, self._steps.pop(lane, [])
            _append(self._paths[lane], (*fields, *rest))
        for buffer in (self._frames, self._extents, self._live):
            buffer.clear()
        self._first, self._bytes = self._next, 0

    def _add_step(self, transition: Transition, lane: int) -> None:
        step = transition.before.in_lanes(np.array([lane]))
        step.agents = {
            agent: each for agent, each in step.agents.items() if each.present[0] or each.left[0]
        }
        acting = (agent for agent, each in step.agents.items() if each.acts[0])
        self._steps[lane].append(
            (step, {a: transition.decisions[a].action[[lane]] for a in acting})
        )
        observations = tree.flatten([each.observation[0] for each in step.agents.values()])
        self._bytes += sum(getattr(each, "nbytes", 0) for each in observations)

    def _stored(self, lane: int, frame: Array) -> Array | _Packet:
        if self._capture.exact_frames or max(frame.shape) <= LARGEST_GRID:
            self._encoders.pop(lane, None)
            return frame
        from visualizer.episodes.frame_codec import FrameEncoder  # slow to import

        if lane not in self._encoders or self._encoders[lane].shape != frame.shape:
            self._encoders[lane] = FrameEncoder(frame.shape)
        return _Packet(frame.shape, self._encoders[lane].encode(frame))

    def _take_frames(self, transition: Transition, lanes: list[int]) -> dict[int, Array]:
        frames = {}
        for lane in lanes:
            if lane not in self._last_frame and transition.after.time > 1:
                continue  # This env has no picture.
            frame, last = transition.frame(lane), self._last_frame.get(lane)
            if (frame := last if frame is None else frame) is None:
                continue
            if last is None and self._capture.check_frame:
                self._capture.check_frame(frame)
            if last is not None and last.shape != frame.shape:
                self.flush()  # All frames of a block must have the same size.
            frames[lane] = self._last_frame[lane] = frame
        return frames

    def _add_positions(
        self, transition: Transition, lanes: list[int], drawn: Iterable[int]
    ) -> None:
        step, key = transition.after, self._capture.position_key
        if key is None:
            found = transition.positions(lanes)
        else:
            found = {
                agent: np.array([as_position(_lookup(each.info(lane), key)) for lane in lanes])
                for agent, each in step.agents.items()
            }
        for agent, places in found.items():
            if (known := ~np.isnan(places[:, 0])).any():
                rows = np.column_stack([np.full(len(places), step.time), places])[known]
                self._positions.add(agent, np.array(lanes)[known], {"place": rows})
        for lane in drawn if found else ():
            if extent := transition.extent(lane):
                self._extents[lane].append((step.time, *extent))


def _lookup(info: Any, key: str) -> Any:
    """Return the value of `key` in an info, where a dot may lead into a nested dict."""
    if not isinstance(info, Mapping):
        return None
    outer, dot, inner = key.partition(".")
    return _lookup(info.get(outer), inner) if dot and key not in info else info.get(key)

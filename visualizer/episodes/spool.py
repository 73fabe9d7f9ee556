"""The observer that turns lockstep lanes into one spool file for each episode.

Videos, tables and recordings are made from a spool once its episode has ended. So the choice of
outputs never changes how episodes are batched, and memory does not grow with their length.
"""

import math
import pickle
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import tree
import zstandard
from gymnasium.spaces import Box

from visualizer.core import EXPLANATIONS, AgentId, AgentSpec, AgentStep, Array, Mask, Transition
from visualizer.episodes.data import INFO, Block, Track, action_text, join_tracks
from visualizer.spaces import leaves, objects

if TYPE_CHECKING:
    from visualizer.episodes.frame_codec import FrameEncoder

MAX_VIEW_PIXELS = 128 * 128
LARGEST_GRID = 256  # A picture with a longer side is not enlarged for video, unless the user asks.
_FLUSH_BYTES, _FLUSH_STEPS = 8 * 2**20, 250


@dataclass(frozen=True)
class Capture:
    """What is kept of an episode, besides its rewards, actions and infos."""

    frames: float = 0  # how many, from the first
    exact_frames: bool = False  # If not, large ones are kept at the quality of a video.
    details: bool = False  # each agent's view, action probabilities and value
    raw: bool = False  # observations, actions and infos as Python objects
    check_frame: Callable[[Array], object] | None = None  # may refuse the first frame

    def __or__(self, other: "Capture") -> "Capture":
        return Capture(
            max(self.frames, other.frames),
            self.exact_frames or other.exact_frames,
            self.details or other.details,
            self.raw or other.raw,
            self.check_frame or other.check_frame,
        )


def for_recording(*, with_frames: bool) -> Capture:
    """Return what a recording holds."""
    return Capture(math.inf if with_frames else 0, exact_frames=with_frames, details=True)


class _Packet(NamedTuple):
    """An encoded frame."""

    shape: tuple[int, ...]
    content: bytes


def read_spool(path: Path) -> Iterator[Block]:
    """Yield the blocks of a spool file."""
    decoder = None
    for first, frames, tracks in _entries(path):
        if isinstance(frames, list):
            from visualizer.episodes.frame_codec import FrameDecoder  # slow to import

            if decoder is None or decoder.shape != frames[0].shape:
                decoder = FrameDecoder(frames[0].shape)
            frames = np.stack([decoder.decode(packet.content) for packet in frames])
        yield Block(first, frames, tracks)


def _entries(path: Path) -> Iterator[tuple[int, Any, dict[str, Track]]]:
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
        self._capture, self._paths, self._agent_spec = capture, paths, agent_spec
        self._lanes = np.isin(np.arange(lanes), list(paths))
        self._frames: dict[int, list[Any]] = defaultdict(list)  # arrays, or packets
        self._encoders: dict[int, FrameEncoder] = {}
        self._compressor = zstandard.ZstdCompressor(level=1)
        self._rows: dict[AgentId, list[Track]] = defaultdict(list)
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
            for _ in range(2 if is_late else 1):  # A late one also stands for the reset.
                self._frames[lane].append(self._stored(lane, frame))
            self._bytes += frame.nbytes
        if not transition.is_reset:
            for agent in {**transition.before.agents, **transition.after.agents}:
                self._add_rows(agent, transition, live)
        self._live.update(lanes)
        self._next = time + 1
        if self._bytes > _FLUSH_BYTES or self._next - self._first >= _FLUSH_STEPS:
            self.flush()

    def flush(self) -> None:
        """Write what is buffered as one block for each lane."""
        tracks: dict[int, dict[str, Track]] = defaultdict(dict)
        for agent, parts in self._rows.items():
            for lane, track in _by_lane(join_tracks(parts)):
                tracks[lane][str(agent)] = track
        for lane in self._live:
            frames: Any = self._frames[lane] or None
            frames = np.stack(frames) if frames and isinstance(frames[0], np.ndarray) else frames
            entry = self._compressor.compress(pickle.dumps((self._first, frames, tracks[lane]), 5))
            with self._paths[lane].open("ab") as file:
                file.write(len(entry).to_bytes(8) + entry)
        for buffer in (self._frames, self._rows, self._live):
            buffer.clear()
        self._first, self._bytes = self._next, 0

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
                continue  # an env with no picture
            frame, last = transition.frame(lane), self._last_frame.get(lane)
            if (frame := last if frame is None else frame) is None:
                continue
            if last is None and self._capture.check_frame:
                self._capture.check_frame(frame)
            if last is not None and last.shape != frame.shape:
                self.flush()  # A block's frames have one size.
            frames[lane] = self._last_frame[lane] = frame
        return frames

    def _add_rows(self, agent: AgentId, transition: Transition, live: Mask) -> None:
        before, after = transition.before.agents.get(agent), transition.after.agents.get(agent)
        decision, nowhere = transition.decisions.get(agent), np.zeros_like(live)
        acted = before.acts if before and decision else nowhere
        observed = before.observed if before and self._capture.raw else nowhere
        lanes = (live & (acted | observed | (after.present if after else nowhere))).nonzero()[0]
        if not len(lanes):
            return
        rows = {"lane": lanes, "step": np.full(len(lanes), transition.before.time)}
        rows["reward"] = after.reward[lanes] if after else np.zeros(len(lanes))
        for key, values in after.infos.items() if after else ():
            rows[INFO + key] = values[lanes]
        rows["action"] = np.where(
            acted[lanes], action_text(decision.action[lanes]) if decision else "", ""
        )
        if self._capture.details and before and decision:
            details = {name: getattr(decision, name) for name in EXPLANATIONS}
            rows |= {name: values[lanes] for name, values in details.items() if values is not None}
            rows |= _views(before, lanes, self._agent_spec(agent))
        if self._capture.raw:
            actions = decision.action if decision else nowhere
            rows["raw"] = objects(
                [_raw(agent, before, actions[lane], after, lane) for lane in lanes.tolist()]
            )
        self._rows[agent].append(rows)
        self._bytes += sum(values.nbytes for values in rows.values())


def _by_lane(rows: Track) -> Iterator[tuple[int, Track]]:
    lanes = rows.pop("lane")
    order = np.argsort(lanes, kind="stable")
    for part in np.split(order, np.flatnonzero(np.diff(lanes[order])) + 1):
        yield int(lanes[part[0]]), {name: values[part] for name, values in rows.items()}


def _views(agent_step: AgentStep, lanes: Array, agent_spec: AgentSpec) -> Track:
    """The first image in the agent's observation, as bytes."""
    parts = [] if agent_spec.observation_space is None else leaves(agent_spec.observation_space)
    found = [
        (index, part)
        for index, part in enumerate(parts)
        if isinstance(part, Box) and _is_small_image(part)
    ]
    if not found:
        return {}
    (index, space), column = found[0], agent_step.observation[lanes]
    if column.dtype.names:
        column = column[sorted(column.dtype.names)[index]]
    elif column.dtype == object:
        blank = np.zeros(space.shape, space.dtype)
        column = np.array(
            [blank if each is None else _part(each, index, len(parts)) for each in column]
        )
    if column.dtype != np.uint8 or space.high.max() < 255:
        low, high = (
            (float(space.low.min()), float(space.high.max())) if space.is_bounded() else (0, 255)
        )
        column = np.rint((column - low) * (255 / ((high - low) or 1))).clip(0, 255).astype(np.uint8)
    return {"view": column.repeat(3, axis=3) if space.shape[2] == 1 else column}


def _part(observation: Any, index: int, count: int) -> Any:
    is_nested = count > 1 or isinstance(observation, dict | tuple)
    return tree.flatten(observation)[index] if is_nested else observation


def _is_small_image(space: Box) -> bool:
    height, width, channels = space.shape if len(space.shape) == 3 else (0, 0, 0)
    return channels in (1, 3) and height * width <= MAX_VIEW_PIXELS


def _raw(
    agent: AgentId, before: AgentStep | None, action: Any, after: AgentStep | None, lane: int
) -> dict[str, Any]:
    raw: dict[str, Any] = {"agent": agent}
    if before and before.observed[lane]:
        raw["observation"] = before.observation_in(lane)
    if before and before.acts[lane]:
        raw["action"] = action
    if after and after.observed[lane]:
        raw["next_observation"] = after.observation_in(lane)
    if after and after.present[lane]:
        raw |= {"reward": float(after.reward[lane]), "info": after.info(lane)}
    return raw

"""The sink that turns lockstep lanes into one spool file for each episode.

Videos, tables and recordings are made from a spool once its episode has ended. So the choice of
outputs never changes how episodes are batched, and memory does not grow with their length.
"""

import pickle
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import lz4.frame
import numpy as np
import tree
from gymnasium.spaces import Box

from visualizer.core import AgentId, AgentStep, AgentTraits, Array, Mask, Transition
from visualizer.outputs.style import VideoStyle
from visualizer.outputs.tracks import INFO, Block, Track, action_text, join_tracks
from visualizer.spaces import leaves, objects

MAX_VIEW_PIXELS = 128 * 128
_FLUSH_BYTES, _FLUSH_STEPS = 8 * 2**20, 250


@dataclass(frozen=True)
class Needs:
    """What is kept of an episode, besides its rewards, actions and infos."""

    video: VideoStyle | None = None
    recording: bool = False  # all frames, and each agent's view, probabilities and value
    raw: bool = False  # observations, actions and infos as Python objects

    def wants_frame(self, time: int) -> bool:
        return self.recording or bool(self.video and time <= (self.video.length or time))


def read_tape(path: Path) -> Iterator[Block]:
    with lz4.frame.open(path) as file:
        while True:
            try:
                yield pickle.load(file)
            except EOFError:
                return


class Taper:
    def __init__(
        self,
        needs: Needs,
        paths: Mapping[int, Path],
        lanes: int,
        traits: Callable[[AgentId], AgentTraits],
    ) -> None:
        """`paths` says which lanes to tape, and where."""
        self._needs, self._paths, self._traits = needs, paths, traits
        self._lanes = np.isin(np.arange(lanes), list(paths))
        self._frames: dict[int, list[Array]] = defaultdict(list)
        self._rows: dict[AgentId, list[Track]] = defaultdict(list)
        self._last_frame: dict[int, Array] = {}
        self._live: set[int] = set()
        self._first = self._next = self._bytes = 0

    def add(self, transition: Transition) -> None:
        time = transition.after.time
        live = self._lanes & (transition.is_reset | ~transition.before.done)
        lanes = live.nonzero()[0].tolist()
        frames = self._capture(transition, lanes) if self._needs.wants_frame(time) else {}
        for lane, frame in frames.items():
            self._frames[lane].append(frame)
            self._bytes += frame.nbytes
        if not transition.is_reset:
            for agent in {**transition.before.agents, **transition.after.agents}:
                self._add_rows(agent, transition, live)
        self._live.update(lanes)
        self._next = time + 1
        if self._bytes > _FLUSH_BYTES or self._next - self._first >= _FLUSH_STEPS:
            self.flush()

    def flush(self) -> None:
        tracks: dict[int, dict[str, Track]] = defaultdict(dict)
        for agent, parts in self._rows.items():
            for lane, track in _by_lane(join_tracks(parts)):
                tracks[lane][str(agent)] = track
        for lane in self._live:
            frames = np.stack(self._frames[lane]) if self._frames[lane] else None
            with lz4.frame.open(self._paths[lane], "ab") as file:
                pickle.dump(Block(self._first, frames, tracks[lane]), file)
        for buffer in (self._frames, self._rows, self._live):
            buffer.clear()
        self._first, self._bytes = self._next, 0

    def _capture(self, transition: Transition, lanes: list[int]) -> dict[int, Array]:
        frames = {}
        for lane in lanes:
            if lane not in self._last_frame and not transition.is_reset:
                continue  # an env with no picture
            frame, last = transition.frame(lane), self._last_frame.get(lane)
            if (frame := last if frame is None else frame) is None:
                continue
            if last is None and self._needs.video:
                # This refuses a huge picture before the episode is played.
                self._needs.video.scale_for(frame)
            if last is not None and last.shape != frame.shape:
                self.flush()  # A block's frames have one size.
            frames[lane] = self._last_frame[lane] = frame
        return frames

    def _add_rows(self, agent: AgentId, transition: Transition, live: Mask) -> None:
        before, after = transition.before.agents.get(agent), transition.after.agents.get(agent)
        decision, nowhere = transition.decisions.get(agent), np.zeros_like(live)
        acted = before.acts if before and decision else nowhere
        observed = before.observed if before and self._needs.raw else nowhere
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
        if self._needs.recording and before and decision:
            details = {"probabilities": decision.probabilities, "value": decision.value}
            rows |= {name: values[lanes] for name, values in details.items() if values is not None}
            rows |= _views(before, lanes, self._traits(agent))
        if self._needs.raw:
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


def _views(news: AgentStep, lanes: Array, traits: AgentTraits) -> Track:
    """The first image in the agent's observation, as bytes."""
    parts = [] if traits.observation_space is None else leaves(traits.observation_space)
    found = [
        (index, part)
        for index, part in enumerate(parts)
        if isinstance(part, Box) and _is_small_image(part)
    ]
    if not found:
        return {}
    (index, space), column = found[0], news.observation[lanes]
    if column.dtype == object:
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
        raw["observation"] = before.observation[lane]
    if before and before.acts[lane]:
        raw["action"] = action
    if after and after.observed[lane]:
        raw["next_observation"] = after.observation[lane]
    if after and after.present[lane]:
        raw |= {"reward": float(after.reward[lane]), "info": after.info(lane)}
    return raw

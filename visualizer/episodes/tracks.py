"""Turn transitions into the rows of tracks, for all lanes at once."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np

from visualizer.core import EXPLANATIONS, AgentId, AgentSpec, AgentStep, Array, Mask, Transition
from visualizer.episodes.data import INFO, TEXT, Track, action_text, join_tracks
from visualizer.episodes.observations import ObservationLayout
from visualizer.infos import infos_of
from visualizer.spaces.batches import objects


class Rows:
    """Rows of many lanes and agents, which wait to be written.

    Attributes:
        size: How many bytes they take.
    """

    def __init__(self) -> None:
        self._parts: dict[str, list[Track]] = defaultdict(list)
        self.size = 0

    def add(self, agent: AgentId, lanes: Array, rows: Track) -> None:
        """Add one row for each of `lanes`."""
        self._parts[str(agent)].append({"lane": lanes, **rows})
        self.size += sum(values.nbytes for values in rows.values())

    def take(self) -> dict[int, dict[str, Track]]:
        """Return the rows by lane and agent, and forget them."""
        found: dict[int, dict[str, Track]] = defaultdict(dict)
        for agent, parts in self._parts.items():
            for lane, track in _by_lane(join_tracks(parts)):
                found[lane][agent] = track
        self._parts.clear()
        self.size = 0
        return found


class TrackWriter:
    """Collects what agents did, saw and were told.

    Attributes:
        steps: The rows of each agent's track.
        finals: Each agent's last observation.
        common: The infos that belong to no agent, under the agent "".
        has_series: Whether the numbers that agents observe are kept, although details are not.
        lacks_frames: Whether their images and grids are kept too, to be drawn in place of frames.
        has_facing: Whether the way in which they face is kept.
    """

    def __init__(
        self,
        agent_spec: Callable[[AgentId], AgentSpec],
        *,
        details: bool,
        raw: bool,
        estimates: bool,
    ) -> None:
        self._layout = cache(lambda agent: ObservationLayout(agent_spec(agent)))
        self._details, self._raw, self._estimates = details, raw, estimates or details
        self.has_series = self.lacks_frames = self.has_facing = False
        self.steps, self.finals, self.common = Rows(), Rows(), Rows()

    def add(self, transition: Transition, live: Mask) -> None:
        """Take the `live` lanes of a transition that is not the reset."""
        before, after = transition.before, transition.after
        for agent in {**before.agents, **after.agents}:
            self._add_step(agent, transition, live)
        for agent, each in after.agents.items() if self._details or self.has_series else ():
            if len(lanes := (live & each.observed & (each.left | after.done)).nonzero()[0]):
                rows = {"step": np.full(len(lanes), after.time)}
                self.finals.add(agent, lanes, rows | self._observed(agent, each, lanes))
        if after.common and len(lanes := (live & after.common.present).nonzero()[0]):
            rows = {"step": np.full(len(lanes), before.time)}
            self.common.add("", lanes, rows | self._infos(after.common, lanes))

    def _add_step(self, agent: AgentId, transition: Transition, live: Mask) -> None:
        before, after = transition.before.agents.get(agent), transition.after.agents.get(agent)
        decision, nowhere = transition.decisions.get(agent), np.zeros_like(live)
        acted = before.acts if before and decision else nowhere
        observed = before.observed if before and self._raw else nowhere
        lanes = (live & (acted | observed | (after.present if after else nowhere))).nonzero()[0]
        if not len(lanes):
            return
        rows = {"step": np.full(len(lanes), transition.before.time)}
        rows["reward"] = after.reward[lanes] if after else np.zeros(len(lanes))
        rows |= self._infos(after, lanes) if after else {}
        rows["action"] = np.where(
            acted[lanes], action_text(decision.action[lanes]) if decision else "", ""
        )
        if self._estimates and decision:
            details = {name: getattr(decision, name) for name in EXPLANATIONS}
            rows |= {name: values[lanes] for name, values in details.items() if values is not None}
        if (self._details or self.has_series) and before and decision:
            rows |= self._observed(agent, before, lanes)
        if self._details and after:
            rows["left"] = after.left[lanes]
        if self.has_facing and before and after and before.facing is not None:
            rows["facing"] = np.c_[before.facing, after.facing][lanes]
        if self._raw:
            actions = decision.action if decision else nowhere
            rows["raw"] = objects(
                [_raw(agent, before, actions[lane], after, lane) for lane in lanes.tolist()]
            )
        self.steps.add(agent, lanes, rows)

    def _observed(self, agent: AgentId, step: AgentStep, lanes: Array) -> Track:
        layout, column = self._layout(agent), step.observation[lanes]
        return (
            layout.columns(column)
            if self._details or self.lacks_frames
            else layout.number_column(column)
        )

    def _infos(self, step: AgentStep, lanes: Array) -> Track:
        infos = infos_of(step)
        columns = {INFO + key: values[lanes] for key, values in infos.numbers()}
        for key, texts in infos.texts.items():
            if any(own := [texts.get(lane, "") for lane in lanes.tolist()]):
                columns[TEXT + key] = np.array(own)
        for key in infos.large if self._details or self.has_series else ():
            warnings.warn(
                f"The info {key!r} is left out, because it holds too many numbers. Report the few "
                "that matter under keys of their own.",
                stacklevel=1,
            )
        return columns


def _by_lane(rows: Track) -> Iterator[tuple[int, Track]]:
    """Split rows by lane. A lane does not get the columns of texts that only other lanes have."""
    lanes = rows.pop("lane")
    order = np.argsort(lanes, kind="stable")
    for part in np.split(order, np.flatnonzero(np.diff(lanes[order])) + 1):
        track = {name: values[part] for name, values in rows.items()}
        unused = [name for name in track if name.startswith(TEXT) and (track[name] == "").all()]
        yield int(lanes[part[0]]), {name: track[name] for name in track if name not in unused}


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

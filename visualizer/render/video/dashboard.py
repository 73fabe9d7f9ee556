"""The video of an env that has no picture: what its agents see, beside plots that grow."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import repeat
from typing import Any

from visualizer.core import Array
from visualizer.episodes.data import INFO, Appearance, EpisodeData
from visualizer.episodes.kpis import RunningKpis
from visualizer.episodes.overview import RETURN, Overview, with_returns
from visualizer.episodes.series import observed_names
from visualizer.episodes.sights import is_cell, is_place
from visualizer.render.numbers import action_name
from visualizer.render.video.lettering import blank
from visualizer.render.video.moments import Moment
from visualizer.render.video.plots import Plots
from visualizer.render.video.stage import Stage

_PLOTS_ALONE, _PLOTS_BESIDE_STAGE = 6, 3


class Dashboard:
    """Draws the moments of one episode.

    Attributes:
        what: What it shows, in a few words.
    """

    def __init__(self, episode: EpisodeData) -> None:
        self._episode, self._stage = episode, Stage(episode)
        overview, is_staged = Overview(episode), bool(self._stage.what)
        hidden = _shown_otherwise(episode, self._stage)
        names, more = overview.chosen(_PLOTS_BESIDE_STAGE if is_staged else _PLOTS_ALONE, hidden)
        if is_staged and names == [RETURN] and not overview.events:
            names = []  # The panel has the returns too.
        self._plots = (
            Plots(episode, overview, names, more, 1 if is_staged else 2)
            if names or not is_staged
            else None
        )
        self.what = (
            f"what the agents see, as {self._stage.what}" if is_staged else "its numbers over time"
        )

    def moments(self) -> Iterator[Moment]:
        """Yield each moment, with the actions that are chosen in it."""
        episode, totals = self._episode, self._episode.totals
        returns, kpis = (
            dict.fromkeys(totals.returns, 0.0),
            RunningKpis(totals.kpis, list(totals.returns)),
        )
        actions: dict[int, dict[str, str]] = defaultdict(dict)
        blocks, covered = episode.blocks(), -1
        stages: Iterator[Array | None] = (
            self._stage.pictures() if self._stage.what else repeat(None)
        )
        names = {RETURN, *(self._plots.names if self._plots else ())}
        for time, (changes, stage) in enumerate(
            zip(_changes(episode, names), stages, strict=False)
        ):
            while covered < time and (block := next(blocks, None)):
                kpis.add(block)
                for agent, track in block.tracks.items():
                    looks = episode.appearance.get(agent, Appearance())
                    covered = max(covered, track["step"].max(initial=-1))
                    for step, text in zip(track["step"].tolist(), track["action"], strict=True):
                        actions[step][agent] = text and action_name(text, looks)
            returns |= {agent: value for name, agent, value in changes if name == RETURN}
            parts = [stage, self._plots.draw(time, changes) if self._plots else None]
            picture = _side_by_side([each for each in parts if each is not None])
            yield Moment(
                picture, time, list(returns.values()), {}, kpis.after(time), actions.pop(time, {})
            )


def _shown_otherwise(episode: EpisodeData, stage: Stage) -> set[str]:
    """Return the series that the stage draws, and the discrete actions, which the panel names."""
    found, is_discrete = set(), True
    for agent, track in next(episode.blocks()).tracks.items():
        looks = episode.appearance.get(agent, Appearance())
        pairs = zip(looks.observation_names or (), observed_names(looks, track), strict=False)
        for place, (name, series) in enumerate(pairs):
            if is_cell(name, track) or place in stage.bits.get(agent, ()) or is_place(name):
                found.add(f"observation.{series}")
        found |= {f"info.{key}" for name in track if is_place(key := name.removeprefix(INFO))}
        is_discrete &= all(each.lstrip("-").isdecimal() for each in set(track["action"]) - {""})
    found = found if stage.what else set()
    return found | {"reward", *(["action.0"] if is_discrete else [])}


def _side_by_side(parts: list[Array]) -> Array:
    if len(parts) == 1:
        return parts[0]
    whole, left = blank((max(map(len, parts)), sum(e.shape[1] for e in parts), 3)).copy(), 0
    for each in parts:
        whole[: len(each), left : left + each.shape[1]] = each
        left += each.shape[1]
    return whole


def _changes(episode: EpisodeData, names: set[str]) -> Iterator[list[tuple[str, str, Any]]]:
    """Yield, for each time, the name, agent and value of the series that get a value then."""
    pending: dict[int, list[tuple[str, str, Any]]] = defaultdict(list)
    time = 0
    for batch in with_returns(episode):
        for each in (each for each in batch if each.name in names or each.is_text):
            for when, value in zip(each.times.tolist(), each.values.tolist(), strict=True):
                pending[when].append((each.name, each.agent, value))
        # The observations of the latest time are still to come, in the next block.
        while time < max(pending, default=0):
            yield pending.pop(time, [])
            time += 1
    yield from (pending.pop(each, []) for each in range(time, episode.totals.steps + 1))

"""An episode's rewards, actions, observations and infos as named series over time."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from numbers import Real
from typing import NamedTuple

import numpy as np
import tree

from visualizer.core import Array
from visualizer.episodes.data import INFO, TEXT, Appearance, Block, EpisodeData, Track

RETURN = "return"  # the name of the series that adds up the rewards
_INDEX = re.compile(r"\[(\d+(?:, \d+)*)\]$")


class Stretch(NamedTuple):
    """Some values of one series. Steps at which it has no value are left out."""

    agent: str  # empty for an info that belongs to no agent
    name: str  # reward, action.N, observation.NAME or info.KEY
    steps: Array
    values: Array  # numbers, or text

    @property
    def is_text(self) -> bool:
        """Whether its values are text."""
        return self.values.dtype.kind == "U"

    @property
    def times(self) -> Array:
        """Where each value is plotted: at its step, as in the tables. A return comes after that."""
        return self.steps + (self.name == RETURN)


def stretches(episode: EpisodeData, block: Block, *, finals: bool = False) -> Iterator[Stretch]:
    """Yield all series in a block. With `finals`, each agent's last observation is among them."""
    for agent, track in block.tracks.items():
        yield Stretch(agent, "reward", track["step"], track["reward"])
        acted = track["action"] != ""
        for index, values in enumerate(action_numbers(track["action"][acted]).T):
            yield Stretch(agent, f"action.{index}", track["step"][acted], values)
        yield from _observations(episode, agent, track, acted)
        yield from _infos(agent, track)
    for agent, track in block.finals.items() if finals else ():
        yield from _observations(episode, agent, track, track["step"] >= 0)
    yield from _infos("", block.common or {})


def action_numbers(texts: Array) -> Array:
    """Return the numbers in some actions, which are given as JSON, as [actions, numbers]."""
    distinct, places = np.unique(texts, return_inverse=True)
    flat = [tree.flatten(json.loads(text)) for text in distinct.tolist()]
    numbers = np.full((len(flat), max(map(len, flat), default=0)), np.nan)
    for row, parts in zip(numbers, flat, strict=True):
        row[: len(parts)] = [part if isinstance(part, Real) else np.nan for part in parts]
    return np.asarray(numbers[places])


def observed_names(appearance: Appearance, track: Track) -> list[str]:
    """Return a name without brackets, such as "prices.2", for each number of `observation`."""
    count = track["observation"].shape[1] if "observation" in track else 0
    given: Sequence[str] = (appearance.observation_names or ())[:count]
    names = [*map(dotted, given), *map(str, range(len(given), count))]
    uses = Counter(names)
    return [name if uses[name] == 1 else f"{name}.{index}" for index, name in enumerate(names)]


def dotted(name: str) -> str:
    """Write the index at the end of a name with dots, so that "prices[2]" becomes "prices.2"."""
    return _INDEX.sub(lambda match: "." + match[1].replace(", ", "."), name).removeprefix(".")


def _observations(episode: EpisodeData, agent: str, track: Track, rows: Array) -> Iterator[Stretch]:
    names, steps = observed_names(episode.appearance.get(agent, Appearance()), track), track["step"]
    for name, values in zip(names, track["observation"][rows].T if names else (), strict=True):
        yield Stretch(agent, f"observation.{name}", steps[rows], values)


def _infos(agent: str, track: Track) -> Iterator[Stretch]:
    for column, values in track.items():
        if column.startswith((INFO, TEXT)):
            given = ~np.isnan(values) if column.startswith(INFO) else values != ""
            if given.any():
                name = "info." + column.partition("_")[2]
                yield Stretch(agent, name, track["step"][given], values[given])

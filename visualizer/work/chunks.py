"""A chunk of episodes, and the one function that plays it."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ImageColor

from visualizer.adapters.wrappers import as_rgb
from visualizer.core import AgentTraits, BatchEnv, EnvError, Policy, Transition
from visualizer.loading.setup import Setup
from visualizer.metrics import EpisodeTotals
from visualizer.outputs.tape import Needs, Taper, read_tape
from visualizer.outputs.tracks import Looks, Played
from visualizer.randomness import PrivateGlobals, stable_hash
from visualizer.rollout import play
from visualizer.shapley.stand_ins import Coalition, StandIn
from visualizer.tally import Tally

GAME_LANES, COPY_LANES = 256, 32


class Assignment(NamedTuple):
    episode: int
    seed: int
    absent: tuple[str, ...] = ()  # patterns
    needs: Needs | None = None  # None if its totals are enough


@dataclass(frozen=True)
class Mode:
    greedy: bool = False
    horizon: int | None = None
    stand_in: StandIn = StandIn()  # noqa: RUF009


@dataclass(frozen=True)
class Chunk:
    number: int
    lanes: Sequence[Assignment]
    mode: Mode


class Finished(NamedTuple):
    totals: EpisodeTotals
    looks: Mapping[str, Looks]
    tape: Path | None

    def played(self, label: str) -> Played:
        blocks = partial(read_tape, self.tape) if self.tape else lambda: iter(())
        return Played(self.totals, self.looks, blocks, label)


# Called after each step, with a way to get a lane's totals so far.
Watcher = Callable[[Transition, Callable[[int], Finished]], None]


def chunk_size(setup: Setup, episodes: int, batch_size: int | None) -> int:
    """It depends on the work alone, never on the machine, so that results do not either."""
    if batch_size:
        return batch_size
    most = GAME_LANES if setup.environment.is_built_in else COPY_LANES
    chunks = math.ceil(episodes / most)
    if setup.environment.is_built_in and episodes >= 32:
        chunks += chunks % 2  # so that a second core has its share
    return math.ceil(episodes / chunks)


def split(
    count: int, size: int, assign: Callable[[int], Assignment], mode: Mode
) -> Iterator[Chunk]:
    for number, start in enumerate(range(0, count, size)):
        yield Chunk(
            number, [assign(index) for index in range(start, min(start + size, count))], mode
        )


def team_for(setup: Setup, env: BatchEnv, absent: Sequence[Sequence[str]], mode: Mode) -> Coalition:
    policy = setup.brains.policy(env, mode.greedy)
    return Coalition(
        policy,
        env,
        absent,
        mode.stand_in,
        lambda agent: setup.trained_action_space(agent, env.agents),
    )


def play_chunk(
    setup: Setup,
    chunk: Chunk,
    scratch: Path,
    finished: list[Finished],
    watch: Watcher | None = None,
) -> None:
    """Episodes that end are added to `finished`, even if the chunk as a whole fails."""
    seeds, mode = [lane.seed for lane in chunk.lanes], chunk.mode
    # The user's modules and connectors may draw from the global generators.
    luck = nullcontext() if setup.is_thread_safe else PrivateGlobals(stable_hash("chunk", seeds[0]))
    with luck, closing(setup.environment.open(mode.horizon)) as env:
        coalition = team_for(setup, env, [lane.absent for lane in chunk.lanes], mode)
        policy: Policy = coalition if any(coalition.absent) else coalition.policy
        explain = np.array([bool(lane.needs and lane.needs.recording) for lane in chunk.lanes])
        sinks = _Sinks(chunk, env, scratch)
        try:
            for transition in play(env, policy, seeds, mode.horizon, explain):
                sinks.add(transition)
                if watch:
                    watch(transition, sinks.result)
        except EnvError as error:
            error.episode = chunk.lanes[seeds.index(error.seed)].episode
            raise
        finally:
            finished += sinks.finished()


class _Sinks:
    def __init__(self, chunk: Chunk, env: BatchEnv, scratch: Path) -> None:
        self._lanes, self._env = chunk.lanes, env
        self._tally, self._looks = Tally(len(chunk.lanes)), dict[str, Looks]()
        self._tapes = {
            i: scratch / f"{lane.episode}.tape" for i, lane in enumerate(chunk.lanes) if lane.needs
        }
        groups: dict[Needs, dict[int, Path]] = defaultdict(dict)
        for index, path in self._tapes.items():
            path.unlink(missing_ok=True)
            groups[chunk.lanes[index].needs or Needs()][index] = path
        self._tapers = [
            Taper(needs, paths, len(chunk.lanes), env.traits) for needs, paths in groups.items()
        ]

    def add(self, transition: Transition) -> None:
        for taper in self._tapers:
            taper.add(transition)
        self._tally.add(transition)  # last, since it is what declares a lane finished

    def result(self, index: int) -> Finished:
        lane, agents = self._lanes[index], self._env.agents
        for agent in agents:
            if str(agent) not in self._looks:
                self._looks[str(agent)] = looks_of(self._env.traits(agent))
        steps, accounts = int(self._tally.steps[index]), self._tally.totals(index, agents)
        looks = {each.agent: self._looks[each.agent] for each in accounts}
        totals = EpisodeTotals(lane.episode, lane.seed, steps, accounts)
        return Finished(totals, looks, self._tapes.get(index))

    def finished(self) -> list[Finished]:
        lanes = self._tally.done.nonzero()[0].tolist()
        for taper in self._tapers if lanes else ():
            taper.flush()
        return [self.result(index) for index in lanes]


def looks_of(traits: AgentTraits) -> Looks:
    color, names = traits.color, traits.action_names
    if isinstance(color, str):
        color = ImageColor.getrgb(color)
    rgb = None if color is None or len(color) < 3 else as_rgb([[list(color)[:3]]])[0, 0].tolist()
    return Looks(rgb, None if names is None else [str(name) for name in names])

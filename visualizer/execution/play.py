"""Play one chunk, in this thread."""

import gc
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from visualizer.adapters.pictures import color_as_rgb
from visualizer.adapters.vector_env import TooManyAgents
from visualizer.core import AgentId, AgentSpec, BatchEnv, EndEpisode, EnvSpec, PlayAgain, Transition
from visualizer.episodes.action_counts import ActionCounts
from visualizer.episodes.data import Appearance, Block, EpisodeData, EpisodeTotals, action_text
from visualizer.episodes.fingerprints import FingerprintObserver
from visualizer.episodes.kpis import kpis_to_show
from visualizer.episodes.observations import ObservationLayout
from visualizer.episodes.spool import Capture, SpoolWriter, read_spool
from visualizer.episodes.totals import TotalsObserver
from visualizer.errors import EpisodeError, Flag
from visualizer.execution.chunks import Chunk
from visualizer.execution.plain_loop import end_plain_loop, env_in_plain_loop
from visualizer.execution.watch import Watch
from visualizer.loading.plan import NotIndependent
from visualizer.policies.human import Human
from visualizer.portable.guard.changes import Change, drop_unsettled, real_play
from visualizer.portable.guard.refusals import WriteStopped
from visualizer.portable.inexact import refuse_inexact
from visualizer.portable.state.fresh import going_on, remember
from visualizer.spaces.batches import are_within, first_action, leaves
from visualizer.system.memory import OverBudget, within_budget
from visualizer.system.whereabouts import numbering


class FinishedEpisode(NamedTuple):
    """The totals of an episode that has ended, and the spool file of its steps."""

    position: int
    label: str
    totals: EpisodeTotals
    appearance: dict[str, Appearance]
    spool: Path | None
    written: Sequence[Change] = ()  # what the user's code wrote; a chunk's episodes share this

    def data(self) -> EpisodeData:
        """Return the episode as outputs read it.

        Its steps can be read while the spool file exists.
        """
        blocks = partial(read_spool, self.spool) if self.spool else lambda: iter(())
        return EpisodeData(self.totals, self.appearance, blocks, self.label)


SoFar = Callable[[int], EpisodeData]  # gives what a lane has played so far
StepCallback = Callable[[Transition, SoFar], None]  # is called after each step


def play_for_real(
    chunk: Chunk,
    scratch: Path,
    finished: list[FinishedEpisode],
    on_step: StepCallback | None = None,
) -> None:
    """Play as `play_chunk` does, and keep what the user's code writes.

    That goes with the episodes that end. If none does, it goes with the error, as its `written`.
    """
    if chunk.is_thread_safe:  # None of the user's code runs.
        return play_chunk(chunk, scratch, finished, on_step)
    count, episodes = len(finished), [lane.episode for lane in chunk.lanes]
    written: list[Change] = []
    try:
        with numbering(dict(zip(chunk.seeds, episodes, strict=True))), real_play() as written:
            play_chunk(chunk, scratch, finished, on_step)
    except (WriteStopped, NotIndependent):
        del finished[count:]  # They may have read a stale file, or met each other.
        raise
    except BaseException as error:
        vars(error)["written"] = [] if finished[count:] else written
        raise
    finally:
        finished[count:] = [each._replace(written=written) for each in finished[count:]]
    return None


def play_chunk(
    chunk: Chunk,
    scratch: Path,
    finished: list[FinishedEpisode],
    on_step: StepCallback | None = None,
) -> None:
    """Play `chunk`, and add each episode that ends to `finished`, even if another one fails.

    If its episodes turn out not to fit side by side, it is played again in smaller batches.
    """
    count, lanes = len(finished), chunk.lanes
    has_budget = chunk.plan.may_narrow and not chunk.env.is_thread_safe
    size = min(len(lanes), chunk.width.most or chunk.plan.batch_size)
    if not chunk.is_thread_safe:
        remember(*chunk.users_parts)
    while True:
        try:
            for start in range(0, len(lanes), size):
                part = replace(chunk, lanes=lanes[start : start + size])
                with within_budget() if has_budget and size > 1 else nullcontext():
                    _play_batch(part, scratch, finished, on_step)
                if size < len(lanes) and chunk.width.most:
                    gc.collect()  # A large env that refers to itself would stay for long.
            if chunk.ends_loop:
                end_plain_loop()
            return
        except PlayAgain:
            pass
        except TooManyAgents:  # Each episode has agent ids of its own.
            if size == 1:
                raise
            size = 1
        except OverBudget:
            size = chunk.width.most = max(size // 4, 1)
            warnings.warn(
                "The env takes much memory, so fewer episodes are played at once. "
                f"{Flag('batch_size')} sets their number.",
                stacklevel=1,
            )
        del finished[count:]
        drop_unsettled()
        if chunk.width.most:
            gc.collect()


def _play_batch(
    chunk: Chunk, scratch: Path, finished: list[FinishedEpisode], on_step: StepCallback | None
) -> None:
    """Play lanes side by side. If the plan has them watched, they count only once they pass."""
    plan = chunk.plan
    if not plan.is_watched:
        opened = (
            env_in_plain_loop(chunk)
            if plan.is_plain_loop
            else closing(chunk.env.open(chunk.full_horizon))
        )
        with going_on() if plan.is_plain_loop else nullcontext(), opened as env:
            _play_together(chunk, env, scratch, finished, on_step)
        return
    watch, played = Watch(chunk), list[FinishedEpisode]()
    try:
        with going_on():
            with watch.open_env() as env:
                _play_together(chunk, env, scratch, played, on_step, watch)
                watch.check_copies(env)
            watch.check(np.array([each.totals.fingerprint for each in played]))
    except NotIndependent:
        watch.drop()
        raise
    finished += played


def _play_together(
    chunk: Chunk,
    env: BatchEnv,
    scratch: Path,
    finished: list[FinishedEpisode],
    on_step: StepCallback | None,
    watch: Watch | None = None,
) -> None:
    observers = _Observers(chunk, env, scratch)
    try:
        with closing(chunk.transitions(env)) as transitions:
            for transition in transitions:
                if watch:
                    watch.add(transition, env)
                if chunk.is_compared and env.example is not None:
                    refuse_stray_actions(transition, env)
                observers.add(transition)
                if on_step:
                    on_step(transition, observers.so_far)
    except EndEpisode:
        observers.end()
    except BaseException as error:
        if isinstance(error, EpisodeError):
            error.episode = chunk.lanes[chunk.seeds.index(error.seed)].episode
        if any(isinstance(each, Human) for each in chunk.sources):
            observers.end()  # What a person has played cannot be played again.
        raise
    finally:
        finished += observers.finished()


class _Observers:
    def __init__(self, chunk: Chunk, env: BatchEnv, scratch: Path) -> None:
        self._lanes, self._seeds, self._env = chunk.lanes, chunk.seeds, env
        self._totals = TotalsObserver(len(chunk.lanes), chunk.lanes[0].lineup.from_step or None)
        self._fingerprints = FingerprintObserver(len(chunk.lanes))
        self._actions = (
            ActionCounts(len(chunk.lanes), env.agent_spec) if chunk.options.counts_actions else None
        )
        self._named_kpis = getattr(chunk.options, "kpis", None)
        self._is_stopped = np.zeros(len(chunk.lanes), bool)
        self._is_shortened = chunk.horizon != chunk.full_horizon
        self._appearance: dict[tuple[AgentId, bool], Appearance] = {}
        self._spools: dict[int, Path] = {}
        groups: dict[Capture, dict[int, Path]] = defaultdict(dict)
        for index, lane in enumerate(chunk.lanes):
            if lane.capture:
                path = scratch / f"{lane.position}.spool"
                path.unlink(missing_ok=True)
                self._spools[index] = groups[lane.capture][index] = path
        self._writers = [
            SpoolWriter(capture, paths, len(chunk.lanes), env.agent_spec)
            for capture, paths in groups.items()
        ]

    def add(self, transition: Transition) -> None:
        for writer in self._writers:
            writer.add(transition)
        self._fingerprints.add(transition)
        if self._actions:
            self._actions.add(transition)
        self._totals.add(transition)  # This comes last, because it marks a lane as finished.

    def end(self) -> None:
        """Count each episode that has had a step as finished, and as cut short if it went on."""
        self._is_stopped, self._totals.done = ~self._totals.done, self._totals.steps > 0

    def episode(self, index: int) -> FinishedEpisode:
        lane, agents = self._lanes[index], self._env.agents
        steps, by_agent = int(self._totals.steps[index]), self._totals.totals(index, agents)
        names = {each.agent for each in by_agent}
        appearance = {str(a): self._appearance_in(index, a) for a in agents if str(a) in names}
        fingerprint = int(self._fingerprints.values[index])
        unrecorded = self._totals.spans(index), fingerprint, self._totals.common(index)
        totals = EpisodeTotals(lane.episode, self._seeds[index], steps, by_agent, *unrecorded)
        ended = self._totals.at_horizon if self._is_shortened else None
        totals.is_cut = bool(self._is_stopped[index] or (ended is not None and ended[index]))
        if self._actions:
            for each in by_agent:
                each.action_counts = self._actions.of(each.agent, index)
        if lane.capture:
            totals.kpis = kpis_to_show(totals, self._named_kpis)
        return FinishedEpisode(
            lane.position, lane.label, totals, appearance, self._spools.get(index)
        )

    def so_far(self, index: int) -> EpisodeData:
        data = self.episode(index).data()

        def blocks() -> Iterator[Block]:
            for writer in self._writers:
                writer.flush()
            return data.blocks()

        return replace(data, blocks=blocks)

    def _appearance_in(self, index: int, agent: AgentId) -> Appearance:
        is_captured = bool(self._lanes[index].capture)
        if (agent, is_captured) not in self._appearance:
            spec = self._env.agent_spec(agent)
            self._appearance[agent, is_captured] = appearance_of(spec, with_layout=is_captured)
        known = self._appearance[agent, is_captured]
        if not is_captured:
            return known
        return replace(known, color=color_as_rgb(self._env.color(agent, index)))

    def finished(self) -> list[FinishedEpisode]:
        lanes = self._totals.done.nonzero()[0].tolist()
        for writer in self._writers if lanes else ():
            writer.flush()
        return [self.episode(index) for index in lanes]


def refuse_stray_actions(transition: Transition, env: EnvSpec) -> None:
    """Refuse an action outside its space, since the policies that keep to it play another game."""
    for agent, decision in transition.decisions.items():
        space, acts = env.agent_spec(agent).action_space, transition.before.agents[agent].acts
        if space is not None and acts.any() and not are_within(space, decision.action[acts]):
            lane = next(k for k in acts.nonzero()[0] if not are_within(space, decision.action[[k]]))
            fix = "Wrap the env so that its space holds all that the policy does"
            if any(np.any(getattr(leaf, "start", 0)) for leaf in leaves(space)):
                fix = "RLlib ignores a space's start. Train in a wrapper whose space starts at 0"
            refuse_inexact(
                f"The policy {decision.policy[lane]} acts outside the action space {space}, so it "
                "cannot be compared with what keeps to that space.",
                f"It gave agent {agent!r} the action {action_text(decision.action[[lane]])[0]}. "
                f"{fix}.",
            )


def appearance_of(spec: AgentSpec, *, with_layout: bool = True) -> Appearance:
    """Return an agent's colour, and the names of its actions and observations, as plain data.

    The layout of its observations is slow to work out, and matters only where they are kept.
    """
    names = None if spec.action_names is None else [str(name) for name in spec.action_names]
    appearance = Appearance(color_as_rgb(spec.color), names, first_action(spec.action_space))
    if not with_layout:
        return appearance
    layout = ObservationLayout(spec)
    return replace(appearance, observation_names=layout.names or None, left_out=layout.left_out)

"""The plan says how some conditions are played, and why. It is made here and nowhere else."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from visualizer.adapters.factory import EnvFactory
from visualizer.adapters.noise import check_takes_noise
from visualizer.loading.probes import (
    allows_only_one_instance,
    copies_that_fit,
    keeps_state,
    plays_differently_each_time,
)
from visualizer.options.playing import AnalysisOptions, PlayOptions, WorkerOptions
from visualizer.policies.fork import Fork
from visualizer.policies.lineup import Lineup
from visualizer.policies.source import PolicySource
from visualizer.policies.stand_ins import StandIn

Answer = TypeVar("Answer")
MAX_THREADS = 8  # More threads would mostly wait for the interpreter lock.
# One copy begins at a multiple of this, so that a large seed does not wait for all before it.
_COPY_STARTS_EVERY = 100
# A light env gets wider batches, which share each policy call among more episodes. There must still
# be enough of them to spread evenly over cores.
_FEWEST_WIDE_BATCHES = 16
_KEEPS_STATE = (
    "The env keeps state from one episode to the next, so its episodes are played one after "
    "another in a single copy, as RLlib plays them."
)
_ONE_INSTANCE = "Two copies of the env cannot run at once, so episodes are played one at a time."


@dataclass(frozen=True, eq=False)
class Condition:
    """A lineup in an env. Episode k has the same seed under every condition."""

    label: str
    env: EnvFactory
    lineup: Lineup
    horizon: int | None
    episodes: range
    noise: float = 0.0  # the standard deviation of the noise on its observations
    fork: Fork | None = None  # If set, its episodes are continuations of the first seed's episode.

    def check(self, options: PlayOptions) -> None:
        """Refuse a lineup that cannot be played, before any episode starts."""
        env = self.env.open()
        self.lineup.check(env, options, self.horizon or self.env.episode_length)
        if self.noise:
            check_takes_noise(env)


@dataclass(frozen=True)
class Plan:
    """How some episodes are played. Only `cores` depends on the machine, and no result on that.

    Attributes:
        played_by: Whose code plays the trained policies. It is empty if there are none.
        batch_size: How many episodes are played side by side.
        reason: Why so many are, as a sentence.
        may_narrow: Whether a batch that outgrows its memory is played again in smaller ones.
        one_copy_from: If one copy of the env plays all episodes in order, the seed of the first.
        cores: How many of this machine's cores may play, or None if Ray's workers do.
    """

    played_by: str
    batch_size: int
    reason: str
    may_narrow: bool
    one_copy_from: int | None
    cores: int | None


class Planner:
    """Makes the plans of one loaded run, and asks each probe only once about an env."""

    def __init__(self) -> None:
        self._answers: WeakKeyDictionary[EnvFactory, dict[object, Any]] = WeakKeyDictionary()

    def plan(
        self, conditions: Sequence[Condition], options: AnalysisOptions, *, may_widen: bool = True
    ) -> Plan:
        """Return the plan for conditions that share an env and a horizon."""
        first, episodes = conditions[0], sum(len(each.episodes) for each in conditions)
        sources = sources_in(conditions)
        one_copy_from = self._one_copy_from(conditions, options)
        if one_copy_from is not None:
            size, reason = 1, _KEEPS_STATE
        elif not (first.env.allows_batches and all(each.allows_batches for each in sources)):
            size, reason = 1, "The env or a policy can play only one episode at a time."
        elif options.batch_size:
            size, reason = options.batch_size, "The batch size was given."
        elif episodes > 1 and self._allows_only_one_instance(first, options):
            size, reason = 1, _ONE_INSTANCE
        else:
            size = self._fitting_size(first.env, episodes, may_widen=may_widen)
            reason = "No sign was seen that episodes affect each other."
        cores = _cores(options) if episodes > size or options.workers or options.ray_address else 1
        if cores and is_thread_safe(first.env, sources):
            cores = min(cores, MAX_THREADS)
        elif cores:
            # A batch size of 1 is taken to mean that only one copy of the env may exist.
            is_single = (options.batch_size == 1 or reason == _ONE_INSTANCE) and not options.cores
            cores = (
                cores if first.env.makes_copies and not is_single and one_copy_from is None else 1
            )
        played_by = " and ".join(sorted({each.played_by for each in sources} - {""}))
        return Plan(played_by, size, reason, not options.batch_size, one_copy_from, cores)

    def repeats_itself(self, condition: Condition, options: PlayOptions) -> bool:
        """Tell whether an episode comes out the same if it is played again."""
        playing = condition.env, condition.lineup, condition.horizon, options
        return condition.env.is_thread_safe or not plays_differently_each_time(*playing)

    def _one_copy_from(self, conditions: Sequence[Condition], options: PlayOptions) -> int | None:
        first, start = conditions[0], options.seed - options.seed % _COPY_STARTS_EVERY
        last = options.seed + max(each.episodes.stop for each in conditions) - 1
        # The built-in games are thread safe, and are known to keep nothing.
        if last == start or first.env.is_thread_safe or not first.env.makes_copies:
            return None
        probe = partial(keeps_state, first.env, first.lineup, first.horizon, options)
        return start if self._ask(first.env, first.horizon, probe, _KEEPS_STATE) else None

    def _allows_only_one_instance(self, condition: Condition, options: PlayOptions) -> bool:
        env = condition.env
        probe = partial(allows_only_one_instance, env, condition.lineup, options)
        return not env.is_thread_safe and self._ask(env, "instances", probe, _ONE_INSTANCE)

    def _fitting_size(self, env: EnvFactory, episodes: int, *, may_widen: bool) -> int:
        batches = math.ceil(episodes / env.max_lanes)
        if env.is_thread_safe and episodes >= 32:
            batches += batches % 2  # An even number of batches keeps a second core busy.
        size, wide = math.ceil(episodes / batches), episodes // _FEWEST_WIDE_BATCHES
        if env.is_thread_safe or not (may_widen and 1 < size < wide):
            return size
        fitting = self._ask(env, "weight", partial(copies_that_fit, env, env.max_lanes))
        return min(wide, fitting) if fitting > env.max_lanes else size

    def _ask(
        self, env: EnvFactory, question: object, probe: Callable[[], Answer], warning: str = ""
    ) -> Answer:
        answers = self._answers.setdefault(env, {})
        if question not in answers:
            answers[question] = probe()
            if answers[question] and warning:
                warnings.warn(warning, stacklevel=2)
        answer: Answer = answers[question]
        return answer


def sources_in(conditions: Sequence[Condition]) -> list[PolicySource]:
    """Return the sources that a worker must load, each once. A stand-in needs no loading."""
    lineups = dict.fromkeys(condition.lineup for condition in conditions)
    sources = dict.fromkeys(source for lineup in lineups for source in lineup.sources)
    return [source for source in sources if not isinstance(source, StandIn)]


def is_thread_safe(env: EnvFactory, sources: Sequence[PolicySource]) -> bool:
    """Tell whether none of the user's code runs, so that batches may share a process."""
    return env.is_thread_safe and all(each.is_thread_safe for each in sources)


def _cores(options: WorkerOptions) -> int | None:
    if options.workers or options.ray_address:
        return None
    import loky  # slow to import

    available: int = loky.cpu_count()  # loky respects CPU affinity and a container's limits.
    return min(options.cores or available, available)

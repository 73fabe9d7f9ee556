"""The plan says how some conditions are played, and why. It is made here and nowhere else."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

from visualizer.adapters.factory import EnvFactory
from visualizer.adapters.noise import check_takes_noise
from visualizer.errors import Flag
from visualizer.loading.probes import copies_that_fit, plays_differently_each_time
from visualizer.options.playing import AnalysisOptions, PlayOptions, WorkerOptions
from visualizer.policies.fork import Fork
from visualizer.policies.human import Human
from visualizer.policies.lineup import Lineup
from visualizer.policies.source import PolicySource
from visualizer.policies.stand_ins import StandIn

MAX_THREADS = 8  # More threads would mostly wait for the interpreter lock.
# One copy begins at a multiple of this, so that a large seed does not wait for all before it.
_COPY_STARTS_EVERY = 100
# A light env gets wider batches, which share each policy call among more episodes. There must still
# be enough of them to spread evenly over cores.
_FEWEST_WIDE_BATCHES = 16
_ONE_AFTER_ANOTHER = "Episodes were played one after another, because "
_FEW = 8  # Up to so many episodes that cannot share a batch are not worth spreading over cores.


class NotIndependent(Exception):
    """Play has shown that an episode may depend on others, so only a plain loop is right.

    Attributes:
        reason: What was found, as a clause that follows "because".
        is_understood: Whether the state is known to lie in this process, and to be put back.
    """

    def __init__(self, reason: str, is_understood: bool = True) -> None:
        super().__init__(reason, is_understood)
        self.reason, self.is_understood = reason, is_understood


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
    is_compared: bool = False  # If so, an action outside the action space is refused.

    def check(self, options: PlayOptions) -> None:
        """Refuse a lineup that cannot be played, before any episode starts."""
        env = self.env.open()
        self.lineup.check(env, options, self.horizon or self.env.episode_length)
        if self.noise:
            check_takes_noise(env)


@dataclass(frozen=True)
class Plan:
    """How some episodes are played. No result depends on it, apart from how sums are rounded.

    Attributes:
        played_by: Whose code plays the trained policies. It is empty if there are none.
        batch_size: How many episodes are played side by side.
        reason: Why so many are, as a sentence.
        may_narrow: Whether a batch that outgrows its memory is played again in smaller ones.
        one_copy_from: If each condition plays in a plain loop, the seed of its first episode.
        cores: How many of this machine's cores may play, or None if Ray's workers do.
        is_watched: Whether play must show that each episode is the same as in a plain loop.
    """

    played_by: str
    batch_size: int
    reason: str
    may_narrow: bool
    one_copy_from: int | None
    cores: int | None
    is_watched: bool = False

    @property
    def is_plain_loop(self) -> bool:
        """Whether one copy of the env plays the episodes of a condition in order."""
        return self.one_copy_from is not None


class Planner:
    """Makes the plans of one analysis.

    Attributes:
        found: What play has shown, if that calls for a plain loop.
    """

    def __init__(self, options: AnalysisOptions) -> None:
        self._options, self._start = (
            options,
            first_seed_before(min(options.seeds or [options.seed])),
        )
        self._fitting: WeakKeyDictionary[EnvFactory, int] = WeakKeyDictionary()
        self.found: NotIndependent | None = None

    def note(self, found: NotIndependent) -> None:
        """Plan a plain loop from now on, and say why."""
        self.found, last = found, self._options.seed - 1
        unseen = (
            f" Seeds {self._start} to {last} came first, unseen." if last >= self._start else ""
        )
        if self._options.seeds:
            unseen = f" Each seed came after those since the last multiple of {_COPY_STARTS_EVERY}."
        warnings.warn(
            f"{_ONE_AFTER_ANOTHER}{found.reason}.{unseen} A {Flag('batch_size').name} above 1 "
            "overrides that.",
            stacklevel=2,
        )

    def go_on_with(self, earlier: Mapping[str, Any]) -> None:
        """Keep to the plain loop of an interrupted run, whose plan this is."""
        if (reason := earlier["reason"]).startswith(_ONE_AFTER_ANOTHER):
            because = reason.removeprefix(_ONE_AFTER_ANOTHER).removesuffix(".")
            self.note(NotIndependent(because, earlier["cores"] != 1))

    def plan(
        self, conditions: Sequence[Condition], size: int | None = None, *, may_widen: bool = True
    ) -> Plan:
        """Return the plan for conditions that share an env and a horizon.

        `size` takes the place of the batch size that the options ask for.
        """
        options, env, sources = self._options, conditions[0].env, sources_in(conditions)
        episodes = sum(len(each.episodes) for each in conditions)
        can_batch = env.allows_batches and all(each.allows_batches for each in sources)
        if not can_batch:
            size, reason = 1, "The env or a policy can play only one episode at a time."
        elif size := size or options.batch_size:
            reason = "The batch size was given."
        else:
            size = self._fitting_size(env, episodes, may_widen=may_widen)
            reason = "No sign was seen that episodes affect each other."
        played_by = " and ".join(sorted({each.played_by for each in sources} - {""}))
        cores = _cores(options) if episodes > size or options.workers or options.ray_address else 1
        plan = Plan(played_by, size, reason, not options.batch_size, None, cores)
        if is_thread_safe(env, sources):
            return replace(plan, cores=cores and min(cores, MAX_THREADS))
        # A batch size of 1 is taken to mean that only one copy of the env may exist.
        if cores and (not env.makes_copies or (options.batch_size == 1 and not options.cores)):
            plan = replace(plan, cores=1)
        return self._for_users_code(plan, conditions, can_batch=can_batch)

    def _for_users_code(
        self, plan: Plan, conditions: Sequence[Condition], *, can_batch: bool
    ) -> Plan:
        """Decide between a plain loop, watched play, and the batches that the user insists on."""
        options, most = self._options, max(len(each.episodes) for each in conditions)
        last = max(options.seeds or [options.seed + max(e.episodes.stop for e in conditions) - 1])
        loop = replace(plan, batch_size=1, one_copy_from=self._start)
        if any(isinstance(each, Human) for each in sources_in(conditions)):
            return replace(loop, one_copy_from=options.seed, cores=1)
        if self.found:
            is_spread = self.found.is_understood and conditions[0].env.makes_copies
            cores = _cores(options) if is_spread and options.batch_size != 1 else plan.cores and 1
            return replace(loop, reason=f"{_ONE_AFTER_ANOTHER}{self.found.reason}.", cores=cores)
        if (options.batch_size or 1) > 1 or (last == self._start and len(conditions) == 1):
            return plan
        is_single = options.batch_size == 1 or not can_batch
        needs_no_cores = plan.cores == 1 or bool(plan.cores and not options.cores and most <= _FEW)
        if is_single and needs_no_cores and last - self._start < most:
            return loop  # Nothing would be gained by showing that the episodes are independent.
        return replace(plan, is_watched=True)

    def repeats_itself(self, condition: Condition) -> bool:
        """Tell whether an episode comes out the same if it is played again."""
        playing = condition.env, condition.lineup, condition.horizon, self._options
        return condition.env.is_thread_safe or not plays_differently_each_time(*playing)

    def _fitting_size(self, env: EnvFactory, episodes: int, *, may_widen: bool) -> int:
        batches = math.ceil(episodes / env.max_lanes)
        if env.is_thread_safe and episodes >= 32:
            batches += batches % 2  # An even number of batches keeps a second core busy.
        size, wide = math.ceil(episodes / batches), episodes // _FEWEST_WIDE_BATCHES
        if env.is_thread_safe or not (may_widen and 1 < size < wide):
            return size
        if env not in self._fitting:
            self._fitting[env] = copies_that_fit(env, env.max_lanes)
        return min(wide, self._fitting[env]) if self._fitting[env] > env.max_lanes else size


def first_seed_before(seed: int) -> int:
    """Return the seed with which a plain loop begins, on its way to this one."""
    return seed - seed % _COPY_STARTS_EVERY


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

"""Find out by trial how an env and its policies behave. Only the plan and the loader ask these.

Each probe plays a little, with a seed and a length of its own.
"""

import gc
import sys
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from itertools import islice
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np
import tree

from visualizer.adapters.factory import EnvFactory
from visualizer.core import BatchEnv, Decisions, Policy, Step
from visualizer.episodes.fingerprints import lane_checksum
from visualizer.errors import EnvError, EpisodeError, UserError
from visualizer.options.playing import PlayOptions
from visualizer.policies.lineup import Lineup, policy_for
from visualizer.policies.random_play import RandomPlay
from visualizer.portable.randomness import IsolatedRandomState
from visualizer.rllib.policy_set import PolicySet
from visualizer.rollout import run_episodes

_PROBE_SEED = 20_180_101  # No env is likely to use this seed itself.
_FIRST_EPISODE_STEPS = 1000
# A repeat may look the same by chance, as when a coin decides who begins, so there are several.
_REPEATED_STEPS = (100, 3, 3, 3, 3, 3, 3)
_STEPS_SIDE_BY_SIDE, _STEPS_TWICE = 5, 200
_BYTES = 128_000_000  # for all copies with their observations
_MOST_COPIES, _MOST_WITH_PYGAME = 256, 64  # Each of pygame's fonts keeps a file open.
_SHARED = (type, ModuleType, FunctionType, BuiltinFunctionType)  # No copy has its own.
_PLAIN = (str, bytes, int, float, list, tuple, dict, set, frozenset, range, deque, type(None))
# An instance of a class from one of these packages is as large as Python says it is.
_TRANSPARENT = ("builtins", "numpy", "_thread", "_random", "functools", "itertools")
_IS_IMMUTABLE_TYPE = 1 << 8  # This flag marks the classes that are written in C.
_MIXING_STEPS = 6
_TOLERANCE = 1e-4  # well above the rounding by which batches of different sizes differ


def keeps_state(
    factory: EnvFactory, lineup: Lineup, horizon: int | None, options: PlayOptions
) -> bool:
    """Tell whether a used copy of the env plays a seed differently than a fresh copy does.

    An env whose fresh copies differ among themselves has no fixed order of episodes to keep.
    """
    steps = min(horizon or _FIRST_EPISODE_STEPS, _FIRST_EPISODE_STEPS)
    return _ask(_Probe.keeps_state, factory, lineup, steps, options)


def allows_only_one_instance(factory: EnvFactory, lineup: Lineup, options: PlayOptions) -> bool:
    """Tell whether a second copy of the env in this process fails, or disturbs the first."""
    return _ask(_Probe.allows_only_one_instance, factory, lineup, _STEPS_SIDE_BY_SIDE, options)


def plays_differently_each_time(
    factory: EnvFactory, lineup: Lineup, horizon: int | None, options: PlayOptions
) -> bool:
    """Tell whether the env, or what plays in it, has randomness that the seed does not set."""
    steps = min(horizon or _STEPS_TWICE, _STEPS_TWICE)
    with warnings.catch_warnings(action="ignore"), suppress(EpisodeError, UserError):
        first, second = (_Probe(factory, lineup, steps, options).play_alone() for _ in range(2))
        return first != second
    return False


def _ask(
    question: Callable[["_Probe"], bool],
    factory: EnvFactory,
    lineup: Lineup,
    steps: int,
    options: PlayOptions,
) -> bool:
    with warnings.catch_warnings(action="ignore"):
        # Random play refuses some spaces, such as a Box with no bounds. The lineup then plays.
        for each in (Lineup(lineup.default).without(["*"], RandomPlay()), lineup):
            with suppress(EpisodeError, UserError):  # Play will raise the same error and report it.
                return question(_Probe(factory, each, steps, options))
    return False


class _Probe:
    """Plays an episode once, and then the same actions in other circumstances."""

    def __init__(
        self, factory: EnvFactory, lineup: Lineup, steps: int, options: PlayOptions
    ) -> None:
        self._open = factory.open
        self._lineup, self._steps, self._options = lineup, steps, options
        self._decisions: list[Decisions] = []
        self._checksums: list[int] = []

    def keeps_state(self) -> bool:
        seed, steps = _PROBE_SEED, _REPEATED_STEPS[0]
        with closing(self._open(keeps_copies=True)) as used:
            self._record(used)
            remembers = not all(self._repeats(used, [seed], each) for each in _REPEATED_STEPS)
            varies_when_used = not (remembers or self._repeats(used, [seed + 1], steps))
        if not (remembers or varies_when_used):
            return False
        # A constructor that seeds the global generators makes fresh copies ignore their seed.
        with closing(self._open()) as fresh:
            return self._repeats(fresh, [seed if remembers else seed + 1], steps)

    def allows_only_one_instance(self) -> bool:
        if not self.play_alone():
            return False
        with closing(self._open()) as pair:
            steps = self._replay(pair, [_PROBE_SEED] * 2)
            try:
                is_same = next(steps)
            except EpisodeError:
                return True
            with suppress(EpisodeError):
                if is_same and all(steps):
                    return False
        # The difference is the second copy's doing only if one copy alone repeats itself.
        with closing(self._open()) as fresh:
            return self._repeats(fresh, [_PROBE_SEED], self._steps)

    def play_alone(self) -> list[int]:
        with closing(self._open()) as env:
            self._record(env)
        return self._checksums

    def _record(self, env: BatchEnv) -> None:
        policy = policy_for([self._lineup], env, self._options)
        with suppress(EpisodeError):  # An env may refuse a random move. The steps so far will do.
            for transition in run_episodes(env, policy, [_PROBE_SEED], self._steps):
                self._decisions.append(transition.decisions)
                self._checksums.append(lane_checksum(transition.after, 0))

    def _repeats(self, env: BatchEnv, seeds: Sequence[int], steps: int) -> bool:
        """Tell whether the recorded actions give the recorded results for so many steps."""
        with suppress(EpisodeError):
            return all(islice(self._replay(env, seeds), steps + 1))
        return False

    def _replay(self, env: BatchEnv, seeds: Sequence[int]) -> Iterator[bool]:
        """Yield, for the reset and each step, whether all lanes give the recorded result."""
        for time, (decisions, recorded) in enumerate(
            zip(self._decisions, self._checksums, strict=True)
        ):
            actions = {a: np.repeat(each.action, len(seeds), 0) for a, each in decisions.items()}
            step = env.step(actions) if time else env.reset(seeds)
            yield all(lane_checksum(step, lane) == recorded for lane in range(len(seeds)))


def copies_that_fit(env: EnvFactory, fewest: int) -> int:
    """Reset one copy, weigh all that it holds, and return how many fit, but at least `fewest`.

    If the copy holds anything of unknown size, such as a simulator, a file or a socket, the answer
    is `fewest`.
    """
    # An error of the env will be raised again, and reported, in play.
    with suppress(EnvError), closing(env.open()) as batch:
        seen = [each.observation[0] for each in batch.reset([0]).agents.values()]
        total, most = 0, _MOST_COPIES
        for part in _parts([batch.copy_in(0), seen]):
            if type(part).__module__.startswith("pygame."):  # Most of PettingZoo draws with it.
                most = _MOST_WITH_PYGAME
            elif _is_opaque(part):
                return fewest
            if (total := total + _size(part)) * fewest > _BYTES:
                return fewest
        return max(min(most, _BYTES // total), fewest)
    return fewest


def _size(part: Any) -> int:
    if type(part).__module__ == "pygame.surface":
        with suppress(RuntimeError):  # The surface of a window that was closed holds nothing.
            return int(part.get_pitch() * part.get_height())
    return part.nbytes if isinstance(part, np.ndarray) else sys.getsizeof(part)


def _parts(whole: object) -> Iterator[object]:
    due, seen = [whole], set()
    while due:
        if id(part := due.pop()) not in seen and not isinstance(part, _SHARED):
            seen.add(id(part))
            yield part
            due += gc.get_referents(part)


def _is_opaque(part: object) -> bool:
    if isinstance(part, _PLAIN):
        return False
    compiled = (kind for kind in type(part).__mro__ if kind.__flags__ & _IS_IMMUTABLE_TYPE)
    is_foreign = any(kind.__module__.partition(".")[0] not in _TRANSPARENT for kind in compiled)
    # pybind11's classes look like Python's own, and a child process is known only by its id.
    return is_foreign or "pybind" in str(type(part).__mro__) or hasattr(type(part), "terminate")


def probe_policies(policies: PolicySet, factory: EnvFactory) -> None:
    """Play a few steps, if that is needed to find out the `allows_batches` of the policies."""
    with closing(factory.open()) as env:
        policies.probe_connectors(env)
        if policies.allows_batches and not policies.is_thread_safe:
            policy = policies.policy(env, PlayOptions(deterministic=True))
            policies.allows_batches = not mixes_episodes(policy, env)


def try_to_play(factory: EnvFactory, policies: PolicySet) -> None:
    """Play two steps, and let any error through."""
    with closing(factory.open()) as env:
        for _ in run_episodes(env, policies.policy(env, PlayOptions()), [0], 2):
            pass


def mixes_episodes(policy: Policy, env: BatchEnv) -> bool:
    """Tell whether a lane's decisions change when a lane with other observations is beside it.

    A model that lets agents talk, as CommNet does, takes its batch for one team.
    """
    steps: list[Step] = []
    # The same error will be raised, and reported, in play.
    with IsolatedRandomState(0), suppress(EnvError):
        steps.extend(each.after for each in run_episodes(env, policy, [0], _MIXING_STEPS))
    acting = [step for step in steps if not step.done.all()]
    paired = [_beside_other_lane(step, steps[step.time + 1 :] + steps) for step in acting]
    alone, together = _outputs(policy, acting, [0]), _outputs(policy, paired, [0, 1])
    return not all(
        np.allclose(one, other, _TOLERANCE, _TOLERANCE, equal_nan=True)
        for one, other in zip(alone, together, strict=True)
    )


def _beside_other_lane(step: Step, others: Sequence[Step]) -> Step:
    """Add a second lane, in which each agent sees what it saw at another time."""
    agents = {}
    for agent, own in step.agents.items():
        seen = (each.agents[agent] for each in others if agent in each.agents)
        other = next((each for each in seen if each.observed[0]), own)
        agents[agent] = own.in_lanes(np.zeros(2, int))
        agents[agent].observation = np.concatenate([own.observation, other.observation])
    return replace(step, agents=agents, done=step.done.repeat(2))


def _outputs(policy: Policy, steps: Sequence[Step], seeds: Sequence[int]) -> list[Any]:
    """Return all numbers that `policy` gives for the first lane."""
    with IsolatedRandomState(0):
        state = policy.initial_state(seeds, np.ones(len(seeds), bool))
        return [leaf for step in steps for leaf in _first_lane(policy.act(step, state))]


def _first_lane(decisions: Decisions) -> list[Any]:
    chosen = (decisions[agent] for agent in sorted(decisions, key=str))
    # A tie between two actions may be broken by rounding, so logits are compared where they exist.
    values = [(each.action if each.logits is None else each.logits)[0] for each in chosen]
    return [leaf for leaf in map(np.asarray, tree.flatten(values)) if leaf.dtype.kind in "biuf"]

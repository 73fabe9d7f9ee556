"""Find out by trial how an env and its policies behave. Only the plan and the loader ask these.

Whether episodes may be played side by side is not among the questions: the real play is watched.
"""

import gc
import sys
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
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
from visualizer.portable.randomness import IsolatedRandomState
from visualizer.portable.state.fresh import remember, start_anew
from visualizer.rllib.policy_set import PolicySet
from visualizer.rollout import run_episodes
from visualizer.spaces.packing import joined

_PROBE_SEED = 20_180_101  # No env is likely to use this seed itself.
_STEPS_TWICE = 200
_BYTES = 128_000_000  # for all copies with their observations
_MOST_COPIES, _MOST_WITH_PYGAME = 256, 64  # Each of pygame's fonts keeps a file open.
_SHARED = (type, ModuleType, FunctionType, BuiltinFunctionType)  # No copy has its own.
_PLAIN = (str, bytes, int, float, list, tuple, dict, set, frozenset, range, deque, type(None))
# An instance of a class from one of these packages is as large as Python says it is.
_TRANSPARENT = ("builtins", "numpy", "_thread", "_random", "functools", "itertools")
_IS_IMMUTABLE_TYPE = 1 << 8  # This flag marks the classes that are written in C.
_MIXING_STEPS = 6
_TOLERANCE = 1e-4  # well above the rounding by which batches of different sizes differ


def plays_differently_each_time(
    factory: EnvFactory, lineup: Lineup, horizon: int | None, options: PlayOptions
) -> bool:
    """Tell whether the env, or what plays in it, has randomness that the seed does not set."""
    steps = min(horizon or _STEPS_TWICE, _STEPS_TWICE)

    def play() -> list[int]:
        start_anew()
        with closing(factory.open()) as env:
            played = run_episodes(env, policy_for([lineup], env, options), [_PROBE_SEED], steps)
            return [lane_checksum(each.after, 0) for each in played]

    remember(*factory.users_parts, *(part for e in lineup.sources for part in e.users_parts))
    with warnings.catch_warnings(action="ignore"), suppress(EpisodeError, UserError):
        return play() != play()
    return False


def copies_that_fit(env: EnvFactory, fewest: int) -> int:
    """Reset one copy, weigh all that it holds, and return how many fit, but at least `fewest`.

    If the copy holds anything of unknown size, such as a simulator, a file or a socket, the answer
    is `fewest`.
    """
    # An error of the env will be raised again, and reported, in play.
    with suppress(EnvError), closing(env.open()) as batch:
        seen = [each.observation_in(0) for each in batch.reset([0]).agents.values()]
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
    acting = [step for step in steps if not step.is_over]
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
        agents[agent].observation = joined([own.observation, other.observation])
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

"""Find out whether the user's model lets the rows of a batch affect each other.

A model that lets agents talk, as CommNet does, takes its batch for one team. Its episodes must then
be played one at a time, as they were in an env runner with one env.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import tree

from visualizer.core import BatchEnv, Decisions, Policy, Step
from visualizer.errors import EnvError
from visualizer.rollout import run_episodes
from visualizer.system.randomness import IsolatedRandomState

_STEPS = 6
_TOLERANCE = 1e-4  # well above the rounding by which batches of different sizes differ


def mixes_episodes(policy: Policy, env: BatchEnv) -> bool:
    """Tell whether a lane's decisions change when a lane with other observations is beside it."""
    steps: list[Step] = []
    # The same error will be raised, and reported, in play.
    with IsolatedRandomState(0), suppress(EnvError):
        steps.extend(each.after for each in run_episodes(env, policy, [0], _STEPS))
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

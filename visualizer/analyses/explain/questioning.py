"""Ask a policy what it would do on other observations, with the memory that it really had."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import tree
from gymnasium.spaces import Box

from visualizer.core import (
    AgentDecision,
    AgentId,
    Array,
    EnvSpec,
    Mask,
    Policy,
    Space,
    Step,
    branch_of,
)
from visualizer.options.playing import PlayOptions
from visualizer.policies.fitted import FittedSource
from visualizer.policies.source import PolicySource
from visualizer.policies.user_function import UserFunction
from visualizer.spaces.batches import choices, leaves, to_batch

_ROUNDING = 1e-6  # Equal rows of one batch may be rounded differently by this much.
_WHOLE_CHECKS = 4


class Answers(NamedTuple):
    """What a policy does on some observations.

    Attributes:
        actions: [rows, numbers] each discrete choice's probability, and each continuous number.
        weights: [numbers] how much a change of each number counts.
        values: [rows] the value estimates, which are NaN if the policy has none.
    """

    actions: Array
    weights: Array
    values: Array

    def shifts(self) -> Array:
        """Return how far the action and the value of each later row are from those of the first.

        The result is [2, rows - 1]. For a discrete action the distance is the total variation, and
        for a continuous one the change as a share of its range.
        """
        moved = np.abs(self.actions[1:] - self.actions[0]) @ self.weights
        changed = np.abs(self.values[1:] - self.values[0])
        is_real = moved > _ROUNDING, ~(changed <= _ROUNDING * max(abs(self.values[0]), 1))
        return np.where(is_real, [moved, changed], 0)


class Follower:
    """Takes one source through an episode that was played, so that it can be asked at any step.

    The episode is over by then, so no question can change it.

    Attributes:
        is_quick: Whether the policy can copy its memory. If not, a question replays the episode.
    """

    def __init__(
        self,
        source: PolicySource,
        plays: Callable[[AgentId], bool],
        env: EnvSpec,
        options: PlayOptions,
        seed: int,
    ) -> None:
        """`plays` tells whether `source` played an agent."""
        self._policy, self._env, self._seed, self._plays = (
            source.policy(env, options),
            env,
            seed,
            plays,
        )
        self._state = self._policy.initial_state([seed])
        self.is_quick = branch_of(self._policy, self._state, 1, ()) is not None
        self._allows_batches = source.allows_batches
        is_grouped = isinstance(source, FittedSource) and bool(source.groups)
        self._needs_others = is_grouped or not (self.is_quick and source.allows_batches)
        self._overridden: dict[AgentId, tuple[Array, Array]] = {}
        self._history: list[Step] = []
        self._has_memory, self._agreements = False, 0
        # Whether an instance of the user's class can be copied shows only once it has been made.
        self._keeps_history = not self.is_quick or isinstance(source, UserFunction)
        greedy = replace(options, deterministic=True, sample=False)
        is_sampled = self.is_quick and source.mode(options) in ("sampled", "mixed")
        self._greedy = source.policy(env, greedy) if is_sampled else None

    def follow(self, step: Step, taken: Mapping[AgentId, Array]) -> None:
        """Go through a step. `taken` has the actions that were really taken."""
        view = self._view(step)
        self._history += [view] if self._keeps_history else []
        decisions = self._policy.act(view, self._state)
        self._overridden = {
            agent: (np.ones(1, bool), action)
            for agent, action in taken.items()
            if not (
                agent in decisions
                and self._plays(agent)
                and _are_close(decisions[agent].action, action)
            )
        }

    def ask(self, step: Step, agent: AgentId, observations: Array) -> Answers:
        """Return what the policy would do at `step`, which comes next, on each observation."""
        view = self._view(step)
        if not self._needs_others:
            view.agents = {agent: view.agents[agent]}
        can_branch = self.is_quick and not self._keeps_history
        if self.is_quick and self._keeps_history:
            can_branch = branch_of(self._policy, self._state, 1, view.agents) is not None
        history = None if can_branch else self._history
        if history and not self._remembers(view, agent, observations):
            history = []
        if self._allows_batches:
            return self._decide(view, agent, observations, history)
        rows = [
            self._decide(view, agent, each, history)
            for each in np.split(observations, len(observations))
        ]
        actions, weights, values = zip(*rows, strict=True)
        return Answers(np.concatenate(actions), weights[0], np.concatenate(values))

    def _remembers(self, view: Step, agent: AgentId, observations: Array) -> bool:
        """Tell whether the earlier steps have ever changed an answer, and so must be replayed."""
        if not self._has_memory:
            # One discrete action often agrees by chance, so the first questions compare them all.
            is_early = self._agreements < _WHOLE_CHECKS and self.is_quick
            rows = observations if is_early else observations[:1]
            ours, fresh = (self._decide(view, agent, rows, each) for each in (self._history, []))
            self._has_memory = not np.allclose(ours.actions, fresh.actions, 0, _ROUNDING)
            self._agreements += 1
        return self._has_memory

    def _view(self, step: Step) -> Step:
        agents = {
            a: replace(each, replaced=np.array([not self._plays(a)]))
            for a, each in step.agents.items()
        }
        return Step(step.time, agents, step.done, self._overridden)

    def _decide(
        self, view: Step, agent: AgentId, observations: Array, history: list[Step] | None
    ) -> Answers:
        """Ask a copy of the policy's memory, or one that has been taken through `history`."""
        lanes, space = np.zeros(len(observations), int), self._env.agent_spec(agent).action_space
        step = view.in_lanes(lanes)
        step.agents[agent].observation = observations

        def ask(policy: Policy) -> Answers:
            if history is None:
                state = branch_of(policy, self._state, len(lanes), view.agents)
            else:
                state = policy.initial_state([self._seed] * len(lanes), lanes == 0)
                for earlier in history:
                    policy.act(earlier.in_lanes(lanes), state)
                step.time = len(history)
            return _answers(policy.act(step, state)[agent], space)

        answers = ask(self._policy)
        if self._greedy and (clipped := _at_bounds(answers, space)).any():
            # A draw that was clipped stays at its bound, although the mean behind it moves.
            means = ask(self._greedy).actions[:, clipped]
            answers.actions[:, clipped] = answers.actions[0, clipped] + means - means[0]
        return answers


def _at_bounds(answers: Answers, space: Space | None) -> Mask:
    """Return which numbers of the first answer are continuous, and lie at a bound."""
    bounds = [
        np.c_[np.ravel(leaf.low), np.ravel(leaf.high)]
        if isinstance(leaf, Box)
        else np.full((sum(choices(leaf)) or math.prod(leaf.shape or ()), 2), np.nan)
        for leaf in (() if space is None else leaves(space))
    ]
    if sum(map(len, bounds)) != answers.actions.shape[1]:
        return np.zeros(answers.actions.shape[1], bool)
    return np.asarray(np.isclose(answers.actions[0, :, None], np.vstack(bounds)).any(axis=1))


def _are_close(first: Array, second: Array) -> bool:
    ours, theirs = (
        np.hstack(list(map(np.ravel, tree.flatten(each[0])))) for each in (first, second)
    )
    return ours.shape == theirs.shape and np.allclose(ours, theirs, 1e-3, 1e-4)


def _answers(decision: AgentDecision, space: Space | None) -> Answers:
    rows = len(decision.action)
    values = np.full(rows, np.nan) if decision.value is None else decision.value.astype(float)
    if decision.probabilities is not None:
        return Answers(
            decision.probabilities, np.full(decision.probabilities.shape[1], 0.5), values
        )
    if space is None:
        numbers = np.array(
            [np.hstack(list(map(np.ravel, tree.flatten(each)))) for each in decision.action], float
        )
        return Answers(numbers, np.full(numbers.shape[1], 1 / numbers.shape[1]), values)
    counts = [count for leaf in leaves(space) for count in choices(leaf)]
    if decision.logits is not None and decision.logits.shape[1] == sum(counts):
        from scipy.special import softmax  # slow to import

        parts = np.split(decision.logits, np.cumsum(counts)[:-1], axis=1)
        numbers = np.hstack([softmax(part, axis=1) for part in parts])
        return Answers(numbers, np.full(sum(counts), 0.5 / len(counts)), values)
    pairs = zip(leaves(space), tree.flatten(to_batch(space, decision.action)), strict=True)
    found = [each for leaf, batch in pairs for each in _leaf_numbers(leaf, batch.reshape(rows, -1))]
    columns, weights = zip(*found, strict=True)
    return Answers(np.hstack(columns), np.hstack(weights) / len(found), values)


def _leaf_numbers(leaf: Any, actions: Array) -> list[tuple[Array, Array]]:
    """Return the numbers and weights of each part of a leaf. A discrete choice is made one-hot."""
    if counts := choices(leaf):
        columns = zip((actions - np.ravel(leaf.start)).T, counts, strict=True)
        return [(np.eye(count)[column], np.full(count, 0.5)) for column, count in columns]
    spans = (
        np.ravel(leaf.high - leaf.low.astype(float))
        if isinstance(leaf, Box)
        else np.ones(actions.shape[1])
    )
    spans = np.where(np.isfinite(spans) & (spans > 0), spans, 1)
    return [
        (column[:, None].astype(float), np.array([1 / span]))
        for column, span in zip(actions.T, spans, strict=True)
    ]

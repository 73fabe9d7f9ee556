"""Keep what our own policies decide, and check that a graph decides the same."""

import copy
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import onnx

from visualizer.analyses.export.graph import Decider, named_leaves, observation_inputs
from visualizer.analyses.export.runtime import onnxruntime
from visualizer.core import AgentDecision, AgentId, Array, Decisions, Mask, Policy, Space, Step
from visualizer.errors import ExportMismatch, Flag, NotExportable
from visualizer.policies.episode_view import lone_step
from visualizer.policies.model import join_rows
from visualizer.portable.randomness import IsolatedRandomState

_TOLERANCE = 1e-3  # as a share of an output's scale, and far above the rounding of float32
_DRAWN_DECISIONS, _DRAWS, _DRAWS_AT_ONCE = 3, 2000, 250
_LARGEST_GAP = 0.1  # Two samples of so many draws differ by more in 1 of 200 million checks.
_PROVIDERS = ["CPUExecutionProvider"]


class Moment(NamedTuple):
    """One decision, in the only lane of `decision`."""

    observation: Any
    reward: float  # what the agent was paid since its last action
    decision: AgentDecision


Trajectory = list[Moment]  # one agent's decisions in one episode


@dataclass
class Recorder:
    """A `Policy` that plays as `inner` does, one episode at a time, and keeps every decision.

    Attributes:
        inner: The policy that plays.
        trajectories: The trajectories of each agent under each policy id.
    """

    inner: Policy
    trajectories: dict[tuple[AgentId, str], list[Trajectory]] = field(default_factory=dict)

    def initial_state(self, seeds: Sequence[int], explain: Mask | None = None) -> Any:
        """Start an episode."""
        return self.inner.initial_state(seeds, np.ones(1, bool)), defaultdict(float), {}

    def act(self, step: Step, state: Any) -> Decisions:
        """Decide for every agent that acts in `step`."""
        inner_state, unpaid, trajectories = state
        acting = {agent: each for agent, each in step.agents.items() if each.acts[0]}
        # A policy or an env may change an observation in place.
        seen = {agent: copy.deepcopy(each.observation_in(0)) for agent, each in acting.items()}
        for agent, each in step.agents.items():
            unpaid[agent] += each.reward[0]
        decisions = self.inner.act(step, inner_state)
        for agent in acting:
            decision = copy.deepcopy(decisions[agent])
            if agent not in trajectories:
                trajectories[agent] = []
                self.trajectories.setdefault((agent, decision.policy[0]), []).append(
                    trajectories[agent]
                )
            trajectories[agent].append(Moment(seen[agent], unpaid.pop(agent), decision))
        return decisions


def shown(policy: Policy, agent: AgentId, sights: Sequence[tuple[Any, float]]) -> Trajectory:
    """Return what a policy decides if one agent is shown these observations and rewards."""
    recorder = Recorder(policy)
    state = recorder.initial_state([0])
    for time, (observation, reward) in enumerate(sights):
        recorder.act(lone_step(time, agent, observation, reward), state)
    ((trajectory,),) = recorder.trajectories.values()
    return trajectory


def sampled_sights(space: Space, steps: int, seed: int) -> list[tuple[Any, float]]:
    """Return random observations from a space, each with a random reward."""
    space = copy.deepcopy(space)
    space.seed(seed)
    return [(space.sample(), reward) for reward in np.random.default_rng(seed).normal(size=steps)]


@dataclass
class Agreement:
    """How closely a graph follows our policy.

    Attributes:
        decisions: How many decisions were compared.
        largest_difference: The largest difference in any action or probability.
    """

    decisions: int = 0
    largest_difference: float = 0.0


def check(
    graph: onnx.ModelProto, decider: Decider, trajectories: Sequence[Trajectory]
) -> Agreement:
    """Run the graph on one trajectory, and on all in one batch. Raise if it decides otherwise."""
    with _running(graph) as session:
        alone = list(_replay(session, decider, trajectories[:1]))
        # No batch then has the size of the trace.
        together = list(_replay(session, decider, [*trajectories, *trajectories]))
    return Agreement(len(together) // 2, max(alone + together))


def check_draws(graph: onnx.ModelProto, decider: Decider, trajectory: Trajectory) -> None:
    """Have the graph draw many times at some decisions. Raise if the policy draws otherwise.

    The actions are compared, and the states that hold them, each by its distribution.
    """
    with _running(graph) as session, IsolatedRandomState(0):
        shapes = {each.name: each.shape for each in session.get_inputs()}
        names = [each.name for each in session.get_outputs()]
        state = np.zeros((1, shapes.get("state", [0])[-1]), np.float32)
        for time, moment in enumerate(trajectory[:_DRAWN_DECISIONS]):
            known = observation_inputs(decider.space, [moment.observation])
            known |= {"reward": np.array([moment.reward], np.float32), "state": state}
            inputs = {name: known[name].repeat(_DRAWS_AT_ONCE, axis=0) for name in shapes}
            runs = [session.run(names, inputs) for _ in range(_DRAWS // _DRAWS_AT_ONCE)]
            given = dict(zip(names, map(np.concatenate, zip(*runs, strict=True)), strict=True))
            wanted = join_rows([decider(inputs) for _ in runs])
            for name in wanted.keys() & given.keys():
                if not _are_alike(given[name], wanted[name]):
                    raise ExportMismatch(
                        f"The graph of policy {decider.policy!r} draws {name} otherwise than the "
                        f"policy, in an agent's decision number {time + 1}. Nothing was written. "
                        f"Its best action can be exported, with {Flag('deterministic', True)}."
                    )
            state = given.get("state_out", state)[:1]


def _are_alike(first: Array, second: Array) -> bool:
    """Tell whether two samples have the same distribution in each column, apart from rounding."""
    ours, theirs = (
        np.sort(np.nan_to_num(e.reshape(len(e), -1).astype(float)), 0) for e in (first, second)
    )
    slack, shift = _TOLERANCE * max(1, np.abs(theirs).max()), int(_LARGEST_GAP * len(ours))
    # This is the test of Kolmogorov and Smirnov: no quantile may lie beyond a nearby one.
    return all((a[:-shift] <= b[shift:] + slack).all() for a, b in ((ours, theirs), (theirs, ours)))


@contextmanager
def _running(graph: onnx.ModelProto) -> Iterator[onnxruntime.InferenceSession]:
    """Give a session of the graph, and refuse the policy if ONNX Runtime fails in the block."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        yield onnxruntime.InferenceSession(graph.SerializeToString(), options, _PROVIDERS)
    except Exception as error:
        if not type(error).__module__.startswith("onnxruntime"):
            raise
        raise NotExportable(
            f"ONNX Runtime cannot run what torch made of its network ({str(error).strip()})"
        ) from error


def _replay(
    session: onnxruntime.InferenceSession, decider: Decider, trajectories: Sequence[Trajectory]
) -> Iterator[float]:
    """Yield the difference in each decision. The graph goes by its own state throughout."""
    shapes = {each.name: each.shape for each in session.get_inputs()}
    names = [each.name for each in session.get_outputs()]
    state = np.zeros((len(trajectories), shapes.get("state", [0])[-1]), np.float32)
    live = list(range(len(trajectories)))
    for time in count():
        if not (live := [index for index in live if time < len(trajectories[index])]):
            return
        moments = [trajectories[index][time] for index in live]
        inputs = observation_inputs(decider.space, [each.observation for each in moments])
        inputs["reward"] = np.array([each.reward for each in moments], np.float32)
        inputs["state"] = state[live]
        given = session.run(names, {name: inputs[name] for name in shapes})
        outputs = dict(zip(names, given, strict=True))
        if any(len(values) != len(live) for values in given):
            raise NotExportable("its network does not give one row for each observation")
        state[live] = outputs.pop("state_out", 0)
        for row, (index, moment) in enumerate(zip(live.copy(), moments, strict=True)):
            own = {name: values[row] for name, values in outputs.items()}
            if (difference := _difference(decider, own, moment.decision, time)) is None:
                live.remove(index)  # Its memory now holds another action, which is just as good.
            yield difference or 0.0


def _difference(
    decider: Decider, outputs: Mapping[str, Array], ours: AgentDecision, time: int
) -> float | None:
    """Return the largest difference in one decision, or None if rounding broke a tie."""
    expected = named_leaves("action", decider.model.distribution.space, ours.action[0])
    for name in ("probabilities", "value"):
        if name in outputs and getattr(ours, name) is not None:
            expected[name] = getattr(ours, name)[0]
    largest = 0.0
    for name, wanted in expected.items():
        given, is_choice = outputs[name], outputs[name].dtype.kind != "f"
        tolerance = 0 if is_choice else _TOLERANCE * max(1, np.nan_to_num(np.abs(wanted)).max())
        if not np.allclose(given, wanted, 0, tolerance, equal_nan=True):
            if is_choice and _is_tie(decider, ours):
                return None
            raise ExportMismatch(
                f"The graph of policy {decider.policy!r} gives {name} {given} in an agent's "
                f"decision number {time + 1}, where the policy gives {wanted}. Nothing was "
                "written. This happens if a module draws random numbers or keeps state in Python, "
                "or if the env's observations do not fit the dtype of its space. Run.actor plays "
                "such a policy from Python."
            )
        if name != "value" and not is_choice:
            largest = max(largest, float(np.nan_to_num(np.abs(given - wanted)).max()))
    return largest


def _is_tie(decider: Decider, ours: AgentDecision) -> bool:
    scores = ours.q_values if ours.logits is None else ours.logits
    return scores is not None and decider.model.distribution.is_close_call(scores[0])

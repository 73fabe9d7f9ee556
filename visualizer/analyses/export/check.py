"""Keep what our own policies decide, and check that a graph decides the same."""

import copy
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from visualizer.analyses.export.graph import Decider, named_leaves, observation_inputs
from visualizer.analyses.export.runtime import onnxruntime
from visualizer.core import AgentDecision, AgentId, Array, Decisions, Mask, Policy, Space, Step
from visualizer.errors import ExportMismatch, NotExportable
from visualizer.policies.episode_view import lone_step

_TOLERANCE = 1e-3  # as a share of an output's scale, and far above the rounding of float32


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


def check(graph: bytes, decider: Decider, trajectories: Sequence[Trajectory]) -> Agreement:
    """Run the graph on one trajectory, and on all in one batch. Raise if it decides otherwise."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        alone = list(_replay(session, decider, trajectories[:1]))
        # No batch then has the size of the trace.
        together = list(_replay(session, decider, [*trajectories, *trajectories]))
    except Exception as error:
        if not type(error).__module__.startswith("onnxruntime"):
            raise
        raise NotExportable(
            f"ONNX Runtime cannot run what torch made of its network ({str(error).strip()})"
        ) from error
    return Agreement(len(together) // 2, max(alone + together))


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

"""What our own policies decide, for a graph to be checked against."""

import copy
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from visualizer.core import AgentDecision, AgentId, Decisions, Mask, Policy, Space, Step
from visualizer.policies.lone_agent import lone_step


class Moment(NamedTuple):
    """One decision, in the only lane of `decision`."""

    observation: Any
    reward: float  # what the agent was paid since its last action
    decision: AgentDecision


Track = list[Moment]  # one agent's decisions in one episode


@dataclass
class Recorder:
    """A `Policy` that plays as `inner` does, one episode at a time, and keeps every decision.

    Attributes:
        inner: The policy that plays.
        tracks: The tracks of each agent under each policy id.
    """

    inner: Policy
    tracks: dict[tuple[AgentId, str], list[Track]] = field(default_factory=dict)

    def initial_state(self, seeds: Sequence[int], explain: Mask | None = None) -> Any:
        """Start an episode."""
        return self.inner.initial_state(seeds, np.ones(1, bool)), defaultdict(float), {}

    def act(self, step: Step, state: Any) -> Decisions:
        """Decide for every agent that acts in `step`."""
        inner_state, unpaid, tracks = state
        acting = {agent: each for agent, each in step.agents.items() if each.acts[0]}
        # A policy or an env may change an observation in place.
        seen = {agent: copy.deepcopy(each.observation_in(0)) for agent, each in acting.items()}
        for agent, each in step.agents.items():
            unpaid[agent] += each.reward[0]
        decisions = self.inner.act(step, inner_state)
        for agent in acting:
            decision = copy.deepcopy(decisions[agent])
            if agent not in tracks:
                tracks[agent] = []
                self.tracks.setdefault((agent, decision.policy[0]), []).append(tracks[agent])
            tracks[agent].append(Moment(seen[agent], unpaid.pop(agent), decision))
        return decisions


def shown(policy: Policy, agent: AgentId, sights: Sequence[tuple[Any, float]]) -> Track:
    """Return what a policy decides if one agent is shown these observations and rewards."""
    recorder = Recorder(policy)
    state = recorder.initial_state([0])
    for time, (observation, reward) in enumerate(sights):
        recorder.act(lone_step(time, agent, observation, reward), state)
    ((track,),) = recorder.tracks.values()
    return track


def sampled_sights(space: Space, steps: int, seed: int) -> list[tuple[Any, float]]:
    """Return random observations from a space, each with a random reward."""
    space = copy.deepcopy(space)
    space.seed(seed)
    return [(space.sample(), reward) for reward in np.random.default_rng(seed).normal(size=steps)]

"""What RLlib's own sampler chose, as a `Policy`."""

import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from visualizer.core import AgentDecision, AgentId, Decisions, EnvSpec, Mask, Step
from visualizer.errors import UserError
from visualizer.policies.distributions import ActionDistribution
from visualizer.rllib.hosted.connection import Served
from visualizer.rllib.hosted.env import HostedEnv, with_spaces
from visualizer.spaces.batches import objects
from visualizer.system.randomness import ForkedSeed


@dataclass
class _Episode:
    served: Served
    seed: int
    explains: bool
    has_begun: bool = False
    is_own_luck: bool = True

    def redraw_after(self, time: int) -> None:
        """Give the policies other random numbers, if the episode forks after this step."""
        if isinstance(self.seed, ForkedSeed) and time >= self.seed.step and self.is_own_luck:
            self.served.ask("redraw_policies", seed=self.seed.later)
            self.is_own_luck = False


@dataclass(frozen=True)
class SamplerPolicy:
    """Takes the actions that came with each result of the run's own env."""

    env: HostedEnv
    spec: EnvSpec
    only_policy: str

    def initial_state(self, seeds: Sequence[int], explain: Mask | None = None) -> _Episode:
        """Return the state of the episode that the env has begun."""
        return _Episode(self.env.served, seeds[0], explain is not None and bool(explain[0]))

    def act(self, step: Step, state: _Episode) -> Decisions:
        """Return RLlib's decision for every agent that acts."""
        state.redraw_after(step.time)
        return _decisions(self.env.answer, step, state, self.spec, self.only_policy)


@dataclass(frozen=True)
class DetachedSamplerPolicy:
    """Shows each step to a sampler of its own, as for an opponent or an actor.

    Attributes:
        idle: The run's samplers that are in no episode. More are made as they are needed.
    """

    first: Served
    idle: list[Served]
    play: Mapping[str, Any]
    spec: EnvSpec
    only_policy: str

    def initial_state(self, seeds: Sequence[int], explain: Mask | None = None) -> _Episode:
        """Take a sampler, which is idle again when the returned state is no longer used."""
        served = self.idle.pop() if self.idle else self.first.another()
        episode = _Episode(served, seeds[0], explain is not None and bool(explain[0]))
        weakref.finalize(episode, self.idle.append, served)
        return episode

    def act(self, step: Step, state: _Episode) -> Decisions:
        """Return RLlib's decision for every agent that acts."""
        observed = {agent: each for agent, each in step.agents.items() if each.observed[0]}
        if not (observed or (state.has_begun and not self.spec.is_single_agent)):
            return {}
        result = [
            {agent: each.observation_in(0) for agent, each in observed.items()},
            {
                agent: float(each.reward[0])
                for agent, each in step.agents.items()
                if each.present[0]
            },
            {
                a: bool(each.left[0])
                for a, each in step.agents.items()
                if a in observed or each.left[0]
            },
            {agent: each.info(0) for agent, each in observed.items()},
        ]
        play, state.has_begun = None if state.has_begun else self.play, True
        taken = {agent: each[0] for agent, (lanes, each) in step.overridden.items() if lanes[0]}
        seed = int(state.seed)
        answer = state.served.ask("observe", step=result, seed=seed, play=play, taken=taken)
        state.redraw_after(step.time)
        return _decisions(answer, step, state, self.spec, self.only_policy)


def _decisions(
    answer: Mapping[str, Any], step: Step, episode: _Episode, spec: EnvSpec, only_policy: str
) -> Decisions:
    acting = [agent for agent, each in step.agents.items() if each.acts[0]]
    actions: Mapping[AgentId, Any] = answer["actions"]
    outputs = episode.served.ask("explain", with_values=True)["outputs"] if episode.explains else {}
    if not episode.served.description["env"]["is_multi_agent"]:
        actions = dict.fromkeys(acting if actions is not None else (), actions)
        outputs = dict(zip(acting, outputs.values(), strict=False))
    decisions = {}
    for agent in acting:
        if agent not in (actions or ()):
            raise UserError(f"RLlib's own sampler gave agent {agent!r} no action.")
        is_plain = isinstance(action := actions[agent], np.ndarray | np.generic | int | float)
        column = np.asarray(action)[None] if is_plain else objects([action])
        name = objects([answer["policies"].get(agent, only_policy)])
        decisions[agent] = AgentDecision(column, name)
        if agent in outputs:
            trained = episode.served.description["action_spaces"].get(name[0])
            space = spec.agent_spec(agent).action_space if trained is None else with_spaces(trained)
            _explain(decisions[agent], outputs[agent], space)
    return decisions


def _explain(decision: AgentDecision, outputs: Mapping[str, Any], space: Any) -> None:
    rows = {name: np.asarray(each, np.float32).reshape(1, -1) for name, each in outputs.items()}
    width = space.n if isinstance(space, Discrete) else None
    if "q_values" in rows and rows["q_values"].shape[1] == width:
        decision.q_values, decision.value = rows["q_values"], rows["q_values"].max(axis=1)
    elif "logits" in rows and rows["logits"].shape[1] == width:
        decision.probabilities = ActionDistribution(space).probabilities(rows["logits"])
    if "value" in rows:
        decision.value = rows["value"][:, 0]

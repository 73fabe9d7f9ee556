"""Show RLlib's observations to our policies, and compare what they choose."""

import copy
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tree
from scipy.special import softmax

from visualizer.adapters.env_apis import MultiAgentAdapter
from visualizer.adapters.vector_env import VectorEnv
from visualizer.core import AgentId, EnvSpec
from visualizer.episodes.data import action_text
from visualizer.options.playing import PlayOptions
from visualizer.policies.source import PolicySource
from visualizer.portable.randomness import IsolatedRandomState
from visualizer.rllib.comparison import Choice, Disagreement, Findings
from visualizer.rllib.comparison.judge import JudgedEpisode, JudgedStep
from visualizer.rllib.policy_set import PolicySet
from visualizer.rollout import run_episodes
from visualizer.spaces.batches import objects
from visualizer.system.tuning import one_thread

TOLERANCE = 1e-3
_MAPPING_DRAWS = 200
# Each episode is played with two seeds this far apart, to find the policies that act at random.
_SEED_SHIFT = 2**32 + 1
_NONE = Choice(None, None)


def seated_as(judged: Sequence[JudgedEpisode], policies: PolicySet) -> PolicySet:
    """Return our policies, mapped as RLlib mapped them in each episode.

    A mapping may be drawn at random. RLlib's draw is adopted only if our mapping can give it too.
    """
    drawn = {
        each.seed: {a: policy for step in each.steps for a, policy in step.policies.items()}
        for each in judged
    }
    # Otherwise the mapping is bytecode of another Python, which we cannot run.
    if policies.mapping.function or policies.mapping.rules:
        agents = list({agent: None for each in drawn.values() for agent in each})
        draws = (policies.policy_names(agents, seed) for seed in range(_MAPPING_DRAWS))
        possible = dict(zip(agents, map(set, zip(*draws, strict=True)), strict=True))
        drawn = {
            seed: {a: p for a, p in each.items() if p in possible[a] and len(possible[a]) > 1}
            for seed, each in drawn.items()
        }
    shifted = {seed + _SEED_SHIFT: each for seed, each in drawn.items()}
    return policies.with_mapping(by_seed=drawn | shifted)


@dataclass(frozen=True)
class PolicyComparison:
    """Our policies, and what the env declares."""

    source: PolicySource
    spec: EnvSpec

    def add_to(self, findings: Findings, judged: Sequence[JudgedEpisode]) -> None:
        """Count the actions that agree, and note the first that does not."""
        theirs = {
            (number, time, agent): _their_choice(step, agent)
            for number, each in enumerate(judged)
            for time, step in enumerate(each.steps[:-1])
            for agent in step.actions
        }
        ours, again = (dict(self._choices(judged, seed)) for seed in (0, 1))
        drawn = {str(each.policy) for key, each in ours.items() if each != again.get(key)}
        findings.random_policies = sorted(drawn)
        for key in sorted({**theirs, **ours}, key=lambda key: (*key[:2], str(key[2]))):
            pair = ours.get(key, _NONE), theirs.get(key, _NONE)
            if pair[0].policy == pair[1].policy and pair[0].policy in drawn:
                continue
            findings.actions += 1
            if _agree(*pair):
                findings.agreeing += 1
            elif findings.first_disagreement is None:
                findings.first_disagreement = Disagreement(key[0], key[1], str(key[2]), *pair)

    def _choices(
        self, judged: Sequence[JudgedEpisode], shift: int
    ) -> list[tuple[tuple[int, int, AgentId], Choice]]:
        numbers = list(range(len(judged)))
        with IsolatedRandomState(shift), one_thread():
            return [
                ((batch[lane], time, agent), choice)
                for batch in ([numbers] if self.source.allows_batches else [[k] for k in numbers])
                for lane, time, agent, choice in self._play([judged[k] for k in batch], shift)
            ]

    def _play(
        self, judged: Sequence[JudgedEpisode], shift: int
    ) -> Iterator[tuple[int, int, AgentId, Choice]]:
        playbacks = [MultiAgentAdapter(_Playback(each.steps)) for each in judged]
        env = VectorEnv(iter(playbacks).__next__, playbacks[0], ends_with_last_agent=False)
        policy = self.source.policy(self.spec, PlayOptions(deterministic=True))
        seeds = [each.seed + shift * _SEED_SHIFT for each in judged]
        for transition in run_episodes(env, policy, seeds, None, np.ones(len(seeds), bool)):
            for agent, decision in transition.decisions.items():
                given = decision.probabilities
                for lane in transition.before.agents[agent].acts.nonzero()[0].tolist():
                    is_given = given is not None and not np.isnan(given[lane]).all()
                    probabilities = given[lane].tolist() if given is not None and is_given else None
                    choice = Choice(
                        decision.policy[lane], _text(decision.action[lane]), probabilities
                    )
                    yield lane, transition.before.time, agent, choice


class _Playback:
    """An env that gives recorded results, whatever the actions."""

    def __init__(self, steps: Sequence[JudgedStep]) -> None:
        self._steps = list(reversed(steps))

    def reset(self, seed: int) -> Any:
        step = self._steps.pop()
        return copy.deepcopy((step.observations, step.infos))

    def step(self, actions: Any) -> Any:
        step = self._steps.pop()
        left = {**step.left, "__all__": not self._steps}
        return copy.deepcopy((step.observations, step.rewards, left, step.infos))


def _their_choice(step: JudgedStep, agent: AgentId) -> Choice:
    action, logits = step.actions[agent], step.logits.get(agent)
    has_logits = logits is not None and not tree.is_nested(action) and np.ndim(action) == 0
    probabilities = softmax(logits).tolist() if has_logits else None
    return Choice(step.policies[agent], _text(action), probabilities)


def _text(action: Any) -> str:
    return str(action_text(objects([action]))[0])


def _agree(ours: Choice, theirs: Choice) -> bool:
    if ours.policy != theirs.policy or ours.action is None or theirs.action is None:
        return False
    pairs = [tuple(tree.flatten(json.loads(each)) for each in (ours.action, theirs.action))]
    if ours.probabilities and theirs.probabilities:
        pairs.append(([p for p in ours.probabilities if not np.isnan(p)], theirs.probabilities))
    return all(len(a) == len(b) and np.allclose(a, b, rtol=0, atol=TOLERANCE) for a, b in pairs)

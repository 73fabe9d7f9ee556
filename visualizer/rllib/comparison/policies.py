"""Show RLlib's observations to our policies, and compare what they choose."""

import copy
import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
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
from visualizer.portable.state.fresh import going_on, start_anew
from visualizer.rllib.comparison import Choice, Disagreement, Findings
from visualizer.rllib.comparison.judge import JudgedEpisode, JudgedStep
from visualizer.rllib.policy_set import PolicySet
from visualizer.rollout import run_episodes
from visualizer.spaces.batches import objects
from visualizer.system.tuning import one_thread

TOLERANCE = 1e-3
_MAPPING_DRAWS = 200
# Each episode is played with several seeds this far apart, to see how our policies draw.
_SEED_SHIFT, _DRAWS = 2**32 + 1, 4
_UNLIKELY = 1e-5  # Two distributions differ if the p-value of their draws is below this.
_NONE = Choice(None, None)
_Key = tuple[int, int, AgentId]  # the episode, the step and the agent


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
    shifts = range(0, _DRAWS * _SEED_SHIFT, _SEED_SHIFT)
    return policies.with_mapping(by_seed={s + k: each for s, each in drawn.items() for k in shifts})


@dataclass(frozen=True)
class PolicyComparison:
    """Our policies, what the env declares, and how actions are chosen."""

    source: PolicySource
    spec: EnvSpec
    mode: PlayOptions

    def add_to(self, findings: Findings, judged: Sequence[JudgedEpisode]) -> None:
        """Count the actions that agree, and note the first that does not.

        Of a policy that acts at random, the distributions of the two sides are compared.
        """
        theirs = {
            (number, time, agent): _their_choice(step, agent)
            for number, each in enumerate(judged)
            for time, step in enumerate(each.steps[:-1])
            for agent in step.actions
        }
        draws = [self._choices(judged, shift) for shift in (0, 1)]
        ours, is_sampled = draws[0], self.source.mode(self.mode) != "deterministic"
        drawn = {str(e.policy) for key, e in ours.items() if is_sampled or e != draws[1].get(key)}
        draws += [self._choices(judged, shift) for shift in range(2, _DRAWS) if drawn]
        findings.random_policies = sorted(drawn)
        keys = sorted({**theirs, **ours}, key=lambda key: (*key[:2], str(key[2])))
        by_policy: dict[str | None, list[_Key]] = defaultdict(list)
        for key in keys:
            pair = ours.get(key, _NONE), theirs.get(key, _NONE)
            if pair[0].policy == pair[1].policy and pair[0].policy in drawn:
                by_policy[pair[0].policy].append(key)
                is_fixed = pair[0].probabilities == draws[1].get(key, _NONE).probabilities
                if not is_fixed or _agree(pair[0]._replace(action=pair[1].action), pair[1]):
                    continue
            _count(findings, key, *pair, agrees=pair[0].policy not in drawn and _agree(*pair))
        for first, *_ in filter(partial(_drawn_otherwise, theirs, draws), by_policy.values()):
            _count(findings, first, ours[first], theirs[first], agrees=False)

    def _choices(self, judged: Sequence[JudgedEpisode], shift: int) -> dict[_Key, Choice]:
        """Show our policies the episodes in order, as a plain loop would."""
        start_anew()
        with IsolatedRandomState(shift), one_thread(), going_on():
            return {
                (number, time, agent): choice
                for number, each in enumerate(judged)
                for time, agent, choice in self._play(each, each.seed + shift * _SEED_SHIFT)
            }

    def _play(self, judged: JudgedEpisode, seed: int) -> Iterator[tuple[int, AgentId, Choice]]:
        playback = MultiAgentAdapter(_Playback(judged.steps))
        env = VectorEnv(lambda: playback, playback, ends_with_last_agent=False)
        policy = self.source.policy(self.spec, self.mode)
        for transition in run_episodes(env, policy, [seed], None, np.ones(1, bool)):
            time = transition.before.time
            for agent, decision in transition.decisions.items():
                if transition.before.agents[agent].acts[0]:
                    given = decision.probabilities
                    shown = None if given is None or np.isnan(given).all() else given[0].tolist()
                    yield time, agent, Choice(decision.policy[0], _text(decision.action[0]), shown)
            if not (transition.is_reset or self.mode.deterministic):
                # A policy that is shown its previous action must be shown the one that RLlib drew.
                taken = judged.steps[time].actions.items()
                transition.after.overridden = {
                    a: (np.ones(1, bool), objects([v])) for a, v in taken
                }


def _count(findings: Findings, key: _Key, ours: Choice, theirs: Choice, *, agrees: bool) -> None:
    findings.actions, findings.agreeing = findings.actions + 1, findings.agreeing + agrees
    if not agrees and findings.first_disagreement is None:
        findings.first_disagreement = Disagreement(key[0], key[1], str(key[2]), ours, theirs)


def _drawn_otherwise(
    theirs: Mapping[_Key, Choice], draws: Sequence[Mapping[_Key, Choice]], keys: Sequence[_Key]
) -> bool:
    """Tell whether RLlib's actions come from another distribution than ours.

    If they came from the same, the rank of each among our draws for that step would be uniform.
    """
    ranks, generator = defaultdict(list), np.random.default_rng(0)
    for key in keys:
        sides = (each.get(key, _NONE).action for each in [theirs, *draws])
        first, *others = (tree.flatten(json.loads(each)) for each in sides if each)
        for place, value in enumerate(first):
            gaps = (
                np.array([each[place] for each in others if len(each) == len(first)], float) - value
            )
            below, ties = (gaps < -TOLERANCE).sum(), (abs(gaps) <= TOLERANCE).sum()
            ranks[place].append((below + generator.random() * (ties + 1)) / (len(gaps) + 1))
    return any(_chance_if_uniform(each) < _UNLIKELY / len(ranks) for each in ranks.values())


def _chance_if_uniform(values: Sequence[float]) -> float:
    """Return the p-value of the Kolmogorov-Smirnov test, which is exact where it is small."""
    from scipy.special import smirnov  # scipy.stats would take half a second more to import.

    count = len(values)
    above = np.arange(1, count + 1) / count - np.sort(values)
    return 2 * float(smirnov(count, max(above.max(), 1 / count - above.min())))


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

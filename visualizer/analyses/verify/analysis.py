"""Compare our actions with those of RLlib's own sampler, on the observations that it played."""

import copy
import glob
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import ray
import tree
from scipy.special import softmax

from visualizer.adapters.env_apis import MultiAgentAdapter, SingleAgentAdapter
from visualizer.adapters.vector_env import VectorEnv
from visualizer.analyses.verify.options import VerifyOptions
from visualizer.analyses.verify.result import Choice, Disagreement, Verification
from visualizer.core import SINGLE_AGENT, AgentId, EnvSpec
from visualizer.episodes.data import action_text
from visualizer.errors import UserError
from visualizer.execution.executor import one_torch_thread
from visualizer.loading.run import LoadedRun
from visualizer.options.playing import PlayOptions
from visualizer.rllib.checkpoints.facts import custom_models
from visualizer.rllib.policy_set import PolicySet
from visualizer.rllib.restore import load_policies
from visualizer.rllib.sampler.driver import EpisodeOver
from visualizer.rllib.sampler.full_algorithm import cannot_restore, restorable
from visualizer.rllib.sampler.hosted.policies import HostedPolicies
from visualizer.rllib.sampler.installed import SampledEpisode, sample_episode
from visualizer.rollout import run_episodes
from visualizer.spaces.batches import objects
from visualizer.system.randomness import IsolatedRandomState
from visualizer.user_code.imports import UserCode

TOLERANCE = 1e-3
_MAPPING_DRAWS = 200
Choices = dict[tuple[int, AgentId], Choice]  # by step and agent


def verify(run: LoadedRun, options: VerifyOptions) -> Verification:
    """Let RLlib play episodes, decide each of their steps with our own policies, and compare."""
    hosted = run.policies if isinstance(run.policies, HostedPolicies) else None
    policies = _loaded_here(hosted) if hosted else restorable(run.policies)
    result = Verification(hosted.ray_version if hosted else ray.__version__)
    for number in range(options.episodes):
        seed = options.seed + number
        if hosted:
            episode = _hosted_episode(hosted, seed, options.horizon)
        else:
            try:
                episode = sample_episode(policies, run.env, seed, options.horizon)
            except Exception as error:
                raise cannot_restore(policies.checkpoint, error) from error
        theirs, env = _rllibs_choices(episode), run.env.open()
        seated = _seated_as(theirs, policies)
        ours, again = (_our_choices(seated, env, episode, each) for each in (seed, seed + 1))
        drawn = {str(each.policy) for key, each in ours.items() if each != again.get(key)}
        result.random_policies = sorted(drawn | set(result.random_policies))
        for key in sorted({**theirs, **ours}, key=lambda key: (key[0], str(key[1]))):
            pair = ours.get(key, Choice(None, None)), theirs.get(key, Choice(None, None))
            if pair[0].policy == pair[1].policy and pair[0].policy in drawn:
                continue
            result.actions += 1
            if _agree(*pair):
                result.agreeing += 1
            elif result.first_disagreement is None:
                result.first_disagreement = Disagreement(number, key[0], str(key[1]), *pair)
    if not result.actions:
        raise UserError("No action could be compared: every agent acts at random, or none acts.")
    return result


def _loaded_here(hosted: HostedPolicies) -> PolicySet:
    """Load the policies in this process.

    The user's code may need their own Python, so it is imported only if the run has a custom model.
    """
    checkpoint, options = hosted.checkpoint, hosted.options
    code = UserCode(options.imports if custom_models(checkpoint) else (), options.import_args)
    return load_policies(checkpoint, options, code.modules)


def _hosted_episode(hosted: HostedPolicies, seed: int, horizon: int) -> SampledEpisode:
    env, names = hosted.env, list(hosted.mapping.policies)
    env.episode = {"horizon": None, "greedy": names}
    episode, result = SampledEpisode(is_single_agent=not env.is_multi_agent), env.reset(seed=seed)
    with suppress(EpisodeOver):
        while True:
            for agent in () if env.proposed is None else env.proposed_by_agent():
                episode.note(agent, env.policies.get(agent, names[0]), None)
            result = env.step(episode.add(result, env.proposed, horizon))
    return episode


def _rllibs_choices(episode: SampledEpisode) -> Choices:
    choices = {}
    for step, actions in enumerate(episode.actions):
        for agent, action in (
            {SINGLE_AGENT: actions} if episode.is_single_agent else actions
        ).items():
            policy, logits = episode.outputs.get((step, agent), (None, None))
            has_logits = logits is not None and not tree.is_nested(action) and np.ndim(action) == 0
            probabilities = softmax(logits).tolist() if has_logits else None
            choices[step, agent] = Choice(policy, _text(action), probabilities)
    return choices


def _seated_as(theirs: Choices, policies: PolicySet) -> PolicySet:
    """Return our policies, mapped as RLlib mapped them in this episode.

    A mapping may be drawn at random. RLlib's draw is adopted only if our mapping can give it too.
    """
    drawn = {agent: choice.policy for (_, agent), choice in theirs.items()}
    agents = list(drawn)
    # The mapping is bytecode of another Python, which we cannot run.
    if not (policies.mapping.function or policies.mapping.rules):
        return policies.with_mapping(rules={glob.escape(str(a)): p for a, p in drawn.items()})
    possible = zip(
        *(policies.policy_names(agents, seed) for seed in range(_MAPPING_DRAWS)), strict=True
    )
    rules = {
        glob.escape(str(agent)): drawn[agent] if drawn[agent] in names else names[0]
        for agent, names in zip(agents, possible, strict=True)
        if len(set(names)) > 1
    }
    return policies.with_mapping(rules={**policies.mapping.rules, **rules})


def _our_choices(policies: PolicySet, spec: EnvSpec, episode: SampledEpisode, seed: int) -> Choices:
    adapter = SingleAgentAdapter if episode.is_single_agent else MultiAgentAdapter
    playback = adapter(_Playback(episode.results))
    env = VectorEnv(
        lambda: playback, playback, ends_with_last_agent=policies.checkpoint.is_new_stack
    )
    policy, choices = policies.policy(spec, PlayOptions(deterministic=True)), {}
    with IsolatedRandomState(seed), one_torch_thread():
        for transition in run_episodes(env, policy, [seed], len(episode.actions), np.ones(1, bool)):
            for agent, decision in transition.decisions.items():
                given = decision.probabilities
                choices[transition.before.time, agent] = Choice(
                    decision.policy[0],
                    _text(decision.action[0]),
                    None if given is None else given[0].tolist(),
                )
    return choices


class _Playback:
    """An env that gives recorded results, whatever the actions."""

    def __init__(self, results: Sequence[Any]) -> None:
        self._results: Iterator[Any] = map(copy.deepcopy, results)

    def reset(self, seed: int) -> Any:
        return next(self._results)

    def step(self, actions: Any) -> Any:
        return next(self._results)


def _text(action: Any) -> str:
    return str(action_text(objects([action]))[0])


def _agree(ours: Choice, theirs: Choice) -> bool:
    if ours.policy != theirs.policy or ours.action is None or theirs.action is None:
        return False
    pairs = [tuple(tree.flatten(json.loads(each)) for each in (ours.action, theirs.action))]
    if ours.probabilities and theirs.probabilities:
        pairs.append((ours.probabilities, theirs.probabilities))
    return all(len(a) == len(b) and np.allclose(a, b, rtol=0, atol=TOLERANCE) for a, b in pairs)

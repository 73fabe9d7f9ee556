"""Have RLlib's own sampler play the episodes that ours are compared with."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from visualizer.core import SINGLE_AGENT, AgentId, Groups
from visualizer.rllib.comparison import Sample
from visualizer.rllib.envs.action_order import by_policy
from visualizer.rllib.hosted.policies import HostedPolicies


class JudgedStep(NamedTuple):
    """A result of RLlib's env, and what RLlib did with it. Each dict is by agent."""

    observations: dict[AgentId, Any]
    rewards: dict[AgentId, Any]
    left: dict[AgentId, bool]
    infos: dict[AgentId, Any]
    actions: dict[AgentId, Any]  # in the order in which the env got them
    policies: dict[AgentId, str]
    logits: dict[AgentId, Any]
    is_end: bool


@dataclass(frozen=True)
class JudgedEpisode:
    """One episode of RLlib's. Its last step is the end, or the step at which it was cut."""

    seed: int
    steps: list[JudgedStep]

    def by_members(self, groups: Groups) -> "JudgedEpisode":
        """Return the episode with each group's members in its place."""
        return JudgedEpisode(self.seed, [_by_members(each, groups) for each in self.steps])


def judged_episodes(judge: HostedPolicies, sample: Sample) -> list[JudgedEpisode]:
    """Have a run in a host play episodes in one copy of the env, as RLlib does."""
    env, played = judge.env_factory().env, list[JudgedEpisode]()
    env.play = judge.how_to_play(sample.mode)
    env.is_new, env.keeps_copy, env.horizon = True, True, None
    for seed in sample.seeds:
        if sum(len(each.steps) for each in played) < sample.enough:
            played.append(JudgedEpisode(seed, list(_play(judge, seed, sample.steps))))
    return played


def _play(judge: HostedPolicies, seed: int, steps: int) -> Iterator[JudgedStep]:
    env = judge.env_factory().env
    env.reset(seed=seed)
    for time in range(steps + 1):
        yield (step := _latest_step(judge))
        if step.is_end or time == steps:
            return
        env.step_in_order(step.actions if env.is_multi_agent else step.actions[SINGLE_AGENT])


def _latest_step(judge: HostedPolicies) -> JudgedStep:
    env = judge.env_factory().env
    (observations, *middle, infos), actions = env.answer["result"], env.answer["actions"]
    is_end = actions is None
    outputs = {} if is_end else env.served.ask("explain", with_values=False)["outputs"]
    if not env.is_multi_agent:
        observations, infos = {SINGLE_AGENT: observations}, {SINGLE_AGENT: infos}
        middle, actions = [{SINGLE_AGENT: each} for each in middle], {SINGLE_AGENT: actions}
        outputs = dict(zip(actions, outputs.values(), strict=False))
    actions = {} if is_end else actions
    rewards, *flags = middle or [{}]
    policies = {a: env.answer["policies"].get(a, judge.mapping.policies[0]) for a in actions}
    if judge.checkpoint.is_new_stack and not all(isinstance(a, Integral) for a in actions):
        # RLlib's order is that of a set, and so differs by process. Ours is one that it can have.
        in_env = [agent for agent in {**observations, **actions} if agent in actions]
        actions = {a: actions[a] for a in by_policy(in_env, policies, is_new_stack=True)}
    return JudgedStep(
        observations,
        {agent: reward for agent, reward in rewards.items() if agent != "__all__"},
        {a: True for flag in flags for a, is_set in flag.items() if is_set and a != "__all__"},
        infos if isinstance(infos, dict) else {},
        actions,
        policies,
        {agent: each.get("logits") for agent, each in outputs.items()},
        is_end,
    )


def _by_members(step: JudgedStep, groups: Groups) -> JudgedStep:
    def split(values: Mapping[AgentId, Any]) -> dict[AgentId, Any]:
        parts = (
            zip(groups[k], v, strict=True) if k in groups else [(k, v)] for k, v in values.items()
        )
        return {agent: value for each in parts for agent, value in each}

    def share(values: Mapping[AgentId, Any]) -> dict[AgentId, Any]:
        return {agent: value for key, value in values.items() for agent in groups.get(key, [key])}

    rewards = {  # RLlib sees only a group's sum.
        agent: np.asarray(reward).item() / len(groups.get(key, [key]))
        for key, reward in step.rewards.items()
        for agent in groups.get(key, [key])
    }
    return JudgedStep(
        split(step.observations),
        rewards,
        share(step.left),
        {agent: info for agent, info in step.infos.items() if agent not in groups},
        split(step.actions),
        share(step.policies),
        {agent: logits for agent, logits in step.logits.items() if agent not in groups},
        step.is_end,
    )

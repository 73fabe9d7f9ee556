"""A policy's previous action is the one that the env was given, whoever chose it."""

from contextlib import closing, nullcontext

import numpy as np
import pytest

import visualizer
from visualizer.core import AgentDecision, DeclaredEnv, Step
from visualizer.options.playing import PlayOptions
from visualizer.policies.episode_view import lone_step
from visualizer.policies.fitted import GroupedPolicy
from visualizer.rllib.hosted.in_process import in_process_host
from visualizer.rllib.hosted.policies import HostedPolicies
from visualizer.spaces.batches import objects


def proposals(source, factory, *, tells=True):
    """Give the env other actions than the policies choose, and return what they chose."""
    with closing(factory.open()) as env:
        policy, chosen = source.policy(env, PlayOptions(deterministic=True)), []
        step = env.reset([0])
        state = policy.initial_state([0])
        for time in range(12):
            decisions = policy.act(step, state)
            chosen.append({agent: int(each.action[0]) for agent, each in decisions.items()})
            taken = {agent: np.array([time % 3]) for agent in decisions}
            step = env.step(taken)
            step.overridden = {a: (np.ones(1, bool), each) for a, each in taken.items() if tells}
    return chosen


@pytest.mark.parametrize("name", ["ppo_lstm_prev_action_reward", "old_stack_lstm_prev"])
def test_under_rllibs_own_sampler(shared, name):
    case = shared / "checkpoints" / name
    run = visualizer.load(case / "result", imports=case / "case_env.py")._loaded
    expected = proposals(run.policies, run.env)
    assert expected != proposals(run.policies, run.env, tells=False)
    with in_process_host(nullcontext) as host:
        hosted = HostedPolicies(run.policies.checkpoint, run.options, host, run.env.creator)
        assert proposals(hosted, hosted.env_factory()) == expected
        assert proposals(hosted.as_guest(), run.env) == expected


def test_in_a_group():
    class Team:
        def initial_state(self, *_):
            return []

        def act(self, step, told):
            told.append(
                {a: (list(lanes), list(each)) for a, (lanes, each) in step.overridden.items()}
            )
            return {"team": AgentDecision(objects([(1, 2)]), objects(["team"]))}

    policy = GroupedPolicy(Team(), {"team": ["a", "b"]}, DeclaredEnv())
    state = policy.initial_state([0])
    agents = {agent: lone_step(0, agent, 0, 0).agents[agent] for agent in "ab"}
    policy.act(Step(0, agents, np.zeros(1, bool)), state)
    policy.act(Step(1, agents, np.zeros(1, bool), {"b": (np.ones(1, bool), np.array([7]))}), state)
    assert state[0] == [{}, {"team": ([True], [(1, 7)])}]

import numpy as np

import visualizer
from visualizer.options.playing import PlayOptions
from visualizer.policies.lineup import Lineup, Seat, policy_for
from visualizer.policies.stand_ins import StandIn
from visualizer.rollout import run_episodes


def play(run, lineups):
    """Each agent's [steps, lanes] actions, and the last decisions. All lanes have one seed."""
    env = run.env.open(20)
    policy = policy_for(lineups, env, PlayOptions())
    _, *steps = run_episodes(env, policy, [5] * len(lineups), 20, np.ones(len(lineups), bool))
    actions = {a: np.array([step.decisions[a].action for step in steps]) for a in env.agents}
    return actions, steps[-1].decisions


def test_each_agent_and_lane_is_played_from_its_own_source():
    late, twin, early = (visualizer.load("demo", number)._loaded for number in (14, 14, 0))
    everyone, idle = Lineup(late.policies), StandIn()
    lineups = [
        everyone,
        Lineup(late.policies, (Seat("agent-[12]", twin.policies),)),
        Lineup(late.policies, (Seat("*", early.policies),)),
        Lineup(late.policies, (Seat("*", early.policies),)).without(["agent-1"], idle),
    ]
    mixed, last = play(late, lineups)
    for lane, source in ((0, late), (1, late), (2, early)):
        alone = play(late, [Lineup(source.policies)])[0]
        assert all((mixed[agent][:, lane] == alone[agent][:, 0]).all() for agent in alone)
    assert (mixed["agent-0"][:, 0] != mixed["agent-0"][:, 2]).any()
    assert set(mixed["agent-1"][:, 3]) == {4}
    assert last["agent-1"].policy.tolist() == ["shared", "shared", "shared", "idle"]
    assert np.isnan(last["agent-1"].value).tolist() == [False, False, False, True]

"""QMIX, and other runs on agent groups, with the members as agents."""

import json

import numpy as np
import pytest
from support import FIXTURES, GREEDY, MIXER, assert_same_actions, decode, rows, tables

import visualizer

AGENTS = [f"agent-{number}" for number in range(5)]
MASKED = FIXTURES / "runs/ray_2.2.0_torch_qmix"


@pytest.fixture
def published(shared):
    return shared / "harvest_paper/qmix_result"


def test_the_published_run_takes_the_actions_of_ray_1_3(published, command):
    command(published, "--horizon", 200, "--log-actions", "--save-video", "--save-dir", "out")
    played = rows("out/actions.csv")
    assert [row["agent"] for row in played[:5]] == AGENTS
    expected = json.loads((FIXTURES / "qmix_actions.json").read_text())
    assert "".join(row["action"] for row in played) == "".join(expected)
    assert len(decode("out/episode_000.mp4")) == 201


def test_each_member_has_its_own_return_and_q_values(published):
    result = visualizer.load(published).rollout(horizon=60, record=True, save_dir="out")
    table = visualizer.open("out").episodes[0].table.dropna(subset="action")
    q_values = table.filter(regex=r"^q_\d").to_numpy()
    assert q_values.shape == (300, 8)
    assert q_values.argmax(axis=1).tolist() == table["action"].tolist()
    np.testing.assert_allclose(q_values.max(axis=1), table["value"])
    returns = result.returns.set_index("agent")["return"]
    assert returns.to_dict() == table.groupby("agent")["reward"].sum().to_dict()
    assert returns.nunique() > 1


def test_a_member_can_be_left_out(published, command):
    command(published, "--without", "agent-2", "--horizon", 20, *GREEDY)
    actions = {agent: set() for agent in AGENTS}
    for row in rows("out/actions.csv"):
        actions[row["agent"]].add(row["action"])
    assert [agent for agent, taken in actions.items() if taken == {"4"}] == ["agent-2"]


def test_shapley_values_are_the_members(published):
    run = visualizer.load(published)
    values = run.shapley(episodes=2, horizon=30).values
    assert values.iloc[:, 0].tolist() == AGENTS
    together = run.rollout(2, horizon=30).metrics["collective_return"].mean()
    assert values["value"].sum() == pytest.approx(together)
    assert together != 0


def test_another_algorithms_group_is_one_agent_unless_members_are_asked_for(command):
    run = [FIXTURES / "ray_2.2.0_torch_grouped", *MIXER, "--deterministic", "--log-actions"]
    command(*run, "--save-dir", "whole")
    command(*run, "--members", "--save-dir", "apart")
    (team,), members = rows("whole/returns.csv"), rows("apart/returns.csv")
    assert [row["agent"] for row in [team, *members]] == ["team", "agent_0", "agent_1"]
    assert sum(float(row["return"]) for row in members) == float(team["return"])
    assert_same_actions("apart", json.loads((run[0] / "actions.json").read_text()))
    joint = [part for row in rows("whole/actions.csv") for part in json.loads(row["action"])]
    assert joint == [json.loads(row["action"]) for row in rows("apart/actions.csv")]


def test_members_are_refused_where_there_are_no_groups(command):
    command.refuses("demo", "--members", saying="--members")


@pytest.mark.slow
def test_workers_play_members_alike(command):
    arguments = [MASKED, *MIXER, "--episodes", 4, "--batch-size", 2, "--log-actions"]
    command(*arguments, "--workers", 1, "--save-dir", "ray")
    command(*arguments, "--save-dir", "alone")
    assert tables("ray") == tables("alone")

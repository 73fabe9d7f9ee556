"""Other policies that take over in mid-episode, and noise on observations."""

import numpy as np
import pytest
import toy_envs
from gymnasium.spaces import Box, Dict
from support import SHARED, rows, toy

import visualizer


def actions(result, column="action"):
    return result.episodes[-1].table.pivot(index="step", columns="agent", values=column)


def test_a_partner_drops_out_and_the_tables_say_when(command):
    playing = ["demo", "--episodes", 2, "--horizon", 20, "--log-actions", "--record"]
    command(*playing, "--save-dir", "plain")
    printed = command(*playing, "--without", "agent-1", "--from-step", 8, "--save-dir", "out")
    assert "without agent-1 from step 8" in printed
    plain, changed = (actions(visualizer.open(each)) for each in ("plain", "out"))
    assert changed[:8].equals(plain[:8])
    assert changed["agent-1"][8:].nunique() == 1 < plain["agent-1"][8:].nunique()
    expected = ["shared"] * 8 + ["idle"] * 12
    assert actions(visualizer.open("out"), "policy")["agent-1"].tolist() == expected
    assert [row["policy"] for row in rows("out/actions.csv")[1::5]] == expected * 2


@pytest.fixture
def recurrent(shared):
    case = SHARED / "checkpoints/ppo_lstm_prev_action_reward"
    return case / "result", {"imports": case / "case_env.py"}


def test_a_recurrent_policy_that_takes_over_from_its_twin_changes_nothing(recurrent):
    path, loading = recurrent
    plain = visualizer.load(path, **loading).rollout(2)
    taken = visualizer.load(path, policy_map={"*": str(path)}, **loading).rollout(2, from_step=5)
    assert actions(taken, "value").equals(actions(plain, "value"))
    assert actions(taken, "policy").iloc[:, 0].nunique() == 2


def test_a_recurrent_policy_that_takes_over_knows_the_actions_that_were_really_taken(recurrent):
    path, loading = recurrent
    run = visualizer.load(path, **loading)
    sampled = run.rollout(record=True)
    script = actions(sampled)

    class Copy:
        def __init__(self):
            self.steps = iter(script.index)

        def __call__(self, observation, agent):
            return script[agent][next(self.steps)]

    # A greedy policy would have acted otherwise, so only the true actions give the same memory.
    env = {"env": run._loaded.env.creator, "env_config": run._loaded.env.config}
    guest = visualizer.load(Copy, policy_map={"*": run}, **env)
    taken = guest.rollout(from_step=6, deterministic=True)
    assert not actions(run.rollout(deterministic=True))[:6].equals(script[:6])
    values = [actions(each, "value").loc[6].to_numpy(float) for each in (taken, sampled)]
    np.testing.assert_allclose(*values, rtol=1e-5)


def test_a_policy_of_the_same_checkpoint_takes_over(paper):
    swap = {"agent-0": "agent-3"}
    plain = visualizer.load(paper).rollout(horizon=12)
    taken = visualizer.load(paper, policy_map=swap).rollout(horizon=12, from_step=6)
    assert actions(taken)[:6].equals(actions(plain)[:6])
    assert actions(taken, "policy")["agent-0"].tolist() == ["agent-0"] * 6 + ["agent-3"] * 6


def test_shapley_values_count_only_the_steps_from_then_on():
    run = visualizer.load(lambda observation: 1, env=toy_envs.Counter)
    assert run.shapley(2, from_step=3).values["value"].tolist() == pytest.approx([2, 4, 6])


class Masked(toy_envs.Counter):
    observation_space = Dict(seen=Box(-9, 9, (40,)), action_mask=Box(0, 1, (4,)))

    def observe(self):
        parts = {"seen": np.zeros(40, np.float32), "action_mask": np.ones(4, np.float32)}
        return dict.fromkeys(self.possible_agents, parts)


def test_noise_has_its_size_spares_masks_and_belongs_to_the_episode():
    run = visualizer.load(env=Masked, env_config={"length": 30})

    def seen(episodes, seed, level):
        return run.rollout(episodes, seed, observation_noise=level).episodes[-1].table

    table = seen(3, 0, 0.5)
    noise = table.filter(like="seen").to_numpy()
    assert (noise.mean(), noise.std()) == pytest.approx((0, 0.5), abs=0.02)
    assert (table.filter(like="mask") == 1).all(axis=None)
    np.testing.assert_allclose(seen(1, 2, 1).filter(like="seen"), 2 * noise, rtol=1e-5)
    assert not np.allclose(seen(1, 3, 0.5).filter(like="seen"), noise)


def test_episodes_that_end_before_the_step_get_a_warning(command):
    assert "nothing takes over" in command(*toy("Counter"), "--without", "a", "--from-step", 9)


@pytest.mark.parametrize(
    ("arguments", "saying"),
    [
        ([*toy("Counter"), "--from-step", 2], "Add --without or --policy-map"),
        (["demo", "--without", "agent-0", "--from-step", 5, "--horizon", 5], "would never come"),
        (["demo", "--observation-noise", 0.1], "added to float observations"),
        ([*toy("Counter"), "--observation-noise", "0,1"], "only `evaluate` compares"),
        ([*toy("Counter"), "--observation-noise=-1"], "at least 0"),
        ([*toy("Counter"), "--observation-noise", "some"], "not a number"),
    ],
)
def test_refusals(command, arguments, saying):
    command.refuses(*arguments, saying=saying)

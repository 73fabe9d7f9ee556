"""Random play keeps to the actions that the env allows."""

import numpy as np
import pytest
import toy_envs
from gymnasium.spaces import MultiDiscrete
from pettingzoo.classic import tictactoe_v3

import visualizer


def test_no_game_of_tictactoe_is_forfeited():
    run = visualizer.load(env=lambda config: tictactoe_v3.env())
    for absent in ([], ["player_1"]):
        result = run.rollout(
            60, without=absent, missing_agents_behaviour="random", save_dir="out", overwrite=True
        )
        assert result.metrics["steps"].min() >= 5
        assert set(result.metrics["collective_return"]) == {0}  # A forfeit costs one player only.


def masked(mask, space=None, harmless=None):
    class Masked(toy_envs.Counter):
        action_space, harmless_actions = space or toy_envs.Counter.action_space, harmless

        def reset(self, **keywords):
            return super().reset(**keywords)[0], self.infos()

        def step(self, actions):
            return *super().step(dict.fromkeys(actions, 0))[:4], self.infos()

        def infos(self):
            return {agent: {"action_mask": mask} for agent in self.possible_agents}

    return visualizer.load(env=Masked, env_config={"length": 600})


def actions_of(run, **keywords):
    return run.rollout(**keywords).episodes[0].table.query("agent == 'a'")["action"].tolist()


def test_a_mask_in_the_info_leaves_a_uniform_choice():
    shares = np.bincount(actions_of(masked(np.int8([0, 1, 0, 1])))) / 600
    np.testing.assert_allclose(shares, [0, 0.5, 0, 0.5], atol=0.06)
    assert shares[0] == shares[2] == 0


@pytest.mark.parametrize(("harmless", "taken"), [([0, 1], {1}), ([0], {1, 3})])
def test_a_stand_in_is_harmless_where_the_mask_allows(harmless, taken):
    run = masked([0, 1, 0, 1], harmless=harmless)
    assert set(actions_of(run, without="a", missing_agents_behaviour="random")) == taken


def test_each_part_of_a_multi_discrete_action_has_its_mask():
    run = masked((np.int8([1, 0]), np.int8([0, 1, 1])), MultiDiscrete([2, 3]))
    assert set(map(tuple, actions_of(run))) == {(0, 1), (0, 2)}


def test_a_mask_that_does_not_fit_is_refused():
    with pytest.raises(visualizer.UserError, match="action_mask of agent 'a' has 3 values"):
        masked([1, 1, 0]).rollout()

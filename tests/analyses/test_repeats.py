"""Episodes that are all the same count as one, and intervals say no more than is known."""

import shutil

import numpy as np
import pytest
import toy_envs
from support import FIXTURES, MIXER, run_file

import visualizer


class Varying(toy_envs.Counter):
    """Its episodes differ only in `config["what"]`, and only by their seed's remainder of 3."""

    def reset(self, *, seed=None, options=None):
        self.luck = seed % 3
        return super().reset(seed=seed)

    def step(self, actions):
        observations, rewards, *rest = super().step(dict.fromkeys(actions, 0))
        luck = {self.config.get("what"): self.luck}
        observations = {a: np.float32([luck.get("observation", 0)]) for a in observations}
        return observations, dict.fromkeys(rewards, 1.0 + luck.get("reward", 0)), *rest


def always_0(observation):
    return 0


def by_chance(observation, rng):
    return rng.integers(2)


@pytest.mark.parametrize("batch_size", [1, 4])
@pytest.mark.parametrize(
    ("what", "player", "repeats"),
    [
        (None, always_0, 8),
        ("observation", always_0, 6),
        ("reward", always_0, 6),
        (None, by_chance, 0),
    ],
)
def test_an_observation_an_action_or_a_reward_sets_episodes_apart(
    what, player, repeats, batch_size
):
    run = visualizer.load(player, env=Varying, env_config={"what": what})
    result = run.rollout(9, batch_size=batch_size)
    assert result.info["repeated_episodes"] == repeats
    assert ("repeat an earlier one" in repr(result)) == (repeats == 8)
    assert ("An interval is left empty" in repr(result)) or what == "reward"


def test_a_deterministic_match_has_no_interval_without_width(shared, command):
    shutil.copytree(shared / "projects/tic_tac_toe", ".", dirs_exist_ok=True)
    play = ["crossplay", "run@all", "--import", "train.py", "--deterministic", "--save-dir", "out"]
    assert "count that as one observation" in " ".join(command(*play, "--episodes", 20).split())
    result = visualizer.open("out")
    assert (result.ratings["ci_high"] - result.ratings["ci_low"]).min() > 200
    assert (result.table["ci_high"] - result.table["ci_low"]).min() > 1
    assert run_file("out")["opposed"]


def test_ratings_of_agents_that_are_not_opposed_get_a_caveat():
    result = visualizer.crossplay([always_0, by_chance], env=toy_envs.Counter)
    assert "The agents are not opposed" in repr(result)


def test_intervals_stay_within_a_metrics_bounds():
    run = visualizer.load("demo")
    table = run.sweep(episodes=2, horizon=40).table.set_index("measure")
    assert table.loc["equality", "ci_high"].max() == 1
    assert table.loc["equality", "ci_low"].min() >= 0
    assert not (table.loc["peace", "ci_high"] > 5).any()
    rows = {row[0]: row[-1] for each in run.rollout(2, horizon=25).summaries() for row in each.rows}
    assert rows["equality"].endswith(" to 1")


def test_a_key_of_the_grid_that_changes_nothing_is_named():
    run, grid = FIXTURES / "runs/ray_2.2.0_torch_pg", {"length": [3, 4], "lenght": [1, 2]}
    with pytest.raises(visualizer.UserError, match="does not read 'lenght'"):
        visualizer.sweep(run, imports=MIXER[1], env_grid=grid, episodes=2)
    with pytest.warns(UserWarning, match="changed nothing in any episode") as seen:
        visualizer.sweep(run, imports=MIXER[1], env_grid=grid, episodes=2, play_anyway=True)
    assert [str(each.message).split()[2] for each in seen if "nothing" in str(each.message)] == [
        "'lenght'"
    ]


def test_exact_shapley_values_keep_to_the_limit_on_episodes(command):
    command.refuses("shapley", "demo", "--episodes", 400_000, saying="limit of 10,000,000 episodes")

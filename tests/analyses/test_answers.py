"""The numbers and sentences of comparisons, in small games whose answers are known."""

import csv
import random
import shutil
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gymnasium.spaces import Box, Discrete
from ray.rllib.env import MultiAgentEnv
from support import tables

import visualizer

SEEN = Box(0, 99, (1,), np.float32)


def good(observation):
    return 1


def poor(observation):
    return 0


def game(pay, agents=("a", "b"), length=1):
    """An env whose `pay` gives the rewards and infos from the actions, a generator and the time."""

    class Game(MultiAgentEnv):
        possible_agents, idle_action = list(agents), 0
        observation_spaces = dict.fromkeys(agents, SEEN)
        action_spaces = dict.fromkeys(agents, Discrete(2))

        def __init__(self, config=None):
            super().__init__()

        def reset(self, *, seed=None, options=None):
            self.rng, self.time = np.random.default_rng(seed), 0
            return self.observe(), {}

        def observe(self):
            return {agent: np.float32([self.rng.random()]) for agent in agents}

        def step(self, actions):
            self.time += 1
            rewards, infos = pay(actions, self.rng, self.time)
            return self.observe(), rewards, {"__all__": self.time == length}, {}, infos

    return Game


def scores(env, entrants=(good, poor), **keywords):
    result = visualizer.evaluate(list(entrants), env=env, **keywords)
    return result.scores["value"].tolist(), " ".join(repr(result).split()), result


def duel(actions, rng, _):
    won = np.sign(actions["a"] - actions["b"] + rng.uniform(-0.5, 0.5))
    return {"a": won, "b": -won}, {"a": {"won": won > 0}, "b": {"won": won < 0}}


def prize(actions, rng, time):
    winner = max(actions, key=lambda agent: actions[agent] + rng.random())
    return {agent: float(agent == winner and time == 6) for agent in actions}, {}


def hunt(actions, rng, _):
    caught = 10.0 * (rng.random() < 0.5 + 0.2 * (actions["wolf_0"] - actions["deer"]))
    return {"wolf_0": caught, "wolf_1": caught, "deer": -caught - rng.random()}, {}


def costs(actions, rng, _):
    own = {agent: 10 - 5 * action + rng.random() for agent, action in actions.items()}
    infos = {agent: {"cost": cost, "mood": rng.random()} for agent, cost in own.items()}
    return {agent: -cost for agent, cost in own.items()}, infos


def dilemma(actions, *_):
    table = {(1, 1): 3, (1, 0): 0, (0, 1): 5, (0, 0): 1}
    return {a: table[actions[a], actions[b]] for a, b in ("ab", "ba")}, {}


@pytest.mark.parametrize(
    ("env", "sides", "wanted"),
    [
        (game(duel), [["a"], ["b"]], [1, -1]),
        (game(prize, "abc", 6), [["a"], ["b"], ["c"]], [1, 0]),
        (game(hunt, ("wolf_0", "wolf_1", "deer"), 9), [["wolf_0", "wolf_1"], ["deer"]], [16, -20]),
        (game(costs), [], [-11, -21]),
        (game(dilemma), [], [6, 2]),
    ],
)
def test_only_opposed_agents_are_seated_against_each_other(env, sides, wanted):
    values, text, result = scores(env)
    assert values == pytest.approx(wanted, rel=0.3)
    assert result.info["sides"] == sides
    assert ("played against each of the others" in text) == bool(sides)


def test_opposed_agents_with_other_metrics_and_seats():
    env = game(duel)
    assert scores(env, metric="info:won")[0] == [1, 0]
    assert scores(env, focal="*")[0] == [0, 0]
    values, text, _ = scores(env, policy_map={"b": poor}, entrants=[good, lambda observation: 0])
    assert (values[0], abs(values[1]) < 0.5, "is scored by a" in text) == (1, True, True)
    with pytest.raises(visualizer.UserError, match="return:a cannot be credited"):
        scores(env, metric="return:a")


def test_cross_play_compares_a_side_with_itself():
    result = visualizer.crossplay([poor, good], env=game(hunt, ("wolf_0", "wolf_1", "deer"), 40))
    assert result.ratings["entrant"].tolist() == ["good()", "poor()"]
    assert -np.diff(result.ratings["elo"]).item() > 200
    assert "with the seats swapped" in repr(result)


@pytest.mark.parametrize(
    ("keywords", "first", "chance", "words"),
    [
        ({"metric": "info:cost"}, "good()", 1, "lower is better, since it falls as the return"),
        ({"metric": "info:mood", "lower_is_better": "mood"}, None, None, "(lower is better)"),
        ({"metric": "info:mood"}, None, None, "not known whether higher is better"),
    ],
)
def test_a_metric_has_a_direction(keywords, first, chance, words):
    _, text, result = scores(game(costs), **keywords)
    assert words in text
    if first:
        assert f"{first} scored best" in text
        assert f"{first} is 10 below poor()" in text
        assert result.differences["improvement"].item() == chance
        ratings = visualizer.crossplay([poor, good], env=game(costs), **keywords).ratings
        assert ratings["entrant"][0] == first
    elif "lower_is_better" not in keywords:
        assert not any(word in text for word in ("best", "ahead", " beat ", " improvement "))


def test_picks_and_other_actions_follow_the_direction():
    run = visualizer.load(poor, env=game(costs, "a"))
    result = run.rollout(20, pick="worst", metric="info:cost")
    assert result.info["picked"]["worst"]["value"] == result.returns["info_cost"].max()
    assert "With 1, the info:cost is lower by 5" in repr(run.explain(step=0, metric="info:cost"))
    with pytest.raises(visualizer.UserError, match="names no metric that is measured"):
        run.rollout(metric="info:cost", lower_is_better="costs")


def reporting(info, length=4):
    def pay(actions, rng, time):
        return {"a": 0.0}, {"a": info(time, rng.random() < (0.9 if actions["a"] else 0.3))}

    return game(pay, "a", length)


@pytest.mark.parametrize(
    ("info", "ending"),
    [
        *(
            (lambda t, won: {"x": True} if won and t == 4 else {}, e)
            for e in ("sum", "mean", "min")
        ),
        (lambda t, won: {"x": won} if t == 4 else {}, "mean"),
        (lambda t, won: {"x": won} if t == 2 else {}, "last"),
        *((lambda t, won: {"x": np.True_} if won else {}, e) for e in ("mean", "last")),
    ],
)
def test_an_absent_flag_is_false(info, ending):
    env, metric = reporting(info), f"info:x:{ending}"
    values, text, _ = scores(env, metric=metric, episodes=100)
    assert values == pytest.approx([0.9, 0.3], abs=0.11)
    assert "no value" not in text
    alone = visualizer.load(poor, env=env).rollout(100, metric=metric).metrics[metric]
    assert (alone.mean(), alone.count()) == (pytest.approx(values[1]), 100)


def test_an_absent_number_is_counted_and_shapley_refuses_it():
    env = reporting(lambda t, won: {"x": 7} if won and t == 4 else {})
    values, text, result = scores(env, metric="info:x")
    missing = result.by_episode.query("entrant == 'poor()'")["value"].isna().sum()
    assert (values, f"info:x of poor() has no value in {missing} of 30" in text) == ([7, 7], True)
    run = visualizer.load(poor, env=env)
    assert f"no value in {missing} of 30" in repr(run.rollout(30, metric="info:x"))
    with pytest.raises(visualizer.UserError, match="every coalition needs one"):
        run.shapley(metric="info:x")


def test_infinity_is_refused_and_tiny_rewards_are_not_0():
    with pytest.raises(visualizer.UserError, match="is inf with seed 0"):
        scores(reporting(lambda t, won: {"x": np.inf}), metric="info:x")
    tiny = game(lambda actions, rng, _: ({"a": 1e-12 * (actions["a"] + rng.random())}, {}), "a")
    assert "good() earns 1.00e-12 more than poor(), in every episode" in scores(tiny)[1]


def test_episodes_that_coincide_are_still_independent():
    class Coin(
        game(lambda actions, rng, _: ({"a": rng.random() < 0.3 + 0.6 * actions["a"]}, {}), "a")
    ):
        def observe(self):
            return {"a": np.float32([0])}

    assert scores(Coin, episodes=100)[2].differences["p_value"].item() < 1e-6


def test_an_episode_that_was_cut_short_is_marked_and_in_no_mean(command):
    run = visualizer.load(good, env=game(lambda *_: ({"a": 1.0}, {}), "a", 6))
    result = run.rollout(steps=14, social_metrics=True, save_dir="out")
    assert result.returns["cut_short"].tolist() == [False, False, True]
    assert list(result.metrics)[-1] == "cut_short"
    assert result.by_policy["value"].tolist() == [6]
    assert "Episode 2 was cut short after 2 steps, and is in no mean" in repr(result)
    assert "is in no mean" in command("metrics", "out/rewards.csv")
    assert "only its totals so far" in repr(run.rollout(steps=3))
    for whole in (run.rollout(steps=12), run.rollout(steps=8, horizon=4)):
        assert "cut_short" not in whole.returns
    in_a_game = visualizer.load(env="harvest", env_config={"horizon": 5}).rollout(steps=12)
    assert in_a_game.metrics["cut_short"].tolist() == [False, False, True]


def test_an_episode_in_which_nobody_moved_is_in_no_mean():
    class Walkover(game(lambda *_: ({"a": 1.0}, {}), "a")):
        def reset(self, *, seed=None, options=None):
            self.is_off = seed == 1
            observations, infos = super().reset(seed=seed)
            return {} if self.is_off else observations, infos

        def step(self, actions):
            return ({}, {}, {"__all__": True}, {}, {}) if self.is_off else super().step(actions)

    assert scores(Walkover, episodes=3)[0] == [1, 1]
    result = visualizer.load(good, env=Walkover).rollout(3)
    assert "earns 1 in an episode, over 2 episodes" in result._findings()[0]
    assert "Nobody moved in episode 1" in repr(result)


def test_a_policy_outside_its_space_plays_and_is_not_compared(shared, command):
    case = shared / "faults/answers/discrete_start_silent"
    playing = [case / "run", "--import", case / "train.py", "--horizon", 3, "--episodes", 2]
    command(*playing)
    command.refuses("evaluate", "random", *playing, saying=["outside the action space", "start"])
    assert "may be wrong" in command("evaluate", "random", *playing, "--play-anyway")


class Casino(gymnasium.Env):
    """At step 1 a bet pays 10 with a chance of 0.3, and else -10. `draw` names the source."""

    observation_space, action_space = SEEN, Discrete(2)

    def __init__(self, config):
        self.draw, self.is_noisy = config["draw"], config.get("noisy")

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.word = 0, seed
        self.parts = {"dice": [random.Random(seed)], "old": np.random.RandomState(seed)}
        self.ahead = self.np_random.random(6 if self.draw == "ahead" else 0)
        return np.float32([self.np_random.random() if self.is_noisy else 0]), {}

    def step(self, action):
        self.time += 1
        luck = {
            "own": self.np_random.random,
            "global": np.random.random,
            "nested": self.parts["dice"][0].random,
            "old": self.parts["old"].rand,
            "hashed": lambda: self.word * 0.618 % 1,
            "ahead": lambda: self.ahead[self.time - 1],
        }[self.draw]()
        reward = (10.0 if luck < 0.3 else -10.0) * action * (self.time == 2)
        return np.float32([self.time]), reward, self.time == 6, False, {}


@pytest.mark.parametrize("draw", ["own", "global", "nested", "old"])
def test_what_if_draws_the_envs_luck_afresh(draw):
    run = visualizer.load(good, env=Casino, env_config={"draw": draw})
    passed, bet = run.explain(100, step=1).what_if.itertuples()
    assert (passed.value, bet.ci_low < -4 < bet.ci_high < 0) == (0, True)


@pytest.mark.parametrize(
    ("config", "saying"),
    [({"draw": "hashed"}, "seed decides step"), ({"draw": "ahead", "noisy": True}, "series of 6")],
)
def test_what_if_refuses_luck_that_it_cannot_draw(config, saying):
    with pytest.raises(visualizer.UserError, match=saying):
        visualizer.load(good, env=Casino, env_config=config).explain(step=1)


def resaved(folder, change):
    shutil.rmtree("copy", ignore_errors=True)
    for name, text in tables(shutil.copytree(folder, "copy")).items():
        header, *rows = csv.reader(text.splitlines())
        with Path("copy", name).open("w", newline="") as file:
            csv.writer(file, delimiter=";").writerows(change([header, *rows]))
    return visualizer.open("copy")


def as_a_spreadsheet(rows):
    """Sort the rows, move a column, add one for notes, and leave empty rows."""
    header, *rows = [[*row[1:], row[0], "note"] for row in rows]
    return [[""] * 3, header, *sorted(rows, reverse=True), [""] * len(header), []]


@pytest.mark.parametrize(
    "perform",
    [
        lambda run, env: run.rollout(5),
        lambda run, env: run.shapley(3),
        lambda run, env: run.explain(3, step=0, agent="a"),
        lambda run, env: run.explain(2),
        lambda run, env: visualizer.evaluate([poor, good, "random"], 4, env=env),
        lambda run, env: visualizer.crossplay([poor, good, "random"], 3, env=env),
        lambda run, env: visualizer.schelling(good, poor, 3, env=env),
        lambda run, env: visualizer.load("demo").sweep(2, horizon=9, checkpoints=[0, 14]),
    ],
)
def test_tables_that_a_spreadsheet_saved_give_the_same_answer_or_are_named(perform):
    env = game(costs)
    result = perform(visualizer.load(lambda observation: int(observation[0] > 0.5), env=env), env)
    assert resaved(result.folder, as_a_spreadsheet)._findings() == result._findings()
    edits = (
        lambda rows: rows[:-1],
        lambda rows: [row[:-1] for row in rows],
        lambda rows: [*rows[:-1], ["renamed", *rows[-1][1:]]],
    )
    for change in edits:
        with pytest.raises(visualizer.UserError, match=r"\.csv has"):
            repr(resaved(result.folder, change))


@pytest.mark.parametrize(
    ("text", "saying"),
    [
        ("episode,step,agent,reward\n0,0,,1\n0,0,,2\n", "line 2, has nothing in column 'agent'"),
        ("0,0,,1,2\n0,1,,1,2\n", "line 1, has nothing in column 3"),
        ("episode,step,agent,reward,note\n0,0,a,1,\n0,1,a,2,odd\n", "0 2 3 1.5"),
    ],
)
def test_an_empty_column_of_rewards_is_named_or_passed_over(command, text, saying):
    Path("table.csv").write_text(text)
    assert saying in " ".join(
        command("metrics", "table.csv", status=2 * ("line" in saying)).split()
    )


def test_importance_is_unmeasured_where_nothing_varies_and_survives_infinity():
    class Wide(game(costs, "a", 9)):
        observation_spaces = {"a": Box(-np.inf, np.inf, (3,), np.float32)}  # noqa: RUF012
        observation_names = ("price", "limit", "far")

        def observe(self):
            return {"a": np.float32([self.rng.random(), 0.5, [np.inf, 1][self.time % 2]])}

    result = visualizer.load(lambda seen: int(seen[0] < seen[1]), env=Wide).explain(2, html=True)
    found = result.importance.set_index("feature")
    assert (pd.isna(found["value"]["limit"]), found["value"]["far"]) == (True, 0)
    assert found["ci_high"]["price"] <= 1
    assert "limit never varied" in repr(result)

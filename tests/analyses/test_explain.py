"""`explain`, on policies whose reasons are known."""

import json
import threading
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import toy_envs
from browsing import at_step, pixels, seek
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from support import case_arguments, decode, interrupted_after, rows, tables, toy

import visualizer
from visualizer.analyses.explain.questioning import Follower
from visualizer.analyses.explain.variants import features_of, swapped
from visualizer.core import AgentSpec
from visualizer.options.playing import PlayOptions
from visualizer.policies.lineup import policy_for
from visualizer.rollout import run_episodes
from visualizer.spaces.packing import packed


def observing(space, draw, **attributes):
    """An env of one agent, whose observations `draw` makes from a generator and the seed."""

    class Env(toy_envs.Counter):
        observation_space = space

        def observe(self):
            return {
                "a": draw(np.random.default_rng([self.episode_seed, self.time]), self.episode_seed)
            }

    env = type("Env", (Env,), attributes)
    return {"env": env, "env_config": {"agents": ["a"], "length": 12}}


def importance(policy, env):
    table = visualizer.load(policy, **env).explain(6).importance
    return table.set_index("feature")["value"].to_dict()


def test_an_ignored_feature_gets_exactly_0_and_one_hot_groups_stay_together():
    def draw(rng, seed):
        return np.float32([rng.normal(), rng.normal(), *np.eye(3)[rng.integers(3)], seed % 2])

    def policy(observation):
        assert observation[2:5].sum() == 1
        return int(observation[0] > 0) + 2 * int(observation[2] == observation[5])

    names = ["price", "noise", "red", "green", "blue", "goal"]
    found = importance(policy, observing(Box(-9, 9, (6,)), draw, observation_names=names))
    assert list(found) == ["price", "noise", "red to blue", "goal"]
    assert found["noise"] == 0
    # The goal is the same throughout an episode, so its other values come from other episodes.
    assert (found["price"], found["goal"]) == pytest.approx((0.5, 0.5), abs=0.12)


def test_a_dicts_parts_are_features_and_its_mask_is_not():
    space = Dict(hand=Discrete(4), table=Box(-9, 9, (3,)), action_mask=Box(0, 1, (4,)))

    def draw(rng, _):
        return {"hand": rng.integers(4), "table": rng.normal(size=3), "action_mask": np.ones(4)}

    found = importance(lambda observation: observation["hand"], observing(space, draw))
    assert found == {"hand": pytest.approx(0.75, abs=0.1), "table": 0}


def test_only_a_part_that_fits_the_actions_is_a_mask():
    space = Dict(mask_wearing=Box(0, 1, (1,)), legal_mask=Box(0, 1, (4,)), day=Discrete(9))

    def draw(rng, _):
        return {"mask_wearing": rng.random(1), "legal_mask": np.ones(4), "day": rng.integers(9)}

    found = importance(lambda seen: int(seen["mask_wearing"][0] > 0.5), observing(space, draw))
    assert found == {"day": 0, "mask_wearing": pytest.approx(0.5, abs=0.1)}


def test_a_class_that_cannot_be_copied_keeps_its_memory():
    class Locked:
        def __init__(self):
            self.lock, self.turns = threading.Lock(), 0

        def __call__(self, observation):
            self.turns += 1
            return int(observation[int(self.turns > 1)] > 0)

    env = observing(toy_envs.VECTOR, lambda rng, _: rng.normal(size=2).astype(np.float32))
    first, second = importance(Locked, env).values()
    assert first < 0.1 < 0.35 < second


def test_a_question_copies_only_the_player_that_is_asked():
    copies = []

    class Counted:
        def __call__(self, observation):
            return 0

        def __deepcopy__(self, memo):
            copies.append(1)
            return Counted()

    def count(agents, length):
        copies.clear()
        config = {"agents": [f"a{k}" for k in range(agents)], "length": length}
        visualizer.load(Counted, env=toy_envs.Counter, env_config=config).explain(1)
        return len(copies)

    assert 0 < count(6, 5) <= count(1, 30)


def test_a_draw_that_was_clipped_still_shows_what_moves_it(shared):
    result, _, module, *_ = case_arguments("ppo_box_actions")
    run = visualizer.load(result, imports=module)._loaded
    env, options, clipped = run.env.open(), PlayOptions(), 0
    follower = Follower(run.source, lambda _: True, run.env.open(), options, 3)
    for each in run_episodes(env, policy_for([run.lineup], env, options), [3], 8):
        for agent, decision in each.decisions.items():
            seen, space = each.before.agents[agent].observation, env.agent_spec(agent).action_space
            actions = follower.ask(each.before, agent, np.r_[seen, seen + 0.01]).actions
            is_clipped = (decision.action[0] == space.low) | (decision.action[0] == space.high)
            clipped += (is_clipped & (actions[1] != actions[0])).sum()
        if each.decisions:
            follower.follow(each.before, {a: e.action for a, e in each.decisions.items()})
    assert clipped > 3


@pytest.mark.parametrize("question", [[], ["--step", 2, "--agent", "a", "--html"]])
def test_an_explanation_resumes(command, question):
    Path("bot.py").write_text("def act(seen, rng): return int(seen[0] + rng.integers(2)) % 4")
    playing = ["explain", "bot.py:act", *toy("Counter")[1:], *question, "--episodes", 4]
    playing += ["--batch-size", 2, "--save-dir"]
    command(*playing, "whole")
    with interrupted_after(1):
        command(*playing, "out", status=130)
    assert "played again" not in command(*playing, "out", "--resume")
    assert tables("out") == tables("whole")


def test_every_action_of_a_small_space_is_tried():
    class Lock(toy_envs.Counter):
        action_space = MultiDiscrete([2, 3])

        def step(self, actions):
            observations, _, *rest = super().step({"a": 0})
            return observations, {"a": float(actions["a"].tolist() == [1, 2])}, *rest

    run = visualizer.load(lambda observation: [0, 0], env=Lock, env_config={"agents": ["a"]})
    result = run.explain(2, step=1)
    assert (len(result.what_if), "With [1, 2], the return" in repr(result)) == (6, True)


def test_a_class_is_asked_with_its_real_memory_and_is_not_disturbed():
    class Patient:
        """It looks at the first number on its first three turns, and then at the second."""

        turns = 0

        def __call__(self, observation):
            self.turns += 1
            return int(observation[int(self.turns > 3)] > 0)

    env = observing(toy_envs.VECTOR, lambda rng, _: rng.normal(size=2).astype(np.float32))
    found = importance(Patient, env)
    assert list(found.values()) == pytest.approx([0.5 * 3 / 12, 0.5 * 9 / 12], abs=0.08)


@pytest.mark.parametrize("through_connectors", [False, True])
def test_a_question_on_the_real_observation_gives_the_real_decision(shared, through_connectors):
    result, _, module, *_ = case_arguments("ppo_lstm_prev_action_reward")
    run = visualizer.load(result, imports=module)._loaded
    run.policies._needs_connectors = through_connectors
    env, options = run.env.open(), PlayOptions()
    follower, asked = Follower(run.source, lambda _: True, run.env.open(), options, 3), 0
    for each in run_episodes(env, policy_for([run.lineup], env, options), [3], 6, np.ones(1, bool)):
        for agent, decision in each.decisions.items():
            answers = follower.ask(
                each.before, agent, each.before.agents[agent].observation.repeat(2, 0)
            )
            np.testing.assert_allclose(answers.actions[1], decision.probabilities[0], atol=1e-5)
            assert not answers.shifts().any()
            asked += 1
        if each.decisions:
            follower.follow(
                each.before, {a: decision.action for a, decision in each.decisions.items()}
            )
    assert (asked >= 6, follower.is_quick) == (True, not through_connectors)


def picture_env(side):
    def draw(rng, _):
        return rng.choice(np.uint8([0, 255]), (side, side, 1)).repeat(3, 2)

    return observing(Box(0, 255, (side, side, 3), np.uint8), draw)


@pytest.mark.slow
def test_a_policy_that_looks_at_one_cell_lights_that_cell(visit):
    run = visualizer.load(
        lambda observation: int(observation[2, 5, 0] in (0, 255)), **picture_env(8)
    )
    result = run.explain(2, html=True, save_video=True)
    page = seek(visit(result.folder / "replay.html"), 4)
    assert np.argwhere(pixels(page.locator(".saliency")).any(axis=2)).tolist() == [[2, 5]]
    assert page.locator(".saliency").bounding_box() == page.locator(".view").bounding_box()
    strip = decode(result.folder / "episode_000.mp4")[4, 48:, -228:-12].astype(int)
    pink = np.argwhere(strip[..., 0] - strip[..., 1] > 60).mean(axis=0)
    assert pink / min(216, len(strip) - 12) == pytest.approx([2.5 / 8, 5.5 / 8], abs=0.02)


@pytest.mark.slow
def test_the_player_marks_the_numbers_that_matter(visit):
    env = observing(toy_envs.VECTOR, lambda rng, _: rng.normal(size=2).astype(np.float32))
    result = visualizer.load(lambda observation: int(observation[1] > 0), **env).explain(html=True)
    cells = seek(visit(result.folder / "replay.html"), 2).locator(".observation div")
    assert cells.evaluate_all("all => all.map((each) => each.style.background != '')") == [
        False,
        True,
    ]
    assert (result.folder / "responses.png").exists()


def test_explaining_does_not_change_the_episode(monkeypatch):
    shown = []
    monkeypatch.setattr(
        "visualizer.analyses.explain.files.save_page",
        lambda _, scenes: shown.append(visualizer.Episode(scenes[0][0]).table),
    )
    run = visualizer.load("demo")
    result = run.explain(1, horizon=15, html=True, agent="agent-2")
    assert shown[0].equals(run.rollout(horizon=15).episodes[0].table)
    assert set(result.falls["agent"]) == {"agent-2"}


def test_each_action_is_forced_and_the_continuations_are_the_same_for_all():
    result = visualizer.load(env=toy_envs.Counter).explain(8, 5, step=2, agent="b")
    played = (
        visualizer.load(env=toy_envs.Counter).rollout(1, 5).episodes[0].table.query("agent == 'b'")
    )
    table = result.what_if
    assert table["action"].tolist() == ["0", "1", "2", "3"]
    assert table["value"].diff()[1:].tolist() == pytest.approx([2, 2, 2])
    assert table.loc[table["taken"], "action"].item() == str(played["action"].iloc[2])
    assert (table["ci_low"] < table["value"]).all()
    last = visualizer.load(env=toy_envs.Counter).explain(3, 5, step=4, agent="b").what_if
    assert last.loc[last["taken"], "value"].item() == played["reward"].sum()


def test_a_function_gets_fresh_draws_after_the_step_and_a_metric_is_measured():
    run = visualizer.load(lambda observation, rng: int(rng.integers(4)), env=toy_envs.Counter)
    table = run.explain(8, step=0, agent="a", metric="return:c").what_if
    assert table["value"].nunique() == 1
    assert (table["ci_low"] < table["value"]).all()


def test_a_continuous_action_is_nudged():
    run = visualizer.load(lambda observation: [0.9, 0.0], env=toy_envs.Solo)
    table = run.explain(2, step=1).what_if
    firsts = sorted({round(json.loads(each)[0], 3) for each in table["action"]})
    assert (firsts, len(table)) == ([0.3, 0.7, 0.9, 1.0], 8)
    assert table["value"].max() == pytest.approx(2.8)


@pytest.mark.slow
def test_the_losing_move_of_a_game_is_found_and_shown_beside_a_better_one(shared, command, visit):
    project = shared / "projects/tic_tac_toe"
    game = [
        project / "run",
        "--import",
        project / "train.py",
        "--policy-map",
        f"player_1={project / 'bot.py'}:heuristic",
    ]
    command(*game, "--episodes", 10, "--save-dir", "games")
    seed = next(
        e["seed"]
        for e in rows("games/returns.csv")
        if (e["agent"], e["return"]) == ("player_2", "-1.0")
    )
    game += ["--seed", seed, "--agent", "player_2"]
    assert "value estimate fell most" in command(
        "explain", *game, "--episodes", 2, "--save-dir", "why"
    )
    command.refuses("explain", *game, "--step", 2, saying="nearest steps that would work are 1, 3")
    step = visualizer.open("why").falls["step"][0]
    command("explain", *game, "--step", step, "--html", "--save-dir", "out")
    table = visualizer.open("out").what_if
    assert len(table) == 9 - step
    page = at_step(visit("out/replay.html"), step)
    assert page.inner_text(".inspector .name") == "player_2"
    means = page.locator("#found tr").nth(2).locator("td").all_inner_texts()
    assert sorted(map(float, means)) == pytest.approx(sorted(table["value"]), abs=1e-3)
    assert [text.split(":")[0] for text in page.locator(".label span").all_inner_texts()] == [
        "as played",
        "what if",
    ]
    before, after = (
        seek(page, time)
        .locator(".board")
        .evaluate_all("all => all.map((each) => each.toDataURL())")
        for time in (step, step + 1)
    )
    assert before[0] == before[1]
    assert after[0] != after[1]


@pytest.mark.parametrize(
    ("arguments", "saying"),
    [
        (
            [*toy("Unseeded"), "--step", 3, "--agent", "a"],
            ["does not repeat itself", "would work are 0"],
        ),
        ([*toy("Counter"), "--step", 9, "--agent", "a"], ["only steps 0 to 4", "1, 2, 3, 4"]),
        ([*toy("Counter"), "--step", 1], "Choose one with --agent"),
        ([*toy("Counter"), "--agent", "z"], "Agents: a, b, c"),
        (toy("Counter"), "acts at random"),
        (["demo", "--metric", "equality"], "Add --step"),
    ],
)
def test_refusals(command, arguments, saying):
    command.refuses("explain", *arguments, "--save-dir", "out", saying=saying)
    assert not Path("out").exists()


def test_the_parts_of_a_tuple_are_swapped_although_the_env_gives_it_as_one_array():
    spec = AgentSpec(gymnasium.spaces.Tuple([gymnasium.spaces.Discrete(9)] * 2))
    own, donors = packed([np.array([1, 2])]), packed([np.array([3, 4]), np.array([5, 6])])
    column = swapped(own, donors, features_of(spec, donors))
    assert [list(each) for each in column] == [[1, 2], [3, 2], [5, 2], [1, 4], [1, 6]]

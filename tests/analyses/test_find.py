"""`find` names the episodes that fail and why, and the moments at which something happens."""

import random
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from browsing import at_step
from playwright.sync_api import expect
from support import decode, interrupted_after, modules_imported_by, rows, toy
from toy_envs import Painted

import visualizer
from visualizer.analyses.find.result import _commonest
from visualizer.storage import steps_file

NASTY = "<b>\"b'</b>"


class Rovers(Painted):
    """A rover that starts with little fuel stalls. Otherwise it sticks at steps 6 to 8, by seed."""

    drawn = set()  # noqa: RUF012
    observation_names = ("time", "mud")

    def __init__(self, config):
        super().__init__({"agents": ["a", NASTY], "length": 12} | dict(config))

    def reset(self, *, seed=None, options=None):
        observations, _ = super().reset(seed=seed)
        rng = np.random.default_rng(seed)
        self.fuel = dict(zip(self.possible_agents, rng.uniform(50, 90, 2), strict=True))
        if seed % 5 == 0:
            self.fuel[self.possible_agents[seed % 2]] = 5
        return observations, {a: {"fuel": f, "hat": rng.random()} for a, f in self.fuel.items()}

    def observe(self):
        is_muddy = self.episode_seed % 3 == 0 and 4 <= self.time <= 6
        return {a: np.float32([0, is_muddy and a == NASTY]) for a in self.possible_agents}

    def step(self, actions):
        *result, _ = super().step(actions)
        is_stuck = self.episode_seed % 3 == 0 and self.time - 1 in (6, 7, 8, 11)
        infos = {
            a: {
                "is_success": min(self.fuel.values()) > 10,
                "failed": min(self.fuel.values()) <= 10,
                "wheel": {"stuck": int(is_stuck and a == NASTY)},
                "pos": (self.time, 2),
            }
            for a in actions
        }
        return *result, infos

    def map_to_colors(self):
        Rovers.drawn.add(self.episode_seed)
        return super().map_to_colors()


@pytest.fixture(scope="module")
def run():
    return visualizer.load(env=Rovers)


@pytest.fixture(scope="module")
def moments(run):
    return run.find(30, when="wheel_stuck > 0", save_video=True)


def test_the_failures_and_their_cause_are_named_and_only_they_are_drawn(run):
    Rovers.drawn.clear()
    result = run.find(60, where="not is_success")
    assert result.found["seed"].tolist() == list(range(0, 60, 5))
    assert result.found[["agent", "step", "length"]].replace("", np.nan).isna().all(axis=None)
    assert result.contrast.iloc[0, :3].tolist() == ["lowest fuel", "start", 5]
    assert not {"is_success", "failed"} & set(result.contrast["feature"])
    assert (
        result.contrast.loc[result.contrast["feature"].str.contains("hat"), "p_value"] > 0.05
    ).all()
    text = repr(result)
    assert "12 of 60 episodes (20%; 95%: 11% to 32%)" in text
    assert "lowest fuel was at most 5 in 12 of the 12, against 0 of the 48 others" in text
    assert Rovers.drawn == {*range(0, 60, 5), result.info["similar"]}


@pytest.mark.parametrize(
    ("where", "saying"),
    [
        ("steps > 99", "none of 20 episodes, so its rate is below 17%"),
        ("steps > 0", "No other episode"),
        ("seed in [1, 2]", "too few to tell"),
    ],
)
def test_finding_nothing_all_or_few_is_a_result(run, where, saying):
    assert saying in repr(run.find(20, where=where, html=False))


def test_each_moment_is_listed_once_with_what_came_before(moments):
    expected = [(k, k, NASTY, *stretch) for k in range(0, 30, 3) for stretch in ((6, 3), (11, 1))]
    assert list(moments.found.itertuples(index=False, name=None)) == expected
    assert moments.contrast["feature"][0] == "observation.mud"
    assert moments.info["places"] == [[7, 2, 10], [12, 2, 10]]
    assert "have 10 of them each: x = 7, y = 2; x = 12, y = 2." in " ".join(moments._findings())
    assert "happens 20 times, in 10 of 30 episodes" in repr(moments)
    # A clip has 3 steps before, the moment, and up to 3 steps after.
    assert len(decode(moments.folder / "found.mp4")) == 10 * (10 + 5)


def test_the_table_of_steps_is_that_of_the_episodes_in_any_blocks(run, moments, monkeypatch):
    monkeypatch.setattr(steps_file, "_CELLS_IN_A_GROUP", 500)
    recorded = run.rollout(3, record=True)
    tables = [each.table.assign(episode=each.number, seed=each.seed) for each in recorded.episodes]
    whole = pd.concat(tables, ignore_index=True)
    assert list(recorded.steps) == ["episode", "seed", *whole.columns[:-2]]
    pd.testing.assert_frame_equal(recorded.steps, whole[recorded.steps.columns], check_dtype=False)
    again = run.find(30, when=lambda steps: steps["info_wheel.stuck"] > 0, html=False)
    assert again.found.equals(moments.found)


def test_actions_that_are_not_one_number_are_searched_too():
    result = visualizer.load(env="Pendulum-v1").find(20, when="reward > -1", horizon=9, html=False)
    assert result.steps["action"].str.startswith("[").all()
    assert len(result.found)


def test_an_unknown_name_is_refused_before_the_long_play(command):
    for option in ("--where", "--when"):
        arguments = *toy("Counter"), option, "bigg > 0", "--episodes", 10**6, "--save-dir", "out"
        command.refuses("find", *arguments, saying=["'bigg'", "nearest is 'big'", "seed"])
    command.refuses("find", *toy("Counter"), saying="either --where")
    assert not Path("out").exists()


def test_a_resumed_search_finds_the_same(run, moments):
    keywords = {"when": "wheel_stuck > 0", "batch_size": 10, "html": False, "save_dir": "out"}
    with interrupted_after(2), pytest.raises(KeyboardInterrupt):
        run.find(30, **keywords)
    resumed = run.find(30, **keywords, resume=True)
    assert resumed.found.equals(moments.found)
    assert resumed.steps.equals(moments.steps)


def test_an_env_that_does_not_repeat_itself_is_shown_as_it_played():
    class Wild(Rovers):
        def step(self, actions):
            observations, _, *rest = super().step(actions)
            return observations, {"a": random.SystemRandom().random()}, *rest

    result = visualizer.load(env=Wild).find(6, where="seed > 3")
    shown = visualizer.open(result.folder / "episode_005.npz")
    assert shown.returns["a"] == pytest.approx(result.totals["collective_return"][5])


def test_recordings_are_searched_with_no_ray_or_env(run, command):
    run.rollout(30, record=True, frames=False, save_dir="recorded")
    asked = "find", "recorded", "--where", "not is_success", "--save-dir"
    assert not {"ray", "torch", "toy_envs"} & modules_imported_by(*asked, "out")
    played, opened = run.find(30, where="not is_success", html=False), visualizer.open("out")
    for table in ("found", "contrast", "totals"):
        pd.testing.assert_frame_equal(getattr(opened, table), getattr(played, table))
    assert Path("out/replay.html").exists()
    command.refuses(*asked, "other", "--horizon", 3, saying="--horizon cannot apply")
    command.refuses(*asked, "recorded", saying="would replace")


def test_the_command_for_a_moment_reaches_that_moment(command):
    arguments = (
        *toy("Counter", length=7),
        "--when",
        "big and step > 1 and agent == 'b'",
        "--seed",
        5,
    )
    printed = command("find", *arguments, "--episodes", 3, "--save-dir", "out")
    line = printed.partition("at the first: ")[2].splitlines()[0]
    command(*shlex.split(line)[1:], "--episodes", 2, "--save-dir", "what_if")
    assert [e["action"] for e in rows("what_if/what_if.csv") if e["taken"] == "True"] == ["3"]
    shared = visualizer.open("out")._scenes()[0][0].bookmarks[0].command
    assert "--import toy_envs.py" in shared
    assert "/" not in shared


@pytest.mark.parametrize(
    ("counts", "saying"),
    [
        ([5, 2], "The commonest place is x = 0, y = 1, with 5 of them."),
        ([1, 1], "No place stands out: 2 places have 1 of them each."),
        ([3, 3, 3, 3, 1], "No place stands out: 4 places have 3 of them each."),
    ],
)
def test_a_place_is_called_the_commonest_only_if_it_is(counts, saying):
    assert _commonest([[x, 1, count] for x, count in enumerate(counts)]) == saying


def test_a_pick_among_ties_is_typical_and_says_so(run):
    result = run.rollout(40, pick="worst", metric="is_success")
    assert result.info["picked"]["worst"]["ties"] == 8
    assert result.picked["worst"].seed % 5 == 0
    assert "8 episodes tie for worst" in repr(result)


@pytest.mark.slow
def test_the_player_goes_from_one_moment_to_the_next(visit, moments):
    page = at_step(visit(moments.folder / "replay.html"), 3)
    entries = page.locator("#found .entries button")
    assert entries.all_inner_texts()[:2] == [
        f"seed 0 · {NASTY} · step 6, for 3 steps",
        f"seed 0 · {NASTY} · step 11",
    ]
    expect(page.locator(".inspector h3")).to_contain_text(NASTY)
    page.keyboard.press("j")
    at_step(page, 8)
    entries.nth(4).click()
    expect(at_step(page, 3).locator("#title")).to_contain_text("seed 6")
    page.keyboard.press("k")
    expect(at_step(page, 8).locator("#title")).to_contain_text("seed 3")
    expect(entries.nth(3)).to_have_attribute("aria-pressed", "true")


@pytest.mark.slow
def test_the_warehouse_fails_by_a_flat_battery_and_by_deadlocks(shared, command, visit):
    project = shared / "projects/warehouse"
    arguments = project / "runs/ppo/seed_1", "--import", project / "train.py", "--no-self-check"
    printed = command("find", *arguments, "--where", "not is_success", "--save-dir", "out")
    assert "22 of 200 episodes" in printed
    assert "lowest battery was at most 11 in 14 of the 22, against 13 of the 178" in printed
    assert "deadlock was at least" in printed.partition("may be an effect")[2]
    report = visualizer.report("out")
    assert str(shared) not in report.read_text()
    player = visit(report).frame_locator("iframe")
    expect(player.locator(".label span").first).to_contain_text("typical of those found")
    expect(player.locator("#found .entries button")).to_have_count(22)

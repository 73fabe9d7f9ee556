"""`check` plays a run in many ways and says what is wrong with it, on one page."""

import shlex
import shutil
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from playwright.sync_api import expect
from support import decode, toy
from toy_envs import Painted

import visualizer
from visualizer.analyses.check import sizing
from visualizer.api import checking
from visualizer.execution import play
from visualizer.rllib.checkpoints.locate import DEMO

NASTY = "<i>b</i>"


class Shop(Painted):
    """An agent sells by naming its cue. Keeping costs nothing, and may be made to pay."""

    action_names = ("left", "right", "keep")

    def __init__(self, config):
        super().__init__({"agents": ["a", NASTY], "length": 12} | dict(config))
        self.observation_space = Dict(cue=Discrete(2), stock=Box(0, 1, (1,)))
        self.action_space = Discrete(3)

    def reset(self, *, seed=None, options=None):
        self.rng, self.sold = np.random.default_rng(seed), 0
        return super().reset(seed=seed)

    def observe(self):
        self.cues = {a: int(self.rng.integers(2)) for a in self.possible_agents}
        stock = np.float32([0 if self.config.get("blind") else self.rng.random()])
        return {a: {"cue": cue, "stock": stock} for a, cue in self.cues.items()}

    def step(self, actions):
        sold = {a: int(action == self.cues[a]) for a, action in actions.items()}
        self.sold += sum(sold.values())
        self.time += 1
        infos = {a: {"sold": n, "is_success": self.sold >= 14} for a, n in sold.items()}
        rewards = {a: float(n) for a, n in sold.items()}
        return self.observe(), rewards, {"__all__": self.time == 12}, {}, infos


def seller(observation, rng):
    return observation["cue"] if rng.random() < 0.9 else 2


def lazy(observation, agent, rng):
    return observation["cue"] if agent == "a" else rng.integers(3)


def keeper(observation):
    return 2


def checked(policy, episodes=30, **keywords):
    return visualizer.check(policy, episodes, env=Shop, **keywords)


def test_a_healthy_function_gets_a_list_of_what_was_checked():
    result = checked(seller)
    assert result.findings.empty
    assert "Nothing was found to be wrong" in repr(result)
    assert "useless agent" in repr(result)
    assert "mode gap" not in repr(result)
    players = {"trained", "random", "a at random", f"{NASTY} at random"}
    assert set(result.overview["player"]) - players in (
        {"always taking left"},
        {"always taking right"},
    )
    own = visualizer.load(seller, env=Shop).rollout(30).totals
    pd.testing.assert_frame_equal(result.totals.drop(columns="trial"), own)
    assert len(decode(result.folder / "typical.mp4")) == 13


def test_a_function_that_does_nothing_gets_few_findings():
    found = checked(keeper).findings
    assert found["kind"].tolist() == ["no_better_than_baseline", "failures"]
    assert "takes keep in 100% of its steps" in found["text"][0]


def test_the_page_opens_with_a_video_and_each_finding_leads_to_its_moment(visit):
    result = checked(lazy, 40, env_config={"blind": True}, save_dir="out")
    assert set(result.findings["kind"]) == {"useless_agent", "constant_observation"}
    assert visualizer.open("out").findings.equals(result.findings)
    page = visit("out/report.html")
    page.wait_for_function("document.querySelector('video').currentTime > 0")
    player = page.frame_locator("iframe")
    for place, row in result.findings.iterrows():
        expect(finding := page.locator(".finding").nth(place)).to_contain_text(row["text"])
        finding.get_by_role("button").click()
        expect(player.locator("#title")).to_contain_text(f"seed {row['seed']}")
        expect(player.locator("#found [aria-pressed=true]")).to_contain_text(f"finding {place + 1}")


def test_a_report_of_the_users_is_not_replaced():
    Path("out").mkdir()
    Path("out/report.html").write_text("mine")
    with pytest.raises(visualizer.UserError, match=r"report\.html"):
        checked(seller, 3, save_dir="out")
    assert Path("out/report.html").read_text() == "mine"


@pytest.mark.parametrize(
    ("seconds", "episodes", "left_out"), [(1e-4, 200, 0), (0.1, 50, 0), (0.8, 10, 1), (60, 3, 2)]
)
def test_the_work_is_sized_by_the_envs_speed(monkeypatch, seconds, episodes, left_out):
    monkeypatch.setattr(
        "visualizer.analyses.check.analysis.seconds_per_episode", lambda *_: seconds
    )
    result = checked(seller, None, horizon=2)
    assert len(result.totals) == episodes
    assert result.info["left_out"] == list(sizing.ROLES.values())[7 - left_out :]
    assert ("Left out: " in repr(result)) == bool(left_out)


def test_an_env_that_does_not_repeat_itself_gets_no_examples(command):
    printed = command(
        "check", "random", *toy("Unseeded")[1:], "--episodes", 10, "--save-dir", "out"
    )
    assert "does not repeat itself" in printed
    assert pd.read_csv("out/findings.csv")["seed"].isna().all()


@pytest.mark.parametrize("name", ["check", "evaluate"])
def test_the_gate(name):
    def lines(episodes, **gate):
        result = getattr(visualizer, name)(seller, episodes, env=Shop, **gate)
        assert all(each["text"] in repr(result) for each in result.info["gate"])
        return result.passed, [each["text"] for each in result.info["gate"]]

    passed, (flag, low, high, each) = lines(
        10, require=["is_success >= 0.9", "25 > sold > 23.9", "steps == 12"], not_worse_than=None
    )
    assert not passed
    assert flag.startswith("Could not be shown: is_success >= 0.9")
    assert (low[:4], high[:7], each[:4]) == ("Met:", "Failed:", "Met:")
    needed = int(flag.rpartition("episodes=")[2].split()[0])
    assert lines(needed, require="is_success >= 0.9", not_worse_than="random")[0]


@pytest.mark.parametrize("name", ["check", "evaluate"])
def test_the_gate_sets_the_exit_status(command, name):
    Path("bots.py").write_text("def low(obs):\n    return 0\n\ndef high(obs):\n    return 3\n")
    given = [*toy("Counter")[1:], "--episodes", 10]
    printed = command(name, "bots.py:low", *given, "--not-worse-than", "bots.py:high", status=1)
    assert "Failed: bots.py:low is not worse than bots.py:high" in printed
    lower = ["--metric", "mean_return", "--lower-is-better", "mean_return"]
    assert "Met: " in command(
        name, "bots.py:low", *given, *lower, "--not-worse-than", "bots.py:high"
    )
    command.refuses(name, "bots.py:low", *given, "--require", "stepz > 1", saying="'steps'")


def test_a_watch_plays_only_what_is_new_and_whole(monkeypatch):
    def save(number):
        shutil.copytree(DEMO / f"checkpoint_{number:06}", f"run/checkpoint_{number:06}")

    def begin_to_save():
        save(14)
        for file in Path("run/checkpoint_000014").rglob("module_state.pkl"):
            file.write_bytes(file.read_bytes()[:99])

    def finish_and_prune():
        shutil.rmtree("run/checkpoint_000014")
        shutil.rmtree("run/checkpoint_000000")
        save(14)

    events, looks = {1: lambda: save(0), 4: begin_to_save, 8: finish_and_prune}, count(1)
    Path("run").mkdir()
    shutil.copy(DEMO / "params.json", "run")

    def sleep(_):
        if (look := next(looks)) == 12:
            raise KeyboardInterrupt
        events.get(look, str)()

    real, players, rounds = play.play_for_real, [], []

    def note(chunk, *rest):
        players.extend(lane.lineup.default for lane in chunk.lanes if not lane.label)
        return real(chunk, *rest)

    def report(folder, **keywords):
        rounds.append((visualizer.open(folder).info["checked_at"], [*players]))
        players.clear()
        return visualizer.report(folder, **keywords)

    monkeypatch.setattr(checking, "time", type("Time", (), {"sleep": sleep}))
    monkeypatch.setattr(checking, "report", report)
    monkeypatch.setattr("visualizer.execution.executor.play_for_real", note)
    result = visualizer.check("run", 2, horizon=3, watch=True, save_dir="out")
    assert [each for each, _ in rounds] == [{"run": 0}, {"run": 14}]
    assert {each.prefix for each in rounds[1][1]} == {"run@14::"}
    assert set(result.overview["checkpoint"].dropna()) == {0, 14}
    assert "run@14" in Path("out/report.html").read_text()
    with pytest.raises(visualizer.UserError, match="follows the folder"):
        visualizer.check("run@14", watch=True)


def test_opposed_agents_play_against_the_last_checkpoint(shared):
    case = shared / "projects/tic_tac_toe"
    result = visualizer.check(case / "run", 60, imports=case / "train.py", self_check=False)
    means = result.overview.set_index(["player", "checkpoint"])["value"]
    assert means["trained", 16] == 0
    assert max(means["trained", 1], means["random"].item()) < -0.4
    assert result.findings.empty
    assert not {"useless_agent", "failures"} & set(result.info["checked"])


@pytest.mark.slow
def test_the_warehouse_has_three_problems(shared, command):
    case = shared / "projects/warehouse"
    given = ["--import", case / "train.py", "--no-self-check", "--cores", 1]
    printed = command("check", case / "runs/ppo", *given, "--episodes", 100, "--save-dir", "out")
    found = pd.read_csv("out/findings.csv").set_index("kind")["text"]
    assert found.index.tolist() == ["metric_falls", "mode_gap", "constant_observation", "failures"]
    assert "delivered fell from 5.06 to 3.7" in found["metric_falls"]
    assert "pick, drop" in found["metric_falls"]
    assert "deadlock" in found["mode_gap"]
    assert "battery is always 0" in found["constant_observation"]
    ship = visualizer.open("out").info["ship"]
    assert (ship["trial"], ship["checkpoint"]) != ("seed_0", 4)
    assert ship["command"] in printed
    assert shlex.split(ship["command"])[1] == "export"


def test_the_command_to_ship_works_and_a_report_takes_what_it_and_replay_wrote(command):
    shutil.copytree(DEMO, "my run")
    ship = visualizer.check("my run", 2, horizon=3).info["ship"]
    command(*shlex.split(ship["command"])[1:], "--horizon", 3, "--save-dir", "exported")
    command(*toy("Painted"), "--record", "--save-dir", "recorded")
    command("replay", "recorded", "--save-video", "--html", "--save-dir", "replayed")
    page = visualizer.report("exported", "replayed", save_dir="out").read_text()
    for words in (".onnx", "<video", "Episode player"):
        assert words in page

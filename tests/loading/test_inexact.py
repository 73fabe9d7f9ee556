"""What may play wrongly is refused, and --play-anyway plays it and marks the outputs."""

import sys
from pathlib import Path

import gymnasium
import pytest
import toy_envs
from support import FIXTURES, MIXER, interrupted_after, rows, run_file, toy

import visualizer

MISSING = "The env does not read 'lenght' of --env-config."


def test_playing_anyway_marks_every_output(command):
    play = [*toy("Painted", lenght=3), "--html", "--save-dir", "out"]
    command.refuses(*play, saying=[MISSING, "It asks for 'agents'", "--play-anyway"])
    assert not Path("out").exists()
    assert "Played anyway, so this may be wrong" in command(*play, "--play-anyway")
    assert run_file("out")["inexact"] == [MISSING]
    assert "Played anyway" in repr(visualizer.open("out"))
    command("report", "out")
    for page in ("replay.html", "report.html"):
        assert "lenght" in Path("out", page).read_text().partition("layed anyway")[2]


def test_a_right_run_is_not_marked(command):
    printed = command(*toy("Counter", length=3), "--save-dir", "out", "--play-anyway")
    assert ("anyway" in printed, run_file("out")["inexact"]) == (False, [])


class Deaf(toy_envs.Counter):
    def __init__(self, config):
        self.level = 1
        super().__init__({})


class Copying(toy_envs.Counter):
    def __init__(self, config):
        super().__init__(dict(config))


class Prefixed(Copying):
    def step(self, actions):
        self.fees = [self.config.get(f"fee_{agent}") for agent in actions]
        return super().step(actions)


def passing_on(config):
    return gymnasium.make("Pendulum-v1", **config)


@pytest.mark.parametrize(
    ("env", "key", "is_read"),
    [
        (Deaf, "level", False),
        (Copying, "length", True),
        (Copying, "lenght", False),
        (toy_envs.Counter, "fail_at", True),
        (Prefixed, "fee_a", True),
        (passing_on, "g", True),
    ],
)
def test_a_key_counts_as_read_wherever_that_may_happen(env, key, is_read):
    if is_read:
        assert visualizer.load(env=env, env_config={key: 2}).rollout(horizon=2).info["complete"]
    else:
        with pytest.raises(visualizer.UserError, match=f"does not read '{key}'"):
            visualizer.load(env=env, env_config={key: 2})


def test_a_whole_config_may_hold_more_than_an_env_that_keeps_it_names():
    with pytest.warns(UserWarning, match="never names 'tracker'"):
        run = visualizer.load(env=Copying, env_config={"length": 2, "tracker": "off"})
    assert run.rollout().info["inexact"] == []
    with pytest.raises(visualizer.UserError, match="does not read 'tracker'"):
        visualizer.load(
            FIXTURES / "runs/ray_2.2.0_torch_pg", imports=MIXER[1], env_config={"tracker": "off"}
        )


def test_options_that_a_librarys_env_ignores_are_refused():
    run = visualizer.load(env="CartPole-v1")
    assert run.rollout(reset_options={"low": -0.01, "high": 0.01}).info["complete"]
    with pytest.raises(visualizer.UserError, match="does not read 'lo' of reset_options"):
        run.rollout(reset_options={"lo": -0.01})


def test_resuming_after_an_edit_plays_all_episodes_again(command):
    Path("bot.py").write_text("def act(observation): return 1")
    play = ["bot.py:act", "--env", "priced:Priced", "--episodes", 4, "--batch-size", 2]
    source = "import toy_envs\nclass Priced(toy_envs.Counter):\n    def __init__(self, _):\n"
    Path("priced.py").write_text(source + "        super().__init__({'length': 1})")
    with interrupted_after(1):
        command(*play, "--save-dir", "out", status=130)
    Path("priced.py").write_text(source + "        super().__init__({'length': 22})")
    del sys.modules["priced"]
    assert "all episodes are played again" in " ".join(
        command(*play, "--save-dir", "out", "--resume").split()
    )
    assert [row["steps"] for row in rows("out/social_metrics.csv")] == ["22"] * 4

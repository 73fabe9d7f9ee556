import json
import resource
import signal
import sys
from pathlib import Path

import pytest
import toy_envs
from support import (
    decode,
    finish,
    gated,
    rows,
    run_file,
    start,
    start_fresh,
    tables,
    toy,
    wait_until,
)

import visualizer

pytestmark = pytest.mark.slow

EVERYTHING = ["--save-video", "--record", "--log-actions", "--social-metrics"]


def interrupt(arguments, signal_number):
    with start(*arguments) as process:
        wait_until(lambda: any(Path().glob("waiting_*")), process)
        process.send_signal(signal_number)
        printed = process.communicate(timeout=60)[1]
    Path("open").touch()
    Path("resets").unlink()
    return process.returncode, printed


def assert_holds_whole_episodes(folder, count):
    assert run_file(folder)["complete"] is False
    episodes = [str(number) for number in range(count)]
    for name in ("returns", "social_metrics", "rewards", "actions"):
        assert sorted({row["episode"] for row in rows(f"{folder}/{name}.csv")}) == episodes
    assert [len(decode(path)) for path in Path(folder).glob("*.mp4")] == [6] * count
    assert [episode.steps for episode in visualizer.open(folder).episodes] == [5] * count


@pytest.mark.parametrize(("sent", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_an_interrupted_rollout_keeps_its_episodes_and_resumes(command, sent, status):
    arguments = [*gated(), *EVERYTHING]
    found, printed = interrupt([*arguments, "--save-dir", "out"], sent)
    assert found == status
    assert "--resume" in printed
    assert "Traceback" not in printed
    assert_holds_whole_episodes("out", 4)

    command(*arguments, "--save-dir", "out", "--resume")
    assert not {"2", "3"} & set(Path("resets").read_text().split())
    command(*arguments, "--save-dir", "whole")
    assert tables("out") == tables("whole")
    assert {p.name for p in Path("out").iterdir()} == {p.name for p in Path("whole").iterdir()}
    assert run_file("out")["complete"]


def test_a_killed_rollout_resumes_from_the_default_folder(command):
    arguments = [*gated(), *EVERYTHING]
    interrupt(arguments, signal.SIGKILL)
    (folder,) = Path("rollouts").iterdir()
    assert all(len(decode(path)) == 6 for path in folder.glob("*.mp4"))
    command(*arguments, "--resume")
    command(*arguments, "--save-dir", "whole")
    assert tables(folder) == tables("whole")
    assert {p.name for p in folder.iterdir()} == {p.name for p in Path("whole").iterdir()}


def test_a_killed_attribution_resumes_with_the_same_settings_only(command):
    arguments = ["shapley", *gated()]
    interrupt([*arguments, "--save-dir", "out"], signal.SIGKILL)
    again = [*arguments, "--save-dir", "out"]
    command.refuses(*again, saying="--resume")
    command.refuses(*again, "--resume", "--seed", 1, saying="its seed was 0, and is now 1")
    Path("resets").unlink(missing_ok=True)
    command(*again, "--resume")
    resumed = Path("resets").read_text().split()
    Path("resets").unlink()
    command(*arguments, "--save-dir", "whole")
    assert len(resumed) == len(Path("resets").read_text().split()) - 4
    assert tables("out") == tables("whole")


def test_resuming_with_another_checkpoint_is_refused(command):
    command("demo", 0, "--horizon", 2, "--save-dir", "out")
    command.refuses(
        "demo", 2, "--horizon", 2, "--save-dir", "out", "--resume", saying="its checkpoint"
    )


def test_an_exception_in_the_env_keeps_its_traceback_and_the_earlier_episodes(command):
    failing = [*toy("Painted", fail_at=[13, 2]), "--episodes", 5, "--seed", 10]
    printed = command(*failing, *EVERYTHING, "--save-dir", "out", status=1)
    assert "toy_envs.py" in printed
    assert "ZeroDivisionError: the env's own fault" in printed
    assert "episode 3, seed 13, step 2" in printed
    assert_holds_whole_episodes("out", 3)


def test_a_full_disk_leaves_whole_episodes(command):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    arguments = [*toy("Counter"), "--episodes", 200, "--log-actions"]
    printed = finish(start_fresh(*arguments, "--save-dir", "out", preexec_fn=limit_files), 2)
    assert "The disk is full" in printed
    assert run_file("out")["complete"] is False
    episodes = len(rows("out/social_metrics.csv"))
    assert 0 < episodes < 200
    assert len([json.loads(row["action"]) for row in rows("out/actions.csv")]) == 15 * episodes

    command(*arguments, "--save-dir", "out", "--resume")
    command(*arguments, "--save-dir", "whole")
    assert tables("out") == tables("whole")


def test_runs_started_together_get_folders_of_their_own():
    processes = [start(*toy("Counter"), "--seed", seed) for seed in range(3)]
    for process in processes:
        finish(process)
    seeds = [rows(folder / "returns.csv")[0]["seed"] for folder in Path("rollouts").iterdir()]
    assert sorted(seeds) == ["0", "1", "2"]


def test_an_unwritable_destination_fails_before_any_play(command):
    Path("file").touch()
    failing = toy("Counter", fail_at=[0, 0])
    command.refuses(*failing, "--save-dir", "file/out", saying="Cannot write to")


def test_earlier_results_are_replaced_only_on_request(command):
    command(*toy("Painted"), "--episodes", 2, "--save-video", "--save-dir", "out")
    Path("out/notes.txt").write_text("mine")
    command.refuses(*toy("Painted"), "--save-dir", "out", saying=["earlier results", "--overwrite"])
    command(*toy("Painted"), "--save-dir", "out", "--overwrite")
    names = {path.name for path in Path("out").iterdir()}
    assert names == {"notes.txt", "run.json", "returns.csv", "social_metrics.csv", "totals.csv"}


@pytest.mark.parametrize(
    "analysis",
    [
        lambda env, **keywords: visualizer.load(env=env).shapley(3, batch_size=3, **keywords),
        lambda env, **keywords: visualizer.crossplay(
            ["random", "idle"], 3, env=env, batch_size=3, **keywords
        ),
    ],
    ids=["shapley", "crossplay"],
)
def test_resuming_after_only_a_middle_lane_had_finished(analysis):
    class Uneven(toy_envs.Counter):
        def reset(self, *, seed=None, options=None):
            first = super().reset(seed=seed)
            self.length = 2 if seed == 1 else 5
            return first

        def step(self, actions):
            if self.time == 3 and not Path("mended").exists():
                raise ZeroDivisionError
            return super().step(actions)

    with pytest.raises(visualizer.EnvError):
        analysis(Uneven, save_dir="out")
    assert json.loads(Path("out/.unfinished/journal.jsonl").read_text())["first"] == 1
    Path("mended").touch()
    analysis(Uneven, save_dir="out", resume=True)
    analysis(Uneven, save_dir="whole")
    assert tables("out") == tables("whole")


def test_resuming_after_an_edit_names_the_file(command):
    Path("rules.py").write_text("def pay(seed):\n    return 1 / (seed - 2)")
    Path("game.py").write_text(
        "import rules, toy_envs\nclass Game(toy_envs.Counter):\n"
        "    def step(self, actions):\n"
        "        rules.pay(self.episode_seed)\n        return super().step(actions)"
    )
    play = [
        "--random",
        "--env",
        "game:Game",
        "--episodes",
        4,
        "--batch-size",
        1,
        "--save-dir",
        "out",
    ]
    assert "--resume" in command(*play, status=1)
    Path("rules.py").write_text("def pay(seed):\n    return 1")
    del sys.modules["game"], sys.modules["rules"]
    printed = " ".join(command(*play, "--resume").split())
    assert "rules.py changed since the run stopped, so all episodes are played again" in printed
    assert list(run_file("out")["sources"]) == ["game.py", "rules.py"]


@pytest.mark.slow
def test_sigterm_stops_a_run_on_ray_workers_as_it_does_any_other():
    status, printed = interrupt([*gated(), "--workers", 1, "--save-dir", "out"], signal.SIGTERM)
    assert (status, "--resume" in printed, "sys.exit" in printed) == (143, True, False)

"""What is said of bad input, on the command line and in Python."""

import json
import pickle
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import toy_envs
from support import FIXTURES, GREEDY, MIXER, tables, toy

import visualizer
from visualizer.analyses.wording import worded


@pytest.mark.parametrize(
    ("written", "in_python"),
    [
        ("--episodes is 0.", "episodes is 0."),
        ("Pass --overwrite, or --batch-size 1.", "Pass overwrite=True, or batch_size=1."),
        ("Pass --import with it, or --env a:b.", "Pass imports= with it, or env=a:b."),
        ('--import-args "--seed 3" --unknown', 'import_args="--seed 3" --unknown'),
    ],
)
def test_flags_become_keywords(written, in_python):
    assert worded(written) == in_python


def test_python_hears_of_keywords_and_the_command_line_of_flags(command):
    with pytest.warns(UserWarning, match="^config=.*lr has no effect"):
        run = visualizer.load("demo", config={"lr": 1})
    with pytest.raises(visualizer.UserError, match="deterministic=True and sample=True"):
        run.rollout(deterministic=True, sample=True)
    command.refuses("demo", "--deterministic", "--sample", saying="--deterministic and --sample")


def test_only_a_possible_resume_is_advised(command):
    run = visualizer.load(env=toy_envs.Counter, env_config={"fail_at": [0, 1]})
    for keywords, advice in (({}, []), ({"save_dir": "out"}, [True])):
        with pytest.raises(visualizer.EnvError) as caught:
            run.rollout(**keywords)
        assert ["resume=True" in note for note in getattr(caught.value, "__notes__", [])] == advice
    assert "--resume" not in command(*toy("Counter", fail_at=[0, 1]), "--out", "a.pkl", status=1)
    assert "--resume" not in command(*toy("Counter"), "--save-dir", "out", status=2)


def test_an_interrupt_lets_a_librarys_import_finish(monkeypatch):
    (library := Path("site-packages").absolute()).mkdir()
    (library / "heavy.py").write_text("import signal\nsignal.raise_signal(signal.SIGINT)\ndone = 1")
    monkeypatch.syspath_prepend(library)
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            visualizer.load(env=lambda config: __import__("heavy") and toy_envs.Counter(config))
    finally:
        assert signal.signal(signal.SIGINT, usual) is signal.default_int_handler
    assert sys.modules["heavy"].done


@pytest.mark.parametrize("flag", ["--episodes", "--seed", "--agents-active", "--agents-fov"])
@pytest.mark.parametrize("text", ["2.5", "nan", "two"])
def test_a_count_is_never_rounded(command, flag, text):
    command.refuses("demo", flag, text, saying=f"{flag} is {text}. Give a whole number")


def edit_recording(change):
    arrays = dict(np.load("out/episode_000.npz"))
    header = json.loads(arrays["header"].tobytes())
    change(header, arrays)
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    np.savez("out/episode_000.npz", **arrays)


@pytest.mark.parametrize(
    "change",
    [
        lambda header, _: header.update(steps="5"),
        lambda header, _: header.update(blocks=None),
        lambda header, _: header["agents"][0].update(agent="renamed"),
        lambda header, _: header["agents"][0].update(reward="1,5"),
        lambda header, _: header["looks"]["a"].update(color="red"),
        lambda header, _: header["blocks"][0]["tracks"]["a"].pop("reward"),
        lambda _, arrays: arrays.update({"block_0/frames": np.zeros((6, 3, 5))}),
        lambda _, arrays: arrays.update({"block_0/agent_0/column_1": np.zeros(2)}),
    ],
)
def test_a_hand_edited_recording(command, change):
    command(*toy("Painted"), "--record", "--save-dir", "out")
    edit_recording(change)
    command.refuses("replay", "out", "--html", "--save-video", saying="episode_000.npz is damaged")


@pytest.fixture
def old_run():
    return Path(shutil.copytree(FIXTURES / "runs/ray_1.13.0_torch_vision_lstm", "run"))


@pytest.mark.parametrize("metadata", [{"iteration": "three"}, {"ray_version": 1.13}, [3]])
def test_hand_edited_tune_metadata(command, old_run, metadata):
    (file,) = old_run.glob("*/checkpoint-*[0-9]")
    Path(f"{file}.tune_metadata").write_bytes(pickle.dumps(metadata))
    command.refuses(old_run, *MIXER, saying=".tune_metadata")


@pytest.mark.parametrize("spell", [float, str])
def test_sizes_are_repaired_in_config_too(command, old_run, spell):
    command(old_run, *MIXER, *GREEDY[:-1], "plain")
    model = json.loads((old_run / "params.json").read_text())["model"]
    spelled = json.loads(json.dumps(model), parse_int=spell)
    assert json.dumps(spelled) != json.dumps(model)
    command(old_run, *MIXER, *GREEDY, "--config", json.dumps({"model": spelled}))
    assert tables("out") == tables("plain")
    command("demo", "--horizon", spell(2), "--config", json.dumps({"horizon": spell(9)}))

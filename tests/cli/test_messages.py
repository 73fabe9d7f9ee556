"""What is said of bad input, on the command line and in Python."""

import ast
import json
import pickle
import re
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import toy_envs
from support import FIXTURES, GREEDY, MIXER, tables, toy

import visualizer
from visualizer import cli  # noqa: F401  This declares the options that no analysis has.
from visualizer.analyses.command import ANALYSES, command_named
from visualizer.errors import Flag
from visualizer.options.declaration import Options

ONLY_COMMANDS = ("inspection", "from_files")  # Python has no way to call these.


@pytest.mark.parametrize(
    ("flag", "on_command_line", "in_python"),
    [
        (Flag("overwrite", True), "--overwrite", "overwrite=True"),
        (Flag("frames", False), "--no-frames", "frames=False"),
        (Flag("batch_size", 1), "--batch-size 1", "batch_size=1"),
        (Flag("imports"), "--import", "imports="),
        (Flag("env", "a:b"), "--env a:b", "env='a:b'"),
        (Flag("import_args", "--seed 3"), "--import-args '--seed 3'", "import_args='--seed 3'"),
        (Flag("config", {"a": None}), """--config '{"a": null}'""", "config={'a': None}"),
        (Flag("policy_map", {"a": "p"}), "--policy-map a=p", "policy_map={'a': 'p'}"),
    ],
)
def test_an_option_is_written_as_its_reader_would_type_it(
    monkeypatch, flag, on_command_line, in_python
):
    assert f"{flag}" == in_python
    monkeypatch.setattr(Flag, "for_command_line", True)
    assert f"{flag}" == on_command_line


def test_flags_in_the_users_own_text_stay_as_they_are():
    line = "assert sys.argv[1:], 'pass --seed 3 first'"
    Path("train.py").write_text(f"import ray, sys\nray.init()\n{line}")
    with pytest.raises(visualizer.UserError, match=r"pass --seed 3 first\. .* import_args="):
        visualizer.load("demo", imports="train.py")
    with pytest.raises(visualizer.UserError, match=r"^episodes is 0\."):
        visualizer.load("demo").rollout(0)


def test_messages_mention_declared_options_and_never_spell_a_flag_out():
    groups = [*(command_named(name).options for name in ANALYSES), *all_groups(Options)]
    declared = {each.name: each.flag for group in groups for each in group.declared()}
    spelled = re.compile(rf"(?<![\w'\"`-])({'|'.join(declared.values())})(?![\w-])")
    package = Path(visualizer.__file__).parent
    for file in package.rglob("*.py"):
        source = file.read_text()
        assert set(re.findall(r"Flag\(['\"](\w+)", source)) <= declared.keys(), file
        if file.relative_to(package).parts[0] in ("cli", "compat") or file.stem in ONLY_COMMANDS:
            continue
        nodes = list(ast.walk(ast.parse(source)))
        docstrings = [node.value for node in nodes if isinstance(node, ast.Expr)]
        texts = [n.value for n in nodes if isinstance(n, ast.Constant) and n not in docstrings]
        assert [each for each in texts if " " in str(each) and spelled.search(str(each))] == []


def all_groups(group):
    return [each for child in group.__subclasses__() for each in (child, *all_groups(child))]


def test_python_hears_of_keywords_and_the_command_line_of_flags(command):
    with pytest.raises(visualizer.UserError, match=r"^config=.*lr, which has no effect"):
        visualizer.load("demo", config={"lr": 1})
    run = visualizer.load("demo", config={"num_workers": 0})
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


def test_help_leads_with_the_ten_most_used_options(command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    first_panel = command("--help").split("╭")[2]
    flags = re.findall(r"^│ (--[\w-]+)", first_panel, re.MULTILINE)
    assert (len(flags), flags[0], flags[-1]) == (10, "--checkpoint", "--save-dir")


def test_a_scripts_own_debug_flag_reaches_it(command):
    Path("train.py").write_text("import sys, argparse\nassert sys.argv[1:] == ['--debug']")
    script = ["--random", "--env", "harvest", "--horizon", 1, "--import", "train.py"]
    command(*script, "--import-args", "--debug", "--save-dir", "out")
    assert visualizer.open("out").info["settings"]["import_args"] == "--debug"


def test_every_flag_in_the_help_is_spelled_with_hyphens(command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    printed = command("shapley", "--help")
    assert "--no-self-check" in printed
    assert not [word for word in printed.split() if word.startswith("--") and "_" in word]

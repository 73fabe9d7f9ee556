"""Exported graphs, against RLlib's own actions and without anything of ours."""

import json
import os
import re
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from scipy.special import ndtri
from support import FIXTURES, MIXER, ROOT, case_arguments, case_names, plain_env

import visualizer
from visualizer.analyses.export import traced_array
from visualizer.analyses.export.analysis import file_name
from visualizer.user_code.registrations import BUILDERS

SHORT = ["--episodes", 1, "--horizon", 12, "--save-dir", "out"]
OWN_MODEL = """
import torch, visualizer

class Own(torch.nn.Module):
    def __init__(self, weights):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(2 * weights.action_space.shape[0]))
        self.calls = 0
        for name in weights:
            weights[name]

    def forward(self, observations):
        x = observations[:, :1] * self.weight
        assert not x.isnan().any()
        self.calls += 1
        return %s

visualizer.register_model("own", Own)
"""


def exported(folder="out"):
    return json.loads(Path(folder, "export.json").read_text())


def part(value, name):
    for key in name.split(".")[1:]:
        value = value[int(key) if isinstance(value, tuple | list) else key]
    return value


@pytest.mark.parametrize("name", case_names("checkpoints"))
def test_graphs_take_the_actions_that_rllib_took(shared, command, name):
    case = shared / "checkpoints" / name
    command("export", *case_arguments(name), *SHORT, "--deterministic")
    info, steps = exported(), json.loads((case / "expected.json").read_text())["steps"]
    expected = {(each["step"], str(each["agent"])): each["action"] for each in steps}
    graphs = {file: onnxruntime.InferenceSession(f"out/{file}") for file in info["files"]}
    seats = {str(each["agent"]): each["policy"] for each in steps}
    env = plain_env(
        visualizer.load(case / "result", imports=case / "case_env.py", policy_map=seats)
    )
    observations, states, unpaid = env.reset(seed=0)[0], {}, {}
    for time in range(steps[-1]["step"] + 1):
        actions = {}
        for agent in (each for each in observations if (time, str(each)) in expected):
            file = info["agents"][str(agent)]
            entry, inputs = info["files"][file], {}
            known = {"observation": observations[agent], "reward": unpaid.pop(agent, 0)}
            for port, kind in entry["inputs"].items():
                known["state"] = states.get(agent, np.zeros(kind["shape"][1:]))
                inputs[port] = np.array([part(known[port.split(".")[0]], port)], kind["dtype"])
            outputs = dict(zip(entry["outputs"], graphs[file].run(None, inputs), strict=True))
            states[agent], actions[agent] = outputs.get("state_out", [0])[0], outputs["action"][0]
            np.testing.assert_allclose(actions[agent], expected.pop((time, str(agent))), atol=1e-3)
        observations, rewards, *_ = env.step(actions)
        unpaid |= {agent: unpaid.get(agent, 0) + reward for agent, reward in rewards.items()}
    assert not expected


@pytest.mark.parametrize(
    ("run", "inputs", "outputs"),
    [
        ("2.2.0_tf_attention", {"reward", "state"}, {"state_out"}),
        ("2.2.0_torch_td3", {"observation"}, {"action"}),
        ("2.5.1_tf_sac", {"observation"}, {"action"}),
        ("2.7.1_torch_qmix", {"state"}, {"action.0", "action.2"}),
        ("2.40.0_torch_dqn_atoms", {"observation"}, {"value"}),  # RLlib fixes its batch size.
        ("2.10.0_torch_nested", set(), {"value"}),
    ],
)
def test_other_algorithms_and_networks(command, run, inputs, outputs):
    mode = ["--deterministic"] if "attention" in run else []  # Its random weights draw infinity.
    printed = command("export", FIXTURES / f"runs/ray_{run}", *MIXER, *SHORT, *mode)
    assert "same actions" in printed
    assert not exported()["refused"]
    for entry in exported()["files"].values():
        assert inputs <= entry["inputs"].keys()
        assert outputs <= entry["outputs"].keys()
        assert entry["check"]["decisions"] > 0
        assert entry["check"]["largest_difference"] < 1e-4


def test_a_graph_draws_where_a_replay_does_and_remembers_what_it_drew(shared):
    case = shared / "checkpoints/ppo_lstm_prev_action_reward"
    result = visualizer.load(case / "result", imports=case / "case_env.py").export(horizon=5)
    graph = onnxruntime.InferenceSession(result.agents["agent-0"])
    inputs = {e.name: np.zeros((4000, *e.shape[1:]), np.float32) for e in graph.get_inputs()}
    action, chances, state = graph.run(["action", "probabilities", "state_out"], inputs)
    shares = np.bincount(action, minlength=chances.shape[1]) / len(action)
    np.testing.assert_allclose(shares, chances[0], atol=0.045)
    assert sum((column == action).all() for column in state.T) == 1
    assert result.info["returns"]["modes"].keys() == {"drawn", "the best"}
    assert re.search(r"drawn +exported", repr(result))


def test_a_graph_that_draws_from_another_distribution_is_refused(shared, command, monkeypatch):
    exporting = ["export", *case_arguments("ppo_box_actions"), *SHORT]
    monkeypatch.setitem(traced_array._UFUNCS, ndtri, lambda like: 0.5 * torch.randn_like(like))
    assert "otherwise than the policy" in command(*exporting, status=1)
    monkeypatch.setitem(traced_array._UFUNCS, ndtri, torch.randn_like)
    assert "same distribution" in command(*exporting)


def test_the_published_run_names_its_source_and_no_path(shared, command):
    command("export", shared / "harvest_paper/result", *SHORT)
    assert exported()["agents"] == {f"agent-{k}": f"agent-{k}.onnx" for k in range(5)}
    facts = {each.key: each.value for each in onnx.load("out/agent-0.onnx").metadata_props}
    assert json.loads(facts["source"])["checkpoint"]["number"] == 8000
    assert list(json.loads(facts["inputs"])) == ["observation", "state"]
    for file in Path("out").iterdir():
        assert not any(str(p).encode() in file.read_bytes() for p in (ROOT.parent, Path.cwd()))


@pytest.mark.parametrize("name", ["ppo_lstm_prev_action_reward", "ray113_torch_ppo_shared_lstm"])
def test_without_an_env_the_check_is_on_samples(shared, name):
    run = visualizer.load(shared / "checkpoints" / name / "result", env=False)
    result = run.export(horizon=10)
    assert "random samples" in repr(result)
    assert {entry["policy"] for entry in result.info["files"].values()} == set(run.policies)


def test_the_command_needs_no_env(shared, command):
    run = [shared / "checkpoints/ppo_mlp_per_agent/result", "--config", '{"env": "elsewhere"}']
    printed = command("export", *run, *SHORT)
    assert "random samples" in printed
    assert len(exported()["agents"]) == 3


def test_what_is_python_is_refused_by_name(shared, command):
    code = ["--import", shared / "misplayed/parts.py", *SHORT]
    run = shared / "misplayed/connector_shared_data/result"
    command.refuses("export", run, *code, saying=["Delay", "Run.actor"])
    assert not Path("out").exists()
    printed = command("export", shared / "misplayed/rule_reads_episode/result", *code)
    assert "Infos is a rule" in printed
    assert (list(exported()["files"]), list(exported()["refused"])) == (["main.onnx"], ["other"])


@pytest.mark.parametrize(
    ("result", "status", "saying"),
    [
        ("x.reshape(len(x), -1).tanh()", 0, "same actions"),
        ("torch.from_numpy(x.numpy().clip(-0.5, 0.5))", 0, "same actions"),
        ("x if x[:, 0].max() > -99 else -x", 2, "line 16 of own.py takes a Python value"),
        ("torch.from_numpy(x.numpy().cumprod(1))", 2, "cumprod"),
        ("x.special_op() if torch.jit.is_tracing() else x", 2, "torch cannot export"),
        ("x + 0.1 * torch.jit.is_tracing()", 1, "Nothing was written"),
    ],
)
def test_a_module_of_the_users(command, result, status, saying):
    Path("own.py").write_text(OWN_MODEL % result)
    run = [FIXTURES / "runs/ray_1.13.0_tf_free_std", *MIXER, "--import", "own.py"]
    config = ["--config", '{"model": {"custom_model": "own"}}']
    try:
        printed = command("export", *run, *config, *SHORT, status=status)
    finally:
        BUILDERS.pop("own", None)
    assert saying in printed
    assert Path("out").exists() == (status == 0)


def test_the_loop_of_the_manual_needs_only_onnxruntime_and_numpy(shared):
    case = shared / "checkpoints/ppo_lstm_prev_action_reward"
    run = visualizer.load(case / "result", imports=case / "case_env.py")
    result = run.export(episodes=1, horizon=5, deterministic=True)
    actor, rng = run.actor("agent-0", deterministic=True), np.random.default_rng(0)
    size = result.info["files"][result.agents["agent-0"].name]["inputs"]["observation"]["shape"][1]
    np.save("seen.npy", seen := rng.normal(size=(30, size)).astype(np.float32))
    wanted = [int(actor.act(each, time).action) for time, each in enumerate(seen)]
    Path("only").mkdir()
    for package in (np, onnxruntime):
        for folder in Path(package.__file__).parents[1].glob(f"{package.__name__}*"):
            Path("only", folder.name).symlink_to(folder)
    loop = re.findall(r"```python\n(.*?)```", (ROOT / "docs/exporting.md").read_text(), re.DOTALL)[
        1
    ]
    env = """
import importlib.util, sys
assert not any(map(importlib.util.find_spec, ["ray", "torch", "visualizer", "onnx"]))
class Env:
    seen, time = np.load("seen.npy"), 0
    def reset(self):
        return self.seen[0], {}
    def step(self, action):
        print(action)
        self.time += 1
        return self.seen[self.time % 30], self.time, self.time == 30, False, {}
play(Env(), sys.argv[1])
"""
    program = [sys.executable, "-S", "-c", loop + env, result.agents["agent-0"]]
    printed = subprocess.check_output(program, env=os.environ | {"PYTHONPATH": "only"}, text=True)
    assert list(map(int, printed.split())) == wanted
    assert len(set(wanted)) > 1


def test_file_names_are_safe_and_distinct():
    names = []
    for label in ["../a/b", "a_b", "A_B", "", "con", "x" * 300]:
        names.append(file_name(label, names))
    stems = ["a_b", "a_b-2", "A_B-3", "policy", "con_", "x" * 50]
    assert names == [f"{stem}.onnx" for stem in stems]


def test_without_onnx_the_error_gives_the_install_command(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    command.refuses("export", "demo", saying="pip install onnx onnxruntime")


def test_a_full_disk_leaves_no_cut_graph_and_the_export_can_be_repeated(command):
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    command("export", "demo", *SHORT[:-1], "whole")
    half = next(Path("whole").glob("*.onnx")).stat().st_size // 2
    resource.setrlimit(resource.RLIMIT_FSIZE, (half, usual[1]))
    try:
        command.refuses("export", "demo", *SHORT, saying="File too large")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert not list(Path("out").rglob("*.onnx"))
    command("export", "demo", *SHORT, "--overwrite")
    assert all(onnx.load(Path("out", name)).graph.node for name in exported()["files"])


def test_telemetry_is_turned_off_before_onnxruntime_is_imported():
    # The hook ends the program at the import, so that nothing could be reported.
    script = """
import os, sys
def look(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        os._exit(7 if os.environ.get("ORT_DISABLE_TELEMETRY") == "1" else 1)
del os.environ["ORT_DISABLE_TELEMETRY"]
sys.addaudithook(look)
import visualizer.analyses.export.analysis
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 7

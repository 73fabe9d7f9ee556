import json
import pickle
import shutil
import sys
from pathlib import Path

import mixer_env
import numpy as np
import pytest
import torch
from ray import cloudpickle
from support import FIXTURES, GREEDY, assert_same_actions, case_arguments, copy_result

from visualizer.rllib.checkpoints.unpickle import read_pickle
from visualizer.rllib.checkpoints.values import read_array
from visualizer.rllib.rebuild import ForeignBytecode, rebuild

ANSWERS = [("a-1", "odd"), ("a", "shared"), ("a-1", "a"), ("a-1", "policy_a"), ("a", "b")]


class Marker:
    """Unpickling it in the usual way makes a folder."""

    def __reduce__(self):
        return Path.mkdir, (Path("marker"),)


def test_reading_builds_data_and_calls_nothing():
    content = pickle.dumps({"marker": Marker(), "weights": [np.eye(2)], "names": {"a"}})
    found = read_pickle(Path("file"), content)
    assert not Path("marker").exists()
    assert found["weights"][0].tolist() == [[1, 0], [0, 1]]
    assert found["names"] == {"a"}
    pickle.loads(content)
    assert Path("marker").exists()


def test_inspect_and_old_weights_call_nothing(shared, command):
    result = copy_result("ray13_tf_ppo_filter_dict")
    file = result / "checkpoint_000001/checkpoint-1"
    file.write_bytes(pickle.dumps(pickle.loads(file.read_bytes()) | {"extra": Marker()}))
    (result / "params.pkl").write_bytes(pickle.dumps({"callbacks": Marker()}))
    command("inspect", result)
    (result / "params.pkl").unlink()
    command(*case_arguments("ray13_tf_ppo_filter_dict", result))
    assert not Path("marker").exists()


@pytest.mark.parametrize("file", sorted((FIXTURES / "pickles").iterdir()), ids=lambda p: p.stem)
def test_only_this_pythons_bytecode_is_trusted(file):
    stored = read_pickle(file)
    if file.name.startswith("python_{}.{}_".format(*sys.version_info)):
        agent, policy = ANSWERS[int(file.stem[-1])]
        assert rebuild(stored)(agent) == policy
    else:
        with pytest.raises(ForeignBytecode):
            rebuild(stored)


def test_a_stored_env_creator_is_used_though_other_objects_no_longer_import(command):
    run = Path(shutil.copytree(FIXTURES / "runs/ray_0.8.7_tf_clipped", "copy"))
    params = json.loads((run / "params.json").read_text())
    params |= {"env": "unregistered", "logger_config": {"type": json.JSONDecoder}}
    params["env_config"]["func_create"] = lambda config: mixer_env.Mixer(config)
    content = cloudpickle.dumps(params).replace(b"json.decoder", b"gone.decoder")
    (run / "params.pkl").write_bytes(content)
    command(run, *GREEDY)
    assert_same_actions("out", json.loads((run / "actions.json").read_text()))


def test_cuda_tensors_load_on_the_cpu(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:7")
        content = pickle.dumps(torch.arange(6.0).reshape(2, 3).T)
    assert b"cuda:7" in content
    assert read_array(read_pickle(Path("file"), content)).tolist() == [[0, 3], [1, 4], [2, 5]]

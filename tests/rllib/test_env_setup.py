"""What training did to its envs, and envs that cannot be made as training made them."""

import json
import shutil
from pathlib import Path

import mixer_env
import pytest
from ray import cloudpickle
from ray.rllib.callbacks.callbacks import RLlibCallback
from support import FIXTURES

import visualizer


class Lessons(mixer_env.Mixer):
    def get_task(self):
        return self.length

    def set_task(self, task):
        self.length = task


def old_run(iteration=3, replace=(b"", b""), **changes):
    """A run of Ray 0.8.7, with these changes in its params.pkl."""
    run = Path(shutil.copytree(FIXTURES / "runs/ray_0.8.7_torch_clipped", "copy"))
    params = json.loads((run / "params.json").read_text()) | changes
    (run / "params.pkl").write_bytes(cloudpickle.dumps(params).replace(*replace))
    next(run.glob("*/*.tune_metadata")).write_bytes(cloudpickle.dumps({"iteration": iteration}))
    return run


def length_of(run, **keywords):
    return visualizer.load(run, **keywords).rollout(2).metrics["steps"].tolist()


def test_a_curriculum_is_replayed_from_the_log():
    run = old_run(env_task_fn=lambda result, env, _: env.get_task() - (result["score"] > 0))
    with pytest.raises(visualizer.UserError, match="env_task_fn, which cannot be replayed: result"):
        length_of(run, env=Lessons)
    assert length_of(run, env=Lessons, env_config={"length": 9}) == [9, 9]
    log = ({"training_iteration": i, "score": score} for i, score in enumerate([1, 0, 1, 1], 1))
    (run / "result.json").write_text("\n".join(map(json.dumps, log)))
    assert length_of(run, env=Lessons) == [10, 10]
    assert length_of(run, env=Lessons, config={"env_task_fn": None}) == [12, 12]


def test_a_callback_that_is_stored_whole_sets_up_each_env():
    class Shorten(RLlibCallback):
        def on_sub_environment_created(self, *, sub_environment, **keywords):
            sub_environment.length = 7

    run = old_run(callbacks=Shorten)
    assert length_of(run) == [7, 7]
    assert length_of(run, config={"callbacks": None}) == [12, 12]


def test_a_callback_from_a_project_folder_called_rllib_is_the_users():
    source = (
        "class Shorten(RLlibCallback):\n"
        "    def on_sub_environment_created(self, *, sub_environment, **keywords):\n"
        "        sub_environment.length = 7"
    )
    script = {"__name__": "__main__", "RLlibCallback": RLlibCallback}
    exec(compile(source, "/project/baselines/rllib/train.py", "exec"), script)
    assert length_of(old_run(callbacks=script["Shorten"])) == [7, 7]


def test_a_curriculum_in_a_callback_is_named():
    class Harder(RLlibCallback):
        def on_train_result(self, *, algorithm, **keywords):
            algorithm.env_runner_group.foreach_env(lambda env: env.set_task(3))

    run = old_run(callbacks=Harder)
    with pytest.raises(visualizer.UserError, match="on_train_result callback, in Harder, changed"):
        visualizer.load(run)
    assert length_of(run, env_config={"length": 3}) == [3, 3]


def test_callbacks_that_no_longer_import_are_named():
    run = old_run(callbacks=json.JSONDecoder, replace=(b"json.decoder", b"gone.decoder"))
    with pytest.raises(visualizer.UserError, match=r"gone\.decoder:JSONDecoder cannot be imported"):
        length_of(run)
    assert length_of(run, config={"callbacks": None}) == [12, 12]


def test_a_tensorflow_policy_class_that_acts_in_its_own_way_is_refused(command):
    Path("policies.py").write_text("class Masked:\n    def compute_actions(self): pass")
    run = Path(shutil.copytree(FIXTURES / "runs/ray_0.8.7_tf_clipped", "copy"))
    params = json.loads((run / "params.json").read_text())
    params["multiagent"]["policies"]["agent_0"][0] = "<class 'policies.Masked'>"
    (run / "params.json").write_text(json.dumps(params))
    command.refuses(run, saying=["its own compute_actions", "TensorFlow code cannot run"])
    params["multiagent"]["policies"]["agent_0"][0] = "<class 'lost.Masked'>"
    (run / "params.json").write_text(json.dumps(params))
    command.refuses(run, saying="lost:Masked cannot be imported")
    assert "lost:Masked cannot be imported" in command(run, "--play-anyway")


def test_a_creator_that_cannot_be_made_does_not_become_the_built_in_game_in_silence(command):
    stored = (FIXTURES / "pickles/python_3.7_0.pkl").read_bytes()
    run = old_run()
    # A dict around the pickle of a function from another Python.
    head = b"\x80\x04}(\x8c\x03env\x8c\x0bharvest_env\x8c\x0aenv_config}\x8c\x0bfunc_create"
    (run / "params.pkl").write_bytes(head + stored[2:-1] + b"su.")
    printed = command(run, status=2)
    assert "made its env with func_create" in printed
    assert "The usual 'harvest_env' may be another env" in printed


def test_a_soft_horizon_ends_the_episode_and_says_how_to_play_on():
    with pytest.warns(UserWarning, match="every 5 steps without resetting"):
        assert length_of(FIXTURES / "runs/ray_2.2.0_torch_soft") == [5, 5]

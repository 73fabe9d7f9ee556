"""Films and metrics during real training."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tree
from gymnasium.envs.classic_control import CartPoleEnv
from PIL import Image
from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig
from support import decode
from tensorboardX.proto.event_pb2 import Event

import visualizer
from visualizer.render.numbers import short

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("ray_instance")]


@pytest.fixture(autouse=True)
def logs_in_the_tests_folder(own_folder, monkeypatch):
    monkeypatch.setattr("ray.tune.trainable.trainable.DEFAULT_STORAGE_PATH", str(Path.cwd()))


def tiny(is_new_stack=True):
    config = PPOConfig().environment("CartPole-v1").env_runners(num_env_runners=0).debugging(seed=1)
    config.api_stack(
        enable_rl_module_and_learner=is_new_stack, enable_env_runner_and_connector_v2=is_new_stack
    )
    return config.training(train_batch_size=64, minibatch_size=32, num_epochs=1)


def events_in(folder):
    """Each record has its length and two checksums around it."""
    for path in folder.glob("events.out.tfevents.*"):
        with path.open("rb") as file:
            while head := file.read(12):
                event = Event.FromString(file.read(int.from_bytes(head[:8], "little") + 4)[:-4])
                yield from (((value.tag, event.step), value) for value in event.summary.value)


def test_a_tune_run_has_its_videos_and_events():
    run_config = tune.RunConfig(
        storage_path=str(Path.cwd()),
        stop={"training_iteration": 4},
        checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=True),
        verbose=0,
    )
    config = tiny().callbacks(visualizer.callback(every=2, episodes=3, horizon=12))
    (result,) = tune.Tuner("PPO", param_space=config, run_config=run_config).fit()
    trial = Path(result.path)
    assert [path.name for path in trial.glob("checkpoint_*")] == ["checkpoint_000000"]
    folders = sorted(trial.glob("rollouts/*/"))
    assert [folder.name for folder in folders] == ["iteration_000002", "iteration_000004"]
    events = dict(events_in(trial / "rollouts"))
    for folder, steps in zip(folders, (128, 256), strict=True):
        metrics = pd.read_csv(folder / "social_metrics.csv")
        assert len(decode(folder / "episode_000.mp4")) == metrics["steps"][0] + 1
        mean = metrics["collective_return"].mean()
        assert events["visualizer/collective_return", steps].simple_value == pytest.approx(mean)
        film = events["visualizer/episode", steps].image.encoded_image_string
        assert Image.open(io.BytesIO(film)).n_frames == metrics["steps"][0] + 1
    assert result.metrics["visualizer"]["collective_return"] == mean
    assert visualizer.load(trial).rollout(3, horizon=12, frames=False).metrics.equals(metrics)
    page = visualizer.report(trial / "rollouts").read_text()
    assert (page.count("<video"), page.count('alt="Chart"')) == (2, 1)
    assert f">{short(mean)}<" in page


@pytest.mark.parametrize("is_new_stack", [True, False])
def test_training_goes_the_same_way_with_it_and_through_its_failure(is_new_stack, caplog):

    def trained(config):
        algorithm = config.build_algo()
        results = [algorithm.train() for _ in range(2)]
        weights = np.concatenate([np.ravel(each) for each in tree.flatten(algorithm.get_weights())])
        algorithm.stop()
        return weights.tolist(), results[-1], Path(algorithm.logdir)

    usual, *_ = trained(tiny(is_new_stack))
    weights, result, folder = trained(
        tiny(is_new_stack).callbacks(visualizer.callback(1, 2, horizon=5))
    )
    assert weights == usual
    assert result["visualizer"]["collective_return"] == 5
    assert len(list(folder.glob("rollouts/*/episode_000.mp4"))) == 2
    weights, result, _ = trained(
        tiny(is_new_stack).callbacks(visualizer.callback(1, env="nowhere"))
    )
    assert weights == usual
    assert "visualizer" not in result
    assert "iteration 2 failed" in caplog.text


def test_an_unseeded_env_with_no_picture_is_still_measured():
    class Blind(CartPoleEnv):
        def __init__(self, config):
            super().__init__()

        def step(self, action):
            observation, _, *rest = super().step(action)
            return observation, np.random.default_rng().random(), *rest

        def render(self):
            return None

    algorithm = tiny().environment(Blind).callbacks(visualizer.callback(1, 2)).build_algo()
    assert algorithm.train()["visualizer"]["collective_return"] > 0
    algorithm.stop()
    assert len(list(Path(algorithm.logdir).glob("rollouts/*/returns.csv"))) == 1


def test_bad_keywords_are_refused_before_training():
    with pytest.raises(visualizer.UserError, match="every is 0"):
        visualizer.callback(every=0)
    with pytest.raises(visualizer.UserError, match="horizon"):
        visualizer.callback(horizon=-1)
    with pytest.raises(TypeError, match="save_dir"):
        visualizer.callback(save_dir="out")

"""Loading from Tune's objects, and from inside a trial."""

from pathlib import Path

import pytest
from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv

import visualizer

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("ray_instance")]


def tiny(env):
    config = PPOConfig().environment(env).env_runners(num_env_runners=0)
    return config.training(train_batch_size_per_learner=200, minibatch_size=200, num_epochs=1)


def test_a_result_grid_whose_trials_loaded_themselves():
    class Watch(RLlibCallback):
        def on_train_result(self, *, algorithm, result, **_):
            result["watched"] = len(visualizer.load(algorithm).rollout(horizon=3).returns)

    config = tiny("CartPole-v1").callbacks(Watch).debugging(seed=tune.grid_search([1, 2]))
    run_config = tune.RunConfig(
        storage_path=str(Path.cwd()),
        stop={"training_iteration": 1},
        checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=True),
        verbose=0,
    )
    grid = tune.Tuner("PPO", param_space=config, run_config=run_config).fit()
    for result in grid:
        assert result.metrics["watched"] == 1
        assert len(list(Path(result.path).glob("checkpoint_*"))) == 1
    best = grid.get_best_result("env_runners/episode_return_mean", "max")
    assert visualizer.load(grid)._loaded.trial.path == Path(best.path)
    over_seeds = visualizer.sweep(grid, 2).over_seeds
    assert set(over_seeds[["group", "trials", "env_steps"]].itertuples(index=False)) == {
        ("all trials", 2, 200)
    }


def test_the_algorithm_of_a_bare_pettingzoo_env():
    from mpe2 import simple_v3

    tune.register_env("lone", lambda config: ParallelPettingZooEnv(simple_v3.parallel_env()))
    config = tiny("lone").multi_agent(policies={"p"}, policy_mapping_fn=lambda *_, **__: "p")
    trained = config.build_algo()
    run = visualizer.load(trained, env=simple_v3.parallel_env)
    trained.stop()
    algorithm = run.algorithm()
    (episode,) = algorithm.env_runner.sample(num_episodes=1)
    algorithm.stop()
    assert len(episode) == 25

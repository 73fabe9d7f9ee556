"""Train PPO with an LSTM and previous action and reward on Harvest or Cleanup."""

from pathlib import Path
from typing import Literal

import cyclopts
from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig

from dilemmas.rllib import DilemmaEnv, recurrent_inputs, shared_policy
from visualizer.rllib.local_ray import start_local_ray

EPISODES_AT_ONCE = 16


def ppo_config(game: str, agents: int, horizon: int, batch: int, seed: int) -> PPOConfig:
    """Return the config that trained the demo run."""
    model = DefaultModelConfig(
        fcnet_hiddens=[128],
        fcnet_activation="relu",
        use_lstm=True,
        lstm_cell_size=64,
        max_seq_len=10,
        vf_share_layers=True,
    )
    return (
        PPOConfig()
        .environment(
            DilemmaEnv, env_config={"game": game, "num_agents": agents, "horizon": horizon}
        )
        .multi_agent(policies={"shared"}, policy_mapping_fn=shared_policy)
        .env_runners(
            num_env_runners=0,
            num_envs_per_env_runner=EPISODES_AT_ONCE,
            env_to_module_connector=recurrent_inputs,
        )
        .rl_module(model_config=model)
        .training(
            train_batch_size_per_learner=batch,
            minibatch_size=batch // 2,
            num_epochs=4,
            lr=7e-4,
            gamma=0.95,
            lambda_=0.8,
            entropy_coeff=0.01,
            vf_loss_coeff=0.2,
            use_kl_loss=False,
            grad_clip=1.0,
        )
        .reporting(metrics_num_episodes_for_smoothing=EPISODES_AT_ONCE)
        .debugging(seed=seed)
    )


def with_restraint(config: PPOConfig, penalty: float) -> PPOConfig:
    """Return the config that trained demo-restrained: a shaped reward, and no LSTM.

    It is evaluated, and so replayed, in the ordinary game.
    """
    ordinary = {"overharvest_penalty": 0.0, "horizon": 1000}
    model = DefaultModelConfig(fcnet_hiddens=[128, 64], fcnet_activation="relu")
    return (
        config.environment(env_config={"overharvest_penalty": penalty})
        .evaluation(evaluation_config={"env_config": ordinary})
        .rl_module(model_config=model)
        .training(gamma=0.8, minibatch_size=500, lr=5e-4)
    )


def train(
    *,
    game: Literal["harvest", "cleanup"] = "harvest",
    agents: int = 5,
    horizon: int = 1000,
    iterations: int = 60,
    batch: int = 4000,
    checkpoint_every: int = 4,
    seed: int = 0,
    overharvest_penalty: float = 0.0,
    out: Path = Path("ray_results"),
) -> None:
    """Train with Tune and print the trial's folder. An iteration is BATCH env steps."""
    run_config = tune.RunConfig(
        storage_path=str(out.resolve()),
        stop={"training_iteration": iterations},
        checkpoint_config=tune.CheckpointConfig(
            checkpoint_frequency=checkpoint_every, checkpoint_at_end=True
        ),
        verbose=1,
    )
    config = ppo_config(game, agents, horizon, batch, seed)
    if overharvest_penalty:
        config = with_restraint(config, overharvest_penalty)
    start_local_ray(num_cpus=1)
    result = tune.Tuner("PPO", param_space=config, run_config=run_config).fit()[0]
    if result.error:
        raise result.error
    print(result.path)


if __name__ == "__main__":
    cyclopts.run(train)

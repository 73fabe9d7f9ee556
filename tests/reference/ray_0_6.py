"""Write runs of Ray 0.6 and 0.7, whose weights are one vector. Needs TensorFlow 1.

python tests/reference/ray_0_6.py tests/fixtures/runs CASE...
"""

import json
import os
import pickle
import sys
import tempfile
from pathlib import Path

import mixer_env
import numpy as np
import ray
from ray.rllib.agents.registry import get_agent_class

LSTM = {"use_lstm": True, "lstm_use_prev_action_reward": True, "lstm_cell_size": 5}
CASES = {
    "ppo": ("PPO", "dict", "box", {"free_log_std": True}),
    "lstm": ("PPO", "vector", "box", LSTM),
    "vision": ("A2C", "image", "box", {"conv_filters": [[3, [3, 3], 2], [4, [3, 3], 1]]}),
}


def write_run(folder, name, observations, actions, model):
    agents = [["agent-0", observations, actions]]
    config = {"env": "solo_mixer", "env_config": {"agents": agents}, "num_workers": 0}
    config["model"] = {"fcnet_hiddens": [7, 6], **model}
    folder.mkdir()
    (folder / "params.json").write_text(json.dumps(config) + "\n")
    trainer = get_agent_class(name)(config=dict(config))
    policy, env = trainer.get_policy(), mixer_env.SoloMixer({"agents": agents})
    weights = np.random.RandomState(0).normal(
        0, 0.15 if "conv_filters" in model else 0.7, policy.get_weights().shape
    )
    policy.set_weights(weights.astype(np.float32))
    (folder / "checkpoint_0").mkdir()
    (folder / "checkpoint_0/checkpoint-0").write_bytes(pickle.dumps(trainer.__getstate__()))
    play(trainer, env)
    (folder / "actions.json").write_text(json.dumps(mixer_env.PLAYED[-1]) + "\n")


def play(trainer, env):
    """These versions always sample, so the mean is taken from the distribution's inputs."""
    policy, space = trainer.get_policy(), env.action_space
    inputs = policy.model_out if hasattr(policy, "model_out") else policy.model.outputs
    policy.extra_compute_action_fetches = lambda: {"inputs": inputs}
    seen, state, done = env.reset(), policy.get_initial_state(), False
    previous = {"prev_action": np.zeros(space.shape), "prev_reward": 0}
    while not done:
        _, state, extra = trainer.compute_action(seen, state, full_fetch=True, **previous)
        mean = extra["inputs"][: space.shape[0]]
        seen, reward, done, _ = env.step(mean.clip(space.low, space.high))
        previous = {"prev_action": mean, "prev_reward": reward}


if __name__ == "__main__":
    ray.services.get_node_ip_address = lambda *args: "127.0.0.1"  # It would ask a DNS server.
    ray.init = lambda *args, **kwargs: sys.exit("This version wants a Ray instance for the case.")
    ray.put, ray.get_gpu_ids = (lambda value: value), list
    destination = Path(sys.argv[1]).resolve()
    os.chdir(tempfile.mkdtemp())
    for case in sys.argv[2:]:
        write_run(destination / "_".join(["ray", ray.__version__, "tf", case]), *CASES[case])

"""Write runs of the current API stack from before Ray 2.40, when it had to be switched on.

python tests/reference/ray_2_38.py tests/fixtures/runs
"""

import json
import pickle
import sys
from pathlib import Path

import mixer_env
import numpy as np
import ray
from old_stack import POST, SMALL, own_policy, scramble, stay_on_this_machine
from ray.rllib.algorithms.ppo import PPOConfig

# name: each agent's observation and action space, and the model config
CASES = {
    "modules": ([["vector", "box"], ["vector", "tuple"]], {**POST, "fcnet_activation": "relu"}),
    "modules_lstm": ([["vector", "box"]] * 2, {"use_lstm": True}),
}


def write_run(folder, kinds, model):
    agents = [[f"agent_{number}", *kind] for number, kind in enumerate(kinds)]
    spaces = mixer_env.SPACES
    policies = {agent: (None, spaces[seen](), spaces[done](), {}) for agent, seen, done in agents}
    config = PPOConfig().environment("described", env_config={"agents": agents})
    config.api_stack(enable_rl_module_and_learner=True, enable_env_runner_and_connector_v2=True)
    config.multi_agent(policies=policies, policy_mapping_fn=own_policy)
    built = config.env_runners(num_env_runners=0).rl_module(model_config_dict=SMALL | model).build()
    module, generator = built.learner_group._learner.module, np.random.RandomState(0)
    for name in policies:
        module[name].set_state(scramble(module[name].get_state(), generator))
        built.env_runner.module[name].set_state(module[name].get_state(inference_only=True))
    built.save_to_path(folder)
    built.env_runner.sample(num_episodes=1, explore=False)
    (folder / "actions.json").write_text(json.dumps(mixer_env.PLAYED[-1]) + "\n")
    (folder / "learner_group/learner/state.pkl").write_bytes(pickle.dumps({}))  # the optimizer


if __name__ == "__main__":
    stay_on_this_machine()
    for name, case in CASES.items():
        write_run(Path(sys.argv[1], f"ray_{ray.__version__}_torch_{name}").absolute(), *case)

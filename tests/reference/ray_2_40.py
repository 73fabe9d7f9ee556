"""Write runs of Ray 2.40's current API stack, whose default modules have changed since.

python tests/reference/ray_2_40.py tests/fixtures/runs
"""

import json
import pickle
import shutil
import sys
from pathlib import Path

import mixer_env
import numpy as np
import ray
from old_stack import scramble, stay_on_this_machine
from ray.tune.registry import get_trainable_cls

SMALL = {"fcnet_hiddens": [7]}
# name: algorithm, observation space, action space, model config, other config
CASES = {
    "sac": ("SAC", "vector", "box", SMALL, {}),
    "dqn_atoms": ("DQN", "vector", "discrete", SMALL, {"num_atoms": 5}),
    "cnn": ("PPO", "picture", "box", {"vf_share_layers": True}, {}),
}


def write_run(folder, algorithm, seen, done, model, extra):
    config = get_trainable_cls(algorithm).get_default_config().update_from_dict(extra)
    config.environment("solo_mixer", env_config={"agents": [["agent-0", seen, done]]})
    built = config.env_runners(num_env_runners=0).rl_module(model_config=model).build()
    module, generator = built.learner_group._learner.module, np.random.RandomState(0)
    state = scramble(module["default_policy"].get_state(), generator)
    for name, values in state.items():
        if values.size > 1000:  # A short repeating pattern packs small.
            state[name] = np.resize(values.ravel()[:61] / 8, values.shape)
    module["default_policy"].set_state(state)
    built.env_runner.module.set_state(state)
    built.save_to_path(folder)
    built.env_runner.sample(num_episodes=1, explore=False)
    (folder / "actions.json").write_text(json.dumps(mixer_env.PLAYED[-1]) + "\n")
    (folder / "learner_group/learner/state.pkl").write_bytes(pickle.dumps({}))  # the optimizer
    if seen == "picture":
        shutil.make_archive(str(folder), "xztar", folder)
        shutil.rmtree(folder)


if __name__ == "__main__":
    stay_on_this_machine()
    for name, case in CASES.items():
        write_run(Path(sys.argv[1], f"ray_{ray.__version__}_torch_{name}").absolute(), *case)

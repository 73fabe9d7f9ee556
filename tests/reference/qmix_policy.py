"""Print the actions of Ray 1.3's own QMIX policy on a series of observations, as JSON.

python tests/reference/qmix_policy.py CHECKPOINT_FILE OBSERVATIONS.npy

The observations are [steps, agents, 15, 15, 3]. tests/fixtures/qmix_actions.json is from those of
the published run's first 200 steps with seed 0.
"""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
from gym.spaces import Box, Discrete, Tuple
from ray.rllib.agents.qmix.qmix import DEFAULT_CONFIG
from ray.rllib.agents.qmix.qmix_policy import QMixTorchPolicy
from ray.rllib.models.preprocessors import get_preprocessor

if __name__ == "__main__":
    worker = pickle.loads(pickle.loads(Path(sys.argv[1]).read_bytes())["worker"])
    observations = np.load(sys.argv[2])
    agents = observations.shape[1]
    space = Tuple([Box(0, 255, observations.shape[2:], np.uint8)] * agents)
    preprocessor = get_preprocessor(space)(space)
    config = {**DEFAULT_CONFIG, "mixer": "vdn", "worker_index": 0}
    policy = QMixTorchPolicy(preprocessor.observation_space, Tuple([Discrete(8)] * agents), config)
    policy.set_state(worker["state"]["default_policy"])
    state, chosen = [part[None] for part in policy.get_initial_state()], []
    for views in observations:
        flat = preprocessor.transform(tuple(views))[None]
        actions, state, _ = policy.compute_actions(flat, state, explore=False, timestep=0)
        chosen.append("".join(str(action[0]) for action in actions))
    print(json.dumps(chosen))

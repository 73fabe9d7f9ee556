"""Write old-stack runs with RLlib itself, each with the actions that its own sampler takes.

The tests call this for the installed Ray. The runs in tests/fixtures/runs need older
versions, and come from running it under each of those:

    python tests/reference/old_stack.py tests/fixtures/runs tf|tf2|torch CASE...
"""

import json
import os
import re
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import mixer_env
import numpy as np
import ray
import tree

VERSION = tuple(int(part) for part in ray.__version__.split(".")[:2])
SMALL = {"fcnet_hiddens": [7, 6], "lstm_cell_size": 5, "max_seq_len": 4}
CONVOLUTIONS = {"conv_filters": [[3, [3, 3], 2], [4, [3, 3], 1]]}
POST = {"post_fcnet_hiddens": [6, 5], "post_fcnet_activation": "tanh"}
RECALL = ["action_reward"] if VERSION < (1, 1) else ["action", "reward"]
LSTM = {"use_lstm": True, **{"lstm_use_prev_" + what: True for what in RECALL}}
FILTER = {"observation_filter": "MeanStdFilter"}
FREE_STD = {"free_log_std": True, "fcnet_activation": "swish"}
CLIPS = {"normalize_actions": False, "clip_actions": True, "clip_rewards": True}
SWISH = {"fcnet_activation": "swish", "conv_activation": "swish"}
ATTENTION = {
    "use_attention": True,
    **{"attention_" + key: 4 for key in ("memory_inference", "memory_training", "head_dim")},
    **{"attention_" + key: 2 for key in ("num_transformer_units", "num_heads")},
    "attention_dim": 6,
    "attention_position_wise_mlp_dim": 5,
}
RECENT = {"attention_use_n_prev_actions": 2, "attention_use_n_prev_rewards": 3}
MODULES = {"_enable_rl_module_api": True, "_enable_learner_api": True}  # in Ray 2.6 and 2.7
ACTOR = {"actor_hiddens": [6, 5], "critic_hiddens": [4]}
DEEP = {"hiddens": [5, 4]}
POLICY_KEY = "policy_model_config" if VERSION >= (2, 0) else "policy_model"
SOFT = {
    POLICY_KEY: {"fcnet_hiddens": [7, 6]},
    "q_model_config" if VERSION >= (2, 0) else "Q_model": {"fcnet_hiddens": [4]},
}

# Ray 2.61 fails to build any old-stack replay buffer, and playing needs none.
NO_REPLAY_BUFFER = {"type": "MultiAgentPrioritizedReplayBuffer", "no_local_replay_buffer": True}

# name: algorithm, [observation space, action space] of each agent, model config, other config
CASES = {
    "nested": ("PPO", [["dict", "tuple"], ["tuple", "dict"]], {}, FILTER),
    "multi_lstm": ("PPO", [["multi", "multi"], ["discrete", "discrete"]], LSTM, {}),
    "turns": ("PPO", [["vector", "discrete"], ["vector", "box"]], LSTM, {"turns": True}),
    "free_std": ("PPO", [["vector", "box"]], FREE_STD, {}),
    "clipped": ("PPO", [["vector", "box"]], LSTM, CLIPS),
    "post": ("PPO", [["image", "discrete"], ["vector", "discrete"]], {**CONVOLUTIONS, **POST}, {}),
    "vision_lstm": ("PPO", [["image", "discrete"]], {**CONVOLUTIONS, **LSTM}, {}),
    "boxes": ("PPO", [["boxes", "discrete"], ["matrix", "box"]], {**CONVOLUTIONS, **POST}, {}),
    "ram": ("PPO", [["ram", "discrete"]], {}, {}),
    "bytes": ("PPO", [["bytes", "box"]], {}, {}),
    "swish": ("PPO", [["vector", "box"], ["image", "box"]], {**CONVOLUTIONS, **SWISH}, {}),
    "appo": ("APPO", [["vector", "discrete"]], {}, {}),
    "impala": ("IMPALA", [["vector", "discrete"]], LSTM, {}),
    "dqn": ("DQN", [["vector", "discrete"], ["image", "discrete"]], CONVOLUTIONS, DEEP),
    "dqn_plain": ("DQN", [["vector", "discrete"]] * 2, {}, {"hiddens": [5], "dueling": False}),
    "dqn_bare": ("DQN", [["vector", "discrete"]], {}, {"hiddens": [], "dueling": False}),
    "dqn_atoms": ("DQN", [["vector", "discrete"]] * 2, {}, {"hiddens": [5], "num_atoms": 7}),
    "sac": ("SAC", [["vector", "box"], ["vector", "discrete"]], {}, SOFT),
    "noisy": ("DQN", [["vector", "discrete"]] * 2, {}, {**DEEP, "noisy": True, "num_atoms": 3}),
    "attention": ("PPO", [["vector", "discrete"], ["dict", "box"]], {**ATTENTION, **RECENT}, {}),
    "attention_plain": ("PPO", [["image", "multi"]], {**ATTENTION, **CONVOLUTIONS}, {}),
    "marwil": ("MARWIL", [["vector", "discrete"]], {}, {"input": "sampler"}),
}  # fmt: skip
# These need Ray 2.7 or older.
RETIRED_CASES = {
    "ddpg": ("DDPG", [["vector", "box"], ["dict", "free"]], {}, ACTOR),
    "td3": ("TD3", [["vector", "box"]] * 2, {}, {**ACTOR, "use_state_preprocessor": True}),
    "r2d2": ("R2D2", [["vector", "discrete"]] * 2, LSTM, DEEP),
    "r2d2_attention": ("R2D2", [["vector", "discrete"]], ATTENTION, DEEP),
    "qmix": ("QMIX", [["masked", "discrete"]] * 3, {}, {"env": "grouped", "mixing_embed_dim": 2}),
    "vdn": ("QMIX", [["discrete", "discrete"]] * 2, {}, {"env": "grouped", "mixer": "vdn"}),
    "modules": ("PPO", [["vector", "discrete"], ["dict", "box"]], POST, {**MODULES, **FILTER}),
    "modules_lstm": ("PPO", [["vector", "discrete"]], {"use_lstm": True}, MODULES),
    "modules_cnn": ("PPO", [["image", "box"]], {**CONVOLUTIONS, "vf_share_layers": True}, MODULES),
    "grouped": ("PPO", [["vector", "discrete"]] * 2, {}, {"env": "grouped"}),
    "pg": ("PG", [["vector", "discrete"]], {}, {}),
    "shared": ("PPO", [["vector", "box"]], {"vf_share_layers": True, **POST}, {}),
    "vision": ("PPO", [["image", "discrete"]], CONVOLUTIONS, {}),
    "plain": ("PPO", [["vector", "discrete"], ["dict", "box"]], {"fcnet_hiddens": [6] * 3}, {}),
}
# These need Ray 2.2 or older.
HORIZON_CASES = {
    "soft": ("PPO", [["vector", "box"]], LSTM, {"horizon": 5, "soft_horizon": True}),
    "longer": ("PPO", [["vector", "box"]], {}, {"env": "limited", "horizon": 9}),
    "spec": ("PPO", [["vector", "box"]], {}, {"env": "with_spec"}),
}


def own_policy(agent, *args, **kwargs):
    return agent


def make_config(case, framework):
    algorithm, kinds, model, extra = case
    agents = [["agent_" + str(i), *kind] for i, kind in enumerate(kinds)]
    spaces, extra = mixer_env.SPACES, dict(extra)
    policies = {agent: (None, spaces[obs](), spaces[act](), {}) for agent, obs, act in agents}
    config = {
        "env": "mixer",
        "env_config": {"agents": agents, "turns": extra.pop("turns", False)},
        "framework": framework,
        "explore": False,
        "num_workers": 0,
        "num_gpus": 0,
        "model": {**SMALL, **model},
        "multiagent": {"policies": policies, "policy_mapping_fn": own_policy},
        **extra,
    }
    if config["env"] != "mixer":
        if config["env"] != "grouped":
            config["env_config"]["agents"][0][0] = "agent-0"
        del config["multiagent"]
    if algorithm == "PPO":  # Its sampler would play 4,000 steps at a time.
        config.update(train_batch_size=128, rollout_fragment_length=32)
    if VERSION >= (1, 13):
        config["disable_env_checking"] = True
    if VERSION >= (2, 40):
        config["enable_rl_module_and_learner"] = False
        config["enable_env_runner_and_connector_v2"] = False
        if algorithm in ("DQN", "SAC", "CQL"):
            config["replay_buffer_config"] = dict(NO_REPLAY_BUFFER)
    return algorithm, config


def scramble(weights, generator):
    """Weights large enough for the actions to vary."""
    if isinstance(weights, list):  # as framework tf2 gives them
        return list(scramble(dict(enumerate(weights)), generator).values())

    def scrambled(name, value):
        if isinstance(value, dict):
            return scramble(value, generator)
        is_learned = not re.search("running|inverse_freq|action_out_squashed", name)
        if is_learned and (np.ndim(value) or name.endswith("_beta")):
            return np.array(generator.normal(0, 0.7, np.shape(value)), np.float32)
        return value

    return {name: scrambled(str(name), value) for name, value in weights.items()}


def without_weight_noise(framework):
    """A replay takes the mean weights of a noisy net, where RLlib draws new noise on every step."""
    home = "torch.modules" if framework == "torch" else "tf.layers"
    method = "ray.rllib.models." + home + ".noisy_layer.NoisyLayer._f_epsilon"
    return patch(method, lambda _, noise: 0 * noise)


def steady(running_stats):
    """RLlib's sampler goes on updating a filter. Make that drift too small to matter."""
    for name in ("_n", "_S", "num_pushes", "std_array", "sum_sq_diff_array"):
        if name in vars(running_stats):
            setattr(running_stats, name, getattr(running_stats, name) * 10**7)


def play(worker, episodes):
    wanted = len(mixer_env.PLAYED) + episodes
    for _ in range(1000):
        if len(mixer_env.PLAYED) >= wanted:
            return mixer_env.PLAYED[-1]
        worker.sample()
    raise SystemExit("The worker's env does not report its episodes to mixer_env.PLAYED.")


def prepare(worker, generator):
    """Give a worker's policies random weights, and its filters statistics."""
    for policy_id in sorted(worker.policy_map.keys()):
        policy = worker.get_policy(policy_id)
        policy.set_weights(scramble(policy.get_weights(), generator))
    play(worker, 3)
    for observation_filter in filters_of(worker):
        running = vars(observation_filter).get("rs") or observation_filter.running_stats
        for each in tree.flatten(running):
            steady(each)


def lstm_sizes_as_int():
    """RLlib 2.61 cannot build its own recurrent models on this torch without a cast."""
    import torch

    original = torch.nn.LSTM.__init__

    def cast(self, size, *args, **kwargs):
        original(self, int(size), *args, **kwargs)

    return patch.object(torch.nn.LSTM, "__init__", cast)


def is_varied(actions):
    """A wrong network could pass for one that takes the same action on most steps."""
    chosen = {agent: set() for _, agent, _ in actions}
    for _, agent, action in actions:
        chosen[agent].add(str(action))
    return min(map(len, chosen.values())) >= 3


def write_run(folder, case, framework="torch", tries=1):
    """Save a run in `folder`, and return the [step, agent, action] that RLlib plays with it."""
    with without_weight_noise(framework):
        return _write_run(folder, case, framework, tries)


def _write_run(folder, case, framework, tries):
    from ray.tune.registry import get_trainable_cls

    name, config = make_config(case, framework)
    params = json.dumps(config, default=lambda value: "<" + type(value).__name__ + ">")
    algorithm = get_trainable_cls(name)(config=config)
    worker = algorithm.env_runner if VERSION >= (2, 40) else algorithm.workers.local_worker()
    if MODULES.items() <= config.items():  # Without exploring, it gives no values to learn from.
        worker.foreach_policy(lambda p, _: setattr(p, "postprocess_trajectory", lambda b, *a: b))
    for seed in range(tries):
        prepare(worker, np.random.RandomState(seed))
        if FILTER.items() <= config.items() or is_varied(mixer_env.PLAYED[-1]):
            break
    folder.mkdir(parents=True)
    (folder / "params.json").write_text(params + "\n")
    algorithm.save(str(folder / "checkpoint_000000" if VERSION >= (2, 7) else folder))
    actions = play(worker, 2)
    if ray.is_initialized():
        algorithm.stop()
    return actions


def filters_of(worker):
    found = list(worker.filters.values())
    for policy in worker.policy_map.values():
        connectors = getattr(getattr(policy, "agent_connectors", None), "connectors", [])
        found += [connector.filter for connector in connectors if hasattr(connector, "filter")]
    return {id(each): each for each in found if "MeanStd" in type(each).__name__}.values()


def stay_on_this_machine():
    """Older versions ask a public DNS server for their own address, and have no switch for it."""
    services = sys.modules.get("ray._private.services") or sys.modules["ray.services"]
    for module in (services, ray.util):
        module.get_node_ip_address = lambda *args, **kwargs: "127.0.0.1"
    # Ray 2.1 to 2.4 would start an instance just to wait for their zero remote workers.
    ray.wait, ray.get = (lambda refs, **kwargs: ([], [])), (lambda refs, **kwargs: [])
    ray.init = lambda *args, **kwargs: sys.exit("This version wants a Ray instance for the case.")


if __name__ == "__main__":
    stay_on_this_machine()
    destination, framework, *names = sys.argv[1:]
    destination = Path(destination).resolve()
    os.chdir(tempfile.mkdtemp())
    for case_name in names:
        run = destination / "_".join(["ray", ray.__version__, framework, case_name])
        expected = write_run(
            run, {**CASES, **RETIRED_CASES, **HORIZON_CASES}[case_name], framework, 300
        )
        (run / "actions.json").write_text(json.dumps(expected) + "\n")

"""Draw a config, save it with RLlib, and compare our replay with RLlib's own sampler.

The tests run a few dozen seeds. To run more, and count the outcomes:

    python tests/reference/differential.py FIRST_SEED COUNT [verify]

Each is also compared while it samples, for 60 steps, or 1,100 if its seed ends in 0. With `verify`,
that command must pass each run that matches.
"""

import collections
import itertools
import logging
import random
import sys
import tempfile
import traceback
import warnings
from pathlib import Path
from unittest import mock

import customised
import mixer_env
import numpy as np
import old_stack
import torch
import user_parts
from ray.rllib.connectors import env_to_module as pieces
from ray.rllib.policy.policy import PolicySpec
from ray.tune.registry import get_trainable_cls

import visualizer
from visualizer.api.run import play
from visualizer.loading import comparison
from visualizer.options.playing import PlayOptions
from visualizer.rllib.comparison import Sample
from visualizer.rllib.local_ray import start_local_ray

FLAT = ["vector", "doubles", "ram", "bytes", "integers"]
IMAGES = ["image", "pixels"]
NESTED = ["discrete", "shifted", "multi", "binary", "matrix", "tuple", "dict", "ordered", "nested"]
ACTIONS = {
    "DQN": ["discrete"],
    "SAC": ["discrete", "box", "scalar"],
    "other": ["discrete"] * 3
    + ["multi", "box", "half", "free", "scalar", "integers", "tuple", "dict", "nested", "pair"],
}
FILTERS = [
    [[3, [3, 3], 2], [4, [3, 3], 1]],
    [[3, [1, 1], 2], [4, [3, 3], 1]],
    [[2, [2, 3], 1], [3, [4, 4], 3], [4, [2, 2], 1]],
]


class Draw(random.Random):
    def chance(self, probability):
        return self.random() < probability

    def some(self, probability, **choices):
        """Each key with this probability, and one of its values."""
        return {key: self.choice(each) for key, each in choices.items() if self.chance(probability)}


def draw_case(draw):
    """Plain data, so that a failing case can be read."""
    is_new = draw.chance(0.5)
    algorithm = draw.choice(["PPO"] * 4 + ["APPO", "IMPALA", "DQN", "DQN", "SAC"])
    is_single, is_shared = draw.chance(0.3), draw.chance(0.4)
    seen = draw.choice([FLAT, FLAT, IMAGES, NESTED, FLAT + NESTED + ([] if is_new else ["boxes"])])

    def kinds():
        return [draw.choice(seen), draw.choice(ACTIONS.get(algorithm, ACTIONS["other"]))]

    ids = draw.choice([["b", "a", "c"], [0, 1, 2], ["agent_10", "agent_2", "agent_1"]])
    ids, first = ["agent-0"] if is_single else ids[: draw.randint(1, 3)], kinds()
    case = {
        "is_new": is_new,
        "algorithm": algorithm,
        "agents": [[agent, *(first if is_shared else kinds())] for agent in ids],
        "agent_count": len(ids),
        "mapping": "single" if is_single else draw.choice(["one", "two"]) if is_shared else "own",
        "turns": not is_single and draw.chance(0.3),
        "config": draw.some(0.35, normalize_actions=[False, True], clip_actions=[False, True]),
        "model": {
            "fcnet_hiddens": draw.choice([[7], [7, 6], [5, 4, 6]]),
            "conv_filters": draw.choice(FILTERS),
            "lstm_cell_size": 5,
            "max_seq_len": 4,
            **draw.some(
                0.3,
                fcnet_activation=["relu", "tanh", "swish", "elu", "linear"],
                conv_activation=["relu", "tanh", "elu"],
                vf_share_layers=[False, True],
            ),
            **draw.some(0.15, free_log_std=[True]),
        },
    }
    if algorithm == "DQN":
        case["config"] |= draw.some(0.5, dueling=[False, True], num_atoms=[1, 5], v_max=[3.0])
    if algorithm != "SAC" and draw.chance(0.4 if algorithm != "DQN" or is_new else 0):
        case["model"]["use_lstm"] = True
    (draw_new_stack if is_new else draw_old_stack)(draw, case)
    return case


def draw_old_stack(draw, case):
    config, model = case["config"], case["model"]
    model |= draw.some(0.3, post_fcnet_hiddens=[[6], [6, 5]], post_fcnet_activation=["tanh", "elu"])
    model |= draw.some(0.6, lstm_use_prev_action=[True], lstm_use_prev_reward=[True])
    model |= draw.some(0.08, no_final_linear=[True], fcnet_hiddens=[[]])
    config |= draw.some(0.3, observation_filter=["MeanStdFilter"], clip_rewards=[True, 1.5])
    config |= draw.some(
        0.15,
        _disable_preprocessor_api=[True],
        _disable_action_flattening=[True],
        preprocessor_pref=[None, "rllib"],
    )
    if case["algorithm"] == "DQN":
        config["hiddens"] = draw.choice([[], [5], [5, 4]])
    if case["algorithm"] == "SAC":
        keys = ["fcnet_hiddens", "fcnet_activation", "post_fcnet_hiddens", "conv_filters"]
        config["policy_model_config"] = {key: model[key] for key in keys if key in model}
        config["q_model_config"] = {"fcnet_hiddens": [4], "conv_filters": model["conv_filters"]}
    elif draw.chance(0.15):
        model["custom_model"] = "sum_of_parts"
    case["subclass"] = case["algorithm"] == "PPO" and draw.chance(0.15)
    case["override"] = draw.some(0.25, model=[{"fcnet_activation": "relu", "fcnet_hiddens": [3]}])


def draw_new_stack(draw, case):
    case["model"] |= draw.some(
        0.25,
        head_fcnet_hiddens=[[4], [4, 3]],
        head_fcnet_activation=["tanh"],
        fcnet_use_layernorm=[True],
        log_std_clip_param=[0.5],
    )
    kinds = {kind for _, kind, _ in case["agents"]}
    chosen = draw.some(0.25, filter_first=[True], history=[(1, 1), (3, 2), (0, 1), (2, 0)])
    if "history" in chosen or not kinds <= {*FLAT, *IMAGES} or draw.chance(0.2):
        chosen["flatten"] = True
    chosen |= draw.some(0.25, filter=[None, 1.0]) if "filter_first" not in chosen else {}
    if kinds <= {"image"} and "flatten" not in chosen:
        chosen |= draw.some(0.5, frames=[2, 3])
    elif "flatten" in chosen or kinds <= {"vector"}:
        chosen |= draw.some(0.2, own=["Shift", "Smooth", "Delay"])
    case["connectors"] = chosen
    case["mirror"] = {kind for *_, kind in case["agents"]} == {"discrete"} and draw.chance(0.2)


def make_connectors(chosen, many):
    makers = {
        "filter_first": lambda _: pieces.MeanStdFilter(multi_agent=many),
        "history": lambda counts: pieces.PrevActionsPrevRewards(
            multi_agent=many, n_prev_actions=counts[0], n_prev_rewards=counts[1]
        ),
        "flatten": lambda _: pieces.FlattenObservations(multi_agent=many),
        "filter": lambda limit: pieces.MeanStdFilter(multi_agent=many, clip_by_value=limit),
        "frames": lambda count: pieces.FrameStackingEnvToModule(num_frames=count, multi_agent=many),
        "own": lambda name: getattr(user_parts, name)(),
    }
    return [makers[name](value) for name, value in chosen.items()]


def make_config(case):
    config = stock_config(case)
    if "kinds" in case:
        customised.apply(case, config)
    return config


def stock_config(case):
    is_new, is_single = case["is_new"], case["mapping"] == "single"
    config = customised.default_config(case)
    config = config or get_trainable_cls(case["algorithm"]).get_default_config()
    config.api_stack(enable_rl_module_and_learner=is_new, enable_env_runner_and_connector_v2=is_new)
    env_config = {"agents": case["agents"], "turns": case["turns"]}
    config.environment("solo_mixer" if is_single else "mixer", env_config=env_config)
    config.env_runners(num_env_runners=0, explore=False).learners(num_learners=0)
    config.update_from_dict({"disable_env_checking": True, "num_gpus": 0, **case["config"]})
    names = {
        agent: {"one": "shared", "two": f"p{index % 2}", "own": f"p{index}"}.get(case["mapping"])
        for index, (agent, *_) in enumerate(case["agents"])
    }
    if not is_single:
        policies = {
            names[agent]: PolicySpec() if is_new else old_stack_spec(case, agent, *kinds)
            for agent, *kinds in case["agents"]
        }
        config.multi_agent(
            policies=policies, policy_mapping_fn=lambda agent, *_, **__: names[agent]
        )
    is_off_policy = case["algorithm"] in ("DQN", "SAC")
    if not is_new:
        config.training(model=case["model"], train_batch_size=128)
        config.env_runners(rollout_fragment_length="auto" if is_off_policy else 32)
        if is_off_policy:
            config.replay_buffer_config = dict(old_stack.NO_REPLAY_BUFFER)
        return config
    chosen = case["connectors"]
    config.rl_module(model_config=case["model"]).env_runners(
        env_to_module_connector=lambda env, spaces, device: make_connectors(chosen, not is_single)
    )
    if case["mirror"]:
        config.env_runners(module_to_env_connector=lambda env, spaces: user_parts.Mirror())
    if is_off_policy:
        kind = "EpisodeReplayBuffer" if is_single else "MultiAgentEpisodeReplayBuffer"
        config.training(replay_buffer_config={"type": kind})
    return config


def old_stack_spec(case, agent, seen, done):
    is_first = agent == case["agents"][0][0]
    policy_class = user_parts.Contrarian if case["subclass"] and is_first else None
    spaces = mixer_env.SPACES[seen](), mixer_env.SPACES[done]()
    return PolicySpec(policy_class, *spaces, case["override"] if is_first else {})


def save_and_sample(case, folder, seed):
    """Save a run. Return RLlib's first two episodes with it, as lists of [step, agent, action]."""
    torch.manual_seed(seed)
    with old_stack.lstm_sizes_as_int():
        algorithm, generator = make_config(case).build_algo(), np.random.RandomState(seed)
    runner = algorithm.env_runner
    try:
        if not case["is_new"]:
            old_stack.prepare(runner, generator)
            algorithm.save(str(folder))
            return first_episodes(case, old_stack.play(runner, 3))
        learned = algorithm.learner_group._learner.module
        for name in sorted(learned.keys()):
            state = old_stack.scramble(learned[name].get_state(), generator)
            learned[name].set_state(state)
            (runner.module if case["mapping"] == "single" else runner.module[name]).set_state(state)
        runner.sample(num_episodes=2, explore=False)
        for piece in runner._env_to_module.connectors:
            piece._update_stats, piece.offset = False, 0.7
            vars(piece).pop("last", None)
        algorithm.save_to_path(folder)
        for _ in range(2):
            runner.sample(num_episodes=1, explore=False)
        return first_episodes(case, mixer_env.PLAYED[-1])
    finally:
        algorithm.stop()


def first_episodes(case, last):
    alternates = "alternates" in case.get("kinds", ())
    return [customised.PLAYED_BY_START[start] if alternates else last for start in (0, 1)]


def write_run(seed, folder, kinds=None, /, **wanted):
    """Return a case and its actions. Configs that RLlib itself cannot play are drawn again.

    `kinds` names customisations, and the case must have the `wanted` values.
    """
    draw = Draw(seed)
    cases = (customised.customise(draw_case(draw), kinds) for _ in range(100_000))
    fitting = (case for case in cases if wanted.items() <= case.items())
    for attempt, case in enumerate(itertools.islice(fitting, 50)):
        place = Path(folder, str(attempt)).absolute()
        try:
            return case, place, save_and_sample(case, place, seed)
        except Exception as error:
            print("RLlib fails on a drawn config:", repr(error)[:100])
    raise RuntimeError("RLlib plays none of the configs that were drawn.")


def compare(place, expected):
    """Replay two episodes in one batch. Raise AssertionError where either differs from RLlib's."""
    from support import assert_same_actions

    run = visualizer.load(place, self_check=False)
    folder = run.rollout(2, log_actions=True, save_dir=place / "out").folder
    for episode in (0, 1):
        assert_same_actions(folder, expected[episode], episode)


def compare_sampling(place, length):
    """Have RLlib sample an episode of this length. Raise AssertionError if we draw otherwise."""
    run = visualizer.load(place, self_check=False, env_config={"length": length})
    sample = Sample([0], length, PlayOptions(sample=True))
    with mock.patch.object(comparison, "is_own_process", lambda: True):
        found = play(run, lambda loaded: comparison.compare_with_installed(loaded, sample))
    assert (found.first_disagreement, found.env_difference) == (None, None), found


def draw_kinds(seed):
    """Half of all cases are customised, in up to three ways."""
    draw = Draw(f"kinds {seed}")
    return draw.sample(customised.KINDS, draw.choice([0, 0, 0, 1, 2, 3]))


def main(first, count, verifies):
    sys.path.insert(0, str(Path(__file__).parents[1]))
    start_local_ray(num_cpus=1, log_to_driver=False)
    logging.disable(logging.ERROR)
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    outcomes = collections.Counter()
    for seed in range(first, first + count):
        with tempfile.TemporaryDirectory() as folder:
            case, place, expected = write_run(seed, folder, draw_kinds(seed))
            try:
                compare(place, expected)
                compare_sampling(place, 60 if seed % 10 else 1100)
                if verifies:
                    found = visualizer.load(place, self_check=False).verify()
                    assert found.passed and not found.env_left_out, found
                outcomes["matched"] += 1
            except Exception as error:
                kinds = {AssertionError: "wrong", visualizer.UserError: "refused"}
                outcome = kinds.get(type(error), "crashed")
                outcomes[outcome] += 1
                print(seed, outcome, " ".join(str(error).split())[:400], case, flush=True)
                if outcome == "crashed":
                    traceback.print_exc(-3)
    print(dict(outcomes))


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), "verify" in sys.argv[3:])

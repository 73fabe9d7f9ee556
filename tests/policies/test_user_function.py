"""A function or class of the user's plays wherever a checkpoint can."""

import pickle
import random
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import toy_envs
from gymnasium.spaces import Box, Dict, Discrete
from support import TOY_ENVS, interrupted_after, rows, run_file

import visualizer

COUNTER = ["--import", TOY_ENVS, "--env", "toy_envs:Counter"]
BOT = """
import random

LIMIT = 4

def three(observation):
    return 3

def dice(observation, rng):
    return (rng.integers(LIMIT) + random.randrange(LIMIT)) % LIMIT

def fails(observation, env):
    return 1 // (env.episode_seed + env.time != 9)

def cheats(observation):
    return LIMIT * int(observation[0] == 2)

def needy(observation, level):
    return level

class Mute:
    pass
"""


@pytest.fixture(autouse=True)
def bot(own_folder):
    Path("bot.py").write_text(BOT)


def played(policy, episodes=1, env=toy_envs.Counter, **keywords):
    """Each episode's actions of agent a."""
    result = visualizer.load(policy, env=env).rollout(episodes, frames=False, **keywords)
    return [each.table.query("agent == 'a'")["action"].tolist() for each in result.episodes]


@pytest.mark.parametrize("reference", ["bot.py:three", "bot:three", "./bot.py:three"])
def test_it_takes_a_seat_or_plays_alone(command, reference):
    command("--random", *COUNTER, "--policy-map", f"b={reference}", "--save-dir", "seat")
    assert [(row["policy"], row["return"]) for row in rows("seat/returns.csv")][1] == (
        reference,
        "30.0",
    )
    assert "scripted actions" in command(reference, *COUNTER, "--save-dir", "alone")
    assert [row["return"] for row in rows("alone/returns.csv")] == ["15.0", "30.0", "45.0"]
    assert run_file("alone")["mapping"] == dict.fromkeys("abc", reference)


def test_it_stands_in_for_absent_agents(command):
    arguments = ["--missing-agents-behaviour", "bot.py:three", "--episodes", 2, "--save-dir", "out"]
    Path("one.py").write_text("def act(observation):\n    return 1")
    assert "bot.py:three stand-ins" in command("shapley", "one.py:act", *COUNTER, *arguments)
    assert pd.read_csv("out/shapley.csv")["value"].tolist() == pytest.approx([-10, -20, -30])


def test_two_lambdas_stay_apart():
    run = visualizer.load(lambda _: 1, env=toy_envs.Counter, policy_map={"b": lambda _: 2})
    returns = run.rollout(without="c", missing_agents_behaviour=lambda _: 3).returns
    assert returns["return"].tolist() == [5, 20, 45]
    assert returns["policy"].nunique() == 3


def test_it_gets_what_it_asks_for_by_name():
    seen = []

    def spy(env, agent, obs, reward, *, info, action_space, unused=7):
        seen.append((agent, obs.tolist(), reward, info, action_space, env.episode_seed, unused))
        obs[:] = 99  # Nobody else may see this.
        return 3

    run = visualizer.load(env=toy_envs.Counter, env_config={"length": 2}, policy_map={"b": spy})
    episode = run.rollout(2, seed=5).episodes[0]
    assert seen == [
        ("b", [time, 1], 6.0 * time, {"big": True} if time else {}, Discrete(4), seed, 7)
        for time in (0, 1)
        for seed in (5, 6)
    ]
    assert next(episode._data.blocks()).tracks["b"]["observation"].max() == 1


def test_a_class_is_made_for_each_agent_and_episode():
    class Counting:
        def __init__(self, agent, start=0):
            self.count = start + (agent != "a")

        def __call__(self, observation):
            self.count += 1
            return self.count % 4

    assert played(Counting, 2) == [[1, 2, 3, 0, 1]] * 2
    assert played(partial(Counting, start=1)) == [[2, 3, 0, 1, 2]]


@pytest.mark.parametrize(
    "policy",
    [
        lambda observation, rng: rng.integers(4),
        lambda action_space: action_space.sample(),
        lambda _: random.randrange(4),
        lambda *_, **__: np.random.randint(4),
    ],
)
def test_its_randomness_belongs_to_the_episode(policy):
    together = played(policy, 4)
    assert len(set(map(tuple, together))) == 4
    assert played(policy, 4, batch_size=1) == together
    assert played(policy, seed=2, without="b") == together[2:3]


def test_it_is_paid_for_the_turns_of_others():
    rewards = []

    class Turns(toy_envs.Counter):
        def observe(self):
            return {"ab"[self.time % 2]: np.zeros(2, np.float32)}

        def step(self, actions):
            self.time += 1
            return self.observe(), {"a": self.time}, {"__all__": self.time == 5}, {}, {}

    played(lambda agent, reward: rewards.append(reward) or 0, env=Turns)
    assert rewards == [0, 0, 1 + 2, 0, 3 + 4]


def test_actions_get_the_dtypes_of_a_nested_space():
    class Steered(toy_envs.Counter):
        action_space = Dict(turn=Box(-1, 1, (2,)), gear=Discrete(2, start=1))

        def step(self, actions):
            assert all(map(self.action_space.contains, actions.values()))
            return super().step(dict.fromkeys(actions, 0))

    action = {"turn": [0.5, -1], "gear": 2}
    assert played(lambda _: action, env=Steered) == [[action] * 5]
    for wrong in ({"turn": [0, 2]}, {"turn": 0.5}, {"gear": 1.5}, {"gear": None}, {"horn": 1}):
        with pytest.raises(visualizer.UserError, match="not in the agent's action space"):
            played(partial(lambda _, change: action | change, change=wrong), env=Steered)


def test_it_plays_a_built_in_game_beside_a_checkpoint_and_as_an_actor():
    run = visualizer.load("demo", policy_map={"agent-0": lambda view: 4 * (view.ndim == 3)})
    idle = visualizer.load("demo").rollout(2, horizon=20, without="agent-0").returns
    assert run.rollout(2, horizon=20).returns["return"].equals(idle["return"])
    assert visualizer.load("bot:three", env="harvest").actor("agent-1").act(None).action == 3
    with pytest.raises(visualizer.UserError, match="asks for `env`"):
        visualizer.load(lambda env: 0, env="harvest").rollout()


def test_an_exception_names_the_function_agent_seed_and_step(command):
    arguments = [
        "--random",
        *COUNTER,
        "--policy-map",
        "b=bot.py:fails",
        "--episodes",
        6,
        "--seed",
        2,
    ]
    printed = command(*arguments, "--save-dir", "out", status=1)
    assert "ZeroDivisionError" in printed
    assert "bot.py:fails, playing agent 'b', raised the exception above" in printed
    assert "in episode 5, seed 7, step 2." in printed
    with pytest.raises(visualizer.PolicyError) as caught:
        played("bot:fails", seed=8)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.policy, error.agent, error.seed, error.step) == ("bot:fails", "a", 8, 1)


@pytest.mark.parametrize(
    ("reference", "saying"),
    [
        ("bot.py:cheats", "bot.py:cheats returned 4 for agent 'b' with seed 0, at step 2"),
        ("bot.py:tree", ["nothing called 'tree'", "three, dice"]),
        ("bot.py", ["name of a function after a colon", "three, dice"]),
        ("bot.py:LIMIT", "cannot be called"),
        ("bot.py:needy", ["argument 'level'", "action_space, rng"]),
        ("bot.py:Mute", "__call__"),
        ("robot.py:act", "there is no file"),
        ("robot:act", "module 'robot', which was not found"),
        ("run:main", "write run::main"),
        ("other/json.py:act", "Rename the file"),
    ],
)
def test_refusals(command, reference, saying):
    for folder in ("run", "other"):
        Path(folder).mkdir()
    Path("other/json.py").write_text(BOT)
    command.refuses("--random", *COUNTER, "--policy-map", f"b={reference}", saying=saying)


def test_what_needs_a_checkpoint_refuses_a_function(command):
    command.refuses("bot.py:three", saying="--env")
    command.refuses("bot.py:three", 3, *COUNTER, saying="--checkpoint")
    command.refuses("sweep", "demo", "bot.py:three", saying="bot.py:three' has none")
    command.refuses("verify", "bot.py:three", *COUNTER, saying="no checkpoint")
    command.refuses("demo", "--missing-agents-behaviour", "lazy", saying="random_player_action")


def test_files_of_one_name_stay_apart_and_show_no_absolute_path(command):
    for number in (1, 2):
        Path(f"v{number}").mkdir()
        Path(f"v{number}/bot.py").write_text(f"def three(observation):\n    return {number}")
    files = [Path(f"{each}/bot.py").absolute() for each in ("v1", "v2", ".")]
    rules = [
        w
        for agent, file in zip("abc", files, strict=True)
        for w in ("--policy-map", f"{agent}={file}:three")
    ]
    command("--random", *COUNTER, *rules, "--html", "--save-dir", "out")
    returns = pd.read_csv("out/returns.csv")
    assert (returns["return"].tolist(), returns["policy"].nunique()) == ([5, 20, 45], 3)
    assert str(Path.cwd()) not in Path("out/replay.html").read_text()


def test_an_edited_file_is_read_again_and_is_not_resumed(command):
    arguments = ["bot.py:three", *COUNTER, "--episodes", 2, "--batch-size", 1, "--save-dir", "out"]
    with interrupted_after(1):
        command(*arguments, status=130)
    Path("bot.py").write_text(BOT.replace("return 3", "return 2"))
    command.refuses(*arguments, "--resume", saying="reference hashes")
    assert played("bot.py:three") == [[2] * 5]
    Path("bot.py").write_text(BOT)
    command(*arguments, "--resume")
    assert [row["return"] for row in rows("out/returns.csv")] == ["15.0", "30.0", "45.0"] * 2


def test_a_worker_with_no_shared_files_gets_the_function_or_refuses_another():
    Path("mine").mkdir()
    shutil.copy("bot.py", "mine/bot.py")
    sent = pickle.dumps(visualizer.load("mine/bot.py:dice", env="harvest")._loaded.source)
    shutil.rmtree("mine")
    visualizer.load("bot.py:three", env="harvest")
    assert pickle.loads(sent).function.__name__ == "dice"
    Path("bot.py").write_text(f"{BOT}\nLIMIT = 2")
    with pytest.raises(visualizer.UserError, match=r"found other code for mine/bot.py:dice"):
        pickle.loads(sent)


def test_the_bot_beats_the_self_play_run(shared, command, monkeypatch, tmp_path):
    monkeypatch.chdir(shared / "projects/tic_tac_toe")
    entrants = ["run", "bot.py:heuristic", "random"]
    command("crossplay", *entrants, "--import", "train.py", "--save-dir", tmp_path / "out")
    ratings = visualizer.open(tmp_path / "out").ratings
    assert ratings["entrant"].tolist() == ["bot.py:heuristic", "run", "random"]


def test_a_rule_plays_the_supply_chain_as_in_a_plain_loop(shared, monkeypatch):
    monkeypatch.chdir(shared / "projects/supply_chain")
    run = visualizer.load("chain:base_stock", env="chain", imports="train.py")
    import chain

    env, expected = chain.Chain(), 0.0
    observations, _ = env.reset(seed=3)
    for _ in range(env.T):
        observations, rewards, *_ = env.step(
            {a: chain.base_stock(o) for a, o in observations.items()}
        )
        expected += sum(rewards.values())
    assert run.rollout(seed=3).metrics["collective_return"][0] == pytest.approx(expected)


def test_functions_meet_in_the_env_that_one_was_loaded_with():
    def high(observation):
        return 3

    low = visualizer.load(lambda _: 0, env=toy_envs.Counter)
    assert visualizer.crossplay([low, high], 2).ratings["entrant"].tolist() == [
        "high()",
        "lambda()",
    ]

"""Which policy plays whom."""

import random
import shutil
from pathlib import Path

import pytest
from support import FIXTURES, GREEDY, MIXER, case_arguments, copy_result, rows

import visualizer
from visualizer.policies.mapping import PolicyMapping
from visualizer.rllib.new_stack.pipelines import Pipelines


def toss_once(agent, episode, **kwargs):
    """Self-play: a coin says which of the first two agents the learner plays."""
    learner = episode.custom_data.setdefault("learner", random.choice("01"))
    return f"agent-{int(agent[-1] != learner)}" if agent[-1] in "01" else agent


def self_play(shared, **keywords):
    case = shared / "checkpoints/ppo_mlp_per_agent"
    run = visualizer.load(case / "result", imports=str(case / "case_env.py"), **keywords)
    policies = run._loaded.policies
    policies.mapping = policies.with_mapping(function=toss_once).mapping
    return run


@pytest.mark.parametrize("batched", [True, False])
def test_a_coin_in_the_episode_is_tossed_once(shared, monkeypatch, batched):
    monkeypatch.setattr(Pipelines, "can_be_batched", batched)
    run = self_play(shared)
    seats = run.rollout(12, horizon=2).returns.pivot(
        index="episode", columns="agent", values="policy"
    )
    assert (seats["agent-0"] != seats["agent-1"]).all()
    assert seats["agent-0"].nunique() == 2
    fewer = run.rollout(12, horizon=2, without="agent-0", missing_agents_behaviour="random").returns
    assert fewer.query("agent == 'agent-1'")["policy"].tolist() == seats["agent-1"].tolist()


def test_actors_with_one_seed_agree_on_the_coin(shared):
    run = self_play(shared)
    seen = run._loaded.env.open().agent_spec("agent-0").observation_space.sample()
    for seed in range(8):
        assert len({run.actor(f"agent-{i}", seed).act(seen).policy for i in (0, 1)}) == 2


def test_a_missing_policy_of_the_old_stack_is_not_replaced(command):
    run = Path(shutil.copytree(FIXTURES / "runs/ray_2.10.0_torch_nested", "copy"))
    shutil.rmtree(run / "checkpoint_000000/policies/agent_1")
    command.refuses(run, *MIXER, saying=["'agent_1'", "partly copied", "--policy-map"])


def test_a_missing_module_is_not_replaced_unless_the_user_says(shared, command):
    result = copy_result("ppo_mlp_per_agent")
    for name in ("agent-1", "agent-2"):
        for folder in result.glob(f"*/learner_group/learner/rl_module/{name}"):
            shutil.rmtree(folder)
    arguments = case_arguments("ppo_mlp_per_agent", result)
    command.refuses(*arguments, saying=["'agent-1', 'agent-2'", "partly copied"])
    command(*arguments, "--policy-map", "*=agent-0")
    one = result / "checkpoint_000001/learner_group/learner/rl_module/agent-0"
    command(one, *arguments[1:3], *GREEDY)
    assert {row["policy"] for row in rows("out/returns.csv")} == {"agent-0"}


def by_a_global(agent):
    return random.choice("ab")


def by_an_import(agent):
    import random

    return random.choice("ab")


def by_a_default(agent, *, choose=random.choice):
    return choose("ab")


def by_an_inner_function(agent):
    return (lambda: random.choice("ab"))()


def by_a_closure(choose=random.choice):
    return lambda agent: choose("ab")


by_a_shadowed_builtin = eval("lambda agent: max('ab')", {"max": random.choice})


@pytest.mark.parametrize(
    "function",
    [
        by_a_global,
        by_an_import,
        by_a_default,
        by_an_inner_function,
        by_a_closure(),
        by_a_shadowed_builtin,
    ],
)
def test_a_function_that_draws_follows_the_seed_however_it_reaches_the_generator(function):
    mapping = PolicyMapping(["a", "b"], function=function)
    first, again = ([mapping.choose("x", seed, ["x"]) for seed in range(40)] for _ in range(2))
    assert first == again
    assert set(first) == {"a", "b"}

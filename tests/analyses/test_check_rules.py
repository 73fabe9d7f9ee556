"""Each kind of finding has a case that trips it and one that must not."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from visualizer.analyses.check.evidence import Evidence, Played
from visualizer.analyses.check.findings import findings_in
from visualizer.analyses.check.spaces import AgentSpaces, Number

COUNT, LENGTH = 60, 12
NUMBERS = [Number("cue", "cue", 0, 1), Number("speed", "speed", -9, 9)]
SPACES = dict.fromkeys("ab", AgentSpaces(NUMBERS, {0: "pick", 1: "drop"}))


def played(rng, mean, name="it", *, noise=None, a=0.5, steps=None, **kpis):
    """Its KPIs are functions of the return. Agent a has the share `a` of that."""
    returns = mean + (rng.normal(size=COUNT) if noise is None else noise)
    columns = {k: each(returns) for k, each in ({"sold": lambda e: e} | kpis).items()}
    numbers = dict.fromkeys(("episode", "seed"), range(COUNT))
    totals = pd.DataFrame({**numbers, "collective_return": returns, **columns})
    by_agent = pd.DataFrame({"a": a * returns, "b": (1 - a) * returns})
    return Played(name, totals, by_agent, steps, [{}] * COUNT)


def steps_of(rng, **changes):
    """Each agent is paid for naming a cue that comes at random."""
    index = pd.MultiIndex.from_product([range(COUNT), range(LENGTH), ["a", "b"]])
    table = index.to_frame(False, ["episode", "step", "agent"])
    cues = rng.integers(2, size=len(table))
    table = table.assign(policy="p", action=cues, reward=1.0, observation_cue=1.0 * cues)
    return table.assign(observation_speed=rng.integers(2, size=len(table)) * 1.0).assign(**changes)


def healthy(seed=0, noise=None, steps=None, **changes):
    """Nothing differs from it but by luck, apart from random play and an agent at random."""
    rng = np.random.default_rng(seed)

    def at(mean, name="it", **more):
        return played(rng, mean, name, noise=noise and noise(rng), **more)

    evidence = Evidence(
        own=at(10, steps=steps_of(rng, **(steps or {}))),
        checkpoint=9,
        earlier={number: at(10) for number in (1, 4, 7)},
        other_mode=at(10),
        baselines={"random": at(6, "random play"), "constant:0": at(6)},
        without={agent: at(8) for agent in "ab"},
        kpis={"sold": "sum"},
        spaces=SPACES,
        sees_raw_numbers=True,
    )
    return replace(evidence, **{k: v(at) if callable(v) else v for k, v in changes.items()})


def going_round(reward):
    return {
        "action": lambda t: t["step"] % 2,
        "observation_cue": lambda t: 1.0 * (t["step"] % 2),
        "observation_speed": lambda t: 1.0 * (t["agent"] == "a"),
        "reward": lambda t: np.where(t["step"] % 2, reward, 1.0),
    }


def with_flag(failures):
    return {
        "own": lambda at: at(10, is_success=lambda _: 1.0 * (np.arange(COUNT) >= failures)),
        "kpis": {"is_success": "ever true"},
        "earlier": {},
    }


def continuous(action):
    spaces = dict.fromkeys("ab", AgentSpaces(NUMBERS, {}, [(-1, 1)]))
    return {"spaces": spaces, "steps": {"action": action}}


def rarely(usual, other):
    return lambda t: np.where(t.index % 50 == 7, other, usual)


def with_weak_constant(at):
    return {"random": at(6), "constant:0": at(6)}


TRIPS = [
    (
        "no_better_than_baseline",
        "Random play does better than",
        {"baselines": lambda at: {"random": at(11, "random play")}},
    ),
    ("no_better_than_baseline", "as well as", {"baselines": lambda at: {"constant:0": at(10.15)}}),
    ("one_action", "p takes pick in 98%", {"steps": {"action": rarely(0, 1)}, "baselines": {}}),
    ("one_action", "at the bound -1 in 98%", continuous(rarely("[-1.0]", "[0.2]"))),
    ("useless_agent", "with b acting", {"without": lambda at: {"a": at(6), "b": at(10.1)}}),
    ("metric_falls", "sold fell from", {"earlier": lambda at: {1: at(9, sold=lambda e: 2 * e)}}),
    ("reward_loop", "such as pick, drop", {"steps": going_round(0.0)}),
    ("mode_gap", "does worse than sampling", {"other_mode": lambda at: at(8)}),
    ("mode_gap", "deterministic=True", {"other_mode": lambda at: at(20)}),
    ("earlier_is_better", "Checkpoint 4 is better", {"earlier": lambda at: {4: at(12)}}),
    ("failures", "false in 9 of 60 episodes", with_flag(9)),
    ("constant_observation", "speed is always 3", {"steps": {"observation_speed": 3.0}}),
    (
        "bad_observation",
        "speed is NaN",
        {"steps": {"observation_speed": rarely(np.arange(COUNT * LENGTH * 2) % 7, np.nan)}},
    ),
    ("bad_observation", "from 1 to 12, and its", {"steps": {"observation_speed": rarely(1, 12)}}),
]
LARGE = {
    "steps": {"observation_speed": lambda t: 1000.0 + t.index},
    "spaces": dict.fromkeys("ab", AgentSpaces([NUMBERS[0], Number("speed", "speed")])),
}
FLAGS = dict.fromkeys("ab", AgentSpaces([each._replace(part="cells") for each in NUMBERS]))
SPARED = {
    "a small but clear lead": {"baselines": lambda at: {"random": at(9.3)}, "without": {}},
    "rare actions that pay": {"steps": {"action": rarely(0, 1)}, "baselines": with_weak_constant},
    "both bounds in turn": continuous(lambda t: np.where(t.index % 3, "[-1.0]", "[1.0]")),
    "an agent that gains for itself": {"without": lambda at: {"a": at(11, a=0.1)}},
    "an opponent": {"without": lambda at: {"b": at(10.1)}, "are_opposed": True},
    "a cost that falls": {"earlier": lambda at: {1: at(9, sold=lambda e: 40 - e)}},
    "a cycle that costs what it pays": {"steps": going_round(-1.0)},
    "the usual cost of sampling": {"other_mode": lambda at: at(11.5)},
    "an earlier checkpoint that is worse": {"earlier": lambda at: {4: at(8)}},
    "one failure": with_flag(1),
    "losses to an opponent": {**with_flag(30), "are_opposed": True},
    "an id": {"steps": {"observation_speed": lambda t: 1.0 * (t["agent"] == "a")}},
    "one flag among others": {"steps": {"observation_speed": 0.0}, "spaces": FLAGS},
    "a large number behind a filter": {**LARGE, "sees_raw_numbers": False},
}


@pytest.mark.parametrize(
    ("kind", "words", "changes"), [*TRIPS, ("bad_observation", "a size of about", LARGE)]
)
def test_a_fault_is_found(kind, words, changes):
    (finding,), _ = findings_in([healthy(**changes)])
    assert finding.kinds == [kind]
    assert words in finding.text
    assert finding.example


@pytest.mark.parametrize("name", SPARED)
def test_what_only_looks_like_a_fault_is_not(name):
    assert findings_in([healthy(**SPARED[name])])[0] == []


def test_one_cause_is_told_once_and_the_dearest_comes_first():
    farming = healthy(
        steps=going_round(0.0) | {"observation_speed": 3.0},
        earlier=lambda at: {k: at(9, sold=lambda e: 2 * e) for k in (1, 4)},
        trial="x",
    )
    found, _ = findings_in([farming, replace(farming, trial="y")])
    kinds = [["metric_falls", "reward_loop"], ["constant_observation"]]
    assert [each.kinds for each in found] == kinds
    assert found[0].text.count("sold fell") == found[0].text.count("It shows in y too") == 1


@pytest.mark.parametrize(
    "noise",
    [
        lambda rng: rng.normal(0, 3, COUNT),
        lambda rng: rng.lognormal(0, 1, COUNT),
        lambda rng: -10.0 * (rng.random(COUNT) < 0.1),
    ],
    ids=["normal", "skewed", "a rare loss"],
)
def test_a_healthy_policy_gets_a_finding_at_most_one_time_in_twenty(noise):
    def alarms(seed):
        evidence = healthy(seed, noise)
        return bool(findings_in([replace(evidence, own=replace(evidence.own, steps=None))])[0])

    assert sum(map(alarms, range(100))) <= 5

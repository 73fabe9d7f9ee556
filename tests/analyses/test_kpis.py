"""Every command shows the env's own numbers, each reduced as suits it."""

import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support import case_arguments, interrupted_after, rows, toy
from toy_envs import Counter, Solo

import visualizer
from visualizer.analyses.rollout.episode import data_of
from visualizer.episodes.kpis import RunningKpis


class Depot(Counter):
    """Action 1 delivers, and action 3 is a crash. Only an even seed is a success."""

    action_names = ("wait", "deliver", "turn", "crash")

    def __init__(self, config):
        super().__init__({"agents": ["a", "b"], "length": 4} | dict(config))

    def step(self, actions):
        observations, _, ended, cut, _ = super().step(actions)
        self.store, pay = (
            SimpleNamespace(stock={"nails": 10 - self.time}),
            self.config.get("pay", 1),
        )
        infos = {
            agent: {
                "delivered": int(action == 1),
                "battery": 100 - self.time,
                "cost": {"wear": 0.5 * self.time},
                "score": 2 * self.time,
                "steps": 0.5,
                "pos": (self.time, 1),
                "x": 0.1 * self.time,
                **({"crash": 1} if action == 3 else {}),
                **({"is_success": True} if self.time == 2 and self.episode_seed % 2 == 0 else {}),
                **({"grade": 7} if ended["__all__"] else {}),
            }
            for agent, action in actions.items()
        }
        return observations, {a: pay * float(actions[a] == 1) for a in actions}, ended, cut, infos


def depot(policy=None, **keywords):
    return visualizer.load(policy, env=Depot, **keywords)


def test_each_kind_of_info_is_reduced_as_suits_it():
    result = depot("constant:1").rollout(2, seed=1)
    assert result.totals.iloc[:, 9:].to_dict("list") == {
        "delivered": [1, 1],  # It is 1 on every step, so nothing shows that it counts events.
        "battery": [97.5, 97.5],
        "score": [8, 8],
        "info_steps": [0.5, 0.5],
        "cost.wear": [1.25, 1.25],
        "grade": [7, 7],
        "is_success": [0, 1],
    }
    assert "is_success (ever true)" in repr(result)


def test_events_are_summed_and_an_absent_one_counts_as_none():
    result = depot().rollout(20, log_actions=True)
    actions = rows(result.folder / "actions.csv")
    for name, action in (("delivered", "1"), ("crash", "3")):
        expected = [
            sum(e["action"] == action for e in actions if e["episode"] == str(k)) for k in range(20)
        ]
        assert result.totals[name].tolist() == expected
    assert 0 in result.totals["crash"].tolist()


def test_the_choice_is_made_once_for_all_entrants():
    result = visualizer.evaluate(["constant:1", "constant:0"], env=Depot, episodes=8)
    assert result.info["kpis"]["delivered"] == "sum"
    assert result.kpis[["metric", "value"]][:2].to_numpy().tolist() == [
        ["delivered", 8],
        ["delivered", 0],
    ]
    assert set(result.scores["metric"]) == {"collective_return"}
    with_chance = visualizer.evaluate(["constant:1", "random"], env=Depot, episodes=8)
    assert "clearly differ in delivered (8 against" in repr(with_chance)


def test_the_project_file_names_the_kpis_of_every_command(command):
    Path("visualize-rllib.toml").write_text(
        "lower-is-better = ['wear']\n[metrics]\nwear = 'info:cost.wear:max'\nmine = 'return:a'"
    )
    result = depot("constant:1").rollout(record=True)
    assert result.totals.iloc[0, 9:].to_dict() == {"wear": 2, "mine": 4}
    assert data_of(result.episodes[0]).totals.kpis == [("wear", "cost.wear", "max")]
    compared = visualizer.evaluate(["idle", "random"], env=Depot, episodes=2, metric="wear")
    assert "Scores in wear (lower is better)" in repr(compared)


def test_the_totals_of_a_resumed_run_are_those_of_a_whole_one():
    with interrupted_after(2), pytest.raises(KeyboardInterrupt):
        depot().rollout(6, batch_size=2, save_dir="out")
    resumed = depot().rollout(6, batch_size=2, save_dir="out", resume=True)
    assert resumed.totals.equals(depot().rollout(6).totals)


@pytest.mark.parametrize("kpis", [None, {k: f"info:battery:{k}" for k in ("last", "min", "max")}])
def test_the_pictures_end_at_the_values_of_the_table(kpis):
    result = depot(env_config={"length": 300}).rollout(record=True, kpis=kpis)
    episode = data_of(result.episodes[0])
    running = RunningKpis(episode.totals.kpis, ["a", "b"])
    for block in episode.blocks():
        running.add(block)
    names = [each.name for each in episode.totals.kpis]
    assert names == list(result.info["kpis"])
    assert running.latest() == pytest.approx(result.totals.loc[0, names].tolist())


def test_social_metrics_come_after_the_kpis_and_only_where_they_mean_something():
    class Duel(Counter):
        def step(self, actions):
            observations, _, *rest = super().step(actions)
            return observations, {"a": 1, "b": -1, "c": 0}, *rest

    text = repr(depot().rollout(3))
    assert text.index("delivered (sum)") < text.index("Social metrics")
    for env in (Solo, Duel):
        assert "efficiency" not in (text := repr(result := visualizer.load(env=env).rollout(3)))
        assert "Social" not in text
        assert "efficiency" in result.metrics


def test_several_metrics_survive_picking():
    asked = ["delivered", "info:battery:min", "return:a"]
    result = depot().rollout(12, pick="best", metric=asked)
    assert result.info["picked"]["best"]["value"] == result.totals["delivered"].max()
    assert result.metrics[asked].equals(
        depot().rollout(12).totals.assign(**result.totals[asked[1:]])[asked]
    )
    assert all(name in repr(result) for name in asked)


@pytest.mark.parametrize(
    ("perform", "table"),
    [
        (lambda metric: depot().shapley(4, metric=metric), "values"),
        (lambda metric: depot().explain(4, step=1, agent="a", metric=metric), "what_if"),
        (
            lambda metric: visualizer.crossplay(["idle", "random"], 4, env=Depot, metric=metric),
            "table",
        ),
    ],
)
def test_a_further_metric_gets_the_values_that_it_would_get_alone(perform, table):
    both, alone = perform(["return:b", "delivered"]), getattr(perform("delivered"), table)
    assert both.more_metrics["value"].tolist() == alone["value"].tolist()
    assert alone["value"].any()
    assert "The same for delivered" in repr(both)


@pytest.mark.parametrize("keyword", ["metric", "lower_is_better"])
def test_a_name_that_the_env_does_not_give_is_refused_before_play(keyword):
    with pytest.raises(visualizer.UserError, match=r"'deliverd'.*It has: delivered"):
        depot().rollout(save_dir="out", **{keyword: "deliverd"})
    assert not Path("out").exists()


def test_a_sweep_has_the_kpis(shared, command):
    project = shared / "projects/warehouse"
    arguments = project / "runs/ppo/seed_0", "--import", project / "train.py", "--no-self-check"
    printed = command("sweep", *arguments, "--checkpoints", "0,4", "--save-dir", "out")
    early, late = (float(e["value"]) for e in rows("out/sweep.csv") if e["measure"] == "put_back")
    assert late > 3 * early > 0
    assert printed.index("put_back (sum)") < printed.index("equality")


def test_attributes_of_the_env_are_read():
    totals = depot().rollout(read=["store.stock", "time"]).totals
    assert (totals["env.store.stock.nails"][0], totals["env.time"][0]) == (7.5, 4)
    for name, saying in (("store.stok", "nearest name is 'stock'"), ("observe", "is a method")):
        with pytest.raises(visualizer.UserError, match=saying):
            depot().rollout(read=name)


@pytest.mark.slow
def test_attributes_are_read_under_another_python(shared, command):
    arguments = *case_arguments("ppo_dict_obs_filter"), "--deterministic", "--read", "t"
    for folder, engine in (("ours", []), ("theirs", ["--python", sys.executable])):
        command(*arguments, *engine, "--save-dir", folder)
    ours, theirs = (rows(f"{each}/totals.csv")[0] for each in ("ours", "theirs"))
    assert ours["env.t"] == theirs["env.t"] != ""


def test_each_constant_is_an_entrant_with_its_share_of_the_actions():
    result = visualizer.evaluate(["constant:*", "random"], env=Depot, episodes=40)
    assert result.scores["value"][:4].tolist() == [0, 8, 0, 0]
    shares = result.action_shares.pivot(index="entrant", columns="action", values="share")
    assert np.array_equal(shares[list(Depot.action_names)][:4], np.eye(4))
    assert shares.loc["random"].tolist() == pytest.approx([0.25] * 4, abs=0.08)
    assert depot("constant:deliver").rollout().totals["collective_return"][0] == 8


def test_a_constant_that_is_no_action_is_refused(command):
    command.refuses("constant:7", *toy("Counter")[1:], saying="constant:7 names no action")
    command.refuses("evaluate", "constant:*", "--env", "Pendulum", saying="discrete actions")


def test_a_grid_says_what_each_change_costs():
    result = visualizer.evaluate(
        "random", env=Depot, env_config={"pay": 3}, env_grid={"pay": [1, 3]}
    )
    ((_, condition, baseline, _, change, *_),) = result.changes.to_numpy()
    assert (condition, baseline) == ("pay=1", "pay=3")
    assert change == pytest.approx(-2 * result.scores["value"][0])
    assert "Against pay=3, pay=1 costs random" in repr(result)


def by_chance(rng):
    return rng.integers(4)


class Calendar(Counter):
    """Pays the number of the resets so far, so that episodes must be played in order."""

    resets = 0

    def step(self, actions):
        observations, _, *rest = super().step(actions)
        return observations, {"a": self.resets}, *rest

    def reset(self, **keywords):
        self.resets += 1
        return super().reset(**keywords)


@pytest.mark.filterwarnings("ignore:Episodes were played one after another")
@pytest.mark.parametrize("env", [Depot, Calendar])
def test_a_list_of_seeds_gives_the_episodes_of_those_seeds(env):
    run, seeds = visualizer.load(by_chance, env=env), [11, 3, 10**9 + 2, 4]
    totals = run.rollout(seeds=seeds).totals
    assert totals["seed"].tolist() == seeds
    alone = [run.rollout(seed=each).totals["collective_return"][0] for each in seeds]
    assert totals["collective_return"].tolist() == alone
    assert (
        visualizer.evaluate(by_chance, seeds=seeds, env=env).by_episode["value"].tolist() == alone
    )


@pytest.mark.parametrize(
    "flags", [["1,1"], ["1,x"], ["1,2", "--episodes", 5], ["1,2", "--seed", 4]]
)
def test_seeds_that_contradict_themselves_are_refused(command, flags):
    command.refuses(*toy("Counter"), "--seeds", *flags, saying="--seeds")

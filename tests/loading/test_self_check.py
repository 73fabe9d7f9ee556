"""A customised run is compared with RLlib's own sampler, which plays it if ours would be wrong."""

import importlib
import logging
import shutil
import signal
import sys
import threading
import warnings
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from support import ROOT, modules_imported_by, rows, run_file

import visualizer
from visualizer.loading import comparison, self_check
from visualizer.options.loading import Purpose
from visualizer.rllib.checkpoints.locate import find_result
from visualizer.rllib.checkpoints.read import read_checkpoint
from visualizer.rllib.overrides import is_customised
from visualizer.user_code.imports import UserCode

SHOP = ["--import", "shop.py", "--save-dir", "out", "--overwrite"]


@pytest.fixture(scope="module")
def trained(ray_instance, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    shutil.copy(ROOT / "tests/reference/train_shop.py", folder / "shop.py")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        shop = importlib.import_module("shop")
        for name in ("RLlibCallback", "Logs", "SetsPrice", "SetsPriceOnce", "WrapsVector"):
            shop.save(folder / name, getattr(shop, name))
    del sys.modules["shop"]
    return folder


@pytest.fixture
def shop(trained):
    shutil.copytree(trained, ".", dirs_exist_ok=True)


@pytest.fixture
def checks(monkeypatch):
    made, compare = [], comparison.compare
    monkeypatch.setattr(comparison, "compare", lambda *given: made.append(1) or compare(*given))
    return made


@pytest.fixture
def unseen_callbacks(monkeypatch):
    """Leave it to the comparison to find what a callback does."""
    monkeypatch.setattr(self_check, "uncalled_in_play", lambda *_: "")


def path_of(folder):
    return run_file(folder)["played_by"].split()[0], run_file(folder)["self_check"]


def test_a_run_that_agrees_is_checked_once_for_each_version_of_its_code(shop, command, checks):
    Path("episodes.log").write_text("from training")
    for _ in range(2):
        assert "Warning" not in command("Logs", *SHOP)
    assert (path_of("out"), len(checks)) == (("visualize-rllib", "agreed"), 1)
    assert Path("episodes.log").read_text() == "from training"
    Path("shop.py").write_text(Path("shop.py").read_text() + "# edited")
    command("Logs", *SHOP)
    assert "Comparing this customised run" in command("Logs", *SHOP, "--deterministic")
    command("Logs", *SHOP, "--env-config", '{"length": 7}')
    assert (path_of("out"), len(checks)) == (("visualize-rllib", "agreed"), 4)


def test_the_check_covers_the_episodes_that_will_be_played(shop, unseen_callbacks):
    run = visualizer.load("SetsPrice", imports="shop.py", env_config={"length": 90})
    assert run.rollout(horizon=80).info["self_check"] == "agreed"
    whole = self_check.verdict_for(replace(run._loaded, options=for_whole_episodes(run)))
    assert whole == ("differed", "our own loop differs from it in the reward of agent-0")


def for_whole_episodes(run):
    return replace(run._loaded.options, purpose=Purpose())


def test_an_env_that_does_not_repeat_itself_never_agrees(shop):
    run = visualizer.load("Logs", imports="shop.py", env_config={"unseeded": True})
    found = self_check.verdict_for(replace(run._loaded, options=for_whole_episodes(run)))
    assert found.outcome == "differed"


def test_an_error_of_ours_is_not_kept_as_a_verdict(shop, monkeypatch):
    run = visualizer.load("Logs", imports="shop.py")
    loaded = replace(run._loaded, options=for_whole_episodes(run))
    with monkeypatch.context() as patch:
        patch.setattr(comparison, "compare", Mock(side_effect=MemoryError))
        assert self_check.verdict_for(loaded).outcome == "differed"
    assert self_check.verdict_for(loaded).outcome == "agreed"


@pytest.mark.slow
def test_an_env_that_a_callback_has_set_up_is_not_made_again(shop):
    with pytest.warns(
        UserWarning, match="on_algorithm_init callback, in SetsPriceOnce, may change"
    ):
        run = visualizer.load("SetsPriceOnce", imports="shop.py")
    for _ in range(2):
        assert run.rollout(2).returns["return"].tolist() == [42, 42]


@pytest.mark.slow
def test_a_run_that_differs_plays_through_rllib(shop, command, unseen_callbacks):
    printed = command("SetsPrice", *SHOP)
    assert printed.count("Warning") == 1
    assert "differs from it in the reward of agent-0." in " ".join(printed.split())
    assert (path_of("out"), rows("out/returns.csv")[0]["return"]) == (("RLlib", "differed"), "30.0")
    command("SetsPrice", *SHOP, "--no-self-check")
    assert (path_of("out"), rows("out/returns.csv")[0]["return"]) == (
        ("visualize-rllib", "off"),
        "6.0",
    )
    assert "the reward of agent-0" in command("verify", "SetsPrice", *SHOP[:2], status=1)


@pytest.mark.slow
def test_such_a_run_offers_all_that_others_do(shop):
    with pytest.warns(UserWarning, match="RLlib's own sampler plays this run"):
        run = visualizer.load("SetsPrice", imports="shop.py")
    stock = visualizer.load("RLlibCallback", imports="shop.py")  # It has the same weights.
    theirs, ours = (
        each.rollout(deterministic=True, record=True).episodes[0].table for each in (run, stock)
    )
    columns = ["action", "value", "probability_0", "probability_2"]
    np.testing.assert_allclose(
        theirs[columns].astype(float), ours[columns].astype(float), atol=1e-5
    )
    observation = np.float32([3, -4])
    decisions = [each.actor(deterministic=True).act(observation) for each in (run, stock)]
    assert decisions[0].value == pytest.approx(decisions[1].value, abs=1e-5)
    assert not run.verify().passed
    tried = run.explain(6, step=1, horizon=8, metric="info:ordered").what_if
    assert (tried["ci_low"] < tried["value"]).all()  # RLlib's sampler draws afresh for each.
    peeking = run.rollout(
        without="*", missing_agents_behaviour=lambda _, env: env.unwrapped.day % 3, record=True
    )
    assert peeking.episodes[0].table["action"].tolist()[:6] == [0, 1, 2, 0, 1, 2]


@pytest.mark.slow
def test_a_run_that_we_refuse_plays_through_rllib(shop, command):
    command.refuses("WrapsVector", *SHOP, "--no-self-check", saying="on_environment_created")
    assert "since our own loader cannot play it" in command("WrapsVector", *SHOP)
    assert path_of("out") == ("RLlib", "refused")


def test_damage_is_refused_although_rllib_would_pass_over_it(shop, command):
    (state,) = Path("Logs").glob("learner_group/**/default_policy/module_state.pkl")
    state.unlink()
    command.refuses("Logs", *SHOP, saying="module_state")


def test_a_callback_that_reaches_the_env_is_never_left_out_in_silence(shop, command):
    command.refuses("SetsPrice", *SHOP, "--no-self-check", saying=["on_episode_start", "Drop --no"])
    command("verify", "SetsPrice", *SHOP[:2], "--env-config", '{"unseeded": true}', status=1)


def test_verify_says_when_the_env_does_not_repeat_itself(shop, command):
    printed = command("verify", "RLlibCallback", *SHOP[:2], "--env-config", '{"unseeded": true}')
    assert "18 of 18 actions agree" in printed
    assert "does not repeat itself for a seed" in printed


def test_an_opponent_is_checked_too(shop):
    with warnings.catch_warnings(action="error", category=UserWarning):
        run = visualizer.load("RLlibCallback", imports="shop.py", policy_map={"*": "Logs"})
    info = run.rollout().info
    assert (info["self_check"], info["references"]["Logs"]["self_check"]) == (
        "not needed",
        "agreed",
    )


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("checkpoints/dqn_single_agent", False),
        ("checkpoints/old_stack_lstm_prev", False),
        ("checkpoints/ppo_cnn_frame_stack", False),
        ("checkpoints/ppo_dict_obs_filter", False),
        ("checkpoints/ppo_turn_based", False),
        ("customised/mapping_reads_time", True),
        ("checkpoints/ppo_custom_module_mask", True),
        ("customised/batch_is_team", True),
        ("customised/config_builds_connector", True),
    ],
)
def test_which_runs_count_as_customised(shared, name, expected):
    checkpoint = read_checkpoint(find_result(shared / name / "result").checkpoints[-1])
    code = UserCode([str(shared / name / "case_env.py")] * (shared / name / "case_env.py").exists())
    assert is_customised(checkpoint, code.modules) == expected


@pytest.mark.slow
def test_a_stock_run_imports_nothing_of_the_check():
    imported = modules_imported_by("demo", "--horizon", 1)
    assert not {"visualizer.portable.sampler.host", "visualizer.rllib.comparison.envs"} & imported


@pytest.mark.slow
@pytest.mark.as_notebook
@pytest.mark.filterwarnings("ignore:RLlib's own sampler plays", "ignore:Your code wrote")
def test_a_notebook_has_a_worker_check_and_keeps_its_own_ray_logging_and_handlers(
    shop, unseen_callbacks
):
    import ray

    def usual():
        return ray.get, ray.put, logging.Logger.handle, signal.getsignal(signal.SIGINT)

    def watch():
        while not has_ended.wait(0.005):
            seen.add(usual())

    seen, has_ended = {usual()}, threading.Event()
    (watcher := threading.Thread(target=watch)).start()
    try:
        runs = [visualizer.load(name, imports=["shop.py"]) for name in ("Logs", "SetsPrice")]
        outcomes = [each.rollout().info["self_check"] for each in runs]
        assert runs[0].verify(episodes=1).passed
    finally:
        has_ended.set()
        watcher.join()
    assert outcomes == ["agreed", "differed"]
    assert len(seen) == 1

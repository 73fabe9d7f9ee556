"""Skipping PPO's critic changes neither play nor the values that are shown."""

from support import tables

import visualizer
from visualizer.rllib.new_stack import model


def played(case, folder):
    run = visualizer.load(case / "exp/fast_seed0", imports=case / "train.py")
    run.rollout(4, log_actions=True, save_dir=folder)
    return tables(folder), run.rollout().episodes[0].table


def test_the_same_actions_and_values_as_the_whole_module(shared, monkeypatch):
    usual, spared = model.with_idle_critic, []

    def noting(module):
        spared.append(usual(module) is not module)
        return usual(module)

    monkeypatch.setattr(model, "with_idle_critic", noting)
    files, steps = played(shared / "projects/supply_chain", "idle")
    monkeypatch.setattr(model, "with_idle_critic", lambda module: module)
    whole_files, whole_steps = played(shared / "projects/supply_chain", "whole")
    assert set(spared) == {True}
    assert files == whole_files
    assert steps["value"].notna().all()
    assert steps.equals(whole_steps)

"""Tell callbacks that only log from those that may change the env, without running them."""

import textwrap
from pathlib import Path

import pytest
from ray import cloudpickle

from visualizer.portable.state.snapshot import Snapshot
from visualizer.rllib import uncalled
from visualizer.rllib.checkpoints.unpickle import read_pickle
from visualizer.rllib.overrides import names_and_bytecode
from visualizer.rllib.reach import ENV_NAMES, WORKER_NAMES, Reach

SOURCE = """
import functools, json, numpy as np
SETTINGS, ROWS, LEVEL = {{"fee": 1}}, [], 1

class Env:
    def step(self, action):
        return SETTINGS["fee"] * LEVEL * self.fee
    def summary(self):
        return {{"score": self.score}}
    def get_next_day(self):
        self.day += 1

def harder(each, by=1):
    each.level += by

def score_of(each):
    return each.score

class Hooks:
    def helper(self, thing):
        thing.fee = 2
    def hook(self, *, algorithm=None, base_env=None, episode=None, result=None, **kwargs):
{body}
"""
LOGS = [
    "episode.custom_metrics['x'] = episode.last_info_for('a')['x']",
    "env = base_env.get_sub_environments()[0]\nepisode.custom_metrics['x'] = env.unwrapped.score",
    "episode.user_data['x'].append(base_env.envs[0].score)",
    "self.count += 1\nself.best = max(self.best, base_env.envs[0].score)",
    "for k, v in base_env.envs[0].summary().items():\n    episode.custom_metrics[k] = v",
    "row = {'x': base_env.envs[0].score}\nrow['y'] = 1\nROWS.append(row)",
    "scores = [score_of(e) for e in base_env.envs]\nscores.append(0)\nprint(np.mean(scores))",
    "with open('log', 'a') as file:\n    file.write(json.dumps(base_env.envs[0].summary()))",
    "kwargs['metrics_logger'].log_value('x', kwargs['env'].envs[0].unwrapped.score)",
]
CHANGES = [
    "base_env.envs[0].fee = 2",
    "env = base_env.get_sub_environments()[0]\nenv.params['fee'] += 1",
    "for env in base_env.envs:\n    env.unwrapped.set_task(2)",
    "[harder(e) for e in base_env.envs]",
    "self.helper(base_env.envs[0])",
    "setattr(base_env.envs[0], 'fee', 2)",
    "base_env.envs[0].get_next_day()",
    "base_env.envs[0].walls.append(1)",
    "kwargs['env'].envs[0].fee = 2",
    "SETTINGS['fee'] = 2",
    "global LEVEL\nLEVEL = 2",
    "Env.fee = 2",
    "algorithm.workers.foreach_worker(lambda w: w.foreach_env(lambda e: harder(e)))",
    "algorithm.env_runner_group.foreach_env(functools.partial(harder, by=2))",
]
BETWEEN_ITERATIONS = {
    "result['x'] = np.mean(algorithm.workers.foreach_env(score_of))": False,
    "algorithm.get_policy('b').set_weights(algorithm.get_policy('a').get_weights())": False,
    "algorithm.workers.foreach_worker(lambda w: w.set_weights(1))\nalgorithm.save()": False,
    "algorithm.workers.sync_weights()": False,
    "algorithm.workers.foreach_worker(lambda w: w.set_policy_mapping_fn(score_of))": True,
    "algorithm.env_runner.env.envs[0].level = 2": True,
}


def changes(body, **keywords):
    module = {"__name__": "__main__"}
    exec(SOURCE.format(body=textwrap.indent(body, " " * 8)), module)
    env = Snapshot(module["Env"], beside=Snapshot())
    reach = Reach({*ENV_NAMES, *WORKER_NAMES}, env, **keywords)
    return reach.changes(module["Hooks"].hook, module["Hooks"]), module, env


@pytest.mark.parametrize("body", [*LOGS, *CHANGES])
def test_callbacks_of_episodes(body):
    assert changes(body)[0] == (body in CHANGES)


@pytest.mark.parametrize(("body", "expected"), BETWEEN_ITERATIONS.items())
def test_callbacks_between_iterations(body, expected):
    assert changes(body, in_training=True)[0] == expected


@pytest.mark.parametrize(
    "body", [*LOGS[:3], *LOGS[4:], *CHANGES[0:1], *CHANGES[2:3], *CHANGES[4:7]]
)
def test_bytecode_that_cannot_be_run_is_judged_by_its_names(body):
    _, module, env = changes(body)
    stored = read_pickle(Path("params.pkl"), cloudpickle.dumps(module["Hooks"]))
    found = Reach(ENV_NAMES, env).changes_unread(*names_and_bytecode(stored, "hook"))
    assert found == (body in CHANGES)


def test_the_dict_of_callbacks_of_early_versions_counts():
    def sets_fee(info):
        info["env"].get_unwrapped()[0].fee = 2

    def logs(info):
        info["episode"].custom_metrics["x"] = info["env"].get_unwrapped()[0].score

    for function, expected in ((sets_fee, "on_episode_start callback"), (logs, "")):
        content = cloudpickle.dumps({"callbacks": {"on_episode_start": function}})
        config = read_pickle(Path("params.pkl"), content)
        assert uncalled.uncalled_in_play(config, (), ()) == expected

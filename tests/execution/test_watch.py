"""Episodes are played side by side only while the real play shows that they are independent."""

import itertools
import sys
import textwrap
import warnings
from pathlib import Path

import drawn_state
import pytest
import toy_envs
from support import interrupted_after, rows, run_file, tables

import visualizer

pytestmark = pytest.mark.filterwarnings("ignore:Episodes were played")
GAME = """
import functools, itertools, logging, os, gymnasium, numpy as np
{head}

class Game(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(2)

    def __init__(self, config=None):
        {made}

    def reset(self, *, seed=None, options=None):
        self.seed_given, self.time = seed, 0
        return 0, {{}}

    def step(self, action):
        self.time += 1
        return 0, float({pay}), self.time == 2, False, {{}}
"""


def write_game(head="", pay="1", made="pass", folder=Path()):
    source = GAME.format(head=textwrap.dedent(head), pay=pay, made=made)
    (folder / "game.py").write_text(source)


def played(episodes=40, **keywords):
    result = visualizer.load(env="game:Game").rollout(episodes, frames=False, **keywords)
    return result.returns["return"].tolist(), result.info["plan"]["batch_size"]


@pytest.mark.parametrize(("seed", "place"), enumerate(drawn_state.PLACES))
def test_state_in_any_place_plays_as_in_a_plain_loop(seed, place):
    drawn_state.compare(seed, place)


HARMLESS = {
    "a logger": ("LOG = logging.getLogger('game')", "LOG.info('step') or 1", "pass"),
    "a list that is only added to": ("LOG = []", "LOG.append(self.time) or 1", "pass"),
    "a cache": ("COST = {}", "COST.setdefault(self.seed_given, self.seed_given * 0 + 1)", "pass"),
    "a memoised function": ("cost = functools.cache(lambda seed: 1)", "cost(self.time)", "pass"),
    "data that is loaded in play": (
        """
        DATA = None
        def data():
            global DATA
            if DATA is None:
                DATA = np.ones(3)
            return DATA
        """,
        "data()[0]",
        "pass",
    ),
    "a start that happens once": ("STARTED = [False]", "STARTED[0]", "STARTED[0] = True"),
    "an iterator that is never used": ("DAYS = itertools.count()", "bool(DAYS)", "pass"),
}


@pytest.mark.parametrize("game", HARMLESS.values(), ids=HARMLESS)
def test_harmless_state_stays_in_batches(game):
    write_game(*game)
    assert played() == ([2] * 40, 20)


LIKE_A_CACHE = {
    "a bonus for the first visit": (
        "SEEN = {}",
        "self.seed_given % 19 not in SEEN and SEEN.setdefault(self.seed_given % 19, True)",
        [1] * 19 + [0] * 21,
    ),
    "the last episode's seed": (
        "SEEN = {}",
        "(self.seed_given - 1 in SEEN) + (self.time == 2 and SEEN.setdefault(self.seed_given, 0))",
        [0] + [2] * 39,
    ),
}


@pytest.mark.parametrize(("head", "pay", "expected"), LIKE_A_CACHE.values(), ids=LIKE_A_CACHE)
def test_a_dict_that_only_grows_is_not_always_a_cache(head, pay, expected):
    write_game(head, pay)
    assert played() == (expected, 1)


def test_a_counter_in_a_file_starts_anew_for_each_condition():
    head = """
    def visits():
        with open('visits', 'a+') as file:
            file.write('.')
            return file.tell()
    """
    write_game(head, "visits()")
    with pytest.warns(UserWarning, match="another way when it is played alone"):
        found = visualizer.evaluate(["random", lambda _: 0], 3, env="game:Game").by_episode
    assert found["value"].tolist() == [3, 7, 11] * 2


def test_an_installed_env_is_looked_into(monkeypatch):
    (folder := Path("site-packages").absolute()).mkdir()
    write_game("DAYS = itertools.count()", "next(DAYS) >= 70", folder=folder)
    monkeypatch.syspath_prepend(folder)
    assert played() == ([0] * 35 + [2] * 5, 1)


def test_a_wrapper_of_a_library_is_found_by_playing_again():
    import gymnasium

    def make(config):
        return gymnasium.wrappers.NormalizeReward(gymnasium.make("CartPole-v1"))

    run = visualizer.load(lambda _: 0, env=make)
    env, expected = make({}), []
    for seed in range(4):
        env.reset(seed=seed)
        steps = (env.step(0) for _ in itertools.count())
        *before, last = itertools.islice(steps, 5)
        expected.append(sum(each[1] for each in [*before, last]))
    assert run.rollout(4, horizon=5).returns["return"].tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    "env", ["Pendulum-v1", "Acrobot-v1", "mpe2.simple_tag_v4:parallel_env", "harvest"]
)
def test_well_known_envs_stay_in_batches(env):
    run = visualizer.load(lambda _, action_space: action_space.sample(), env=env)
    assert run.rollout(4, horizon=20, frames=False).info["plan"]["batch_size"] == 4


@pytest.mark.parametrize("run", ["supply_chain/exp", "tic_tac_toe/run", "warehouse/runs/ppo"])
def test_the_projects_stay_in_batches(shared, command, monkeypatch, run):
    out, (project, _, folder) = Path("out").absolute(), run.partition("/")
    monkeypatch.chdir(shared / "projects" / project)
    trial = ["--trial", "best"] * (project != "tic_tac_toe")
    command(folder, *trial, "--import", "train.py", "--episodes", 4, "--save-dir", out)
    assert run_file(out)["plan"]["batch_size"] == 4


def test_one_line_names_the_state_and_the_batch_size_overrides_it(command):
    write_game("DAYS = itertools.count()", "next(DAYS)")
    play = ["--random", "--env", "game:Game", "--episodes", 2, "--save-dir"]
    with warnings.catch_warnings(action="default"):
        printed = " ".join(command(*play, "plain").split())
    line = "Episodes were played one after another, because game.DAYS changes."
    assert printed.count(f"{line} A --batch-size above 1 overrides that.") == 1
    assert run_file("plain")["plan"]["reason"] == line
    command(*play, "together", "--batch-size", 2)
    found = [[row["return"] for row in rows(f"{e}/returns.csv")] for e in ("plain", "together")]
    assert found == [["1.0", "5.0"], ["2.0", "4.0"]]


def test_each_call_starts_anew_and_keeps_what_the_user_changed_in_between():
    head = """
    DAY, PRICE, LOG, UNUSED = 0, 1, [], iter([1])
    def pay():
        global DAY
        DAY += bool(UNUSED)
        LOG.append(DAY)
        return DAY * PRICE
    """
    write_game(head, "pay()")
    assert played(2) == played(2) == ([3, 7], 1)
    game = sys.modules["game"]
    assert (game.DAY, game.LOG, type(game.UNUSED)) == (4, [1, 2, 3, 4] * 2, type(iter([])))
    game.PRICE = 10
    assert played(2)[0] == [30, 70]


def test_a_resumed_run_keeps_to_the_plain_loop():
    write_game("SEEN = [0]", "SEEN.insert(0, 1) or 0 if self.seed_given == 1 else SEEN[0]")
    played(70, save_dir="whole")
    with interrupted_after(40), pytest.raises(KeyboardInterrupt):
        played(70, save_dir="resumed")
    assert played(70, save_dir="resumed", resume=True) == ([0, 0] + [2] * 68, 1)
    assert tables("resumed") == tables("whole")


def test_an_error_that_only_shared_state_causes_is_not_reported():
    write_game(
        "BUSY = []", "BUSY.pop() if self.time == 2 else 1 / (not BUSY) + bool(BUSY.append(1))"
    )
    assert played(3) == ([2] * 3, 1)


def test_a_function_with_a_memory_outside_is_not_questioned():
    memory = {"sum": 0}

    def act(observation):
        memory["sum"] += 1
        return memory["sum"] % 4

    with pytest.raises(visualizer.UserError, match="questions would disturb its memory"):
        visualizer.load(act, env=toy_envs.Counter).explain()

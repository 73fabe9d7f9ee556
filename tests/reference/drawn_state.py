"""Draw an env or a function with state in some place, and compare our play with a plain loop.

The tests run one seed for each place. To run more, and count the outcomes:

    python tests/reference/drawn_state.py FIRST_SEED COUNT
"""

# The tables hold source code, which reads best on one line.
# ruff: noqa: E501

import collections
import contextlib
import importlib
import random
import sys
import tempfile
import warnings
from pathlib import Path

import visualizer

# Each place has the module's lines and an expression. Its value grows each time that it is used.
OUTSIDE = {
    "global": ("n = 0\ndef tick():\n    global n\n    n += 1\n    return n", "tick()"),
    "class attribute": (
        "class Book:\n    n = 0\n    @classmethod\n    def tick(cls):\n        cls.n += 1\n        return cls.n",
        "Book.tick()",
    ),
    "default argument": ("def tick(seen=[]):\n    seen.append(0)\n    return len(seen)", "tick()"),
    "closure": (
        "def make():\n    n = 0\n    def tick():\n        nonlocal n\n        n += 1\n        return n\n    return tick\ntick = make()",
        "tick()",
    ),
    "function attribute": ("def tick():\n    tick.n += 1\n    return tick.n\ntick.n = 0", "tick()"),
    "count": ("IDS = itertools.count(1)", "next(IDS)"),
    "cycle": ("IDS = itertools.cycle(range(1, 10**5))", "next(IDS)"),
    "generator": ("def ids():\n    yield from range(1, 10**6)\nIDS = ids()", "next(IDS)"),
    "iterator in a tuple": ("IDS = ('days', iter(range(1, 10**6)))", "next(IDS[1])"),
    "bound next": ("tick = itertools.count(1).__next__", "tick()"),
    "partial": ("tick = functools.partial(next, itertools.count(1))", "tick()"),
    "dict value": (
        "D = {}\ndef tick():\n    D['n'] = D.get('n', 0) + 1\n    return D['n']",
        "tick()",
    ),
    "dict size": ("D = {}\ndef tick():\n    D[len(D)] = 0\n    return len(D)", "tick()"),
    "counter": ("C = collections.Counter()\ndef tick():\n    C[0] += 1\n    return C[0]", "tick()"),
    "set": ("S = set()\ndef tick():\n    S.add(len(S))\n    return len(S)", "tick()"),
    "deque": ("Q = collections.deque(range(1, 10**4))", "Q.popleft()"),
    "array": ("A = np.zeros(3)\ndef tick():\n    A[1] += 1\n    return A[1]", "tick()"),
    "slots": (
        "class Book:\n    __slots__ = ('n',)\nB = Book()\nB.n = 0\ndef tick():\n    B.n += 1\n    return B.n",
        "tick()",
    ),
    "namespace": (
        "N = types.SimpleNamespace(n=0)\ndef tick():\n    N.n += 1\n    return N.n",
        "tick()",
    ),
    "none at first": (
        "n = None\ndef tick():\n    global n\n    n = (n or 0) + 1\n    return n",
        "tick()",
    ),
    "other module": ("import NAME_data", "NAME_data.tick()"),
    "late import": ("def tick():\n    import NAME_data\n    return NAME_data.tick()", "tick()"),
    "file": ("F = open('NAME.txt')", "int(F.readline())"),
    "data frame": (
        "import pandas\nT = pandas.DataFrame({'n': [0]})\ndef tick():\n    T.iat[0, 0] += 1\n    return T.iat[0, 0]",
        "tick()",
    ),
    "memoised list": ("load = functools.lru_cache(lambda: [])", "load().append(0) or len(load())"),
    "c integer": (
        "import ctypes\nN = ctypes.c_int()\ndef tick():\n    N.value += 1\n    return N.value",
        "tick()",
    ),
    "text in memory": ("import io\nF = io.StringIO('.' * 999)", "F.read(1) and F.tell()"),
    "scipy distribution": (
        "import scipy.stats\nD = scipy.stats.randint(0, 3 * LIMIT)\nD.random_state = 0",
        "D.rvs()",
    ),
    "numpy generator": ("R = np.random.default_rng(0)", "R.integers(3 * LIMIT)"),
    "python generator": ("R = random.Random(0)", "R.randrange(3 * LIMIT)"),
}
# Each has the value that the constructor gives to `self.own`.
INSIDE = {
    "attribute": ("[0]", "self.own.__setitem__(0, self.own[0] + 1) or self.own[0]"),
    "nested attribute": (
        "{'a': types.SimpleNamespace(b=[])}",
        "self.own['a'].b.append(0) or len(self.own['a'].b)",
    ),
    "own iterator": ("itertools.count(1)", "next(self.own)"),
    "own generator": ("np.random.RandomState(0)", "self.own.randint(3 * LIMIT)"),
    "own dict": ("{}", "self.own.setdefault(len(self.own), len(self.own))"),
}
PLACES = [*OUTSIDE, *INSIDE]
SOURCE = """
import collections, functools, itertools, random, types
import gymnasium, numpy as np

LIMIT = {limit}
{lines}

class Env(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Box(0, 1e6, (2,)), gymnasium.spaces.Discrete(3)

    def __init__(self, config=None):
        self.own, self.level = {own}, 0
        if {in_env} and {when!r} == "constructor":
            self.level = {tick}

    def reset(self, *, seed=None, options=None):
        self.time, self.luck = 0, seed * 7919 % 101
        self.count = {tick} if {in_env} and {when!r} == "reset" and self.luck % {rarity} == 0 else 0
        return np.float32([0, self.luck]), {{}}

    def step(self, action):
        self.time += 1
        if {in_env} and self.time == {when!r} and self.luck % {rarity} == 0:
            self.count = {tick}
        bonus = 100 * (self.count > LIMIT and self.time == {length})
        paid = float(action + self.luck + bonus + 1000 * self.level)
        return np.float32([self.time, self.luck]), paid, self.time == {length}, False, {{}}

def first(observation):
    is_due = not {in_env} and observation[0] == {turn} and observation[1] % {rarity} == 0
    return 2 if is_due and {outside_tick} > LIMIT else 0

def second(observation):
    return first(observation) or 1
"""


def draw_case(seed, place=None):
    draw = random.Random(seed)
    place, length = place or draw.choice(PLACES), draw.choice([2, 7, 30])
    episodes, rarity = draw.choice([3, 12, 40, 70]), draw.choice([1, 1, 3, 11])
    lines, tick = OUTSIDE.get(place, ("", "0"))
    own, tick_inside = INSIDE.get(place, ("None", tick))
    return {
        "place": place,
        "lines": lines,
        "own": own,
        "tick": f"({tick_inside})",
        "outside_tick": tick,
        "in_env": place in INSIDE or draw.random() < 0.6,
        "when": draw.choice(["reset", "reset", "constructor", length, draw.randint(1, length)]),
        "turn": draw.randrange(length),
        "length": length,
        "rarity": rarity,
        "limit": draw.randint(1, max(episodes // rarity, 1)),
        "episodes": episodes,
        "compares": draw.random() < 0.5,
    }


def in_a_plain_loop(name, policy, episodes):
    module = importlib.import_module(name)
    env, returns = module.Env(), []
    for seed in range(episodes):
        (observation, _), is_over = env.reset(seed=seed), False
        returns.append(0.0)
        while not is_over:
            observation, reward, is_over, *_ = env.step(getattr(module, policy)(observation))
            returns[-1] += reward
    for each in (name, f"{name}_data"):
        sys.modules.pop(each, None)
    return returns


def compare(seed, place=None):
    """Raise AssertionError unless the returns are a plain loop's. It writes files here."""
    case, name = draw_case(seed, place), f"drawn_{seed}"
    Path(f"{name}.py").write_text(SOURCE.format(**case).replace("NAME", name))
    Path(f"{name}_data.py").write_text(OUTSIDE["global"][0])
    Path(f"{name}.txt").write_text("".join(f"{k}\n" for k in range(1, 500)))
    sys.path.insert(0, str(Path.cwd()))
    importlib.invalidate_caches()
    policies, episodes = ["first", "second"][: 1 + case["compares"]], case["episodes"]
    expected = [each for policy in policies for each in in_a_plain_loop(name, policy, episodes)]
    entrants = [f"{name}:{policy}" for policy in policies]
    if case["compares"]:
        found = visualizer.evaluate(entrants, episodes, env=f"{name}:Env").by_episode["value"]
    else:
        run = visualizer.load(entrants[0], env=f"{name}:Env")
        found = run.rollout(episodes, save_dir=name).returns["return"]
    assert found.tolist() == expected, case


def main(first, count):
    warnings.simplefilter("ignore")
    outcomes = collections.Counter()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for seed in range(first, first + count):
            try:
                compare(seed)
                outcomes["right"] += 1
            except Exception as error:
                outcomes["wrong" if isinstance(error, AssertionError) else "failed"] += 1
                print(seed, repr(error)[:700], flush=True)
    print(dict(outcomes))


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))

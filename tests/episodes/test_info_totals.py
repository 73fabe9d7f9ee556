"""Infos are reduced many keys and steps at a time, and must equal a reduction one by one."""

import math
from itertools import pairwise

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from visualizer.core import Infos
from visualizer.episodes.info_totals import Reduced, RunningInfos

LANES = 3
numbers = st.just(math.nan) | st.integers(-2, 2).map(float) | st.floats(-1e6, 1e6)
columns = st.lists(numbers, min_size=LANES, max_size=LANES).map(np.array)
infos = st.dictionaries(st.sampled_from("abcd"), columns)


def by_lane(info):
    lanes = range(LANES)
    return [{k: v.item(lane) for k, v in info.items() if not np.isnan(v[lane])} for lane in lanes]


def one_by_one(given_at):
    values = list(given_at.values())
    total = 0.0
    for value in values:
        total += value
    changes = [later - earlier for earlier, later in pairwise(values)]
    counts = [v != 0 for v in values], [v % 1 != 0 for v in values]
    trends = [each > 0 for each in changes], [each < 0 for each in changes]
    positive = sum(value > 0 for value in values)
    ends = values[-1], min(values), max(values)
    return Reduced(
        total, *ends, len(values), max(given_at), *map(sum, (*counts, *trends)), positive
    )


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(infos, st.booleans()), max_size=12))
def test_keys_that_come_and_go_are_reduced_as_one_by_one(steps):
    running = RunningInfos(LANES)
    for step, (info, is_reduced) in enumerate(steps):
        running.add("a", by_lane(info), step)
        if is_reduced:
            running.reduce()
    running.reduce()
    for lane in range(LANES):
        expected = {}
        for step, (info, _) in enumerate(steps):
            for key, column in info.items():
                if not math.isnan(column[lane]):
                    expected.setdefault(key, {})[step] = column.item(lane)
        assert running.in_lane("a", lane) == {
            key: one_by_one(each) for key, each in expected.items()
        }


def test_more_keys_than_one_call_takes_keep_their_own_totals():
    running, keys = RunningInfos(256), tuple(f"k{key}" for key in range(10))
    for step in range(20):
        running.add("a", Infos(keys, np.arange(256.0) + np.arange(10)[:, None]), step)
    running.reduce()
    sums = {key: each.sum for key, each in running.in_lane("a", 7).items()}
    assert sums == {f"k{key}": 20 * (7 + key) for key in range(10)}

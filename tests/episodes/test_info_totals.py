"""Infos are reduced many keys and steps at a time, and must equal a reduction one by one."""

import math
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from visualizer.core import Infos
from visualizer.episodes.data import AgentTotals, InfoCourse, InfoTotals
from visualizer.episodes.info_totals import RunningInfos

LANES = 3
numbers = st.just(math.nan) | st.integers(-2, 2).map(float) | st.floats(-1e6, 1e6)
columns = st.lists(numbers, min_size=LANES, max_size=LANES).map(np.array)
infos = st.dictionaries(st.sampled_from(["a", "b", "c", "tagged"]), columns)


def by_lane(info):
    lanes = range(LANES)
    return [{k: v.item(lane) for k, v in info.items() if not np.isnan(v[lane])} for lane in lanes]


def one_by_one(given_at, last_step):
    values = list(given_at.values())
    total = 0.0
    for value in values:
        total += value
    changes = [later - earlier for earlier, later in pairwise(values)]
    counts = len(values), sum(v != 0 for v in values), all(v % 1 == 0 for v in values)
    trends = any(each > 0 for each in changes), any(each < 0 for each in changes)
    return (
        InfoTotals(total, total / len(values), values[-1], min(values), max(values)),
        InfoCourse(*counts, *trends, max(given_at) == last_step),
    )


def totals_in(running, lane, last_step):
    running.reduce()
    running.enter(totals := AgentTotals("a"), "a", lane, last_step)
    return totals


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(infos, st.booleans()), max_size=12))
def test_keys_that_come_and_go_are_reduced_as_one_by_one(steps):
    running = RunningInfos(LANES)
    for step, (info, is_reduced) in enumerate(steps):
        running.add({"a": SimpleNamespace(infos=by_lane(info))}, step)
        if is_reduced:
            running.reduce()
    for lane in range(LANES):
        expected = {}
        for step, (info, _) in enumerate(steps):
            for key, column in info.items():
                if not math.isnan(column[lane]):
                    expected.setdefault(key, {})[step] = column.item(lane)
        found = totals_in(running, lane, len(steps) - 1)
        assert {k: (v, found.info_courses[k]) for k, v in found.info_totals.items()} == {
            key: one_by_one(each, len(steps) - 1) for key, each in expected.items()
        }
        tagged = expected.get("tagged")
        assert found.tagged == (tagged and sum(value > 0 for value in tagged.values()))


def test_more_keys_than_one_call_takes_keep_their_own_totals():
    running, keys = RunningInfos(256), tuple(f"k{key}" for key in range(10))
    for step in range(20):
        read = Infos(keys, np.arange(256.0) + np.arange(10)[:, None])
        running.add({"a": SimpleNamespace(infos=read)}, step)
    assert totals_in(running, 7, 19).infos == {f"k{key}": 20 * (7 + key) for key in range(10)}

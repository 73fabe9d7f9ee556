import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from visualizer.core import AgentStep, Step, Transition
from visualizer.episodes.data import EpisodeTotals
from visualizer.episodes.metrics import equality, social_metrics
from visualizer.episodes.totals import TotalsObserver
from visualizer.stats.intervals import mean_interval

seeded = settings(derandomize=True, deadline=None, database=None)
returns = st.lists(st.integers(-100, 1000), min_size=1, max_size=12).filter(lambda r: max(r) > 0)


def metrics_of(rewards, tagged=None):
    """`rewards` is [agents, steps]. They pass through the sink that real runs use."""
    rewards, yes = np.array(rewards, float), np.ones(1, bool)

    def step(time):
        agents = {}
        for agent, paid in enumerate(rewards):
            infos = [{"tagged": float((agent, time - 1) in tagged)} if tagged else {}]
            agents[agent] = AgentStep(yes, yes, yes, yes, paid[time - 1, None], ~yes, infos, infos)
        return Step(time, agents, np.array([time == rewards.shape[1]]))

    observer = TotalsObserver(1)
    for time in range(rewards.shape[1] + 1):
        observer.add(Transition(step(max(time - 1, 0)), {}, step(time), None))
    return social_metrics(
        EpisodeTotals(0, 0, int(observer.steps[0]), observer.totals(0, range(len(rewards))))
    )


def test_the_worked_example():
    assert metrics_of([[1, 0, 1, 1], [0, 0, 0, 1]], tagged=[(0, 1)]) == pytest.approx(
        {
            "collective_return": 4,
            "mean_return": 2,
            "efficiency": 1,
            "equality": 0.75,
            "sustainability": 7 / 3,
            "peace": 1.75,
        }
    )


def test_what_is_undefined_when_no_one_gains():
    metrics = metrics_of([[-1, 0], [0, 0]])
    assert {name for name, value in metrics.items() if math.isnan(value)} == {
        "equality",
        "sustainability",
        "peace",
    }


@seeded
@given(returns)
def test_equality_is_the_sum_over_pairs(values):
    gains = np.maximum(values, 0)
    assert equality(values) == pytest.approx(
        1 - np.abs(gains[:, None] - gains).sum() / (2 * len(gains) * gains.sum())
    )
    assert equality([3 * value for value in reversed(values)]) == pytest.approx(equality(values))
    assert 1 / len(values) - 1e-9 <= equality(values) <= 1 + 1e-9


@seeded
@given(
    st.lists(
        st.lists(st.sampled_from([-50, -1, 0, 1, 2.5]), min_size=6, max_size=6),
        min_size=1,
        max_size=5,
    )
)
def test_totals_give_the_metrics_of_the_whole_table(rewards):
    metrics = metrics_of(rewards)
    times = [np.flatnonzero(np.array(row) > 0).mean() for row in rewards if max(row) > 0]
    assert metrics["efficiency"] == pytest.approx(np.sum(rewards) / 6)
    assert metrics["sustainability"] == pytest.approx(
        np.mean(times) if times else math.nan, nan_ok=True
    )


def test_the_interval_of_symmetric_values_is_students_and_skips_undefined_values():
    interval = stats.ttest_1samp([1, 3, 5], 0).confidence_interval()
    assert mean_interval([1, math.nan, 3, 5]) == pytest.approx((3, *interval))
    assert mean_interval([4]) == pytest.approx((4, math.nan, math.nan), nan_ok=True)

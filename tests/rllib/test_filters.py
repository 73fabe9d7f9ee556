import numpy as np
import pytest

import visualizer
from visualizer.rllib.filters import Statistics


def statistics(samples):
    return Statistics(len(samples), samples.mean(axis=0), samples.var(axis=0) * len(samples))


def test_pooled_statistics_are_those_of_all_samples():
    samples = np.random.default_rng(0).normal(size=(30, 4)).cumsum(axis=0)
    pooled = Statistics.pooled([statistics(part) for part in np.split(samples, [3, 20])])
    whole = statistics(samples)
    np.testing.assert_allclose([pooled.mean, pooled.squares], [whole.mean, whole.squares])


def test_agents_that_training_never_saw_play_as_well_as_their_peers():
    with pytest.warns(UserWarning, match="never saw agent-5, agent-6"):
        run = visualizer.load("demo", env_config={"num_agents": 7})
    means = run.rollout(100, horizon=40).returns.groupby("agent")["return"].mean()
    assert means.iloc[5:].mean() == pytest.approx(means.iloc[:5].mean(), rel=0.2)

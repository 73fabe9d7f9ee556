"""A feature is called clear by chance at most 5% of the time, and a real one is found."""

import numpy as np
import pytest

from visualizer.stats import contrasts


def awkward_features(rng, count):
    """Heavy tails, rare events, ties, gaps, and features that repeat one another."""
    base = rng.normal(size=(count, 4))
    gaps = np.where(rng.random((count, 4)) < 0.3, np.nan, base)
    return np.hstack([base, np.exp(2 * base), rng.random((count, 8)) < 0.03, base.round(), gaps])


@pytest.mark.parametrize(("count", "found"), [(60, 3), (60, 30), (120, 13)])
def test_a_random_subset_seldom_has_a_clear_feature(monkeypatch, count, found):
    monkeypatch.setattr(contrasts, "_DRAWS", 200)
    rng, subset = np.random.default_rng(1), np.arange(count) < found
    features = awkward_features(rng, count)
    scores = contrasts.rank_scores(features)
    monkeypatch.setattr(contrasts, "rank_scores", lambda _: scores)
    alarms = [
        contrasts.contrast(features, rng.permutation(subset)).p_value.min() <= 0.05
        for _ in range(400)
    ]
    assert 0.01 < np.mean(alarms) <= 0.05 + 2 * np.sqrt(0.05 * 0.95 / 400)


def test_steps_that_differ_only_by_chance_seldom_have_a_clear_feature(monkeypatch):
    monkeypatch.setattr(contrasts, "_DRAWS", 200)
    rng = np.random.default_rng(2)
    draws = (awkward_features(rng, 25) - awkward_features(rng, 25) for _ in range(400))
    alarms = [contrasts.paired_contrast(each).p_value.min() <= 0.05 for each in draws]
    assert 0.01 < np.mean(alarms) <= 0.05 + 2 * np.sqrt(0.05 * 0.95 / 400)


def test_a_few_extreme_values_are_found_among_many_features():
    rng, is_found = np.random.default_rng(3), np.arange(200) < 20
    features = rng.uniform(65, 95, (200, 100))
    features[:8, 42] = 5
    assert np.flatnonzero(contrasts.contrast(features, is_found).p_value <= 0.01).tolist() == [42]
    features[8:20, 42] = 99
    features[:14, 42] = 5
    assert contrasts.best_split(features[:, 42], is_found) == (5, True)


def test_the_typical_episode_is_not_the_extreme_one():
    features = np.array([[0.0, 0], [9, 9], [5, 5], [4, 4], [6, 6], [5.1, 5.1], [50, 50]])
    is_found = np.arange(7) < 5
    assert contrasts.by_typicality(features, is_found)[0] == 2
    assert contrasts.most_similar(features, 2, ~is_found) == 5

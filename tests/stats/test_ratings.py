"""Ratings and intervals, against other libraries and against known truths."""

from itertools import combinations

import choix
import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import trim_mean

from visualizer import UserError
from visualizer.stats.dilemma import verdict
from visualizer.stats.intervals import iqm_interval
from visualizer.stats.ratings import ELO_PER_LOGIT, PRIOR_DEVIATION, Tournament, choose_pairs

STRENGTH = np.array([0.9, 0.2, -0.3, -0.8])


def tournament(strength, seeds, generator):
    """Two games for each pair and seed."""
    pairs = np.array(list(combinations(range(len(strength)), 2)))
    chances = expit(strength[pairs[:, 0]] - strength[pairs[:, 1]])
    points = generator.binomial(2, chances[:, None], (len(pairs), seeds))
    return Tournament(len(strength), pairs, points, np.full(points.shape, 2))


def test_ratings_agree_with_choix():
    played = tournament(STRENGTH, 30, np.random.default_rng(0))
    games = [
        game
        for (first, second), won in zip(played.pairs, played.points.sum(axis=1), strict=True)
        for game in [(first, second)] * won + [(second, first)] * (60 - won)
    ]
    ours, alpha = played.ratings().value, (ELO_PER_LOGIT / PRIOR_DEVIATION) ** 2 / 2
    with_prior = choix.opt_pairwise(4, games, alpha, tol=1e-9)
    np.testing.assert_allclose(ours, 1500 + ELO_PER_LOGIT * with_prior, atol=0.01)
    np.testing.assert_allclose(ours, 1500 + ELO_PER_LOGIT * choix.ilsr_pairwise(4, games), atol=0.5)


def test_an_entrant_that_never_loses_has_a_finite_rating():
    played = tournament(np.array([99, 0.0, 0.0]), 10, np.random.default_rng(0))
    value, low, high = played.ratings()
    assert value[1:].max() + 400 < low[0] <= value[0] <= high[0] < 3000
    assert played.cycle() == []


@pytest.mark.slow
def test_intervals_of_ratings_cover_at_their_stated_rate(monkeypatch):
    monkeypatch.setattr("visualizer.stats.ratings._RESAMPLES", 40)
    generator, truth = np.random.default_rng(0), 1500 + ELO_PER_LOGIT * STRENGTH
    found = [tournament(STRENGTH, 10, generator).ratings() for _ in range(120)]
    assert 0.92 < np.mean([(low <= truth) & (truth <= high) for _, low, high in found]) < 0.99


def test_chance_seldom_makes_a_cycle():
    generator = np.random.default_rng(0)
    assert sum(bool(tournament(np.zeros(12), 10, generator).cycle()) for _ in range(40)) <= 1


@pytest.mark.parametrize("sizes", [[3], [5], [10], [4, 4, 4]])
def test_intervals_over_training_seeds_cover_at_their_stated_rate(sizes):
    generator, means = np.random.default_rng(0), np.arange(len(sizes)) - (len(sizes) - 1) / 2
    draws = [list(map(generator.normal, means, np.ones(3), sizes)) for _ in range(500)]
    found = list(map(iqm_interval, draws))
    assert found[0][0] == trim_mean(np.concatenate(draws[0]), 0.25)
    assert 0.92 < np.mean([low <= 0 <= high for _, low, high in found]) < 0.98


def test_the_bootstrap_stays_within_each_stratum():
    assert iqm_interval([[1, 1, 1, 1.01], [9, 9, 9, 9]]) == pytest.approx((5, 5, 5), abs=0.01)
    assert np.isnan(iqm_interval([[3, 3, 3]])[1:]).all()
    assert iqm_interval([[1, 2, 3, 100]])[0] == 2.5
    assert np.isnan(iqm_interval([[7]])[1:]).all()


def test_many_entrants_need_a_budget_which_is_spread_evenly():
    with pytest.raises(UserError, match="budget=165"):
        choose_pairs(33, None, 0)
    pairs = choose_pairs(40, 120, 0)
    assert len(set(pairs)) == 120
    assert set(np.bincount(np.ravel(pairs))) <= {4, 5, 6, 7, 8}


def test_noise_leaves_a_dilemma_open():
    cooperating, defecting = np.array([[0, 1, 0], [3, 9, 1]]), np.array([[4, 5, 4], [9, 15, 7]])
    found = verdict(cooperating, defecting)
    assert (found["fear"], found["greed"], found["dilemma"]) == (True, True, None)

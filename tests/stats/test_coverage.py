"""At the default sizes, 95% intervals cover the truth at least 90 times in 100."""

from itertools import combinations

import numpy as np
import pytest
from scipy.special import expit, logit

from visualizer.episodes.metrics import bounds_of
from visualizer.options.playing import DEFAULT_EPISODES as EPISODES
from visualizer.stats.intervals import mean_interval
from visualizer.stats.ratings import ELO_PER_LOGIT, Tournament
from visualizer.stats.shapley import design_for


def coverage(intervals, truth):
    """An empty interval counts as a miss."""
    low, high = np.moveaxis(np.array(intervals)[:, 1:], 1, 0)
    return np.mean((low <= truth + 1e-9) & (truth - 1e-9 <= high), axis=0)


@pytest.mark.parametrize("rate", [0.5, 0.7, 0.8, 0.9, 0.953, 0.99])
def test_the_value_of_a_lopsided_game(rate):
    games = np.where(np.random.default_rng(0).random((1000, EPISODES)) < rate, 1, -1)
    found = [mean_interval(each, outcomes=[*each, *-each]) for each in games]
    assert coverage(found, 2 * rate - 1) >= 0.9
    assert np.abs(found).max() <= 1


@pytest.mark.parametrize("chances", [(0.05, 0.05, 0.9), (0.1, 0.3, 0.6), (0.02, 0.9, 0.08)])
def test_the_value_of_a_game_with_draws(chances):
    games = np.random.default_rng(0).choice([-1, 0, 1], (600, EPISODES), p=chances)
    found = [mean_interval(each, outcomes=[-1, 0, 1] * 3) for each in games]
    assert coverage(found, chances[2] - chances[0]) >= 0.93


SKEWED = {
    "normal": (lambda g, size: g.normal(size=size), 0),
    "exponential": (lambda g, size: g.exponential(size=size), 1),
    "log-normal": (lambda g, size: g.lognormal(size=size), np.exp(0.5)),
    "costs": (lambda g, size: -g.chisquare(1, size), -1),
    "counts": (lambda g, size: g.poisson(0.7, size), 0.7),
    "jackpots": (lambda g, size: g.normal(size=size) + 20 * (g.random(size) < 0.25), 5),
}


@pytest.mark.parametrize("name", SKEWED)
def test_the_mean_of_skewed_returns(name):
    draw, truth = SKEWED[name]
    found = list(map(mean_interval, draw(np.random.default_rng(0), (1500, EPISODES))))
    assert 0.9 <= coverage(found, truth) < 0.995


@pytest.mark.parametrize(
    "strength", [[logit(rate), 0] for rate in (0.5, 0.8, 0.9, 0.953, 0.995)] + [[6, 3, 2.5, 0]]
)
@pytest.mark.parametrize("games", [1, 2])
def test_ratings_of_a_lopsided_game(monkeypatch, strength, games):
    monkeypatch.setattr("visualizer.stats.ratings._RESAMPLES", 8)
    generator, strength = np.random.default_rng(0), np.array(strength) - np.mean(strength)
    pairs = np.array(list(combinations(range(len(strength)), 2)))
    chances = expit(strength[pairs[:, 0]] - strength[pairs[:, 1]])[:, None]
    found = [
        Tournament(len(strength), pairs, points, np.full(points.shape, games)).ratings()
        for points in generator.binomial(games, chances, (50, len(pairs), EPISODES))
    ]
    assert coverage(found, 1500 + ELO_PER_LOGIT * strength).mean() >= 0.9


def members(coalitions, players):
    return np.array(coalitions)[:, None] >> np.arange(players) & 1


GAMES = {
    "vote": lambda present: (
        present @ np.arange(1, present.shape[1] + 1) > present.shape[1] ** 2 / 4
    ),
    "team of three": lambda present: present[:, :3].all(axis=1),
    "gloves": lambda present: np.minimum(present[:, :2].sum(axis=1), present[:, 2:].sum(axis=1)),
    "growing": lambda present: (present @ np.linspace(0.2, 1, present.shape[1])) ** 3,
}


@pytest.mark.parametrize("noise", [0, 0.3])
@pytest.mark.parametrize(("players", "budget"), [(6, 30), (13, 60), (13, 260)])
@pytest.mark.parametrize("name", GAMES)
def test_sampled_shapley_values(monkeypatch, name, players, budget, noise):
    monkeypatch.setattr("visualizer.stats.shapley.MAX_EXACT_PLAYERS", 13)
    generator = np.random.default_rng(0)

    def estimate(design, noise):
        values = GAMES[name](members(design.coalitions, players)).astype(float)[:, None]
        noisy = values + noise * generator.normal(size=(len(values), EPISODES))
        return design.estimate(noisy, is_one=not noise)

    found = [estimate(design_for(players, budget=budget, seed=seed), noise) for seed in range(40)]
    assert coverage(found, estimate(design_for(players), 0).value).mean() >= 0.9


def test_values_that_agree_have_no_interval_unless_the_other_outcomes_are_known():
    assert np.isnan(mean_interval([3.5] * 10)[1:]).all()
    assert np.isnan(mean_interval([0.1 + 0.2, 0.3, 0.3])[1:]).all()
    assert mean_interval([1] * 10, outcomes=[0, 1] * 5) == pytest.approx((1, 0.679, 1), abs=1e-3)


def test_episodes_that_are_all_the_same_are_one_observation():
    once, often = (mean_interval([1] * 50, outcomes=[0, 1] * 5, is_one=e) for e in (True, False))
    assert (once[0], once[1] < 0.2, often[1] > 0.9) == (1, True, True)


@pytest.mark.parametrize(
    ("metric", "seen", "bounds"),
    [
        ("info:put_back", [3, 24], (0, np.inf)),
        ("info:fine", [-3, 0], (-np.inf, 0)),
        ("info:fill_rate:mean", [0.4, 0.9], (0, 1)),
        ("info:arrived", [0, 3] * 3, (0, 3)),
        ("info:profit", [-1, 2], (-np.inf, np.inf)),
        ("collective_return", [0.4, 0.9], (-np.inf, np.inf)),
        ("collective_return", np.linspace(0.1, 0.9, 9), (0, np.inf)),
        ("return", [1, -1, 0], (-1, 1)),
        ("equality", [0.5, 0.6], (0, 1)),
    ],
)
def test_what_a_metric_can_be(metric, seen, bounds):
    assert bounds_of(metric, seen) == bounds

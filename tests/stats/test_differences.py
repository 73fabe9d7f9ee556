"""The statistics of `evaluate`, against SciPy, known values and simulation."""

import numpy as np
import pytest
from scipy import stats

from visualizer.stats.differences import clear_leads, difference, holm, improvement, score


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_single_runs_get_the_paired_t_test_if_their_differences_have_no_skew(rng):
    first, noise = rng.normal(size=(1, 24)), rng.normal(0, 0.5, 12)
    second = first + 0.2 + np.r_[noise, -noise]
    ours, theirs = difference(first, second), stats.ttest_rel(first[0], second[0])
    assert (ours.p_value, ours.low, ours.high) == pytest.approx(
        (theirs.pvalue, *theirs.confidence_interval())
    )


def test_groups_whose_episodes_agree_get_welchs_test(rng):
    first, second = rng.normal(size=(4, 1)).repeat(9, 1), rng.normal(1, 3, (4, 1)).repeat(9, 1)
    theirs = stats.ttest_ind(first[:, 0], second[:, 0], equal_var=False)
    ours = difference(first, second)
    assert (ours.p_value, ours.low, ours.high) == pytest.approx(
        (theirs.pvalue, *theirs.confidence_interval())
    )


def test_improvement_is_the_share_of_pairs_won_as_in_rliable(rng):
    first, second = rng.integers(5, size=(1, 20)), rng.integers(4, size=(1, 20))
    assert improvement(first, second) == pytest.approx(
        stats.mannwhitneyu(first[0], second[0]).statistic / 400
    )
    assert improvement(np.array([[0, 2], [2, 4], [5, 5]]), np.array([[3, 3]])) == pytest.approx(0.5)


def test_holm():
    assert holm([0.01, 0.04, np.nan, 0.03, 0.6]) == pytest.approx(
        [0.04, 0.09, np.nan, 0.09, 0.6], nan_ok=True
    )


def draw(rng, trials, episodes, shared, training):
    return shared + rng.normal(0, training, (trials, 1)) + rng.normal(size=(trials, episodes))


@pytest.mark.parametrize(
    ("trials", "training"), [((1, 1), 0), ((3, 3), 1), ((3, 3), 0), ((3, 1), 0.4), ((2, 6), 1)]
)
def test_equal_entrants_are_seldom_called_different(rng, trials, training):
    def is_called_different():
        luck = rng.exponential(3, 12)
        sides = [draw(rng, n, 12, luck + rng.normal(size=12), training * (n > 1)) for n in trials]
        return difference(*sides).p_value <= 0.05

    # A test whose true rate is 5% stays below 6.5% in 99 of 100 such simulations.
    assert np.mean([is_called_different() for _ in range(1200)]) < 0.065


@pytest.mark.parametrize("episodes", [3, 5, 10, 20])
def test_equal_players_are_seldom_called_different_by_wins_and_losses(rng, episodes):
    games = rng.choice([-1.0, 1.0], (1000, 2, 1, episodes))
    assert np.mean([difference(*each).p_value <= 0.05 for each in games]) <= 0.05


LOPSIDED = {  # Each has a mean of 0.
    "log-normal": lambda rng, size: rng.lognormal(size=size) - np.exp(0.5),
    "exponential costs": lambda rng, size: 1 - rng.exponential(size=size),
    "Pareto": lambda rng, size: rng.pareto(3, size) - 0.5,
    "rare loss": lambda rng, size: 1 - 8.0 * (rng.random(size) < 1 / 8),
    "noisy rare loss": lambda rng, size: rng.normal(1, 0.3, size) - 8 * (rng.random(size) < 1 / 8),
    "jackpot": lambda rng, size: rng.normal(-4, 1, size) + 20 * (rng.random(size) < 0.2),
}


@pytest.mark.parametrize("name", LOPSIDED)
def test_a_skewed_game_is_seldom_called_different_from_a_safe_one(rng, name):
    games = LOPSIDED[name](rng, (700, 1, 30))
    assert np.mean([difference(each, 0 * each).p_value <= 0.05 for each in games]) <= 0.05


def test_a_real_difference_is_still_found(rng):
    games = rng.normal(0.53, 1, (300, 1, 30))  # The t-test finds this four times in five.
    assert np.mean([difference(each, 0 * each).p_value <= 0.05 for each in games]) > 0.7


def test_rivals_with_equal_training_are_seldom_called_different(rng):
    def is_called_different():
        first, second = rng.normal(size=(2, 4, 1))
        luck = rng.normal(0, 0.1, (2, 4, 9))
        scores = first - second.mean() + luck[0], second - first.mean() + luck[1]
        return difference(*scores, leverage=2).p_value <= 0.05

    assert np.mean([is_called_different() for _ in range(500)]) < 0.065


def test_the_runs_at_hand_are_compared_one_by_one(rng):
    rule, runs = rng.normal(size=(1, 30)), rng.normal(size=(3, 30)) - [[2], [5], [30]]
    assert difference(rule, runs).p_value > 0.05
    assert clear_leads(rule, runs) == [1, 1, 1]
    assert clear_leads(rule, runs + np.c_[[2, 10, 0]]) == [0, -1, 1]


@pytest.mark.parametrize("scale", [1e-14, 1e12])
def test_the_unit_of_the_rewards_does_not_matter(rng, scale):
    first, second = rng.normal([[[1]], [[0]]], size=(2, 1, 30))
    usual, scaled = difference(first, second), difference(first * scale, second * scale)
    assert (scaled.low / scale, scaled.p_value) == pytest.approx((usual.low, usual.p_value))
    assert difference(np.array([[0.1 + 0.2] * 9]) * scale, np.array([[0.3] * 9]) * scale).value == 0


def test_a_difference_of_counts_stays_possible():
    counts = np.array([[2.0, 4], [20, 24]])
    assert score(counts, (0, np.inf))[1] == 0
    assert difference(counts, np.full((1, 2), 3.0), (0, np.inf)).low == -3


@pytest.mark.parametrize(("training", "luck"), [(2, 0.1), (0.1, 3), (0.5, 1)])
def test_a_score_covers_training_seeds_and_episodes(rng, training, luck):
    found = np.array(
        [score(draw(rng, 3, 15, rng.normal(0, luck, 15), training)) for _ in range(600)]
    )
    assert np.mean((found[:, 1] <= 0) & (found[:, 2] >= 0)) >= 0.93


def test_the_episodes_that_are_said_to_be_needed_show_the_difference(rng):
    noise = rng.normal(size=(1, 10)) * [[1], [-1]]
    noise = noise.reshape(1, 20)
    pilot = (noise - noise.mean()) / noise.std(ddof=1) + 0.25
    needed = difference(pilot, np.zeros((1, 20))).episodes_needed
    power = np.mean(stats.ttest_1samp(rng.normal(0.25, 1, (2000, needed)), 0, axis=1).pvalue < 0.05)
    assert 0.77 < power < 0.88


def test_repeated_and_undefined_episodes_give_no_false_certainty():
    assert np.isnan(difference(np.full((1, 30), 3.0), np.zeros((1, 30)), is_one=True).p_value)
    assert difference(np.full((1, 3), 3.0), np.zeros((1, 3))).p_value == 0.25
    assert difference(np.array([[1, np.nan, 5]]), np.array([[0, 9, 2.0]])).value == 2
    assert np.isnan(difference(np.array([[1, np.nan]]), np.array([[np.nan, 2]])).value)

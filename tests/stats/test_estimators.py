import numpy as np
import pytest
from shapiq import ExactComputer

from visualizer import UserError
from visualizer.stats.shapley import design_for, independent_pairs


def estimate(game, players, **options):
    design = design_for(players, **options)
    return design.estimate(np.array([[game(each)] for each in design.coalitions], float))


def any_game(players, seed=0):
    return np.random.default_rng(seed).normal(size=2**players)


def with_synergy(players):
    """Large coalitions gain most, so Shapley's and Banzhaf's values differ widely."""
    sizes = np.bitwise_count(np.arange(2**players))
    return any_game(players) + 30 * (sizes / players) ** 6


@pytest.mark.parametrize(("index", "theirs"), [("shapley", "SV"), ("banzhaf", "BV")])
def test_exact_values_are_shapiqs(index, theirs):
    table = any_game(6)
    oracle = ExactComputer(game=lambda masks: table[masks @ (1 << np.arange(6))], n_players=6)
    expected = oracle(theirs, order=1)
    found = estimate(table.__getitem__, 6, index=index).value
    np.testing.assert_allclose(found, [expected[(player,)] for player in range(6)])


@pytest.mark.parametrize("index", ["shapley", "banzhaf"])
@pytest.mark.parametrize(("players", "budget"), [(4, None), (20, 100), (70, 300)])
def test_an_additive_game_gives_each_its_own(index, players, budget):
    def game(coalition):
        return sum(player for player in range(players) if coalition >> player & 1)

    found = estimate(game, players, index=index, budget=budget)
    np.testing.assert_allclose(found.value, range(players), atol=1e-9)


def test_the_only_right_glove_earns_most():
    found = estimate(lambda each: bool(each & 0b011 and each & 0b100), 3)
    np.testing.assert_allclose(found.value, [1 / 6, 1 / 6, 2 / 3])


@pytest.mark.parametrize("budget", [None, 20])
def test_a_dummy_gets_nothing_and_values_sum_to_the_teams_gain(budget):
    table = any_game(5)
    found = estimate(lambda each: table[each >> 1], 6, budget=budget).value
    assert found[0] == 0
    assert found.sum() == pytest.approx(table[-1] - table[0])


def test_symmetric_players_get_the_same():
    np.testing.assert_allclose(estimate(lambda each: each.bit_count() ** 2, 5).value, [5] * 5)


@pytest.mark.parametrize("index", ["shapley", "banzhaf"])
@pytest.mark.parametrize("budget", [200, 800, 3200])
def test_a_budget_buys_that_many_different_coalitions(index, budget):
    coalitions = design_for(20, index, budget).coalitions
    assert len(set(coalitions)) == len(coalitions)
    assert budget - 42 < len(coalitions) <= budget


@pytest.mark.parametrize("index", ["shapley", "banzhaf"])
@pytest.mark.parametrize("budget", [None, 120])
def test_intervals_cover_95_percent(index, budget):
    table, generator = with_synergy(8), np.random.default_rng(1)
    truth = estimate(table.__getitem__, 8, index=index).value
    covered = []
    for trial in range(300):
        design = design_for(8, index, budget, seed=trial)
        members = np.array(design.coalitions)[:, None] >> np.arange(8) & 1
        # A seed is lucky for some players in all coalitions, and each episode has luck of its own.
        luck = members @ generator.normal(size=(8, 10)) + generator.normal(size=(len(members), 10))
        _, low, high = design.estimate(table[design.coalitions, None] + luck)
        covered.append((low <= truth) & (truth <= high))
    # Sampled intervals allow for gains that no sample has shown, so they cover more often.
    assert 0.93 < np.mean(covered) <= (1 if budget else 0.98)


def test_a_larger_budget_narrows_the_intervals():
    table = with_synergy(12)
    designs = [design_for(12, budget=each) for each in (100, 1000)]
    small, large = (each.estimate(np.tile(table[each.coalitions, None], 2)) for each in designs)
    assert np.mean(large.high - large.low) < np.mean(small.high - small.low) / 3


def test_one_seed_gives_no_interval():
    assert np.isnan(estimate(int.bit_count, 3).low).all()


@pytest.mark.parametrize("index", ["shapley", "banzhaf"])
def test_independent_pairs_estimate_the_chosen_index(index):
    table = with_synergy(5)
    pairs = np.array(list(independent_pairs(5, index, 20_000, seed=0)))
    found = (table[pairs[..., 0]] - table[pairs[..., 1]]).mean(axis=0)
    np.testing.assert_allclose(found, estimate(table.__getitem__, 5, index=index).value, atol=0.2)


def test_too_many_players_and_too_small_a_budget_are_refused_with_a_budget_to_use():
    with pytest.raises(UserError, match="Sample with budget=400"):
        design_for(20)
    with pytest.raises(UserError, match=r"takes 40 coalitions\. Try budget=400"):
        design_for(20, budget=39)

"""Drawn configs of both API stacks, against RLlib's own sampler."""

import differential
import pytest

import visualizer
from visualizer.policies.distributions import ActionDistribution

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("ray_instance")]
ODD_NETWORKS = (68, 93, 216, 228, 1029, 1727)


@pytest.mark.parametrize("seed", [*range(16), *ODD_NETWORKS])
def test_a_drawn_config_plays_as_in_rllib(seed):
    case, place, expected = differential.write_run(seed, ".")
    print(case)
    differential.compare(place, expected)
    if seed < 8:
        differential.compare_sampling(place, 1100 if seed == 0 else 60)


def test_rllibs_sampler_draws_the_actions_of_sac():
    case, place, _ = differential.write_run(70031, ".", differential.draw_kinds(70031))
    assert (case["algorithm"], case["is_new"]) == ("SAC", True)
    differential.compare_sampling(place, 60)


def test_another_spread_of_the_draws_is_noticed(monkeypatch):
    wanted = {"is_new": True, "algorithm": "PPO", "agents": [["agent-0", "vector", "box"]]}
    _, place, _ = differential.write_run(0, ".", **wanted)
    differential.compare_sampling(place, 200)
    usual = ActionDistribution.choose
    monkeypatch.setattr(
        ActionDistribution, "choose", lambda own, logits, _: usual(own, logits, None)
    )
    with pytest.raises(AssertionError, match="first_disagreement=Disagreement"):
        differential.compare_sampling(place, 200)


@pytest.mark.parametrize("seed", [50041, 50066, 50211, 50239])
def test_configs_that_were_once_played_wrongly(seed):
    """Two keep state and have no random action, and two size an LSTM by a MultiDiscrete space."""
    case, place, expected = differential.write_run(seed, ".", differential.draw_kinds(seed))
    print(case)
    differential.compare(place, expected)


def test_rllibs_own_sac_class_gets_the_stored_network(monkeypatch):
    def refuse(*_):
        raise visualizer.UserError("an unusual network")

    monkeypatch.setattr("visualizer.rllib.old_stack.from_weights.build_default_model", refuse)
    case, place, expected = differential.write_run(1727, ".")
    assert case["algorithm"] == "SAC"
    assert "fcnet_activation" not in case["config"]["policy_model_config"]
    differential.compare(place, expected)

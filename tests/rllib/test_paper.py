"""The published Harvest run, against its authors' figures."""

import numpy as np
import pytest
from support import modules_imported_by

import visualizer
from dilemmas import Settings
from visualizer.rllib.checkpoints.locate import find_result
from visualizer.rllib.checkpoints.read import read_checkpoint
from visualizer.rllib.old_stack.conv_to_fc import build_conv_to_fc
from visualizer.rllib.old_stack.weights import Weights

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("copies", [1, 40], ids=["one row", "a batch"])
@pytest.mark.parametrize("agent", range(5))
def test_logits_and_values(paper, agent, copies):
    recorded, game = dict(np.load(paper.parent / "logits_8000.npz")), Settings()
    saved = read_checkpoint(find_result(paper).numbered(8000))
    arrays = {"flat": saved.policies[f"agent-{agent}"]}
    network = build_conv_to_fc(
        Weights(arrays, "", saved.config["model"], game.observation_space(), game.action_space())
    )
    state = [np.tile(part, (copies, 1)) for part in network.initial_state()]
    for view, logits, value in zip(
        *(recorded[name][:, agent] for name in ("view", "logits", "value")), strict=True
    ):
        seen = np.tile(view, (copies, 1, 1, 1))
        ours, state = network.forward(seen, state)
        np.testing.assert_allclose(ours[-1], logits, atol=1e-4, rtol=0)
        assert network.value(seen)[-1] == pytest.approx(value, abs=1e-4)


@pytest.mark.parametrize(
    ("checkpoint", "returns", "collective", "equality", "sustainability"),
    [
        (1000, [93.1, 84.5, 96.4, 42.9, 104.6], 421.4, 0.830, 485),
        (8000, [125.5, 98.6, 84.9, 104.1, 127.5], 540.7, 0.876, 475),
    ],
)
def test_returns_are_the_authors(paper, checkpoint, returns, collective, equality, sustainability):
    result = visualizer.load(paper, checkpoint).rollout(300, save_dir="out")
    ours = result.returns.pivot(index="episode", columns="agent", values="return")
    ours = ours.join(result.metrics[["collective_return", "equality", "sustainability"]])
    error = ours.std() * (1 / 300 + 1 / 400) ** 0.5  # they played 400 episodes
    assert (
        (ours.mean() - [*returns, collective, equality, sustainability]).abs() < 3.5 * error
    ).all()


def test_attributions_are_the_authors(paper):
    """They drew coalitions uniformly, which gives Banzhaf values."""
    values = visualizer.load(paper, 8000).shapley(episodes=16, index="banzhaf").values
    assert ((values["value"] - [122.4, 100.6, 83.4, 105.4, 127.0]).abs() < 15).all()
    assert values["value"].sum() == pytest.approx(538.8, abs=20)


def test_cross_play_has_the_authors_returns_on_its_diagonal(paper):
    table = visualizer.crossplay([f"{paper}@1000", "@8000"], 12).table
    diagonal = table[table["focal"] == table["background"]]
    # Their standard deviations are about 40, so this is 3.5 standard errors.
    assert (5 * diagonal["value"]).tolist() == pytest.approx([421.4, 540.7], abs=42)


def test_it_plays_without_ray_or_torch(paper):
    assert not {"ray", "torch"} & modules_imported_by(paper, "--horizon", 3, "--save-video")

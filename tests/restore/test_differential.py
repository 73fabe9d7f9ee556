"""Drawn configs of both API stacks, against RLlib's own sampler."""

import differential
import pytest

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("ray_instance")]


@pytest.mark.parametrize("seed", [*range(32), 68, 93, 216, 228])  # those last have odd networks
def test_a_drawn_config_plays_as_in_rllib(seed):
    case, place, expected = differential.write_run(seed, ".")
    print(case)
    differential.compare(place, expected)

"""The settings that speed up imports and play must not leak garbage, or outlast their work."""

import gc
import weakref

import pytest

import visualizer
from visualizer.system.tuning import without_collecting


def test_garbage_from_a_pause_of_the_collector_is_still_freed_even_after_an_error():
    class Cycle:
        def __init__(self):
            self.itself = self

    with pytest.raises(KeyError), without_collecting():
        garbage, was_collecting = weakref.ref(Cycle()), gc.isenabled()
        raise KeyError
    assert not was_collecting
    assert gc.isenabled()
    gc.collect()
    assert garbage() is None


@pytest.mark.parametrize(("own", "in_play"), [(700, 50_000), (0, 0)])
def test_a_rollout_collects_rarely_and_then_gives_the_caller_its_own_setting_back(own, in_play):
    usual, seen = gc.get_threshold(), set()

    def stay(observation):
        seen.add(gc.get_threshold()[0])
        return 4

    run = visualizer.load(None, env="harvest", policy_map={"*": stay})
    gc.set_threshold(own)
    try:
        run.rollout(2, horizon=2, frames=False)
        assert gc.get_threshold()[0] == own
    finally:
        gc.set_threshold(*usual)
    assert in_play in seen

"""One copy of the user's env, as our own loop and the host both seed, call and draw it."""

from collections.abc import Callable
from typing import Any

from ..randomness import IsolatedRandomState, is_generator, reseed
from ..state.snapshot import Snapshot
from .camera import Camera, set_rgb_render_mode
from .figures import Figures
from .layers import layers


class LiveEnv:
    """An env with global random generators and pyplot figures that only it sees.

    Its methods must be called inside `restoring_random_state`.

    Attributes:
        env: The env.
        seed: The seed of its current episode.
        generators: Its state of the global generators.
    """

    def __init__(self, make: "Callable[[], Any]", seed: int) -> None:
        """Make the env. All copies are made under seed 0, as the one env of a plain loop is."""
        self.seed, self.generators, self._figures = seed, IsolatedRandomState(0), Figures()
        self._when_made = self.generators
        with self._figures.in_use():
            self.env = self.call(make)
        set_rgb_render_mode(layers(self.env))

    def call(self, function: "Callable[..., Any]", *args: Any) -> Any:
        """Call some of the env's code."""
        return self.generators.call_in_turn(function, *args)

    def begin(self, seed: int, reset: "Callable[[], Any]", *, is_only_episode: bool = False) -> Any:
        """Start an episode by calling `reset`, and return what that gives.

        With seed 0, the generators go on from the constructor's draws. Their state is copied for
        later episodes, unless this is the only one.
        """
        if seed:
            self.generators = IsolatedRandomState(seed)
        elif not is_only_episode:
            self.generators = self._when_made.copy()
        self.seed, self._camera = seed, Camera(self.env, self._figures)
        self._for_drawing: IsolatedRandomState | None = None
        with self._figures.in_use():
            return self.call(reset)

    def redraw(self, seed: int) -> None:
        """Seed the global generators anew, and each one that can be reached from the env."""
        self.generators = IsolatedRandomState(seed)
        reached = Snapshot(*layers(self.env), beside=Snapshot()).nodes.values()
        for place, node in enumerate(node for node in reached if is_generator(node.holder)):
            reseed(node.holder, (seed + place + 1) % 2**32)

    def drawing(self, is_at_reset: bool) -> Any:
        """Return the env's pixels or its text, or None if it shows nothing."""
        # Drawing must not use up the episode's random numbers.
        self._for_drawing = self._for_drawing or IsolatedRandomState(self.seed)
        with self._for_drawing:
            return self._camera.drawing(is_at_reset=is_at_reset)

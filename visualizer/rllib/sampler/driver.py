"""Have RLlib's own sampler play one step at a time, in any version of Ray.

The sampler wants to drive the env. So it runs in a thread of its own, where the env's `reset` and
`step` pause it until we hand it a result. That result may come from any env, and any actions.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

from ...system.patching import replaced
from .generators import Generators
from .snapshot import Snapshot
from .turns import Turns

_RESET = object()
_POLICY_STREAM = 2**31 + 11  # The policies must not draw the same numbers as the env.


class Sampler(ABC):
    """An EnvRunner or a RolloutWorker that has the state of a checkpoint.

    Attributes:
        env: The env object that it holds.
        can_sample: For each policy, whether it explores by sampling its own distribution.
        action_spaces: The action space of each policy.
        snapshot: The state of all that may remember an episode, from before the first one.
        horizon: The number of steps after which RLlib ends an episode, or None.
        outputs: For each agent, what its policy gave besides the latest action: "logits",
            "q_values" or "value". The key of a single agent may be anything.
    """

    env: Any
    horizon: "int | None" = None

    def __init__(self) -> None:
        self.can_sample: dict[str, bool] = {}
        self.action_spaces: dict[str, Any] = {}
        self.outputs: dict[Any, dict[str, Any]] = {}
        self.snapshot = Snapshot(())
        self._turns: Turns | None = None

    @abstractmethod
    def make_env(self) -> Any:
        """Close the env that was made last, and return a new one that is set up as in training."""

    @abstractmethod
    def _sample(self, greedy: "Collection[str]") -> None:
        """Sample at least one episode, from its start."""

    def _recorders(self) -> "list[Any]":
        """Return the context managers under which sampling fills `outputs`."""
        return []

    def add_values(self) -> None:  # noqa: B027
        """Add the critic's estimates to `outputs`. An episode needs this on every step."""

    def is_set_by_seed(self, greedy: "Collection[str]") -> bool:
        """Tell whether the seed of `begin` decides all that the policies draw."""
        return True

    def begin(self, seed: int, greedy: "Collection[str]", reset: "Callable[[], Any]") -> Any:
        """Start an episode, and return RLlib's first actions as it hands them to the env.

        Args:
            seed: The episode's seed.
            greedy: The policies that take their best action.
            reset: Resets the env. It is called when RLlib would, between the run's callbacks.
        """
        self.end()
        self._generators = Generators(seed + _POLICY_STREAM)
        self._turns = Turns(partial(self._sample, greedy))
        message, result = self._resume(None), None
        while message is _RESET:  # Some versions reset twice, which would use up an episode.
            result = reset() if result is None else result
            message = self._resume(result)
        return message and message[0]

    def advance(self, result: Any) -> Any:
        """Return RLlib's actions on the result of a step, or None if it ends the episode there."""
        message = self._resume(result)
        return None if message in (None, _RESET) else message[0]

    def end(self) -> None:
        """Give up the current episode, if there is one."""
        if self._turns:
            self._turns.abandon()
        self._turns = None

    def _resume(self, result: Any) -> Any:
        turns = self._turns
        assert turns
        self.outputs = {}
        pauses = {
            "reset": lambda *_, **__: turns.pause(_RESET),
            "step": lambda actions: turns.pause([actions]),
        }
        with ExitStack() as stack:
            for patch in (replaced(self.env, **pauses), *self._recorders()):
                stack.enter_context(patch)
            return self._generators.call(turns.resume, result)


def close_quietly(env: Any) -> None:
    """Close an env whose episode is over, so that a failure loses nothing."""
    with suppress(Exception):
        env.close()


def is_users(value: Any) -> bool:
    """Tell whether an object's class is defined outside RLlib's core and the ML libraries."""
    home = type(value).__module__
    is_library = home.partition(".")[0] in ("ray", "torch", "tensorflow", "keras", "builtins")
    return not is_library or ".examples." in home

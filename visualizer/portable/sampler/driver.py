"""Have RLlib's own sampler play one step at a time, in any version of Ray.

The sampler wants to drive the env. So it runs in a thread of its own, where the env's `reset` and
`step` pause it until we hand it a result. That result may come from any env, and any actions.
"""

import copy
import queue
import threading
from abc import ABC, abstractmethod
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Collection, Iterable
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import numpy as np

from ..patching import find, is_before, replaced
from ..randomness import IsolatedRandomState
from .tf_draws import seed_from_numpy

_RESET = object()
_POLICY_STREAM = 2**31 + 11  # The policies must not draw the same numbers as the env.


class Sampler(ABC):
    """An EnvRunner or a RolloutWorker that has the state of a checkpoint.

    Attributes:
        env: The env object that it holds.
        can_sample: For each policy, whether it explores by sampling its own distribution.
        action_spaces: The action space of each policy.
        users_parts: The user's objects in it, which may remember an episode.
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
        self.users_parts: list[Any] = []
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

    def note_taken(self, agent: Any, action: Any) -> None:  # noqa: B027
        """Replace an agent's latest action in RLlib's record, since the env was given another."""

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
        self._generators = IsolatedRandomState(seed + _POLICY_STREAM)
        self._turns = Turns(partial(self._sample, greedy))
        message, result = self._resume(None), None
        while message is _RESET:  # Some versions reset twice, which would use up an episode.
            result = reset() if result is None else result
            message = self._resume(result)
        return message and message[0]

    def redraw(self, seed: int) -> None:
        """Let another seed decide what the policies draw in the rest of the episode."""
        self._generators = IsolatedRandomState(seed + _POLICY_STREAM)
        self._generators.call(seed_from_numpy)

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


class _Abandoned(BaseException):
    """Leaves the loop, which might catch a plain Exception and go on."""


class Turns:
    """Runs a function up to its next `pause`, each time that it is resumed.

    The function and its caller never run at the same time.
    """

    def __init__(self, function: "Callable[[], None]") -> None:
        self._to_function: queue.Queue[Any] = queue.Queue()
        self._to_caller: queue.Queue[Any] = queue.Queue()
        self._has_ended = False
        threading.Thread(target=self._run, args=[function], daemon=True).start()

    def resume(self, answer: Any = None) -> Any:
        """Return what the function pauses with next, or None if it returns. Its errors pass on."""
        if self._has_ended:
            return None
        self._to_function.put(answer)
        try:
            message, error, self._has_ended = self._to_caller.get()
        except KeyboardInterrupt:  # The caller must not undo its patches while the function runs.
            self._has_ended = self._to_caller.get()[2]
            raise
        if error:
            raise error
        return message

    def pause(self, message: Any) -> Any:
        """Hand `message` to the caller, and return its answer. Only the function calls this."""
        self._to_caller.put((message, None, False))
        return self._wait()

    def abandon(self) -> None:
        """End the function where it is paused."""
        with suppress(_Abandoned, Exception):
            self.resume(_Abandoned)

    def _wait(self) -> Any:
        answer = self._to_function.get()
        if answer is _Abandoned:
            raise _Abandoned
        return answer

    def _run(self, function: "Callable[[], None]") -> None:
        try:
            self._wait()
            function()
        except BaseException as error:
            self._to_caller.put((None, error, True))
        else:
            self._to_caller.put((None, None, True))


def in_networks_terms(action: Any, space: Any, config: Any) -> Any:
    """Return an action of the env as the policy would have given it."""
    normalize = find("ray.rllib.utils.spaces.space_utils:normalize_action")
    structure = find("ray.rllib.utils.spaces.space_utils:get_base_struct_from_space")
    is_normalized = normalize and config.get("normalize_actions") and not is_before(1, 5)
    return normalize(action, structure(space)) if is_normalized else action


class Bookkeeping:
    """The attributes of some of RLlib's objects. Containers are copied, and others only held."""

    def __init__(self, objects: "Iterable[Any]") -> None:
        self._saved = [(each, _copied(vars(each))) for each in objects if hasattr(each, "__dict__")]

    def restore(self) -> None:
        """Give each object its attributes again."""
        for each, attributes in self._saved:
            vars(each).clear()
            vars(each).update(_copied(attributes))


def _copied(value: Any, depth: int = 8) -> Any:
    if isinstance(value, np.ndarray):
        return value.copy()
    if not depth or type(value) not in (dict, defaultdict, OrderedDict, list, deque, set):
        return value
    twin = copy.copy(value)
    if not isinstance(value, set):
        for key in value if isinstance(value, dict) else range(len(value)):
            twin[key] = _copied(value[key], depth - 1)
    return twin

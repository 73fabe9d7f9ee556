"""A user's function in the host, where it has its own packages and the env at hand."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ...policies.calling import Caller, CannotCall
from .generators import Generators


class ServedFunction:
    """Answers the requests about one function."""

    def __init__(self, function: "Callable[..., Any]", label: str) -> None:
        self._function, self._label = function, label
        Caller(function, label)  # This refuses parameters that cannot be filled.
        self._players: dict[Any, tuple[Caller, Generators, dict[str, Any]]] = {}

    def call(self, values: "Mapping[str, Any]", seeds: "list[int] | None", run: Any) -> Any:
        """Return the function's action.

        Args:
            values: The agent, and its observation, reward and info.
            seeds: For the agent's first action of an episode, the seeds of the global generators,
                of `rng` and of `action_space`.
            run: The `ServedRun` whose env is being played, or None.
        """
        agent = values["agent"]
        if seeds:
            env, space = run and run.live.env, run and run.action_space(agent)
            generator = getattr(np.random, "default_rng", None)
            lasting = {
                "env": env,
                "rng": generator and generator(seeds[1]),
                "action_space": _seeded(space, seeds[2]),
            }
            self._players[agent] = (
                Caller(self._function, self._label),
                Generators(seeds[0]),
                lasting,
            )
        caller, generators, lasting = self._players[agent]

        def value_of(what: str) -> Any:
            if what not in values and lasting[what] is None:
                raise CannotCall(f"{self._label} asks for `{what}`, which this run cannot give it.")
            return values[what] if what in values else lasting[what]

        return generators.call(caller, value_of)


def _seeded(space: Any, seed: int) -> Any:
    space = copy.deepcopy(space)
    if hasattr(space, "seed"):
        space.seed(seed)
    return space

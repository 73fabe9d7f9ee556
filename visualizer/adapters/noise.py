"""Gaussian noise on the float observations of any batch."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import numpy as np
from gymnasium.spaces import Box, Dict, Tuple

from visualizer.core import AgentId, Array, BatchEnv, EnvSpec, Space, Step
from visualizer.errors import Flag, UserError
from visualizer.spaces.packing import unpacked
from visualizer.system.randomness import RandomStreams


def with_noise(env: BatchEnv, levels: Sequence[float]) -> BatchEnv:
    """Return `env` with noise of these standard deviations, one for each lane."""
    return cast(BatchEnv, _NoisyEnv(env, levels)) if any(levels) else env


def check_takes_noise(env: EnvSpec) -> None:
    """Refuse an env in which no declared agent has a float observation."""
    spaces = [env.agent_spec(agent).observation_space for agent in env.agents]
    if spaces and not any(map(_float_count, spaces)):
        found = "declares no observation space" if spaces[0] is None else f"gives {spaces[0]}"
        raise UserError(
            f"{Flag('observation_noise').name} is added to float observations, and the env "
            f"{found!s:.200}. Drop it, or wrap the env so that it observes floats."
        )


class _NoisyEnv:
    """A draw depends only on the seed, agent and step, so all levels scale the same draws."""

    def __init__(self, env: BatchEnv, levels: Sequence[float]) -> None:
        self._env, self._levels = env, np.array(levels)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)

    def reset(self, seeds: Sequence[int]) -> Step:
        self._streams = RandomStreams(seeds, "observation noise")
        return self._noisy(self._env.reset(seeds))

    def step(self, actions: Mapping[AgentId, Array]) -> Step:
        return self._noisy(self._env.step(actions))

    def redraw(self, seeds: Sequence[int]) -> None:
        self._streams = RandomStreams(seeds, "observation noise")
        self._env.redraw(seeds)

    def _noisy(self, step: Step) -> Step:
        from scipy.special import ndtri  # slow to import

        for agent, each in step.agents.items():
            space = self._env.agent_spec(agent).observation_space
            if count := _float_count(space):
                draws = (
                    ndtri(self._streams.uniform(agent, step.time, count)) * self._levels[:, None]
                )
                each.observation = unpacked(each.observation)  # The noise may change a dtype.
                for lane in (each.observed & (self._levels > 0)).nonzero()[0].tolist():
                    each.observation[lane] = _added(
                        space, each.observation[lane], _taker(draws[lane])
                    )
        return step


def _taker(draws: Array) -> Callable[[int], Array]:
    used = 0

    def take(count: int) -> Array:
        nonlocal used
        return draws[used : (used := used + count)]

    return take


def _inner(space: Dict | Tuple) -> list[tuple[Any, Space]]:
    """Return the keys and spaces of the parts that may get noise. A mask must stay exact."""
    keys: Any = sorted(space.spaces) if isinstance(space, Dict) else range(len(space))
    return [(key, space[key]) for key in keys if not re.search("masks?$|^action_mask", str(key))]


def _float_count(space: Space | None) -> int:
    if isinstance(space, Dict | Tuple):
        return sum(_float_count(part) for _, part in _inner(space))
    return space.low.size if isinstance(space, Box) and space.low.dtype.kind == "f" else 0


def _added(space: Space | None, value: Any, take: Callable[[int], Array]) -> Any:
    if isinstance(space, Dict | Tuple):
        parts = list(value) if isinstance(space, Tuple) else value
        for key, part in _inner(space):
            parts[key] = _added(part, parts[key], take)
        return tuple(parts) if isinstance(space, Tuple) else parts
    if not (count := _float_count(space)):
        return value
    given = np.asarray(value)
    noisy = given + take(count).reshape(given.shape)
    return noisy.astype(given.dtype if given.dtype.kind == "f" else np.float32)

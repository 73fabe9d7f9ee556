"""Have RLlib's own sampler play one episode, in any version of Ray. `verify` and `--python` do.

The sampler drives the env. So the env's `reset` and `step` are replaced by methods that seed it,
report what RLlib chose, and play the actions that they are given in answer.
"""

import random
import sys
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ...adapters.env_layers import layers, takes_seed
from ...errors import Flag, UserError
from ...policies.globs import first_match
from ...system.patching import replaced

_SAMPLING = ("StochasticSampling", "SoftQ", "Random", "NoneType")  # kinds of exploration


class EpisodeOver(BaseException):
    """Leaves RLlib's sampler, which would catch a plain Exception and go on."""


class RuledMapping:
    """The run's policy mapping, with the rules of --policy-map in front of it.

    Attributes:
        function: The run's own mapping function.
        chosen: The policy of each agent that RLlib has asked about.
    """

    def __init__(self, function: Any, rules: "Mapping[str, str]") -> None:
        self.function, self._rules = function, rules
        self.chosen: dict[Any, str] = {}

    def __call__(self, agent_id: Any, *args: Any, **kwargs: Any) -> Any:
        """Return the policy of an agent."""
        ruled = first_match(agent_id, self._rules.items())
        if not (ruled or self.function):
            raise UserError(
                f"The run stores no policy mapping. Pass {Flag('policy_map', {'GLOB': 'POLICY'})}."
            )
        policy = ruled or self.function(agent_id, *args, **kwargs)
        self.chosen[agent_id] = str(policy)
        return policy

    def __deepcopy__(self, _: Any) -> "RuledMapping":
        return self

    def outside_episodes(self, agent: Any) -> str:
        """Return the policy of an agent, or "unknown" if that depends on the episode."""
        for arguments in ((), (None,), (None, None)):
            with suppress(Exception):
                return str(self(agent, *arguments))
        return "unknown"


class Sampler:
    """An EnvRunner or a RolloutWorker that has the state of a checkpoint.

    Attributes:
        env: The env object that it steps.
        can_sample: For each policy, whether it explores by sampling its own distribution.
        action_spaces: The action space of each policy, on the old API stack.
    """

    def __init__(self, runner: Any, *, learns_q_values: bool = False) -> None:
        self._runner, self.env = runner, runner.env
        self._is_new_stack = not hasattr(runner, "policy_map")
        self.action_spaces: dict[str, Any] = {}
        if self._is_new_stack:
            is_vector = hasattr(self.env, "num_envs")
            envs = getattr(self.env.unwrapped, "envs", None) if is_vector else None
            self.env = envs[0] if envs else self.env
            names = runner.module.keys() if hasattr(runner.module, "keys") else ["default_policy"]
            self.can_sample = dict.fromkeys(names, not learns_q_values)
            return
        while type(self.env).__name__ == "NormalizeActionWrapper":  # RLlib's own, before Ray 1.5
            self.env = self.env.env
        policies = {name: runner.policy_map[name] for name in list(runner.policy_map.keys())}
        self.action_spaces = {name: policy.action_space for name, policy in policies.items()}
        self.can_sample = {
            name: type(getattr(policy, "exploration", None)).__name__ in _SAMPLING
            for name, policy in policies.items()
        }

    def play_episode(
        self, seed: int, greedy: "Collection[str]", report: "Callable[[Any, Any], Any]"
    ) -> None:
        """Play one episode, and then close the env.

        Args:
            seed: The episode's seed.
            greedy: The policies that take their best action.
            report: Gets each result of the env with RLlib's actions on it, and returns the actions
                to play. For the last result those are None. It may raise `EpisodeOver`.
        """
        episode = _Interception(self.env, seed, report)
        try:
            with replaced(self.env, reset=episode.reset, step=episode.step), suppress(EpisodeOver):
                self.sample_forever(greedy)
        finally:
            with suppress(Exception):
                self.env.close()

    def sample_forever(self, greedy: "Collection[str]") -> None:
        """Sample until the env raises an exception."""
        while self._is_new_stack:
            self._runner.sample(num_episodes=1, explore=not greedy)
        for name in self.can_sample:
            policy = self._runner.policy_map[name]
            if name in greedy and "explore" not in policy.config:
                raise UserError(
                    f"This Ray cannot turn exploration off. Drop {Flag('deterministic', True)}."
                )
            policy.config = {**policy.config, "explore": name not in greedy}
        for state in getattr(self._runner.async_env, "env_states", ()):
            state.reset()  # Some versions have reset the env already, before it had our seed.
        while True:
            self._runner.sample()


class _Interception:
    """Stands between RLlib's sampler and the env, for one episode."""

    def __init__(self, env: Any, seed: int, report: "Callable[[Any, Any], Any]") -> None:
        self._env, self._seed, self._report = env, seed, report
        self._takes_seed = takes_seed(layers(env))
        self._reset, self._step = env.reset, env.step
        self._result: Any = None
        self._has_stepped = False

    def reset(self, **_: Any) -> Any:
        if self._has_stepped:  # RLlib has ended the episode at its horizon.
            self._end()
        seed_everything(self._seed)
        if self._takes_seed:
            result = self._reset(seed=self._seed)
        else:
            with suppress(AttributeError, NotImplementedError):
                self._env.seed(self._seed % 2**32)
            result = self._reset()
        self._result = result if has_infos_on_reset() else (result, {})
        return result

    def step(self, proposed: Any) -> Any:
        self._result = self._step(self._report(self._result, proposed))
        self._has_stepped = True
        flags = self._result[2:-1]
        if any(flag.get("__all__") if isinstance(flag, dict) else flag for flag in flags):
            self._end()
        return self._result

    def _end(self) -> None:
        self._report(self._result, None)
        raise EpisodeOver


def restore_connectors(runner: Any, checkpoint: Path) -> None:
    """Restore the state of both connector pipelines of an EnvRunner."""
    for way in ("env_to_module", "module_to_env"):
        # If training had no local env runner, they lie at the top of the checkpoint.
        for folder in (checkpoint, checkpoint / "env_runner"):
            if (folder / f"{way}_connector").is_dir():
                getattr(runner, f"_{way}").restore_from_path(str(folder / f"{way}_connector"))


def seed_everything(seed: int) -> None:
    """Seed the global generators of Python, NumPy and torch."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(seed)


def is_before(*version: int) -> bool:
    """Tell whether the installed Ray is older than (major, minor)."""
    return tuple(map(int, sys.modules["ray"].__version__.split(".")[:2])) < version


def has_infos_on_reset() -> bool:
    """Tell whether RLlib has taken up gymnasium's API."""
    return not is_before(2, 3)

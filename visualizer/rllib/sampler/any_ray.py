"""Restore a checkpoint with whichever Ray is installed, on the CPU and with no Ray instance."""

import fnmatch
import importlib
import inspect
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from ...errors import Flag, UserError
from ...system.patching import find
from .stored_config import (
    change_settings,
    evaluation_settings,
    load_pickle,
    settings_of,
    stored_class_and_config,
)

_LOCAL = {
    **dict.fromkeys(("num_workers", "num_rollout_workers", "num_env_runners"), 0),
    **dict.fromkeys(("evaluation_num_workers", "evaluation_num_env_runners"), 0),
    **dict.fromkeys(("num_learner_workers", "num_learners", "num_aggregation_workers"), 0),
    **dict.fromkeys(("num_gpus", "num_gpus_per_worker", "num_gpus_per_env_runner"), 0),
    **dict.fromkeys(("num_gpus_per_learner", "num_gpus_per_learner_worker"), 0),
    **dict.fromkeys(("num_envs_per_worker", "num_envs_per_env_runner"), 1),
    **dict.fromkeys(("create_env_on_driver", "create_env_on_local_worker"), True),
    **dict.fromkeys(("create_local_env_runner", "disable_env_checking"), True),
    **dict.fromkeys(("sample_async", "remote_worker_envs", "monitor", "record_env"), False),
    **dict.fromkeys(("render_env", "evaluation_parallel_to_training"), False),
    **dict.fromkeys(("evaluation_interval", "output"), None),
    "num_aggregator_actors_per_learner": 0,
}
_SAMPLING = ("StochasticSampling", "SoftQ", "Random", "NoneType")
# What ES and ARS train with.
_NEED_AN_INSTANCE = (
    *("Worker", "WorkerSet", "FilterManager"),
    *("create_shared_noise", "SharedNoiseTable"),
)


def run_without_instance() -> None:
    """Let an Algorithm without workers be built, with no process started and no host asked."""
    import ray

    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise UserError(
            f"The run's code needs a Ray instance, which {Flag('python')} does not start."
        )

    def same(value: Any, *_: Any, **__: Any) -> Any:
        return value

    def wait(waiting: Any, *_: Any, **__: Any) -> Any:
        return waiting, []

    vars(ray).update(init=refuse, put=same, get=same, wait=wait, get_gpu_ids=list)
    for home in filter(None, map(find, ("ray.services", "ray._private.services", "ray.util"))):
        vars(home)["get_node_ip_address"] = lambda *_, **__: "127.0.0.1"  # It asks a DNS server.
    for name in ("ray.rllib", "ray.tune"):
        importlib.import_module(name)
    env_class = find("ray.rllib.env:MultiAgentEnv")
    if is_before(2, 0) and not hasattr(env_class, "seed"):
        env_class.seed = lambda *_: None  # These versions take a seed only if the env does.
    config_class = find("ray.rllib.algorithms.algorithm_config:AlgorithmConfig")
    if config_class:  # Batch sizes that suited the run's workers may not suit none.
        config_class.validate_train_batch_size_vs_rollout_fragment_length = same
    find("ray.rllib.utils.filter:RunningStat").push = same  # Filters keep their statistics.


class RecordingMapping:
    """The run's policy mapping under the user's rules.

    Attributes:
        function: The run's own.
        chosen: The policy of each agent that was asked about.
    """

    def __init__(self, function: Any, rules: "Mapping[str, str]") -> None:
        self.function, self._rules = function, rules
        self.chosen: dict[Any, str] = {}

    def __call__(self, agent_id: Any, *args: Any, **kwargs: Any) -> Any:
        """Return the policy of an agent."""
        name = str(agent_id)
        ruled = [p for glob, p in self._rules.items() if fnmatch.fnmatchcase(name, glob)]
        if not (ruled or self.function):
            raise UserError(
                f"The run stores no policy mapping. Pass {Flag('policy_map', {'GLOB': 'POLICY'})}."
            )
        policy = ruled[0] if ruled else self.function(agent_id, *args, **kwargs)
        self.chosen[agent_id] = str(policy)
        return policy

    def __deepcopy__(self, _: Any) -> "RecordingMapping":
        return self

    def outside_episodes(self, agent: Any) -> str:
        """Return the policy of an agent, or "unknown" if that depends on the episode."""
        for arguments in ((), (None,), (None, None)):
            with suppress(Exception):
                return str(self(agent, *arguments))
        return "unknown"


class Restored:
    """An Algorithm with a checkpoint's state, and its one sampler.

    Attributes:
        mapping: Which policy plays whom.
        env: The env object that the sampler steps.
        can_sample: For each policy, whether its exploration is to sample its own distribution.
        action_spaces: Those of the policies, on the old API stack.
    """

    _settings: "Mapping[str, Any]" = _LOCAL

    def __init__(self, run: "Mapping[str, Any]", changes: "Mapping[str, Any]", folder: str) -> None:
        """Restore the checkpoint that `run` describes, with `changes` to its config."""
        path = Path(run["path"])
        algorithm_class, config = stored_class_and_config(run, path)
        change_settings(config, {**self._settings, **evaluation_settings(config)}, algorithm_class)
        wanted = {**run["changes"], **changes, "evaluation_interval": None}
        change_settings(config, wanted, algorithm_class)
        section = config.get("multiagent", {}) if isinstance(config, dict) else vars(config)
        self.mapping = RecordingMapping(section.get("policy_mapping_fn"), run["policy_map"])
        if section.get("policies"):
            section["policy_mapping_fn"] = self.mapping
        _register_env(config, run["env"])
        self.action_spaces: dict[str, Any] = {}
        self._restore(algorithm_class, config, path, folder)

    def _restore(self, algorithm_class: Any, config: Any, path: Path, folder: str) -> None:
        self._algorithm = _build(algorithm_class, config, folder)
        # restore() would want Tune's metadata too.
        is_early = "_restore" in vars(find("ray.rllib.agents.trainer:Trainer") or object)
        getattr(self._algorithm, "_restore" if is_early else "load_checkpoint")(str(path))
        self._sampler = _local_sampler(self._algorithm)
        self._is_new_stack = not hasattr(self._sampler, "policy_map")
        if self._is_new_stack:
            self._prepare_env_runner(path, "DQN" in algorithm_class.__name__)
        else:
            self._prepare_worker()

    def _prepare_env_runner(self, path: Path, is_greedy: bool) -> None:
        runner = self._sampler
        for way in ("env_to_module", "module_to_env"):
            if (path / f"{way}_connector").is_dir():  # where training had no local env runner
                getattr(runner, f"_{way}").restore_from_path(str(path / f"{way}_connector"))
        vars(runner.config)["policy_mapping_fn"] = self.mapping
        envs = getattr(runner.env.unwrapped, "envs", None) if _is_vector(runner.env) else None
        self.env = envs[0] if envs else runner.env
        names = runner.module.keys() if hasattr(runner.module, "keys") else ["default_policy"]
        self.can_sample = dict.fromkeys(names, not is_greedy)

    def _prepare_worker(self) -> None:
        worker = self._sampler
        latest = getattr(worker, "policy_mapping_fn", self.mapping)
        if latest is not self.mapping and self.mapping.function:  # Restoring has put it back.
            self.mapping.function, worker.policy_mapping_fn = latest, self.mapping
        self.env = worker.env
        while type(self.env).__name__ == "NormalizeActionWrapper":  # RLlib's own, before 1.5
            self.env = self.env.env
        policies = {name: worker.policy_map[name] for name in list(worker.policy_map.keys())}
        self.action_spaces = {name: policy.action_space for name, policy in policies.items()}
        self.can_sample = {
            name: type(getattr(policy, "exploration", None)).__name__ in _SAMPLING
            for name, policy in policies.items()
        }

    def play(self, greedy: "list[str]") -> None:
        """Sample until the env raises. The `greedy` policies take their best action."""
        if self._is_new_stack:
            while True:
                self._sampler.sample(num_episodes=1, explore=not greedy)
        for name in self.can_sample:
            policy = self._sampler.policy_map[name]
            if name in greedy and "explore" not in policy.config:
                raise UserError(
                    f"This Ray cannot turn exploration off. Drop {Flag('deterministic', True)}."
                )
            policy.config = {**policy.config, "explore": name not in greedy}
        for state in getattr(self._sampler.async_env, "env_states", ()):
            state.reset()  # Some versions did that as they made the env.
        while True:
            self._sampler.sample()

    def close(self) -> None:
        """Close the env, and end the Algorithm's threads and sessions."""
        for close in (getattr(self.env, "close", None), self._algorithm.stop):
            with suppress(Exception):
                close()  # type: ignore[misc]


class _Absent:
    """Takes any call, and does nothing."""

    def __getattr__(self, name: str) -> "_Absent":
        return self

    def __call__(self, *_: Any, **__: Any) -> "_Absent":
        return self


class RestoredEvolution(Restored):
    """ES or ARS. They have no sampler, and insist on workers, of which play needs none."""

    _settings = {**_LOCAL, "num_workers": 1, "num_rollout_workers": 1}  # noqa: RUF012

    def _restore(self, algorithm_class: Any, config: Any, path: Path, folder: str) -> None:
        home = vars(sys.modules[algorithm_class.__module__])
        home.update(dict.fromkeys(_NEED_AN_INSTANCE, _Absent()))
        self._algorithm = _build(algorithm_class, config, folder)
        self._algorithm.__setstate__(load_pickle(path))
        context = find("ray.rllib.env.env_context:EnvContext")
        self.env = self._algorithm.env_creator(context(self._algorithm.config["env_config"], 0))
        # Their distribution has no spread over a Box, and is always sampled over anything else.
        self.can_sample = {"default_policy": not hasattr(self.env.action_space, "low")}

    def play(self, greedy: "list[str]") -> None:
        """Step the env until it raises."""
        if greedy and self.can_sample["default_policy"]:
            raise UserError(
                f"ES and ARS always sample discrete actions. Drop {Flag('deterministic', True)}."
            )
        act = self._algorithm.policy.compute_actions
        observation = self.env.reset()
        observation = observation[0] if has_infos_on_reset() else observation
        while True:
            if is_before(1, 0):
                action = act(observation, update=False)[0]
            else:
                action = act([observation], update=False)[0][0]
            observation = self.env.step(action)[0]


def restore(run: "Mapping[str, Any]", changes: "Mapping[str, Any]", folder: str) -> Restored:
    """Restore the checkpoint that `run` describes, with `changes` to its config."""
    kind = RestoredEvolution if run["algorithm"] in ("ES", "ARS") else Restored
    return kind(run, changes, folder)


def is_before(*version: int) -> bool:
    """Tell whether the installed Ray is older than (major, minor)."""
    return tuple(map(int, sys.modules["ray"].__version__.split(".")[:2])) < version


def has_infos_on_reset() -> bool:
    """Tell whether RLlib has taken up gymnasium's API."""
    return not is_before(2, 3)


def _is_vector(env: Any) -> bool:
    return hasattr(env, "num_envs")


def _register_env(config: Any, wanted: "str | None") -> None:
    from ray.tune import registry

    settings = settings_of(config)
    env_config = settings.get("env_config") or {}
    name = settings["env"] = wanted or settings.get("env") or env_config.get("env_name")
    if not name:
        raise UserError(
            f"The run does not name its env. Pass {Flag('env', 'NAME')} or "
            f"{Flag('env', 'module:factory')}."
        )
    if not isinstance(name, str) or registry._global_registry.contains("env_creator", name):
        return
    creator: Callable[..., Any] | None = find(name) if ":" in name else None
    creator = creator or (None if wanted else env_config.get("func_create"))
    if creator:
        registry.register_env(name, lambda config: creator(config))


def _build(algorithm_class: Any, config: Any, folder: str) -> Any:
    keywords = {}
    if "logger_creator" in inspect.signature(find("ray.tune:Trainable").__init__).parameters:
        quiet = find("ray.tune.logger:NoopLogger")
        keywords = {"logger_creator": lambda config: quiet(config, folder)} if quiet else {}
    return algorithm_class(config=config, **keywords)


def _local_sampler(algorithm: Any) -> Any:
    group = vars(algorithm).get("env_runner_group") or vars(algorithm).get("workers")
    if hasattr(type(group), "local_env_runner"):
        return group.local_env_runner
    if hasattr(group, "local_worker"):
        return group.local_worker()
    raise UserError(f"{type(algorithm).__name__} has no sampler that could play it.")

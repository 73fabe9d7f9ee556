"""Restore a checkpoint with whichever Ray is installed, on the CPU and with no Ray instance."""

import importlib
import inspect
import sys
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from ...errors import Flag, UserError
from ...system.patching import find
from .driver import RuledMapping, Sampler, has_infos_on_reset, is_before, restore_connectors
from .stored_config import (
    FOR_PLAY,
    change_settings,
    changes_for_play,
    load_pickle,
    settings_of,
    stored_class_and_config,
)

# ES and ARS train with these, which need a Ray instance.
_NEED_AN_INSTANCE = (
    *("Worker", "WorkerSet", "FilterManager"),
    *("create_shared_noise", "SharedNoiseTable"),
)


def run_without_instance() -> None:
    """Patch Ray so that an Algorithm without workers starts no process and contacts no host."""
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
        # The real function asks a DNS server.
        vars(home)["get_node_ip_address"] = lambda *_, **__: "127.0.0.1"
    for name in ("ray.rllib", "ray.tune"):
        importlib.import_module(name)
    env_class = find("ray.rllib.env:MultiAgentEnv")
    if is_before(2, 0) and not hasattr(env_class, "seed"):
        # These versions accept a seed only if the env has a seed() method.
        env_class.seed = lambda *_: None
    config_class = find("ray.rllib.algorithms.algorithm_config:AlgorithmConfig")
    # Batch sizes that suited the run's workers may be refused when there are no workers.
    if config_class:
        config_class.validate_train_batch_size_vs_rollout_fragment_length = same
    # This keeps filters from updating their statistics.
    find("ray.rllib.utils.filter:RunningStat").push = same


class Restored:
    """An Algorithm that has the state of a checkpoint.

    Attributes:
        mapping: Which policy plays which agent.
        sampler: What plays its episodes.
    """

    def __init__(self, run: "Mapping[str, Any]", episode: "Mapping[str, Any]", folder: str) -> None:
        """Restore the checkpoint that `run` describes, with the settings of one `episode`."""
        path, is_evolved = Path(run["path"]), run["algorithm"] in ("ES", "ARS")
        algorithm_class, config = stored_class_and_config(run, path)
        changes = changes_for_play(config, run)
        changed_mapping = changes.pop("policy_mapping_fn", None)
        workers = {"num_workers": 1, "num_rollout_workers": 1} if is_evolved else {}
        settings = {**FOR_PLAY, **workers, **changes, **episode, "evaluation_interval": None}
        change_settings(config, settings, algorithm_class)
        section = config.get("multiagent", {}) if isinstance(config, dict) else vars(config)
        function = changed_mapping or section.get("policy_mapping_fn")
        self.mapping = RuledMapping(function, run["policy_map"])
        if section.get("policies"):
            section["policy_mapping_fn"] = self.mapping
        _register_env(config, run["env"])
        if is_evolved:  # ES and ARS insist on workers, which play does not need.
            home = vars(sys.modules[algorithm_class.__module__])
            home.update(dict.fromkeys(_NEED_AN_INSTANCE, _Absent()))
        self._algorithm = _build(algorithm_class, config, folder)
        if is_evolved:
            self._algorithm.__setstate__(load_pickle(path))
            self.sampler: Sampler = _EvolvedSampler(self._algorithm)
        else:
            runner = self._restore_runner(path, keeps_mapping=bool(changed_mapping))
            self.sampler = Sampler(runner, learns_q_values="DQN" in algorithm_class.__name__)

    def _restore_runner(self, path: Path, *, keeps_mapping: bool) -> Any:
        # Tune's restore() would need its own metadata too.
        is_early = "_restore" in vars(find("ray.rllib.agents.trainer:Trainer") or object)
        getattr(self._algorithm, "_restore" if is_early else "load_checkpoint")(str(path))
        runner = _local_sampler(self._algorithm)
        if not hasattr(runner, "policy_map"):
            restore_connectors(runner, path)
            vars(runner.config)["policy_mapping_fn"] = self.mapping
            return runner
        # Restoring puts back the worker's own mapping, which is the latest that training set.
        latest = getattr(runner, "policy_mapping_fn", self.mapping)
        if latest is not self.mapping and self.mapping.function:
            self.mapping.function = self.mapping.function if keeps_mapping else latest
            runner.policy_mapping_fn = self.mapping
        return runner

    def close(self) -> None:
        """End the Algorithm's threads and sessions."""
        with suppress(Exception):
            self._algorithm.stop()


class _Absent:
    """Takes any call, and does nothing."""

    def __getattr__(self, name: str) -> "_Absent":
        return self

    def __call__(self, *_: Any, **__: Any) -> "_Absent":
        return self


class _EvolvedSampler(Sampler):
    """Steps the env of ES or ARS, which have no sampler of their own."""

    def __init__(self, algorithm: Any) -> None:
        context = find("ray.rllib.env.env_context:EnvContext")
        self._policy, self.action_spaces = algorithm.policy, {}
        self.env = algorithm.env_creator(context(algorithm.config["env_config"], 0))
        # Their distribution has no spread over a Box, and is always sampled over anything else.
        self.can_sample = {"default_policy": not hasattr(self.env.action_space, "low")}

    def sample_forever(self, greedy: "Collection[str]") -> None:
        if greedy and self.can_sample["default_policy"]:
            raise UserError(
                f"ES and ARS always sample discrete actions. Drop {Flag('deterministic', True)}."
            )
        act = self._policy.compute_actions
        observation = self.env.reset()
        observation = observation[0] if has_infos_on_reset() else observation
        while True:
            if is_before(1, 0):
                action = act(observation, update=False)[0]
            else:
                action = act([observation], update=False)[0][0]
            observation = self.env.step(action)[0]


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

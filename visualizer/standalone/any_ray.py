"""Restore a checkpoint with whichever Ray is installed, on the CPU and with no Ray instance."""

import copy
import fnmatch
import importlib
import inspect
import pickle
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from .errors import UserError
from .patching import find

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
# These differ only in how they spread training over workers, for which they need an instance.
_ON_ONE_MACHINE = {"A3C": "A2C", "APEX": "DQN", "APEX_DDPG": "DDPG", "DDPPO": "PPO"}


def run_without_instance() -> None:
    """Let an Algorithm without workers be built, with no process started and no host asked."""
    import ray

    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise UserError("The run's code needs a Ray instance, which --python does not start.")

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
    if ray.__version__.startswith(("0.", "1.")) and not hasattr(env_class, "seed"):
        env_class.seed = lambda *_: None  # These versions take a seed only if the env does.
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
            raise UserError("The run stores no policy mapping. Pass --policy-map GLOB=POLICY.")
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

    def __init__(self, run: "Mapping[str, Any]", changes: "Mapping[str, Any]", folder: str) -> None:
        """Restore the checkpoint that `run` describes, with `changes` to its config."""
        path = Path(run["path"])
        algorithm_class, config = _stored_class_and_config(run, path)
        _put(config, {**_LOCAL, **_evaluation_config(config)}, algorithm_class)
        _put(config, {**run["changes"], **changes, "evaluation_interval": None}, algorithm_class)
        section = config.get("multiagent", {}) if isinstance(config, dict) else vars(config)
        self.mapping = RecordingMapping(section.get("policy_mapping_fn"), run["policy_map"])
        if section.get("policies"):
            section["policy_mapping_fn"] = self.mapping
        _register_env(config, run["env"])
        self._algorithm = _build(algorithm_class, config, folder)
        # restore() would want Tune's metadata too.
        is_early = "_restore" in vars(find("ray.rllib.agents.trainer:Trainer") or object)
        getattr(self._algorithm, "_restore" if is_early else "load_checkpoint")(str(path))
        self._sampler = _local_sampler(self._algorithm)
        self.action_spaces: dict[str, Any] = {}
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
                raise UserError("This Ray cannot turn exploration off. Drop --deterministic.")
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


def _is_vector(env: Any) -> bool:
    return hasattr(env, "num_envs")


def _load(path: Path) -> Any:
    with path.open("rb") as file:
        return _pickle().load(file)


def _pickle() -> Any:
    return find("pickle5") or pickle  # Ray brings the later protocol to an earlier Python.


def _stored_class_and_config(run: "Mapping[str, Any]", path: Path) -> "tuple[Any, Any]":
    """The config is an AlgorithmConfig where this Ray has them, and else a dict."""
    algorithm_class, config = None, None
    if (path / "class_and_ctor_args.pkl").is_file() and not (path / "policies").is_dir():
        stored = _load(path / "class_and_ctor_args.pkl")
        args, kwargs = stored["ctor_args_and_kwargs"]
        algorithm_class, config = stored["class"], args[0] if args else kwargs["config"]
    elif path.is_dir():
        stored = _load(path / "algorithm_state.pkl")
        algorithm_class, config = stored["algorithm_class"], stored["config"]
    elif run["params"]:
        config = _load(Path(run["params"]))
    else:
        config = _pickle().loads(_load(path)["worker"]).get("policy_config") or run["config"]
    name = run["algorithm"]
    if algorithm_class is None or name in _ON_ONE_MACHINE:
        if not name:
            raise UserError(
                "The run's files do not name its algorithm. Pass --run, as in --run PPO."
            )
        lookup = find(
            "ray.tune.registry:get_trainable_cls", "ray.rllib.agents.registry:get_agent_class"
        )
        algorithm_class = lookup(_ON_ONE_MACHINE.get(name, name))
    default = _default_config(algorithm_class)
    if not isinstance(config, dict):
        return algorithm_class, config.copy(copy_frozen=False)
    if name in _ON_ONE_MACHINE:
        config = {key: value for key, value in config.items() if key in default}
    if isinstance(default, dict):
        return algorithm_class, copy.copy(config)
    if "class" in config:
        return algorithm_class, default.from_state(config).copy(copy_frozen=False)
    return algorithm_class, default.update_from_dict(config)


def _default_config(algorithm_class: Any) -> Any:
    own = getattr(algorithm_class, "_default_config", None)
    return own if isinstance(own, dict) else algorithm_class.get_default_config()


def _settings(config: Any) -> "dict[str, Any]":
    return config if isinstance(config, dict) else vars(config)


def _evaluation_config(config: Any) -> "dict[str, Any]":
    """The keys that a replay takes from it. Some versions store a whole config there."""
    stored = _settings(_settings(config).get("evaluation_config") or {})
    return {key: stored[key] for key in ("env", "env_config", "horizon") if stored.get(key)}


def _put(config: Any, changes: "Mapping[str, Any]", algorithm_class: Any) -> None:
    """Make those changes for which this Ray has a setting."""
    settings = _settings(config)
    known = {*settings, *_settings(_default_config(algorithm_class))}
    for key in known.intersection(changes):
        is_retired = isinstance(settings.get(key), int) and settings[key] == -1
        if not is_retired:
            settings[key] = _merged(settings.get(key), changes[key])


def _merged(base: Any, change: Any) -> Any:
    if not (isinstance(base, Mapping) and isinstance(change, Mapping)):
        return change
    return {**base, **{key: _merged(base.get(key), part) for key, part in change.items()}}


def _register_env(config: Any, wanted: "str | None") -> None:
    from ray.tune import registry

    settings = _settings(config)
    env_config = settings.get("env_config") or {}
    name = settings["env"] = wanted or settings.get("env") or env_config.get("env_name")
    if not name:
        raise UserError("The run does not name its env. Pass --env NAME or --env module:factory.")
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

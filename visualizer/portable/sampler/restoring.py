"""Restore a checkpoint with whichever Ray is installed, on the CPU and with no Ray instance."""

import importlib
import inspect
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from ..envs.ids import gymnasium_id
from ..envs.layers import layers
from ..envs.making import (
    creator_named,
    entry_point_of,
    env_instead_of,
    make_for_rllib,
)
from ..envs.settings import call_with_settings
from ..errors import Flag, NotRegistered, UserError
from ..globs import first_match
from ..patching import find, is_before, plain_lstm_sizes, quick_connectors, replaced
from ..project_files import moved_paths
from ..scripts.imports import registered
from ..state.snapshot import Snapshot
from .driver import Sampler, close_quietly
from .env_runner import EnvRunnerSampler, restore_connectors
from .rollout_worker import EvolvedSampler, RolloutWorkerSampler, noting_sampler_arguments
from .stored_config import (
    FOR_PLAY,
    change_settings,
    changes_for_play,
    load_pickle,
    settings_of,
    stored_class_and_config,
)
from .tf_draws import stateless_graphs

# ES and ARS train with these, which need a Ray instance.
_NEED_AN_INSTANCE = (
    *("Worker", "WorkerSet", "FilterManager"),
    *("create_shared_noise", "SharedNoiseTable"),
)
_SETTING_UP = ("on_algorithm_init", "on_checkpoint_loaded")
_creators: "list[Any]" = []


def without_instance() -> ExitStack:
    """Patch Ray, until the result is closed, so that an Algorithm starts and contacts nothing."""
    import ray

    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise UserError("The run's code needs a Ray instance, which is not started for play.")

    def same(value: Any, *_: Any, **__: Any) -> Any:
        return value

    def wait(waiting: Any, *_: Any, **__: Any) -> Any:
        return waiting, []

    stack = ExitStack()

    def patch(owner: Any, **values: Any) -> None:
        if owner:
            stack.enter_context(replaced(owner, **values))

    patch(ray, init=refuse, put=same, get=same, wait=wait, get_gpu_ids=list)
    for home in ("ray.services", "ray._private.services", "ray.util"):
        # The real function asks a DNS server.
        patch(find(home), get_node_ip_address=lambda *_, **__: "127.0.0.1")
    for name in ("ray.rllib", "ray.tune"):
        importlib.import_module(name)
    env_class = find("ray.rllib.env:MultiAgentEnv")
    if is_before(2, 0) and not hasattr(env_class, "seed"):
        patch(env_class, seed=lambda *_: None)  # These versions take a seed only with this method.
    # Batch sizes that suited the run's workers may be refused when there are no workers.
    config_class = find("ray.rllib.algorithms.algorithm_config:AlgorithmConfig")
    patch(config_class, validate_train_batch_size_vs_rollout_fragment_length=same)
    patch(find("ray.rllib.utils.filter:RunningStat"), push=same)  # This freezes the filters.
    stack.enter_context(plain_lstm_sizes())
    return stack


class Restored:
    """An Algorithm that has the state of a checkpoint.

    Attributes:
        mapping: Which policy plays which agent.
        sampler: What plays its episodes.
        imported: The user's code as it was before the Algorithm was built.
        sets_env_up: Whether a callback had the chance to change the env as the Algorithm began.
    """

    def __init__(self, run: "Mapping[str, Any]", episode: "Mapping[str, Any]", folder: str) -> None:
        """Restore the checkpoint that `run` describes, with the settings of one `episode`."""
        path, is_evolved = Path(run["path"]), run["algorithm"] in ("ES", "ARS")
        algorithm_class, config = stored_class_and_config(run)
        changes = changes_for_play(config, run)
        changed_mapping = changes.pop("policy_mapping_fn", None)
        workers = {"num_workers": 1, "num_rollout_workers": 1} if is_evolved else {}
        settings = {**FOR_PLAY, **workers, **changes, "evaluation_interval": None, **episode}
        change_settings(config, settings, algorithm_class)
        buffer = settings_of(config).get("replay_buffer_config") or {}
        if "R2D2" in algorithm_class.__name__ and "replay_sequence_length" in buffer:
            buffer["replay_sequence_length"] = -1  # R2D2 refuses the value that it has stored.
        section = config.get("multiagent", {}) if isinstance(config, dict) else vars(config)
        function = changed_mapping or section.get("policy_mapping_fn")
        self.mapping = RuledMapping(function, run["policy_map"])
        if section.get("policies"):
            section["policy_mapping_fn"] = self.mapping
        callbacks = [v for k, v in settings_of(config).items() if k.startswith("callbacks")]
        self.imported = Snapshot(*_register_env(config, run), *callbacks, function, *run["scripts"])
        self.sets_env_up = any(
            name in _SETTING_UP and self.imported.is_own(getattr(member, "__module__", None))
            for node in self.imported.nodes.values()
            if isinstance(node.holder, type)
            for name, member in vars(node.holder).items()
        ) or any(settings_of(config).get(f"callbacks_{name}") for name in _SETTING_UP)
        if is_evolved:  # ES and ARS insist on workers, which play does not need.
            home = vars(sys.modules[algorithm_class.__module__])
            home.update(dict.fromkeys(_NEED_AN_INSTANCE, _Absent()))
        with ExitStack() as stack:  # Python 3.6 allows no brackets around several contexts.
            for each in (
                noting_sampler_arguments,
                stateless_graphs,
                _uncompiled_optimizers,
                quick_connectors,
            ):
                stack.enter_context(each())
            self._algorithm = _build(algorithm_class, config, folder)
            if not is_evolved:
                runner = self._restore_runner(path, keeps_mapping=bool(changed_mapping))
        if is_evolved:
            self._algorithm.__setstate__(load_pickle(path))
            self.sampler: Sampler = EvolvedSampler(self._algorithm)
        elif hasattr(runner, "policy_map"):
            self.sampler = RolloutWorkerSampler(runner)
        else:
            learner = getattr(getattr(self._algorithm, "learner_group", None), "_learner", None)
            kinds = {each.__name__ for each in algorithm_class.__mro__}
            self.sampler = EnvRunnerSampler(
                runner,
                getattr(learner, "module", None),
                learns_q_values="DQN" in kinds and "SAC" not in kinds,  # SAC derives from DQN.
            )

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
        self.sampler.end()
        close_quietly(self.sampler.env)
        with suppress(Exception):
            self._algorithm.stop()


class _Absent:
    """Takes any call, and does nothing."""

    def __getattr__(self, name: str) -> "_Absent":
        return self

    def __call__(self, *_: Any, **__: Any) -> "_Absent":
        return self


def _register_env(config: Any, run: "Mapping[str, Any]") -> "list[Any]":
    """Have RLlib make the env that our own loader would make, and return what makes it."""
    from ray.tune.registry import register_env

    settings, wanted, scripts = settings_of(config), run["env"], run["scripts"]
    env_config = settings.get("env_config") or {}
    moved = moved_paths(env_config, scripts, run["asked"])
    if moved:
        settings["env_config"] = {**env_config, **moved}
    name = wanted or settings.get("env") or env_config.get("env_name") or ""
    try:
        creator = _creator(name, None if wanted else env_config.get("func_create"))
    except NotRegistered:
        own = None if wanted else env_instead_of(name, scripts)
        # Otherwise RLlib is left to try the name, since it knows a few more.
        name, creator = (own.env, _creator(own.env, None)) if own else (name, None)
    if not name:
        raise UserError(
            f"The run does not name its env. Pass {Flag('env', 'NAME')} or "
            f"{Flag('env', 'module:factory')}."
        )
    settings["env"] = name
    if not creator:
        return entry_point_of(name) if isinstance(name, str) else [name]
    if getattr(creator, "func", None) is _make:  # An earlier Algorithm has registered it.
        creator = _creators[creator.args[0]]
    # The registry would copy the creator, with all that it remembers.
    _creators.append(creator)
    register_env(name, partial(_make, len(_creators) - 1, run["asked"]))
    return [creator]


def _make(number: int, asked: "Sequence[str]", context: Any) -> Any:
    make = partial(make_for_rllib, _creators[number])
    return call_with_settings(make, context, asked, layers, "env_config", _creators[number])


def _creator(name: Any, stored: Any) -> Any:
    """Return what makes an env, or None for a class or a gymnasium id, which RLlib sets up."""
    if not isinstance(name, str):
        return None
    known = registered("env_creator", name) or stored
    creator = known or creator_named(name)
    return None if not known and gymnasium_id(name) else creator


def _build(algorithm_class: Any, config: Any, folder: str) -> Any:
    keywords = {}
    if "logger_creator" in inspect.signature(find("ray.tune:Trainable").__init__).parameters:
        quiet = find("ray.tune.logger:NoopLogger")
        keywords = {"logger_creator": lambda config: quiet(config, folder)} if quiet else {}
    return algorithm_class(config=config, **keywords)


def _uncompiled_optimizers() -> Any:
    """Keep torch's optimizers from importing its compiler, which takes as long as all of torch.

    Their methods do that only to opt out of being compiled, and play never takes a training step.
    """
    optimizer = getattr(sys.modules.get("torch.optim"), "Optimizer", None)
    names = ("add_param_group", "load_state_dict", "state_dict") if optimizer else ()
    methods = {name: inspect.unwrap(getattr(optimizer, name)) for name in names}
    return replaced(optimizer, **methods)


def _local_sampler(algorithm: Any) -> Any:
    group = vars(algorithm).get("env_runner_group") or vars(algorithm).get("workers")
    if hasattr(type(group), "local_env_runner"):
        return group.local_env_runner
    if hasattr(group, "local_worker"):
        return group.local_worker()
    raise UserError(f"{type(algorithm).__name__} has no sampler that could play it.")


class RuledMapping:
    """The run's policy mapping, with the rules of --policy-map in front of it.

    Attributes:
        function: The run's own mapping function.
        rules: The policy for each glob.
        chosen: The policy of each agent that RLlib has asked about.
    """

    def __init__(self, function: Any, rules: "Mapping[str, str]") -> None:
        self.function, self.rules = function, rules
        self.chosen: dict[Any, str] = {}

    def __call__(self, agent_id: Any, *args: Any, **kwargs: Any) -> Any:
        """Return the policy of an agent."""
        ruled = first_match(agent_id, self.rules.items())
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

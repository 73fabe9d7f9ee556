"""The full RLlib Algorithm of a checkpoint, for those who want more than a replay."""

import sys
from typing import Any

import ray

from visualizer.core import UserError
from visualizer.loading.environments import call_creator
from visualizer.loading.pickles import Stored
from visualizer.loading.revival import revive
from visualizer.loading.saved import Saved, policy_state
from visualizer.loading.setup import Setup
from visualizer.local_ray import start_local_ray

_ON_THIS_CPU = {
    "num_env_runners": 0,
    "num_learners": 0,
    "num_aggregator_actors_per_learner": 0,
    "evaluation_num_env_runners": 0,
    "num_gpus": 0,
    "num_gpus_per_learner": 0,
    "num_gpus_per_env_runner": 0,
    "create_local_env_runner": True,
    "create_env_on_local_worker": True,
    "evaluation_parallel_to_training": False,
}
# The installed version's defaults serve better than what an older one stored.
_NOT_RESTORED = (
    "class",
    "algo_class",
    "_is_frozen",
    "gym_env_vectorize_mode",
    "logger_creator",
    "logger_config",
    "env",
    "env_config",
)


def build_algorithm(setup: Setup) -> Any:
    saved = setup.saved
    is_whole = saved and saved.config and saved.algorithm_class and saved.root.is_dir()
    if saved is None or not is_whole or saved.is_before(2, 40):
        version = saved and saved.ray_version
        raise UserError(
            f"Ray {ray.__version__} can rebuild the Algorithm of whole checkpoints from Ray 2.40 on"
            + (f", and this one is from Ray {version}" if version else "")
            + ". rollout() and shapley() do not need it."
        )
    config = _config(setup, saved)
    if not ray.is_initialized():
        start_local_ray()
    try:
        algorithm = config.build_algo()
        (_restore_new_stack if saved.is_new_stack else _restore_old_stack)(algorithm, saved)
    except Exception as error:
        raise UserError(
            f"Ray {ray.__version__} cannot rebuild the Algorithm in {saved.root}, from Ray "
            f"{saved.ray_version}: {error!r}. rollout() and shapley() do not need it."
        ) from error
    return algorithm


def _config(setup: Setup, saved: Saved) -> Any:
    from ray.tune.registry import get_trainable_cls, register_env

    stored = dict(setup.config or {})
    modules = [sys.modules[name] for name in setup.source.imports if name in sys.modules]
    if own_class := stored.get("class"):
        config = revive(own_class, modules)()
    else:
        config = get_trainable_cls(setup.algorithm).get_default_config()
    for key, value in stored.items():
        if key in vars(config) and key not in _NOT_RESTORED:
            if isinstance(value, Stored) and value.kind == "DefaultModelConfig":
                value = value.fields
            vars(config)[key] = revive(value, modules)
    vars(config).update({key: value for key, value in _ON_THIS_CPU.items() if key in vars(config)})
    creator = setup.environment.creator
    if setup.environment.is_built_in:
        from dilemmas.rllib import DilemmaEnv

        creator = DilemmaEnv
    register_env("visualize-rllib", lambda env_config: call_creator(creator, env_config))
    return config.environment("visualize-rllib", env_config=dict(setup.environment.config))


def _restore_new_stack(algorithm: Any, saved: Saved) -> None:
    algorithm.restore_from_path(str(saved.root))
    for way in ("env_to_module", "module_to_env"):
        if (folder := saved.root / f"{way}_connector").is_dir():  # saved with no local env runner
            getattr(algorithm.env_runner, f"_{way}").restore_from_path(str(folder))


def _restore_old_stack(algorithm: Any, saved: Saved) -> None:
    for name, folder in saved.policies.items():
        algorithm.get_policy(name).set_state(revive(policy_state(folder)))

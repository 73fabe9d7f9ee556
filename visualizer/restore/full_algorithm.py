"""The full RLlib Algorithm of a checkpoint, for those who want more than a replay."""

from typing import Any

import ray

from visualizer.adapters.factory import EnvFactory, call_creator
from visualizer.checkpoints.read import Checkpoint, policy_state
from visualizer.checkpoints.unpickle import Pickled
from visualizer.errors import UserError
from visualizer.restore.local_ray import start_local_ray
from visualizer.restore.policy_set import PolicySet
from visualizer.restore.ray_internals import runner_pipeline
from visualizer.restore.rebuild import rebuild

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


def build_algorithm(policies: PolicySet | None, env: EnvFactory) -> Any:
    """Build the Algorithm with the installed RLlib, on the CPU and with no remote workers."""
    checkpoint = policies.checkpoint if policies else None
    is_whole = (
        checkpoint and checkpoint.config and checkpoint.algorithm_class and checkpoint.root.is_dir()
    )
    if not (policies and checkpoint and is_whole) or checkpoint.is_before(2, 40):
        version = checkpoint and checkpoint.ray_version
        raise UserError(
            f"Ray {ray.__version__} can rebuild the Algorithm of whole checkpoints from Ray 2.40 on"
            + (f", and this one is from Ray {version}" if version else "")
            + ". rollout() and shapley() do not need it."
        )
    config = _config(policies, env)
    if not ray.is_initialized():
        start_local_ray()
    try:
        algorithm = config.build_algo()
        (_restore_new_stack if checkpoint.is_new_stack else _restore_old_stack)(
            algorithm, checkpoint
        )
    except Exception as error:
        raise UserError(
            f"Ray {ray.__version__} cannot rebuild the Algorithm in {checkpoint.root}, from Ray "
            f"{checkpoint.ray_version}: {error!r}. rollout() and shapley() do not need it."
        ) from error
    return algorithm


def _config(policies: PolicySet, env: EnvFactory) -> Any:
    from ray.tune.registry import get_trainable_cls, register_env

    stored, modules = policies.config, policies.modules
    if own_class := stored.get("class"):
        config = rebuild(own_class, modules)()
    else:
        config = get_trainable_cls(policies.algorithm).get_default_config()
    for key, value in stored.items():
        if key in vars(config) and key not in _NOT_RESTORED:
            if isinstance(value, Pickled) and value.kind == "DefaultModelConfig":
                value = value.fields
            vars(config)[key] = rebuild(value, modules)
    vars(config).update({key: value for key, value in _ON_THIS_CPU.items() if key in vars(config)})
    creator = env.creator
    register_env("visualize-rllib", lambda env_config: call_creator(creator, env_config))
    return config.environment("visualize-rllib", env_config=dict(env.config))


def _restore_new_stack(algorithm: Any, checkpoint: Checkpoint) -> None:
    algorithm.restore_from_path(str(checkpoint.root))
    for way in ("env_to_module", "module_to_env"):
        if (
            folder := checkpoint.root / f"{way}_connector"
        ).is_dir():  # saved with no local env runner
            runner_pipeline(algorithm.env_runner, way).restore_from_path(str(folder))


def _restore_old_stack(algorithm: Any, checkpoint: Checkpoint) -> None:
    for name, folder in checkpoint.policies.items():
        algorithm.get_policy(name).set_state(rebuild(policy_state(folder)))

"""The full RLlib Algorithm of a checkpoint, for those who want more than a replay."""

from collections.abc import Callable
from functools import partial
from typing import Any

import ray

from visualizer.adapters.factory import EnvFactory, UserEnvFactory, call_creator
from visualizer.errors import Flag, UserError
from visualizer.portable.sampler.env_runner import restore_connectors
from visualizer.portable.sampler.stored_config import ON_THIS_CPU, change_settings
from visualizer.rllib.checkpoints.facts import python_version
from visualizer.rllib.checkpoints.read import Checkpoint, policy_state
from visualizer.rllib.checkpoints.unpickle import Pickled
from visualizer.rllib.hosted.policies import ENV_NAME
from visualizer.rllib.local_ray import start_local_ray
from visualizer.rllib.policy_set import PolicySet
from visualizer.rllib.ray_internals import algorithm_named
from visualizer.rllib.rebuild import rebuild
from visualizer.rllib.restore import may_restore

# For these keys, the installed version's defaults serve better than what an older version stored.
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


def restorable(policies: PolicySet | None) -> PolicySet:
    """Return `policies` if the installed RLlib may be able to restore them, and else refuse."""
    if policies is None:
        raise UserError(
            "Play at random or by a function has no checkpoint for RLlib to restore. Give a run "
            "as RESULT."
        )
    checkpoint = policies.checkpoint
    if not may_restore(checkpoint):
        version, python = checkpoint.ray_version, python_version(checkpoint)
        raise UserError(
            f"Ray {ray.__version__} cannot restore {checkpoint.root}. It restores only whole "
            "checkpoints from Ray 2.40 or later, which this version of Python has saved"
            + (f". This one is from Ray {version}" if version else "")
            + (f" and Python {python}" if version and python else "")
            + ". A replay does not need that. To verify against the run's own Ray, pass "
            f"{Flag('python')}."
        )
    return policies


def cannot_restore(checkpoint: Checkpoint, error: str) -> UserError:
    """Return the error for a run on which the installed RLlib failed with `error`."""
    return UserError(
        f"Ray {ray.__version__} cannot restore {checkpoint.root}, from Ray "
        f"{checkpoint.ray_version}: {error}. A replay does not need that. To verify against the "
        f"run's own Ray, pass {Flag('python')}."
    )


def build_algorithm(policies: PolicySet | None, env: EnvFactory) -> Any:
    """Build the Algorithm with the installed RLlib, on the CPU and with no remote workers."""
    policies = restorable(policies)
    checkpoint, config = policies.checkpoint, algorithm_config(policies, env)
    if not ray.is_initialized():
        start_local_ray()
    try:
        algorithm = config.build_algo()
        (_restore_new_stack if checkpoint.is_new_stack else _restore_old_stack)(
            algorithm, checkpoint
        )
    except Exception as error:
        raise cannot_restore(checkpoint, repr(error)) from error
    return algorithm


def algorithm_config(policies: PolicySet, env: EnvFactory) -> Any:
    """Return the run's AlgorithmConfig, for this machine and this env."""
    from ray.tune.registry import register_env

    stored, modules = policies.config, policies.modules
    if own_class := stored.get("class"):
        config = rebuild(own_class, modules)()
    else:
        config = algorithm_named(policies.algorithm or "").get_default_config()
    for key, value in stored.items():
        if key in vars(config) and key not in _NOT_RESTORED:
            if isinstance(value, Pickled) and value.kind == "DefaultModelConfig":
                value = value.fields
            vars(config)[key] = rebuild(value, modules)
    change_settings(config, ON_THIS_CPU)
    register_env(ENV_NAME, partial(_rllib_env, env.creator))
    return config.environment(ENV_NAME, env_config=dict(env.config))


def creator_for_rllib(env: EnvFactory) -> Callable[..., Any]:
    """Return the function with which RLlib makes the env, before its own wrappers and callbacks."""
    if isinstance(env, UserEnvFactory):
        return partial(_rllib_env, env.creator)
    return partial(_with_config, env.creator, dict(env.config))


def _with_config(creator: Callable[..., Any], config: dict[str, Any], _: Any) -> Any:
    return call_creator(creator, config)


def _rllib_env(creator: Callable[..., Any], context: Any) -> Any:
    """Make the env for RLlib, which accepts a PettingZoo env only inside its own wrapper."""
    from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv, PettingZooEnv

    env = call_creator(creator, context)
    kinds = {cls.__name__ for cls in type(env).__mro__}
    if "MultiAgentEnv" in kinds or not kinds & {"AECEnv", "ParallelEnv"}:
        return env
    return PettingZooEnv(env) if "AECEnv" in kinds else ParallelPettingZooEnv(env)


def _restore_new_stack(algorithm: Any, checkpoint: Checkpoint) -> None:
    algorithm.restore_from_path(str(checkpoint.root))
    restore_connectors(algorithm.env_runner, checkpoint.root)


def _restore_old_stack(algorithm: Any, checkpoint: Checkpoint) -> None:
    for name, folder in checkpoint.policies.items():
        algorithm.get_policy(name).set_state(rebuild(policy_state(folder)))

"""The full RLlib Algorithm of a checkpoint, for those who want more than a replay."""

from functools import partial
from typing import Any

import ray
from ray.tune.registry import register_env

from visualizer.adapters.factory import EnvFactory
from visualizer.errors import Flag, UserError
from visualizer.portable.envs.making import make_for_rllib
from visualizer.portable.merging import ON_THIS_CPU
from visualizer.portable.sampler.env_runner import restore_connectors
from visualizer.portable.sampler.stored_config import (
    change_settings,
    changes_for_play,
    stored_class_and_config,
)
from visualizer.rllib.checkpoints.facts import python_version
from visualizer.rllib.checkpoints.read import Checkpoint, policy_state
from visualizer.rllib.hosted.policies import ENV_NAME, for_rllib
from visualizer.rllib.local_ray import start_local_ray
from visualizer.rllib.policy_set import PolicySet
from visualizer.rllib.rebuild import rebuild
from visualizer.rllib.restore import may_restore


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
    checkpoint = policies.checkpoint
    if not ray.is_initialized():
        start_local_ray()
    try:
        algorithm = _algorithm(policies, env)
        (_restore_new_stack if checkpoint.is_new_stack else _restore_old_stack)(
            algorithm, checkpoint
        )
    except Exception as error:
        raise cannot_restore(checkpoint, repr(error)) from error
    return algorithm


def _algorithm(policies: PolicySet, env: EnvFactory) -> Any:
    run = for_rllib(policies)
    algorithm_class, config = stored_class_and_config(run)
    change_settings(config, changes_for_play(config, run) | ON_THIS_CPU, algorithm_class)
    register_env(ENV_NAME, partial(make_for_rllib, env.creator))
    return algorithm_class(config=config.environment(ENV_NAME, env_config=dict(env.config)))


def _restore_new_stack(algorithm: Any, checkpoint: Checkpoint) -> None:
    algorithm.restore_from_path(str(checkpoint.root))
    restore_connectors(algorithm.env_runner, checkpoint.root)


def _restore_old_stack(algorithm: Any, checkpoint: Checkpoint) -> None:
    for name, folder in checkpoint.policies.items():
        algorithm.get_policy(name).set_state(rebuild(policy_state(folder)))

"""Repeat what RLlib and the run's callbacks did to each env that training made."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from types import ModuleType, SimpleNamespace
from typing import Any, Self

import gymnasium

from visualizer.adapters.factory import EnvHook
from visualizer.adapters.wrappers import OneEnvAsVector
from visualizer.errors import Flag, NotSupported, UserError
from visualizer.options.loading import LoadOptions
from visualizer.portable.inexact import is_lenient, note_missing, refuse_inexact
from visualizer.rllib.checkpoints.files import json_rows
from visualizer.rllib.checkpoints.read import Checkpoint
from visualizer.rllib.checkpoints.run_config import callback_classes, stored_objects
from visualizer.rllib.checkpoints.unpickle import Pickled, as_dict
from visualizer.rllib.config import horizon_of
from visualizer.rllib.overrides import find_overrides
from visualizer.rllib.rebuild import rebuild


def env_hooks(
    config: Mapping[str, Any],
    checkpoint: Checkpoint,
    modules: Sequence[ModuleType],
    options: LoadOptions,
) -> list[EnvHook]:
    """Return what to apply to each new env, in RLlib's order. Refuse what cannot be applied."""
    hooks: list[EnvHook] = [] if checkpoint.is_new_stack else [AtariWrappers.of(config, checkpoint)]
    hooks += _callback_hooks(config, checkpoint.is_new_stack, modules)
    if (
        has_horizons(checkpoint)
        and not checkpoint.is_before(1, 2)
        and (horizon := horizon_of(config))
    ):
        hooks.append(partial(_raise_time_limit, horizon))
    return hooks + list(_curriculum_hooks(config, checkpoint, modules, options.sets_level))


def has_horizons(checkpoint: Checkpoint) -> bool:
    """Tell whether the run's Ray ended episodes itself, as it did up to 2.2."""
    return checkpoint.root.is_file() or checkpoint.is_before(2, 3)


def time_limit(env: Any) -> int | None:
    """Return the limit on steps in an env's spec, which was the default horizon."""
    limit = getattr(getattr(env, "spec", None), "max_episode_steps", None)
    return int(limit) if limit else None


def _raise_time_limit(horizon: int, env: Any, context: Any) -> Any:
    # As in RLlib, this changes only the outermost wrapper.
    if horizon > (time_limit(env) or horizon):
        env._max_episode_steps = horizon  # noqa: SLF001
    return env


def _callback_hooks(
    config: Mapping[str, Any], is_new_stack: bool, modules: Sequence[ModuleType]
) -> Iterator[EnvHook]:
    method = "on_environment_created" if is_new_stack else "on_sub_environment_created"
    call = _as_env_runner_does if is_new_stack else _as_rollout_worker_does
    for stored in callback_classes(config):
        overrides = find_overrides(stored, [method], modules)
        if overrides.unknown:
            refuse_inexact(
                f"The run's callbacks may change its env, and {overrides.unknown}.",
                f"Pass {Flag('imports')} with their module, or "
                f"{Flag('config', {'callbacks': None})} if they only log.",
            )
        elif method in overrides.methods:
            callbacks = _rebuilt(stored, modules, f"The run's callback {method} sets up the env")
            yield partial(call, partial(_call_method, callbacks, method))
    for stored in stored_objects(config.get(f"callbacks_{method}")) if is_new_stack else ():
        yield partial(
            call, _rebuilt(stored, modules, f"The run's callback {method} sets up the env")
        )


def _rebuilt(stored: Pickled, modules: Sequence[ModuleType], why_needed: str) -> Any:
    try:
        return rebuild(stored, modules)
    except UserError as error:
        raise UserError(
            f"{why_needed}, and {error} To play without it, pass "
            f"{Flag('config', {'callbacks': None})}."
        ) from error


def _call_method(callbacks: type, method: str, **keywords: Any) -> None:
    getattr(callbacks(), method)(**keywords)


def _as_rollout_worker_does(callback: Callable[..., Any], env: Any, context: Any) -> Any:
    worker = SimpleNamespace(worker_index=0, env=env, env_context=context)
    _call_or_refuse(callback, worker=worker, sub_environment=env, env_context=context)
    return worker.env


def _as_env_runner_does(callback: Callable[..., Any], env: Any, context: Any) -> Any:
    from ray.rllib.utils.metrics.metrics_logger import MetricsLogger

    # RLlib makes each env through gymnasium, so the callback finds it inside a wrapper.
    outer = gymnasium.Wrapper[Any, Any, Any, Any](env) if isinstance(env, gymnasium.Env) else env
    vector_env = OneEnvAsVector(outer)
    runner = SimpleNamespace(worker_index=0, env=vector_env, num_envs=1)
    keywords = {"env_runner": runner, "metrics_logger": MetricsLogger(), "env": vector_env}
    _call_or_refuse(callback, **keywords, env_context=context)
    if runner.env is not vector_env:
        raise NotSupported(
            "The run's callback on_environment_created replaces the env runner's whole vector env, "
            "which only RLlib's own sampler can step."
        )
    (result,) = vector_env.envs
    return outer.env if result is outer and outer is not env else result


def _call_or_refuse(callback: Callable[..., Any], **keywords: Any) -> None:
    try:
        callback(**keywords)
    except AttributeError as error:
        if not isinstance(error.obj, SimpleNamespace | OneEnvAsVector):
            raise
        what = f"The run's callback for new envs needs {error.name!r}, which a replay lacks."
        if not is_lenient():
            raise NotSupported(
                f"{what} If it only logs, pass {Flag('config', {'callbacks': None})}. To play "
                f"regardless, pass {Flag('play_anyway', True)}."
            ) from error
        note_missing(what)


def _curriculum_hooks(
    config: Mapping[str, Any],
    checkpoint: Checkpoint,
    modules: Sequence[ModuleType],
    sets_level: bool,
) -> Iterator[EnvHook]:
    stored, trial = config.get("env_task_fn"), checkpoint.location.trial
    if stored in (None, -1, "None") or checkpoint.iteration == 0:
        return
    reached = checkpoint.iteration or 0
    logged = json_rows(trial) if trial else ()
    results = [row for row in logged if row.get("training_iteration", reached + 1) <= reached]
    fault = "result.json is missing" if isinstance(stored, Pickled) else "only its name is stored"
    if results and isinstance(stored, Pickled):
        try:
            yield _Curriculum(rebuild(stored, modules), results)
            return
        except UserError as error:
            fault = str(error).rstrip(".")
    if not sets_level:
        refuse_inexact(
            f"Training set the env's task with env_task_fn, which cannot be replayed: {fault}.",
            f"Set the task with {Flag('env_config')}, or play the first with "
            f"{Flag('config', {'env_task_fn': None})}.",
        )


@dataclass
class _Curriculum:
    """Runs env_task_fn over the logged results once, and gives each env the last task."""

    function: Callable[..., Any]
    results: Sequence[Mapping[str, Any]]
    task: Any = None

    def __call__(self, env: Any, context: Any) -> Any:
        if not self.results:
            env.set_task(self.task)
        for result in self.results:
            self.task = self.function(result, env, context)
            if self.task != env.get_task():
                env.set_task(self.task)
        self.results = ()
        return env


@dataclass(frozen=True)
class AtariWrappers:
    """An `EnvHook` that shrinks and stacks the screens, and ends an episode with each life."""

    is_wanted: bool
    size: int
    stacks_frames: bool
    skips_frames: bool  # whether RLlib skips frames, because the game itself does not

    @classmethod
    def of(cls, config: Mapping[str, Any], checkpoint: Checkpoint) -> Self:
        """Read the settings of a run."""
        model, env_config = as_dict(config.get("model")), as_dict(config.get("env_config"))
        # Before Ray 2.3 the game's name said whether it skips frames.
        is_named = checkpoint.is_before(2, 3) and "NoFrameskip" in str(config.get("env"))
        return cls(
            config.get("preprocessor_pref", "deepmind") == "deepmind",
            int(model.get("dim") or 84),
            model.get("framestack", True) is True,
            is_named or env_config.get("frameskip") == 1,
        )

    def __call__(self, env: Any, context: Any) -> Any:
        """Return `env`, inside the wrappers if it is an Atari game."""
        if not (self.is_wanted and hasattr(getattr(env, "unwrapped", None), "ale")):
            return env
        from ray.rllib.env.wrappers.atari_wrappers import is_atari, wrap_deepmind  # slow to import

        if not is_atari(env):
            return env
        return wrap_deepmind(env, self.size, self.stacks_frames, self.skips_frames)

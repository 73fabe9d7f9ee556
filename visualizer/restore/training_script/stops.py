"""End a script where it would begin to train, and keep it from starting Ray on the way."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial, wraps
from typing import Any, NoReturn

from visualizer.restore.training_script.patching import replaced

_CONFIG_SETTERS = (
    *("api_stack", "callbacks", "checkpointing", "debugging", "env_runners", "environment"),
    *("evaluation", "experimental", "exploration", "fault_tolerance", "framework", "learners"),
    *("multi_agent", "offline_data", "reporting", "resources", "rl_module", "rollouts"),
    *("training", "update_from_dict"),
)
_running: list[object] = []


class TrainingBegins(BaseException):
    """The script has come as far as it needs to. No `except Exception` of its own catches this."""


def is_script_running() -> bool:
    """Tell whether the caller is reached from a script that is being run for its registrations."""
    return bool(_running)


@contextmanager
def stopping_at_training() -> Iterator[None]:
    """Have each of Ray's ways to train raise `TrainingBegins`."""
    import ray
    from ray import tune
    from ray.rllib.algorithms import Algorithm, AlgorithmConfig

    setters = {
        name: _ignoring_errors(getattr(AlgorithmConfig, name))
        for name in _CONFIG_SETTERS
        if hasattr(AlgorithmConfig, name)
    }
    with ExitStack() as stack:
        for patch in (
            replaced(ray, init=_skip, shutdown=_skip, cluster_resources=dict),
            replaced(ray, available_resources=dict),
            replaced(tune, run=_run, run_experiments=_run_experiments),
            replaced(tune, with_parameters=partial, with_resources=_same_trainable),
            replaced(tune.Tuner, __init__=_make_tuner, restore=_stop),
            replaced(Algorithm, __init__=_stop, from_checkpoint=_stop),
            replaced(AlgorithmConfig, build=_stop, build_algo=_stop, **setters),
        ):
            stack.enter_context(patch)
        _running.append(stack)
        stack.callback(_running.pop)
        yield


def _skip(*_: Any, **__: Any) -> None:
    pass


def _stop(*_: Any, **__: Any) -> NoReturn:
    raise TrainingBegins


def _same_trainable(trainable: Any, *_: Any, **__: Any) -> Any:
    return trainable


def _ignoring_errors(setter: Callable[..., Any]) -> Callable[..., Any]:
    """Let an older Ray's settings pass. Play takes its config from the run, not from the script."""

    @wraps(setter)
    def set_if_possible(config: Any, *args: Any, **kwargs: Any) -> Any:
        with suppress(Exception):
            setter(config, *args, **kwargs)
        return config

    return set_if_possible


def _make_tuner(_: Any, trainable: Any = None, param_space: Any = None, **__: Any) -> NoReturn:
    _run(trainable, config=param_space)


def _run_experiments(experiments: Any, *_: Any, **__: Any) -> NoReturn:
    first: Any = next(iter(experiments.values()), {}) if isinstance(experiments, dict) else {}
    _run(first.get("run"), config=first.get("config"))


def _run(run_or_experiment: Any, *_: Any, config: Any = None, **__: Any) -> NoReturn:
    """Enter a trainable of the user's own, which may be what registers the env."""
    from ray.rllib.algorithms import Algorithm
    from ray.tune import Trainable

    trainable, ancestors = run_or_experiment, getattr(run_or_experiment, "__mro__", ())
    if inspect.isfunction(trainable) or isinstance(trainable, partial):
        trainable(_one_variant(config))
    elif Trainable in ancestors and Algorithm not in ancestors:
        trainable.__new__(trainable).setup(_one_variant(config))
    raise TrainingBegins


def _one_variant(config: Any) -> Any:
    from ray.tune.search.variant_generator import generate_variants

    if not isinstance(config, Mapping):
        return {} if config is None else config
    return next(iter(generate_variants(dict(config), random_state=0)))[1]

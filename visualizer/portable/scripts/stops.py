"""End a script where it would begin to train, and keep it from starting Ray on the way."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial, wraps
from typing import Any, NamedTuple, NoReturn

from ..patching import find, replaced

_CONFIG_SETTERS = (
    *("api_stack", "callbacks", "checkpointing", "debugging", "env_runners", "environment"),
    *("evaluation", "experimental", "exploration", "fault_tolerance", "framework", "learners"),
    *("multi_agent", "offline_data", "reporting", "resources", "rl_module", "rollouts"),
    *("training", "update_from_dict"),
)
_running: "list[object]" = []


class Handed(NamedTuple):
    """What a script hands to training."""

    env: Any  # a name or a class, or None
    env_config: "dict[str, Any]"
    mapping: "Callable[..., Any] | None"  # its own policy mapping function


class TrainingBegins(BaseException):
    """Ends a script that has reached training. The script's `except Exception` cannot catch it."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        """Take the arguments of the call that would have begun training."""
        super().__init__()
        given = [kwargs, *args, *kwargs.values()]
        settings = [
            each if isinstance(each, dict) else getattr(each, "__dict__", {}) for each in given
        ]
        sections = (each.get("multiagent") for each in settings)  # before Ray 2.2
        settings += [each for each in sections if isinstance(each, dict)]

        def first(key: str, fits: "Callable[[Any], bool]") -> Any:
            return next((each[key] for each in settings if key in each and fits(each[key])), None)

        self.handed = Handed(
            first("env", lambda value: isinstance(value, (str, type))),
            first("env_config", lambda value: isinstance(value, dict)) or {},
            first("policy_mapping_fn", _is_own_function),
        )


def _is_own_function(value: Any) -> bool:
    function = value.func if isinstance(value, partial) else value
    return inspect.isroutine(function) and not str(function.__module__).startswith("ray.")


def is_script_running() -> bool:
    """Tell whether the caller is reached from a script that is being run for its registrations."""
    return bool(_running)


@contextmanager
def stopping_at_training() -> "Iterator[None]":
    """Make each of Ray's ways to start training raise `TrainingBegins`."""
    import ray
    from ray import tune

    config_class = find("ray.rllib.algorithms.algorithm_config:AlgorithmConfig")
    setters = {
        name: _ignoring_errors(getattr(config_class, name, _skip)) for name in _CONFIG_SETTERS
    }
    patches: list[tuple[Any, dict[str, Any]]] = [
        (ray, {"init": _skip, "shutdown": _skip}),
        (ray, {"cluster_resources": dict, "available_resources": dict}),
        (tune, {"run": _run, "run_experiments": _run_experiments}),
        (tune, {"with_parameters": partial, "with_resources": _same_trainable}),
        (getattr(tune, "Tuner", None), {"__init__": _make_tuner, "restore": _stop}),
        (_algorithm_class(), {"__init__": _stop, "from_checkpoint": _stop}),
        (config_class, {"build": _stop, "build_algo": _stop, **setters}),
    ]
    with ExitStack() as stack:
        for owner, values in patches:
            if owner is not None:  # Each version of Ray has only some of these.
                present = {name: value for name, value in values.items() if hasattr(owner, name)}
                stack.enter_context(replaced(owner, **present))
        _running.append(stack)
        stack.callback(_running.pop)
        yield


def _algorithm_class() -> Any:
    return find("ray.rllib.algorithms.algorithm:Algorithm", "ray.rllib.agents.trainer:Trainer")


def _skip(*_: Any, **__: Any) -> None:
    pass


def _stop(*args: Any, **kwargs: Any) -> NoReturn:
    raise TrainingBegins(*args, **kwargs)


def _same_trainable(trainable: Any, *_: Any, **__: Any) -> Any:
    return trainable


def _ignoring_errors(setter: "Callable[..., Any]") -> "Callable[..., Any]":
    """Make a config's setter ignore errors.

    Play takes its config from the run, and from the script only what the run has lost.
    """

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
    """Run the start of the user's own trainable, since that may be what registers the env."""
    from ray.tune import Trainable

    trainable, ancestors = run_or_experiment, getattr(run_or_experiment, "__mro__", ())
    if inspect.isfunction(trainable) or isinstance(trainable, partial):
        trainable(_one_variant(config))
    elif Trainable in ancestors and _algorithm_class() not in ancestors:
        trainable.__new__(trainable).setup(_one_variant(config))
    raise TrainingBegins(config)


def _one_variant(config: Any) -> Any:
    if not isinstance(config, Mapping):
        return {} if config is None else config
    homes = (f"ray.tune.{name}.variant_generator" for name in ("search", "suggest"))
    return next(iter(find(*homes).generate_variants(dict(config))))[1]

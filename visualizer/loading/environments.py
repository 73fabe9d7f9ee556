"""Find the env that a run was trained on."""

import copy
import dataclasses
import inspect
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium

from visualizer.adapters.copies import Copies
from visualizer.adapters.dialects import MultiAgent, SingleAgent, translate
from visualizer.core import BatchEnv, UserError
from visualizer.loading.pickles import Stored, as_dict
from visualizer.loading.revival import ForeignBytecode, revive
from visualizer.loading.settings import Source, env_name
from visualizer.loading.user_code import import_module, import_name
from visualizer.randomness import PrivateGlobals

GAME_NAMES = {
    "harvest": "harvest",
    "harvest_env": "harvest",
    "cleanup": "cleanup",
    "cleanup_env": "cleanup",
    "dilemmas.rllib:DilemmaEnv": None,  # its config names the game
}
_BOOKKEEPING = ("func_create", "env_name", "run")  # what the 2019 scripts kept in env_config
_FIX = "Pass --import with the module that registers it, or --env module:factory."


@dataclass(frozen=True)
class Environment:
    name: str
    config: Mapping[str, Any]
    open: Callable[[int | None], BatchEnv]  # given the horizon
    creator: Any  # or the name of a built-in game
    sample: Any = None  # one closed copy of a user's env
    is_single_agent: bool = False

    @property
    def is_built_in(self) -> bool:
        return self.sample is None

    @property
    def length(self) -> int | None:
        """Of an episode, where that is known beforehand."""
        return self.config["horizon"] if self.is_built_in else None

    def map_content(self) -> bytes | None:
        path = self.config["map_file"] if self.is_built_in else None
        return Path(path).expanduser().read_bytes() if path else None


@dataclass(frozen=True)
class Hints:
    """What the checkpoint tells about its env."""

    policies: Sequence[str] = ()
    is_multi_agent: bool = False
    is_old_stack: bool = False


def find_environment(
    config: Mapping[str, Any], source: Source, modules: Sequence[ModuleType], hints: Hints
) -> Environment:
    stored_config = as_dict(config.get("env_config"))
    wanted = source.env or config.get("env") or stored_config.get("env_name")
    name = env_name(wanted)
    creator = _registered(name) if isinstance(wanted, str) else None
    if creator is None and not source.env:
        creator = _stored_creator(stored_config, name, modules)
    if creator is None and name in GAME_NAMES:
        return _built_in(name, _game_config(name, stored_config, source, hints), source)
    env_config = revive({k: v for k, v in stored_config.items() if k != "func_create"}, modules)
    creator = creator or _creator(wanted, name, modules)
    make = partial(_make, creator, env_config, hints)
    with PrivateGlobals(0):
        sample = make()
    sample.close()
    if type(sample.env).__module__ in ("dilemmas.rllib", "dilemmas.pettingzoo"):
        return _built_in(name, dataclasses.asdict(sample.env.settings), source)
    if source.view_radius:
        raise UserError(f"--agents-fov works in the built-in games only, and the env is {name}.")
    # The old API stack plays on with nobody left, until the env says "__all__".
    copies = partial(Copies, make, sample, ends_with_last_agent=not hints.is_old_stack)
    return Environment(
        name, env_config, lambda _: copies(), creator, sample.env, isinstance(sample, SingleAgent)
    )


def _make(creator: Callable[..., Any], env_config: Mapping[str, Any], hints: Hints) -> MultiAgent:
    from ray.rllib.env.env_context import EnvContext

    context = EnvContext(copy.deepcopy(dict(env_config)), worker_index=0, num_workers=0)
    return translate(call_creator(creator, context), multi_agent=hints.is_multi_agent)


def call_creator(creator: Callable[..., Any], context: dict[str, Any]) -> Any:
    """RLlib hands over one config. PettingZoo's and gymnasium's factories take keywords."""
    first = next(iter(inspect.signature(creator).parameters.values()), None)
    takes_keywords = first is None or first.kind in (first.VAR_KEYWORD, first.KEYWORD_ONLY)
    library = getattr(creator, "__module__", "").partition(".")[0]
    if takes_keywords or library in ("gymnasium", "pettingzoo", "mpe2"):
        return creator(**context)
    return creator(context)


def _registered(name: str) -> Any:
    registry = sys.modules.get("ray.tune.registry")  # Unless it is imported, it is empty.
    if registry and registry._global_registry.contains(registry.ENV_CREATOR, name):
        return registry._global_registry.get(registry.ENV_CREATOR, name)
    return None


def _stored_creator(env_config: Mapping[str, Any], name: str, modules: Sequence[ModuleType]) -> Any:
    stored = env_config.get("func_create")
    if not isinstance(stored, Stored):
        return None
    try:
        return revive(stored.fields.get("func", stored), modules)  # once wrapped in tune.function
    except UserError as error:
        if name in GAME_NAMES or name in gymnasium.registry:
            return None
        raise UserError(f"The env {name!r} is not registered, and {error} {_FIX}") from error


def _creator(wanted: Any, name: str, modules: Sequence[ModuleType]) -> Any:
    if not name:
        raise UserError(
            "The checkpoint comes with no params file that names its env. Pass --env NAME or "
            "--env module:factory, with --import if your module registers it."
        )
    if not isinstance(wanted, str):
        try:
            return revive(wanted, modules)
        except ForeignBytecode as error:
            raise UserError(f"{error} Or pass --env module:factory.") from error
    module, _, attribute = name.rpartition(":")
    if module:
        import_module(module, f"The env {name!r}")
    try:
        gymnasium.spec(attribute)
    except gymnasium.error.Error as error:
        if module:
            return import_name(name, f"The env {name!r}")
        raise UserError(f"The env {name!r} is not registered. {_FIX}") from error
    return partial(_make_gymnasium, attribute)


def _make_gymnasium(name: str, config: Mapping[str, Any]) -> Any:
    try:
        return gymnasium.make(name, **config)
    except gymnasium.error.DependencyNotInstalled as error:
        raise UserError(f"The env {name!r} cannot be made: {error}") from error


def _game_config(
    name: str, stored: Mapping[str, Any], source: Source, hints: Hints
) -> dict[str, Any]:
    from dilemmas import Settings

    known = {field.name for field in dataclasses.fields(Settings)}
    given = {*source.env_config, *source.config.get("env_config", ())}
    config = {key: value for key, value in stored.items() if key in known | given}
    if dropped := [key for key in stored if key not in config and key not in _BOOKKEEPING]:
        warnings.warn(
            f"The run's env_config has {', '.join(dropped)}, which the built-in game lacks. If the "
            "run was trained on your own variant, pass --import with the module that registers it.",
            stacklevel=2,
        )
    if hints.policies and set(hints.policies) == {f"agent-{i}" for i in range(len(hints.policies))}:
        config.setdefault("num_agents", len(hints.policies))
    return config | ({"game": GAME_NAMES[name]} if GAME_NAMES[name] else {})


def _built_in(name: str, config: dict[str, Any], source: Source) -> Environment:
    from dilemmas import Settings, SettingsError
    from visualizer.adapters.games import GameBatch

    if source.view_radius:
        config["view_radius"] = list(source.view_radius)
    try:
        settings = Settings.from_config(config)
    except SettingsError as error:
        raise UserError(str(error)) from error

    def open_batch(horizon: int | None) -> BatchEnv:
        # The games have no end of their own, so a horizon may also lengthen them.
        return GameBatch(dataclasses.replace(settings, horizon=horizon or settings.horizon))

    return Environment(settings.game, dataclasses.asdict(settings), open_batch, settings.game)

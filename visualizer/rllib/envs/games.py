"""Recognise a run of the built-in games, and read its settings."""

import dataclasses
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from visualizer.adapters.factory import EnvFactory
from visualizer.errors import Flag, UserError
from visualizer.options.loading import LoadOptions
from visualizer.rllib.checkpoints.unpickle import as_dict
from visualizer.rllib.envs.edition_2020 import is_2020_run, settings_2020

GAME_NAMES = {
    "harvest": "harvest",
    "harvest_env": "harvest",
    "grouped_harvest": "harvest",  # all agents in one group, for QMIX
    "cleanup": "cleanup",
    "cleanup_env": "cleanup",
    "dilemmas.rllib:DilemmaEnv": None,  # its config names the game
}
_BOOKKEEPING = ("func_create", "env_name", "run")  # what the 2019 scripts kept in env_config


def game_config(
    name: str, run_config: Mapping[str, Any], options: LoadOptions, policies: Sequence[str]
) -> dict[str, Any]:
    """Return the settings of the game called `name`, from a run's config and policy ids."""
    from dilemmas import Settings  # imports numba

    stored = as_dict(run_config.get("env_config"))
    known = {field.name for field in dataclasses.fields(Settings)}
    given = {*(options.env_config or ()), *(options.config or {}).get("env_config", ())}
    config = {key: value for key, value in stored.items() if key in known | given}
    if dropped := [key for key in stored if key not in config and key not in _BOOKKEEPING]:
        warnings.warn(
            f"The run's env_config has {', '.join(dropped)}, which the built-in game lacks. If "
            f"the run was trained on your own variant, pass {Flag('imports')} with the module "
            "that registers it.",
            stacklevel=2,
        )
    if is_2020_run(run_config) and "edition" not in config and GAME_NAMES[name]:
        config = settings_2020(run_config) | config
    if policies and set(policies) == {f"agent-{i}" for i in range(len(policies))}:
        config.setdefault("num_agents", len(policies))
    return config | ({"game": GAME_NAMES[name]} if GAME_NAMES[name] else {})


def game_config_of(env: Any) -> dict[str, Any] | None:
    """Return the settings of `env` if it is one of the games' own classes."""
    is_game = type(env).__module__ in ("dilemmas.rllib", "dilemmas.pettingzoo")
    return env.settings.as_config() if is_game else None


def game_factory(config: Mapping[str, Any], options: LoadOptions) -> EnvFactory:
    """Return the batched game with these settings."""
    from dilemmas import Settings, SettingsError
    from visualizer.adapters.games import GameFactory

    view = {"view_radius": list(options.agents_fov)} if options.agents_fov else {}
    try:
        return GameFactory(Settings.from_config({**config, **view}))
    except SettingsError as error:
        raise UserError(str(error)) from error

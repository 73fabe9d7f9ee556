"""Recognise a run of the built-in games, and read its settings."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from visualizer.errors import Flag, UserError, listed
from visualizer.options.loading import LoadOptions
from visualizer.portable.inexact import refuse_inexact
from visualizer.rllib.checkpoints.unpickle import Pickled, as_dict
from visualizer.user_code.registrations import MODELS_2020

if TYPE_CHECKING:  # It is slow to import, and `inspect` needs only the names.
    from visualizer.adapters.factory import EnvFactory

GAME_NAMES = {
    "harvest": "harvest",
    "harvest_env": "harvest",
    "grouped_harvest": "harvest",  # all agents in one group, for QMIX
    "cleanup": "cleanup",
    "cleanup_env": "cleanup",
    "dilemmas.rllib:DilemmaEnv": None,  # its config names the game
}
_BOOKKEEPING = ("func_create", "env_name", "run")  # what the 2019 scripts kept in env_config
_REWARD_KEYS = ("use_collective_reward", "inequity_averse_reward", "alpha", "beta")


def game_config(
    name: str, run_config: Mapping[str, Any], options: LoadOptions, policies: Sequence[str]
) -> dict[str, Any]:
    """Return the settings of the game called `name`, from a run's config and policy ids."""
    from dilemmas import Settings  # imports numba

    stored = as_dict(run_config.get("env_config"))
    known = {field.name for field in dataclasses.fields(Settings)}
    given = {*(options.env_config or ()), *(options.config or {}).get("env_config", ())}
    config = {key: value for key, value in stored.items() if key in known | given}
    dropped = [key for key in stored if key not in config and key not in _BOOKKEEPING]
    if dropped and not options.env:
        refuse_inexact(
            f"The run's env_config has {listed(dropped)}, which the built-in game lacks.",
            f"If the run was trained on your own variant, pass {Flag('imports')} with the module "
            f"that registers it. Otherwise pass {Flag('env', name)}.",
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


def game_factory(config: Mapping[str, Any], options: LoadOptions) -> "EnvFactory":
    """Return the batched game with these settings."""
    from dilemmas import Settings, SettingsError
    from visualizer.adapters.games import GameFactory

    view = {"view_radius": list(options.agents_fov)} if options.agents_fov else {}
    try:
        return GameFactory(Settings.from_config({**config, **view}))
    except SettingsError as error:
        raise UserError(str(error)) from error


def is_2020_run(config: Mapping[str, Any]) -> bool:
    """Tell whether a run of a built-in game is of the 2020 edition.

    The name of its env does not say so.
    """
    model = as_dict(config.get("model")).get("custom_model")
    return model in MODELS_2020 or any("curr_obs" in each for each in _observation_keys(config))


def settings_2020(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return the game's settings. The caller puts the run's env config on top of them."""
    if any("prev_visible_agents" not in each for each in _observation_keys(config)):
        raise UserError(
            "The run is from before September 2020, when the games' views were still changing: "
            f"its observations lack prev_visible_agents. Pass {Flag('python')} with the "
            f"interpreter that trained it, or {Flag('imports')} with the module that registers "
            "its env."
        )
    env_config = as_dict(config.get("env_config"))
    variables = _closure(env_config.get("func_create"))
    variables = as_dict(variables.get("args")) | variables
    if "use_collective_reward" not in variables | env_config:
        refuse_inexact(
            "The run's reward options are only in its params.pkl, which is missing or has none.",
            f"Say whether the reward was shared, as with "
            f"{Flag('env_config', {'use_collective_reward': False})}.",
        )
    settings = {"edition": 2020, "use_collective_reward": bool(variables.get(_REWARD_KEYS[0]))}
    # The 2020 training script passes an unrelated number for this switch, together with weights of
    # 0.
    if variables.get("inequity_averse_reward") and (
        variables.get("alpha") or variables.get("beta")
    ):
        settings |= {key: variables.get(key, 0) for key in _REWARD_KEYS[2:]}
        settings["inequity_averse_reward"] = True
    model = as_dict(config.get("model"))
    others = as_dict(model.get("custom_options")).get("num_other_agents")
    count = variables.get("num_agents") or (None if others is None else others + 1)
    return settings | ({"num_agents": count} if count else {})


def _observation_keys(config: Mapping[str, Any]) -> list[Any]:
    """Return the keys of each policy's Dict space, or the space as params.json describes it."""
    specs = (
        each for each in as_dict(config.get("policies")).values() if isinstance(each, list | tuple)
    )
    return [
        spec[1] if isinstance(spec[1], str) else as_dict(spec[1]).get("spaces", ())
        for spec in specs
    ]


def _closure(function: Any) -> dict[str, Any]:
    """Return the free variables of a function that cloudpickle stored before Python 3.11."""
    if not (isinstance(function, Pickled) and len(function.args) == 5):
        return {}
    code, cells = function.args[0], function.args[4] or ()
    names = code.args[-2] if isinstance(code, Pickled) and len(code.args) > 2 else ()
    return {name: cell.args[0] for name, cell in zip(names, cells, strict=False) if cell.args}

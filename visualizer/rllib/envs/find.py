"""Find the env that a run was trained on."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, chdir, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium

from visualizer.adapters.factory import EnvFactory, UserEnvFactory
from visualizer.core import Groups
from visualizer.errors import Flag, NotRegistered, UserError
from visualizer.options.loading import LoadOptions
from visualizer.portable.envs.making import by_its_signature, creator_named, env_instead_of
from visualizer.portable.inexact import refuse_inexact
from visualizer.portable.merging import merged
from visualizer.portable.project_files import moved_paths
from visualizer.portable.scripts.imports import registered
from visualizer.portable.scripts.old_imports import OldImports
from visualizer.portable.scripts.run import folder_for
from visualizer.rllib.checkpoints.read import Checkpoint
from visualizer.rllib.checkpoints.run_config import env_name
from visualizer.rllib.checkpoints.unpickle import Pickled, as_dict
from visualizer.rllib.config import changed_env_keys
from visualizer.rllib.envs.games import (
    GAME_NAMES,
    game_config,
    game_config_of,
    game_factory,
    is_2020_run,
)
from visualizer.rllib.envs.hooks import env_hooks
from visualizer.rllib.policy_set import PolicySet
from visualizer.rllib.rebuild import ForeignBytecode, rebuild
from visualizer.user_code.imports import import_path

_NO_FILE = Path()


def find_env(
    config: Mapping[str, Any],
    options: LoadOptions,
    modules: Sequence[ModuleType],
    checkpoint: Checkpoint | None,
) -> EnvFactory:
    """Return the env that the user names, or else the run's `config`, or else their script."""
    try:
        return _named_env(config, options, modules, checkpoint)
    except NotRegistered as error:
        own = None if options.env or error.kind != "env" else env_instead_of(error.name, modules)
        if own is None:
            raise
    if not (checkpoint and "env_config" in checkpoint.config):
        config = {**config, "env_config": merged(own.config, as_dict(config.get("env_config")))}
    return _named_env(config, replace(options, env=own.env), modules, checkpoint)


def _named_env(
    config: Mapping[str, Any],
    options: LoadOptions,
    modules: Sequence[ModuleType],
    checkpoint: Checkpoint | None,
) -> EnvFactory:
    stored_config = as_dict(config.get("env_config"))
    policies = list(checkpoint.policies) if checkpoint else []
    wanted = options.env or config.get("env") or stored_config.get("env_name")
    name = env_name(wanted)
    creator = registered("env_creator", name) if isinstance(wanted, str) else None
    if creator is None and not options.env and not (name in GAME_NAMES and is_2020_run(config)):
        creator = _stored_creator(stored_config, name, modules)
    if creator is None and name in GAME_NAMES:
        return game_factory(game_config(name, config, options, policies), options)
    env_config = rebuild({k: v for k, v in stored_config.items() if k != "func_create"}, modules)
    asked = changed_env_keys(checkpoint.config if checkpoint else {}, options)
    env_config |= moved_paths(env_config, modules, asked)
    trained = list(as_dict(config.get("policies")) or policies)
    has_several = bool(checkpoint and checkpoint.config) and trained != ["default_policy"]
    if creator is None:
        creator = _creator(wanted, name, modules, checkpoint is not None)
        is_new = callable(options.env) and env_name(config.get("env")) != name
        creator = by_its_signature(creator) if is_new else creator
    make_factory = partial(
        UserEnvFactory,
        name,
        creator,
        env_config,
        is_multi_agent=has_several if checkpoint else None,
        # The old API stack plays on after the last agent has left, until the env says "__all__".
        ends_with_last_agent=checkpoint is None or checkpoint.is_new_stack,
        hooks=env_hooks(config, checkpoint, modules, options) if checkpoint else (),
        asked=asked,
        has_run=checkpoint is not None,
    )
    try:
        factory = make_factory(surroundings=partial(_as_its_script_ran, folder_for(modules)))
    except FileNotFoundError as error:
        if (folder := folder_for(modules, error)) == folder_for(modules):
            raise
        factory = make_factory(surroundings=partial(_as_its_script_ran, folder))
    if settings := game_config_of(factory.open().example):
        return game_factory(settings, options)
    if options.agents_fov:
        raise UserError(
            f"{Flag('agents_fov')} works in the built-in games only, and the env is {name}."
        )
    return factory


def with_members(
    env: EnvFactory, policies: PolicySet | None, options: LoadOptions
) -> tuple[EnvFactory, Groups]:
    """Return the env to play in.

    If its agents are the members of groups, return those groups too.
    """
    is_qmix = policies is not None and policies.is_for_members
    if not (is_qmix or options.members):
        return env, {}
    if isinstance(env, UserEnvFactory) and env.groups:
        return env.with_members(), env.groups
    if is_qmix and not isinstance(env, UserEnvFactory):  # a built-in game
        return env, team_of(env)
    if options.members:
        raise UserError(
            f"{Flag('members', True)} needs an env from with_agent_groups, with no other wrapper "
            f"around it. {env.name} is not such an env, so drop {Flag('members', True)}."
        )
    return env, {}


def team_of(game: EnvFactory) -> Groups:
    """Return the single group of all agents, which is how QMIX plays a built-in game."""
    return {"group_1": game.open().agents}


def _stored_creator(env_config: Mapping[str, Any], name: str, modules: Sequence[ModuleType]) -> Any:
    stored = env_config.get("func_create")
    if not isinstance(stored, Pickled):
        return None  # params.json holds only the function's name.
    try:
        # Early versions wrapped it in tune.function.
        return rebuild(stored.fields.get("func", stored), modules)
    except UserError as error:
        if name in GAME_NAMES or name in gymnasium.registry:
            refuse_inexact(
                f"The run made its env with func_create, and {error} The usual {name!r} may be "
                "another env.",
                f"Pass {Flag('imports')} with the module that registers yours, or "
                f"{Flag('env', name)} if it is the usual one.",
            )
            return None
        message = f"The env {name!r} is not registered, and {error}"
        raise NotRegistered(message, "env", name) from error


def _creator(wanted: Any, name: str, modules: Sequence[ModuleType], has_run: bool) -> Any:
    if not name:
        reason = "The checkpoint comes with no params file" if has_run else "There is no checkpoint"
        raise NotRegistered(f"{reason} that names the env.", "env")
    if not isinstance(wanted, str):
        try:
            return rebuild(wanted, modules)
        except ForeignBytecode as error:
            raise UserError(f"{error} Or pass {Flag('env', 'module:factory')}.") from error
    return creator_named(name, import_path)


def _as_its_script_ran(folder: Path | None) -> AbstractContextManager[None]:
    """Run an env's code with imports such as `gym`, and in the folder that its script needed."""
    imports = OldImports(_NO_FILE, is_script=False)
    return _in_folder(folder, imports) if folder else imports


@contextmanager
def _in_folder(folder: Path, imports: OldImports) -> Iterator[None]:
    with imports, chdir(folder):
        yield

"""Load a run into a host, where RLlib's own sampler plays it."""

import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from visualizer.adapters.factory import EnvFactory, UserEnvFactory
from visualizer.errors import Flag, UserError
from visualizer.loading.run import LoadedRun
from visualizer.options.loading import LoadOptions
from visualizer.policies.source import ScriptedSource
from visualizer.policies.user_function import UserFunction
from visualizer.portable.globs import check_patterns
from visualizer.portable.inexact import refuse_inexact
from visualizer.rllib.checkpoints.facts import python_version
from visualizer.rllib.checkpoints.read import Checkpoint
from visualizer.rllib.checkpoints.unpickle import is_python
from visualizer.rllib.hosted.functions import HostedFunction
from visualizer.rllib.hosted.policies import HostedPolicies
from visualizer.rllib.hosted.process import HostProcess
from visualizer.rllib.policy_set import PolicySet
from visualizer.rllib.restore import load_policies
from visualizer.user_code.imports import UserCode

# A run shares its `UserCode` with its other checkpoints and its opponents, and so its host too.
_hosts: WeakKeyDictionary[UserCode, HostProcess] = WeakKeyDictionary()


def host_for(code: UserCode, options: LoadOptions) -> HostProcess:
    """Return the host of a run, with the interpreter of --python or else with our own."""
    if code not in _hosts:
        _hosts[code] = HostProcess(options.python, options.imports, options.import_args)
    return _hosts[code]


def load_hosted(
    checkpoint: Checkpoint,
    options: LoadOptions,
    code: UserCode,
    creator: Callable[..., Any] | None = None,
    env_name: str = "",
) -> LoadedRun:
    """Load a run with its own env. `creator` makes that env, if the host has our interpreter."""
    host = host_for(code, options)
    if options.python and (needed := python_version(checkpoint)):
        _refuse_other_python(options.python, host.python_version(), needed)
    policies = HostedPolicies(checkpoint, options, host, creator, code.modules)
    if options.env is False:
        return LoadedRun(options, policies, None, code=code)
    env = policies.env_factory(env_name, members=options.members)
    if options.members and not env.groups:
        raise UserError(
            f"{Flag('members', True)} needs an env from with_agent_groups, with no other wrapper "
            f"around it. {env.name} is not such an env, so drop {Flag('members', True)}."
        )
    check_patterns("policy_map", options.policy_map or (), env.open().agents)
    if env.shows_members:
        return LoadedRun(options, policies, env, policies.horizon, code, env.groups)
    return LoadedRun(options, policies, env, code=code)  # The run's own RLlib applies the horizon.


def _refuse_other_python(python: str, found: tuple[int, ...], needed: str) -> None:
    if found and not is_python(needed, found):
        ours = "{}.{}".format(*sys.version_info)
        refuse_inexact(
            f"{Flag('python', python)} is Python {found[0]}.{found[1]}, and the run holds code "
            f"that Python {needed.replace('this one', ours)} compiled.",
            "Give an interpreter of that version, with the run's Ray.",
        )


def load_foreign_guest(checkpoint: Checkpoint, options: LoadOptions, code: UserCode) -> PolicySet:
    """Load an opponent of a run that plays with --python.

    It plays in the same host if it is from that Ray. Otherwise our own loader is tried first.
    """
    host, here = (
        host_for(code, options),
        replace(options, python=None, imports=(), import_args=None),
    )
    if checkpoint.ray_version not in (None, host.ray_version):
        with suppress(UserError):
            return load_policies(checkpoint, here, ())
    try:
        return HostedPolicies(checkpoint, options, host)
    except UserError:
        with suppress(UserError):
            return load_policies(checkpoint, here, ())
        raise


def foreign_function(reference: object, code: UserCode | None) -> ScriptedSource | None:
    """Return a function as the interpreter of --python runs it, if there is one and it can."""
    host = _hosts.get(code) if code else None
    if host is None or host.has_our_interpreter or not isinstance(reference, str):
        return None
    return HostedFunction.in_host(host, reference) if UserFunction.is_named_by(reference) else None


def creator_for_rllib(env: EnvFactory) -> Callable[..., Any]:
    """Return the function with which a host makes an env, before RLlib's wrappers and callbacks."""
    if isinstance(env, UserEnvFactory):
        return env.creator
    return partial(_with_config, env.creator, dict(env.config))


def _with_config(creator: Callable[..., Any], config: dict[str, Any], _: Any) -> Any:
    return creator(config)

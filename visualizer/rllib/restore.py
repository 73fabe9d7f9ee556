"""Restore a checkpoint's policies, whichever API stack wrote it."""

from collections.abc import Sequence
from dataclasses import replace
from types import ModuleType
from typing import Any

from visualizer.options.loading import LoadOptions
from visualizer.portable.scripts.imports import registered
from visualizer.rllib.checkpoints.facts import custom_models, has_foreign_bytecode
from visualizer.rllib.checkpoints.read import Checkpoint
from visualizer.rllib.policy_set import PolicySet
from visualizer.user_code.registrations import needs_registration


def load_policies(
    checkpoint: Checkpoint, options: LoadOptions, modules: Sequence[ModuleType]
) -> PolicySet:
    """Restore a checkpoint's policies. Each API stack is imported only when it is needed."""
    options = with_own_rules(options, checkpoint)
    if checkpoint.is_new_stack:
        from visualizer.rllib.new_stack import NewStackPolicies

        policies: PolicySet = NewStackPolicies(checkpoint, options, modules)
    else:
        from visualizer.rllib.old_stack import OldStackPolicies

        policies = OldStackPolicies(checkpoint, options, modules)
    policies.unknown_keys.check(allowed=options.allow_unknown_settings)
    return policies


def with_own_rules(options: LoadOptions, checkpoint: Checkpoint) -> LoadOptions:
    """Return the options with only the --policy-map rules that name a checkpoint's policy."""
    rules = (options.policy_map or {}).items()
    own = {glob: name for glob, name in rules if name in checkpoint.policies}
    return replace(options, policy_map=own)


def may_restore(checkpoint: Checkpoint) -> bool:
    """Tell whether the installed RLlib is worth trying on a checkpoint."""
    is_whole = checkpoint.config and checkpoint.algorithm_class and checkpoint.root.is_dir()
    # RLlib would run the bytecode of another Python, and that can crash the interpreter.
    return bool(is_whole) and not (checkpoint.is_before(2, 40) or has_foreign_bytecode(checkpoint))


def registered_models(checkpoint: Checkpoint) -> dict[tuple[str, str], Any]:
    """Return the entries of Tune's registry that a checkpoint's custom models have here."""
    keys = [("rllib_model", name) for name in filter(needs_registration, custom_models(checkpoint))]
    return {key: model for key in keys if (model := registered(*key))}

"""Report every fault that keeps a run from playing in one error, with flags that may fix them."""

import sys
from collections.abc import Callable, Sequence
from importlib import metadata
from pathlib import Path
from types import ModuleType
from typing import TypeVar

from visualizer.core import AgentId
from visualizer.errors import DamagedFile, Flag, LoadError, NotRegistered, UserError, listed
from visualizer.loading.needs import mapping_of, scripts_near, shortest_path
from visualizer.loading.suggestions import (
    Need,
    policy_rules,
    public_env,
)
from visualizer.options.loading import LoadOptions
from visualizer.policies.mapping import PolicyMapping
from visualizer.portable.envs.making import file_name
from visualizer.portable.globs import check_patterns
from visualizer.portable.scripts.imports import registered, registrations_of
from visualizer.portable.scripts.source import reads_arguments
from visualizer.rllib.checkpoints.facts import custom_models, python_version
from visualizer.rllib.checkpoints.read import Checkpoint
from visualizer.user_code.registrations import BUILDERS, needs_registration

Value = TypeVar("Value")


class Diagnosis:
    """Collects the faults of one attempt to load a checkpoint.

    Attributes:
        faults: What went wrong so far.
    """

    def __init__(self, checkpoint: Checkpoint | None, options: LoadOptions) -> None:
        self.faults: list[UserError] = []
        self._checkpoint, self._options = checkpoint, options
        self._notes: list[str] = []
        self._flags: list[tuple[str, str]] = []
        self._mapping_faults: list[UserError] = []
        self._explained: set[Need] = set()

    def attempt(self, step: Callable[[], Value]) -> Value | None:
        """Return the result of `step`. If it raises a UserError, note that and return None."""
        try:
            return step()
        except UserError as error:
            self.faults.append(error)
            return None

    def check_mapping(self, mapping: PolicyMapping, agents: Sequence[AgentId] | None) -> None:
        """Note agents that have no policy. `agents` is None if the env could not be made."""
        if agents is not None:
            rules = list(self._options.policy_map or ())
            self.attempt(lambda: check_patterns("policy_map", rules, agents))
        before = len(self.faults)
        if agents is not None:
            episode = mapping.new_episode(0)
            self.attempt(lambda: [episode.policy_of(agent, agents) for agent in agents])
        elif len(mapping.policies) > 1 and not (mapping.function or mapping.rules):
            self.faults.append(
                UserError(
                    f"{mapping.why_no_function}. Unless each agent has the same id as its policy, "
                    f"add {Flag('policy_map', {'GLOB': 'POLICY'})}. Policies: "
                    f"{listed(mapping.policies)}."
                )
            )
        if len(self.faults) > before:
            self._mapping_faults = [] if mapping.function else self.faults[before:]
            likely = policy_rules(agents or (), mapping.policies).items()
            self._flags += [("--policy-map", f"{glob}={policy}") for glob, policy in likely]

    @property
    def missing(self) -> list[NotRegistered]:
        """The faults that a registration would mend."""
        return [fault for fault in self.faults if isinstance(fault, NotRegistered)]

    def conclude(self, modules: Sequence[ModuleType]) -> None:
        """Raise one error for all faults, if there are any. `modules` are the user's imports."""
        if not self.faults:
            return
        reported = {fault.name for fault in self.missing}
        for name in _unregistered_models(self._checkpoint) if self._checkpoint else ():
            if name not in reported:
                message = f"The custom model {name!r} is not registered."
                self.faults.append(NotRegistered(message, "model", name))

        if self.missing:
            self._notes += map(_what_it_registered, modules)
        unmet = self._suggest_scripts()
        for need in (each for each in unmet if not each.is_mapping):
            self._suggest_otherwise(need)
        mended = [
            *self.missing,
            *([] if any(each.is_mapping for each in unmet) else self._mapping_faults),
        ]
        is_ours = any(not (each in mended or isinstance(each, DamagedFile)) for each in self.faults)
        is_advised = any(str(Flag("python")) in str(each) for each in self.faults)
        if self._checkpoint and is_ours and not is_advised and _is_foreign(self._checkpoint):
            self._notes.append(advise_python())
        if len(self.faults) == 1 and not (self._notes or self._flags):
            raise self.faults[0]
        error = LoadError([*map(str, self.faults), *self._notes], list(dict.fromkeys(self._flags)))
        error.faults = self.faults
        error.lacks_only_scripts = not unmet and all(each in mended for each in self.faults)
        raise error from self.faults[0]

    def _suggest_scripts(self) -> list[Need]:
        """Advise the scripts that give what is missing. Return the needs that are left."""
        needs = list(dict.fromkeys(Need(each.kind, each.name) for each in self.missing))
        needs += [mapping_of(self._checkpoint)] if self._checkpoint and self._mapping_faults else []
        imported = {Path(each).resolve() for each in self._options.imports}
        for script in scripts_near([each for each in needs if each.name], self._checkpoint):
            name, gives = shortest_path(script.file), " and ".join(map(str, script.gives))
            if script.file.resolve() not in imported:
                others = [shortest_path(each) for each in script.alternatives]
                also = f" So may: {listed(others, 5)}." if others else ""
                self._notes.append(f"{name} seems to give {gives}.{also}")
                # The script knows better than our guesses do.
                if any(each.is_mapping for each in script.gives):
                    self._flags = [each for each in self._flags if each[0] != "--policy-map"]
                self._flags.append(("--import", name))
                needs = [each for each in needs if each not in script.gives]
            elif names := [repr(each.name) for each in script.gives if not each.is_mapping]:
                fix = "Mend what stopped it, or move the registration before the start of training."
                if reads_arguments(script.file):
                    fix = f"Pass the arguments that it was trained with in {Flag('import_args')}."
                self._notes.append(f"{name} did not come to register {listed(names)}. {fix}")
                self._explained.update(script.gives)
        return needs

    def _suggest_otherwise(self, need: Need) -> None:
        if need in self._explained:
            return
        if need.kind == "env" and (public := public_env(need.name)):
            self._notes.append(
                f"{public} may be the env. It would lack any wrappers that training added, and "
                "its rules may have changed since then."
            )
            self._flags.append(("--env", public))
            return
        ways = (
            []
            if self._options.imports
            else [f"{Flag('imports')} with the script that registers it"]
        )
        if need.kind == "env":
            ways += [f"{Flag('env', 'NAME')}", f"{Flag('env', 'module:factory')}"]
        other = f"Import the file that registers {need.name!r} too."
        self._notes.append(f"Pass {' or '.join(ways)}." if ways else other)


def _what_it_registered(module: ModuleType) -> str:
    kinds = {"env_creator": "env", "gymnasium": "env", "rllib_model": "model"}
    made = [each for each in registrations_of(module) if each.kind in kinds]
    names = list(dict.fromkeys(f"the {kinds[each.kind]} {each.name!r}" for each in made))
    return f"{file_name(module)} registered {listed(names, 10) or 'nothing'}."


def _is_foreign(checkpoint: Checkpoint) -> bool:
    """Tell whether the run's own Ray and Python may be able to play what we cannot."""
    ours = f"{sys.version_info.major}.{sys.version_info.minor}"
    is_other_ray = checkpoint.ray_version != metadata.version("ray")
    return (
        is_other_ray
        or not checkpoint.is_new_stack
        or python_version(checkpoint) not in (None, ours)
    )


def _unregistered_models(checkpoint: Checkpoint) -> list[str]:
    try:
        names = list(filter(needs_registration, custom_models(checkpoint)))
    except UserError:  # The damaged file has been reported as a fault already.
        return []
    return [name for name in names if not (name in BUILDERS or registered("rllib_model", name))]


def advise_python() -> str:
    """Return the advice for a run that only its own Ray and Python may be able to play."""
    return f"Or pass {Flag('python')} with the interpreter that trained the run, to play it there."

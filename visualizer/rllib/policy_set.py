"""The trained policies of one checkpoint. They need no env."""

import copy
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from types import ModuleType
from typing import Any, Self

from visualizer.core import AgentId, BatchEnv, EnvSpec, Policy, Space
from visualizer.errors import Flag, NotExportable, UserError, listed
from visualizer.options.loading import LoadOptions
from visualizer.options.playing import ModeOptions, PlayOptions
from visualizer.policies.mapping import PolicyMapping
from visualizer.policies.model import PolicyModel
from visualizer.portable.envs.making import file_name
from visualizer.portable.inexact import refuse_inexact
from visualizer.portable.scripts.run import RUNS
from visualizer.portable.state.fresh import remember
from visualizer.rllib.algorithms import resolve_algorithm
from visualizer.rllib.checkpoints.facts import constants_of
from visualizer.rllib.checkpoints.read import Checkpoint
from visualizer.rllib.checkpoints.unpickle import Pickled
from visualizer.rllib.config import config_for_play
from visualizer.rllib.config.keys import UnknownKeys
from visualizer.rllib.rebuild import rebuild
from visualizer.rllib.uncalled import Unsaved, unsaved_changes


class PolicySet(ABC):
    """A `PolicySource` made from a checkpoint. Each API stack has its own subclass.

    Attributes:
        checkpoint: What the files say.
        options: What the user asked to load.
        modules: The user's imported modules.
        config: The run's config, with the user's changes on top.
        algorithm: The algorithm's name, where it is known.
        mapping: Which policy plays which agent.
        unknown_keys: The settings in use that config/keys.toml lacks.
        allows_batches: False if the user's connectors or models were found to mix episodes up.
        moved_by: The rules that `moved` was given, if this object came from it.
        self_check: The outcome of the comparison with RLlib's own sampler, or why there was none.
    """

    moved_by: Mapping[str, str] = {}
    self_check = "not needed"
    travels_as_files = True  # whether a worker rebuilds it from the checkpoint's files

    def __init__(
        self, checkpoint: Checkpoint, options: LoadOptions, modules: Sequence[ModuleType]
    ) -> None:
        self.checkpoint, self.options, self.modules = checkpoint, options, modules
        self.config: Mapping[str, Any] = config_for_play(checkpoint.config, options)
        self.algorithm = resolve_algorithm(checkpoint, options.run)
        self.mapping, self.allows_batches = self._restore_mapping(), True
        remember(self.mapping.function)
        self.unknown_keys = UnknownKeys(checkpoint)
        self.unknown_keys.add("config", checkpoint.config)

    @property
    @abstractmethod
    def is_thread_safe(self) -> bool:
        """Whether inference runs none of the user's code, so that threads may share it."""

    @abstractmethod
    def trained_env(self) -> EnvSpec:
        """Return what the checkpoint itself says about the env, for play without an env."""

    @abstractmethod
    def policy(self, env: EnvSpec, options: PlayOptions) -> Policy:
        """Return the policy that plays every agent of `env`."""

    @abstractmethod
    def check_agent(self, env: EnvSpec, agent: AgentId, name: str) -> None:
        """Refuse an agent that the policy called `name` cannot play."""

    @abstractmethod
    def trained_action_space(self, name: str) -> Space | None:
        """Return the action space of the policy called `name`, where the files give it."""

    @abstractmethod
    def can_sample(self, name: str) -> bool:
        """Tell whether the policy called `name` has a way to sample. A Q network has none."""

    def trained_observation_space(self, name: str) -> Space | None:
        """Return the observation space of the policy called `name`, where the files give it."""
        return None

    @abstractmethod
    def whole_model(self, env: EnvSpec, agent: AgentId, name: str) -> PolicyModel:
        """Return the model that, with its encoder, does all that a policy does for `agent`.

        If other Python code has a part in its decisions, raise `NotExportable`.
        """

    @property
    def is_for_members(self) -> bool:
        """Whether its policies decide for each member of a group in turn, as QMIX's do."""
        return False

    @property
    def users_parts(self) -> Sequence[object]:
        """The mapping function, and whichever models and connectors may be the user's."""
        return [self.mapping.function]

    @property
    def description(self) -> dict[str, Any]:
        """What run.json says of the checkpoint."""
        checkpoint = self.checkpoint
        return {
            "path": checkpoint.location.address,
            "number": checkpoint.location.number,
            "iteration": checkpoint.iteration,
            "sha256": checkpoint.digest,
            "ray_version": checkpoint.ray_version,
            "algorithm": self.algorithm,
            "played_by": self.played_by,
            "self_check": self.self_check,
        }

    @property
    def played_by(self) -> str:
        """Whose code turns observations into actions."""
        return "visualize-rllib"

    @property
    def settings(self) -> dict[str, Any]:
        """What `--resume` compares of how it plays, besides the checkpoint and the options."""
        return {}

    def unsaved(self, env_parts: Sequence[object]) -> Unsaved:
        """Return the curriculum or league of its training, if the checkpoint has lost one."""
        modules = None if self.options.python else self.modules
        return unsaved_changes(self.checkpoint, self.config, modules, env_parts)

    def refuse_lost_seats(self) -> None:
        """Refuse to go by the mapping that training began with, if a league has replaced that."""
        if not self.mapping.rules and (label := self.unsaved(()).seats):
            refuse_inexact(
                f"The run's {label} changed the policy mapping during training, as a league does, "
                "and the checkpoint does not keep that.",
                f"Say which policy plays whom with {Flag('policy_map', {'GLOB': 'POLICY'})}. "
                f"Policies: {listed(self.mapping.policies)}.",
            )

    def as_guest(self) -> Self:
        """Return the same policies, for other observations than those of the run's own env."""
        return self

    def for_actor(self, env: EnvSpec, agent: AgentId, seed: int) -> Self:
        """Return the policies as they play one agent in the user's own loop, or refuse that."""
        # Each actor maps the whole team, so that those of one seed agree on a random mapping.
        policies = self.with_mapping(first_agents=env.agents)
        policies.check_agent(env, agent, policies.mapping.choose(agent, seed, env.agents))
        return policies

    def explores(self, name: str) -> bool:
        """Tell whether the config has the policy called `name` sample its actions."""
        return self.config.get("explore") is not False

    def check_env(self, env: EnvSpec) -> None:
        """Refuse an env with a declared agent that its policy cannot play."""
        for agent, name in zip(env.agents, self.policy_names(env.agents, 0), strict=True):
            self.check_agent(env, agent, name)

    def probe_connectors(self, env: BatchEnv) -> None:  # noqa: B027
        """Find out whether connectors or modules of the user's rule out `allows_batches`."""

    def runs_connectors(self, env: EnvSpec) -> bool:
        """Tell whether RLlib's own connectors run on every agent that the policy is shown."""
        return False

    def may_join_agents(self, env: EnvSpec) -> bool:
        """Tell whether the user's code could make one agent's action from others' observations."""
        return False

    def greedy_policies(self, options: ModeOptions) -> set[str]:
        """Return the ids of the policies that take their best action."""
        return {
            name
            for name in self.mapping.policies
            if options.deterministic
            or not self.can_sample(name)
            or not (options.sample or self.explores(name))
        }

    def mode(self, options: PlayOptions) -> str:
        """Return "deterministic", "sampled", or "mixed" if the policies differ."""
        greedy = self.greedy_policies(options)
        if greedy and options.sample:
            warnings.warn(
                f"{Flag('sample', True)} has no effect on {listed(sorted(greedy))}, because a "
                "replay always takes the best action of an epsilon-greedy policy.",
                stacklevel=2,
            )
        if len(greedy) == len(self.mapping.policies):
            return "deterministic"
        return "mixed" if greedy else "sampled"

    def policy_names(self, agents: Sequence[AgentId], seed: int) -> list[str]:
        """Return the policy of each agent in the episode with this seed."""
        episode = self.mapping.new_episode(seed)
        return [episode.policy_of(agent, agents) for agent in agents]

    def with_mapping(self, **changes: Any) -> Self:
        """Return the same policies, with these fields of their mapping changed."""
        changed = copy.copy(self)
        changed.mapping = replace(self.mapping, **changes)
        return changed

    def moved(self, rules: Mapping[str, str]) -> Self:
        """Return the same policies, with `rules` saying by glob which agents each of them plays."""
        own = {glob: name for glob, name in self.mapping.rules.items() if glob not in rules}
        moved = self.with_mapping(rules={**rules, **own}, as_trained=self.mapping)
        moved.moved_by = rules
        return moved

    def action_space(self, agent: AgentId, agents: Sequence[AgentId]) -> Space | None:
        """Return the action space that the policy of `agent` was trained on."""
        return self.trained_action_space(self.mapping.choose(agent, 0, agents))

    def _refuse_mixing(self) -> None:
        if not self.allows_batches:
            raise NotExportable(
                "the run's own code lets the rows of a batch affect each other, so that it "
                "cannot decide for one agent alone"
            )

    def _restore_mapping(self) -> PolicyMapping:
        names, missing = list(self.checkpoint.policies), self.checkpoint.missing_policies()
        build = partial(PolicyMapping, names, self.options.policy_map or {}, missing=missing)
        stored = self.config.get("policy_mapping_fn")
        if len(names) == 1 and not missing:
            return build()
        reason = PolicyMapping.why_no_function
        try:
            if isinstance(stored, Pickled):
                return build(rebuild(stored.fields.get("func", stored), self.modules))
        except UserError as error:
            reason = f"The run's mapping function cannot be used: {str(error).rstrip('.')}"
        for script in (each for each in reversed(self.modules) if each in RUNS):
            if function := RUNS[script].handed.mapping:
                if _is_same_mapping(stored, function, [*names, *missing]):
                    return build(function)
                reason += f". The one in {file_name(script)} differs from it"
        return build(None, reason)


def _is_same_mapping(stored: Any, function: Any, policies: Sequence[str]) -> bool:
    """Tell whether a script's function names the same policies as the stored one, in order."""

    def named(constants: Iterable[Any]) -> list[str]:
        parts = (each if isinstance(each, tuple) else (each,) for each in constants)
        return list(dict.fromkeys(name for each in parts for name in each if name in policies))

    code, known = getattr(function, "__code__", None), constants_of(stored)
    return code is None or known is None or named(known) == named(code.co_consts)

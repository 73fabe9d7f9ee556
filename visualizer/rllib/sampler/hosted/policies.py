"""A checkpoint's policies, as the Ray that trained them plays them."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from typing_extensions import override

from visualizer.core import AgentDecision, AgentId, Decisions, EnvSpec, Mask, Policy, Space, Step
from visualizer.errors import Flag, UserError
from visualizer.options.declaration import as_json
from visualizer.options.loading import LoadOptions
from visualizer.options.playing import PlayOptions
from visualizer.policies.mapping import PolicyMapping
from visualizer.rllib.algorithms import stored_algorithm_name
from visualizer.rllib.checkpoints.read import Checkpoint
from visualizer.rllib.checkpoints.run_config import env_name
from visualizer.rllib.checkpoints.unpickle import as_dict
from visualizer.rllib.config.for_play import config_for_play
from visualizer.rllib.config.keys import UnknownKeys
from visualizer.rllib.policy_set import PolicySet
from visualizer.rllib.sampler.hosted.env import HostedEnv, HostedEnvFactory, with_spaces
from visualizer.rllib.sampler.hosted.process import HostProcess
from visualizer.spaces.batches import objects
from visualizer.user_code.imports import imported_file


class HostedPolicies(PolicySet):
    """Starts the host.

    Nothing is rebuilt or refused here, since the run's own Ray does the playing.

    Attributes:
        env: The hosted env, which also brings the policies' actions.
        ray_version: The Ray of the host.
    """

    def __init__(self, checkpoint: Checkpoint, options: LoadOptions) -> None:
        self.checkpoint, self.options, self.modules = checkpoint, options, ()
        self.config, self.allows_batches = config_for_play(checkpoint.config, options), False
        self.algorithm = options.run or stored_algorithm_name(checkpoint)
        self.mapping = PolicyMapping(list(checkpoint.policies), options.policy_map or {})
        self.unknown_keys = UnknownKeys(checkpoint)
        host = HostProcess(str(options.python))
        self._described = host.ask("load", **self._run())
        for note in self._described["notes"]:
            warnings.warn(note, stacklevel=2)
        self.env, self.ray_version = HostedEnv(host, self._described), self._described["ray"]

    def _run(self) -> dict[str, Any]:
        options, trial = self.options, self.checkpoint.location.trial
        if not isinstance(options.env, str | None):
            raise UserError(
                "With python=, env must be a name or 'module:factory', since a class cannot be "
                "sent to the other interpreter."
            )
        params = trial / "params.pkl" if trial else None
        return {
            "path": str(self.checkpoint.root),
            "params": str(params) if params and params.is_file() else None,
            "config": _as_rllib_takes_it(self.checkpoint.config),
            "algorithm": self.algorithm,
            "changes": options.config,
            "env_config": options.env_config,
            "env": options.env,
            "policy_map": dict(options.policy_map or {}),
            "imports": [str(imported_file(n)) if n.endswith(".py") else n for n in options.imports],
            "import_args": options.import_args or "",
            "for_command_line": Flag.for_command_line,
        }

    def env_factory(self) -> HostedEnvFactory:
        """Return the factory of the hosted env."""
        name = env_name(self.options.env or self.config.get("env"))
        config = as_json(as_dict(self.config.get("env_config")))
        return HostedEnvFactory(name, config, self.env, self.checkpoint.is_new_stack)

    @property
    @override
    def is_thread_safe(self) -> bool:
        return False

    @override
    def trained_env(self) -> EnvSpec:
        return self.env_factory().open()

    @override
    def policy(self, env: EnvSpec, options: PlayOptions) -> Policy:
        greedy = sorted(self.greedy_policies(options))
        self.env.episode = {"horizon": options.horizon, "greedy": greedy}
        return _Proposals(self.env, self.mapping.policies[0])

    @override
    def check_agent(self, env: EnvSpec, agent: AgentId, name: str) -> None:
        """Accept every agent: the host's RLlib checks the spaces as it plays."""

    @override
    def trained_action_space(self, name: str) -> Space | None:
        space: Space | None = with_spaces(self._described["action_spaces"].get(name))
        return space

    @override
    def can_sample(self, name: str) -> bool:
        return bool(self._described["can_sample"].get(name, True))

    @override
    def policy_names(self, agents: Sequence[AgentId], seed: int) -> list[str]:
        if len(self.mapping.policies) == 1:
            return list(self.mapping.policies) * len(agents)
        known = {**self._described["mapping"], **self.env.policies}
        return [known.get(agent, "unknown") for agent in agents]

    @override
    def action_space(self, agent: AgentId, agents: Sequence[AgentId]) -> Space | None:
        return self.trained_action_space(self.policy_names([agent], 0)[0])


def _as_rllib_takes_it(config: Mapping[str, Any]) -> Any:
    """Return the config for a run that has only params.json.

    It leaves out the objects that JSON cannot hold.
    """
    return as_json({k: v for k, v in config.items() if not k.startswith(("polic", "callbacks"))})


@dataclass(frozen=True)
class _Proposals:
    """The `Policy` that takes what the host's RLlib chose."""

    env: HostedEnv
    only_policy: str

    def initial_state(self, seeds: Sequence[int], explain: Mask | None = None) -> None:
        pass

    def act(self, step: Step, state: None) -> Decisions:
        proposed, decisions = self.env.proposed_by_agent(), {}
        for agent in (agent for agent, each in step.agents.items() if each.acts.any()):
            if agent not in proposed:
                raise UserError(f"The run's own RLlib gave agent {agent!r} no action.")
            name = self.env.policies.get(agent, self.only_policy)
            action = proposed[agent]
            is_plain = isinstance(action, np.ndarray | np.generic | int | float)
            column = np.asarray(action)[None] if is_plain else objects([action])
            decisions[agent] = AgentDecision(column, objects([name]))
        return decisions

"""A checkpoint's policies, as RLlib's own sampler plays them."""

import copy
import warnings
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Any, Self

import numpy as np
from typing_extensions import override

from visualizer.core import AgentId, EnvSpec, Policy, Space
from visualizer.errors import Flag, NotExportable, UserError
from visualizer.options.declaration import as_json
from visualizer.options.loading import LoadOptions
from visualizer.options.playing import PlayOptions
from visualizer.policies.mapping import PolicyMapping
from visualizer.policies.model import PolicyModel
from visualizer.portable.globs import first_match
from visualizer.portable.merging import merged
from visualizer.portable.project_files import moved_paths
from visualizer.rllib.algorithms import stored_algorithm_name
from visualizer.rllib.checkpoints.facts import named_modules
from visualizer.rllib.checkpoints.read import Checkpoint
from visualizer.rllib.checkpoints.run_config import env_name
from visualizer.rllib.checkpoints.unpickle import as_dict
from visualizer.rllib.config import changed_env_keys, config_for_play
from visualizer.rllib.config.keys import UnknownKeys
from visualizer.rllib.hosted.connection import Connection, Served, pickled
from visualizer.rllib.hosted.env import HostedEnvFactory, with_spaces
from visualizer.rllib.hosted.proposals import DetachedSamplerPolicy, SamplerPolicy
from visualizer.rllib.policy_set import PolicySet
from visualizer.rllib.restore import registered_models, with_own_rules

ENV_NAME = "visualize-rllib"


class HostedPolicies(PolicySet):
    """Has a host restore the checkpoint.

    Nothing is rebuilt or refused here, since RLlib does the playing.

    Attributes:
        served: The run in the host.
        ray_version: The Ray of the host.
    """

    travels_as_files = False

    def __init__(
        self,
        checkpoint: Checkpoint,
        options: LoadOptions,
        host: Connection,
        creator: Callable[..., Any] | None = None,
        modules: Sequence[ModuleType] = (),
    ) -> None:
        """Load the run.

        A host that has our own interpreter is given the env's `creator`, and with it the models
        that are registered here, and the paths that the user's `modules` give.
        """
        self.checkpoint, self.options = checkpoint, with_own_rules(options, checkpoint)
        self.config, self.allows_batches = config_for_play(checkpoint.config, options), False
        self.algorithm, self.modules = options.run or stored_algorithm_name(checkpoint), modules
        self.mapping = PolicyMapping(list(checkpoint.policies), self.options.policy_map or {})
        self.unknown_keys = UnknownKeys(checkpoint)
        self.served = Served(host, "run", self._run(creator))
        self._described, self._idle = self.served.description, [self.served]
        self.ray_version: str = self._described["ray"]
        self._own_env: HostedEnvFactory | None = None

    def _run(self, creator: Callable[..., Any] | None) -> dict[str, Any]:
        if not (creator or isinstance(self.options.env, str | bool | None)):
            raise UserError(
                "With python=, env must be a name or 'module:factory', since a class cannot be "
                "sent to the other interpreter."
            )
        entries = {**registered_models(self.checkpoint), ("env_creator", ENV_NAME): creator}
        run, env_config = for_rllib(self), as_dict(self.config.get("env_config"))
        if creator:
            with warnings.catch_warnings(action="ignore"):  # Our own loader has told of these.
                moved = moved_paths(env_config, self.modules, run["asked"])
            run["env_config"] = merged(moved, self.options.env_config or {})
        return run | {
            "env": ENV_NAME if creator else self.options.env or None,
            "registered": [(*key, pickled(each)) for key, each in entries.items() if creator],
        }

    def env_factory(self, name: str = "", *, members: bool = False) -> HostedEnvFactory:
        """Return the run's own env, in which RLlib's callbacks and horizon apply."""
        if self._own_env is None:
            name = name or env_name(self.options.env or self.config.get("env"))
            config = as_json(as_dict(self.config.get("env_config")))
            is_new_stack = self.checkpoint.is_new_stack
            self._own_env = HostedEnvFactory(name, config, self.served, is_new_stack, members)
            self._idle.clear()  # The first sampler belongs to this env from now on.
            if self._own_env.env.play:
                self._own_env.env.play = self.how_to_play(PlayOptions())
        return self._own_env

    @override
    def as_guest(self) -> Self:
        guest = copy.copy(self)
        guest._own_env = None  # noqa: SLF001
        return guest

    def as_judge(self) -> Self:
        """Return the same policies in an env that shows its groups, as RLlib sees it."""
        if not (self._own_env and self._own_env.shows_members):
            return self
        judge = self.as_guest()
        judge.served, judge._idle = self.served.another(), []  # noqa: SLF001
        return judge

    @property
    def horizon(self) -> int | None:
        """The number of steps after which the run's RLlib ends an episode, or None."""
        horizon = self._described["horizon"]
        return int(horizon) if horizon and np.isfinite(horizon) else None

    @property
    @override
    def is_thread_safe(self) -> bool:
        return False

    @property
    @override
    def played_by(self) -> str:
        return f"RLlib {self.ray_version}"

    @property
    @override
    def settings(self) -> dict[str, Any]:
        # RLlib draws other random numbers, so a run must not be resumed on the other path.
        return {} if self.options.python else {"played_by": "RLlib"}

    @override
    def whole_model(self, env: EnvSpec, agent: AgentId, name: str) -> PolicyModel:
        if self.options.python:
            raise NotExportable(f"another interpreter plays it. Try without {Flag('python')}")
        raise NotExportable(f"only RLlib's own sampler plays it rightly ({self.self_check})")

    @override
    def for_actor(self, env: EnvSpec, agent: AgentId, seed: int) -> Self:
        return self.as_guest()

    @override
    def trained_env(self) -> EnvSpec:
        return self.env_factory().open()

    @override
    def policy(self, env: EnvSpec, options: PlayOptions) -> Policy:
        play, first = self.how_to_play(options), self.mapping.policies[0]
        own = self._own_env
        # The sampler of the run's own env sees that env's observations, and never our noise.
        is_plain = own and not own.shows_members and not any(options.observation_noise)
        if own and is_plain and env.example is own.env:
            own.env.play = play
            return SamplerPolicy(own.env, env, first)
        # A guest must not end its episode before the env does.
        return DetachedSamplerPolicy(self.served, self._idle, play | {"horizon": 2**31}, env, first)

    def how_to_play(self, options: PlayOptions) -> dict[str, Any]:
        """Return what the host must know of the options of play."""
        greedy = sorted(self.greedy_policies(options))
        return {"greedy": greedy, "rules": dict(self.mapping.rules)}

    @override
    def check_env(self, env: EnvSpec) -> None:
        """Have the host load the run now, if this is a worker that has not done so."""
        _ = self.served.description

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
        latest = self._own_env.env.answer["policies"] if self._own_env else {}
        known, rules = self._described["mapping"] | latest, self.mapping.rules.items()
        return [first_match(agent, rules) or known.get(agent, "unknown") for agent in agents]

    @override
    def action_space(self, agent: AgentId, agents: Sequence[AgentId]) -> Space | None:
        return self.trained_action_space(self.policy_names([agent], 0)[0])


def for_rllib(policies: PolicySet) -> dict[str, Any]:
    """Return what RLlib needs to restore a run with the user's changes, as plain data."""
    checkpoint, trial = policies.checkpoint, policies.checkpoint.location.trial
    params = trial.absolute() / "params.pkl" if trial else None
    return {
        "path": str(checkpoint.root.absolute()),
        "is_new_stack": checkpoint.is_new_stack,
        "params": str(params) if params and params.is_file() else None,
        "config": _as_rllib_takes_it(checkpoint.config),
        "algorithm": policies.algorithm,
        "changes": policies.options.config,
        "env_config": policies.options.env_config,
        "asked": changed_env_keys(checkpoint.config, policies.options),
        "policy_map": dict(policies.mapping.rules),
        "modules": named_modules(checkpoint),
    }


def _as_rllib_takes_it(config: Mapping[str, Any]) -> Any:
    """Return the config for a run that has only params.json.

    It leaves out the objects that JSON cannot hold.
    """
    return as_json({k: v for k, v in config.items() if not k.startswith(("polic", "callbacks"))})

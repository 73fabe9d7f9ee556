"""RLlib's old API stack, Ray 0.6 to 2.61, played without TensorFlow or the Ray that wrote it."""

from collections.abc import Sequence
from dataclasses import replace
from types import ModuleType

from typing_extensions import override

from visualizer.core import AgentId, AgentSpec, DeclaredEnv, EnvSpec, Policy, Space
from visualizer.errors import Flag, NotExportable, UserError
from visualizer.options.loading import LoadOptions
from visualizer.options.playing import PlayOptions
from visualizer.policies.batched import BatchedPolicy, SoftHorizon
from visualizer.policies.model import PolicyModel
from visualizer.portable.inexact import refuse_inexact
from visualizer.portable.state.fresh import remember
from visualizer.rllib.checkpoints.read import Checkpoint
from visualizer.rllib.config import soft_horizon_of
from visualizer.rllib.envs.hooks import has_horizons
from visualizer.rllib.filters import check_counted
from visualizer.rllib.old_stack.build import ModelBuilder
from visualizer.rllib.old_stack.models import OldStackModel
from visualizer.rllib.old_stack.policy_state import read_policy
from visualizer.rllib.policy_set import PolicySet


class OldStackPolicies(PolicySet):
    """The policies of a checkpoint of the old API stack.

    Attributes:
        states: What the files hold of each policy.
    """

    def __init__(
        self, checkpoint: Checkpoint, options: LoadOptions, modules: Sequence[ModuleType]
    ) -> None:
        super().__init__(checkpoint, options, modules)
        given = options.config or {}
        overrides = {**(given.get("evaluation_config") or {}), **given}
        if not checkpoint.config and "model" not in overrides:
            refuse_inexact(
                "The checkpoint comes with no params file, which alone has the network's "
                "activations and strides.",
                "Give the whole trial folder, or name them as in "
                f"{Flag('config', {'model': {'fcnet_activation': 'tanh'}})}.",
            )
        self.states = {
            name: read_policy(checkpoint, name, self.config, overrides, self.algorithm)
            for name in checkpoint.policies
        }
        filters = [state.filter for state in self.states.values() if state.filter]
        check_counted([each.count for each in filters], checkpoint.iteration)
        for state in self.states.values():
            self.unknown_keys.add(
                "config", {k: v for k, v in state.config.items() if k not in given}
            )
            if state.arrays and not state.model.get("custom_model"):
                self.unknown_keys.add("model", state.model, rllib_only=state.preprocesses)
        if any(state.connectors for state in self.states.values()):
            # The sampler that uses connectors counts a step only after it has mapped the agents.
            self.mapping = replace(self.mapping, length_lag=1)
        self._builders = {name: ModelBuilder(state, modules) for name, state in self.states.items()}
        self._models: dict[str, PolicyModel] = {}

    @property
    @override
    def is_thread_safe(self) -> bool:
        return not any(builder.runs_user_code for builder in self._builders.values())

    @property
    @override
    def is_for_members(self) -> bool:
        return any(state.head == "qmix" for state in self.states.values())

    @property
    @override
    def users_parts(self) -> Sequence[object]:
        own = (each for name, each in self._models.items() if self._builders[name].runs_user_code)
        parts = (part for each in own for part in vars(each).values())
        return [*super().users_parts, *(e for e in parts if hasattr(e, "get_initial_state"))]

    @override
    def trained_env(self) -> EnvSpec:
        return DeclaredEnv()  # This stack stores spaces by policy, and no agent ids.

    @override
    def policy(self, env: EnvSpec, options: PlayOptions) -> Policy:
        steps = self._soft_horizon
        soft = SoftHorizon(steps, self.checkpoint.is_before(1, 1)) if steps else None
        return BatchedPolicy(self._model, self.mapping, env, self.greedy_policies(options), soft)

    @override
    def check_agent(self, env: EnvSpec, agent: AgentId, name: str) -> None:
        spec = env.agent_spec(agent)
        self._model(name, agent, spec).encoder(agent, spec)

    @override
    def trained_action_space(self, name: str) -> Space | None:
        return self.states[name].action_space

    @override
    def trained_observation_space(self, name: str) -> Space | None:
        return self.states[name].observation_space

    @override
    def whole_model(self, env: EnvSpec, agent: AgentId, name: str) -> PolicyModel:
        model = self._model(name, agent, env.agent_spec(agent))
        assert isinstance(model, OldStackModel)
        model.refuse_python_parts()
        if self._builders[name].runs_user_code:
            self._refuse_mixing()
        if self._soft_horizon and model.initial_state():
            raise NotExportable("its soft_horizon makes it forget in the middle of an episode")
        return model.for_export()

    @override
    def can_sample(self, name: str) -> bool:
        return self.states[name].exploration.kind != "greedy"

    @override
    def explores(self, name: str) -> bool:
        return self.states[name].config.get("explore") is not False

    @property
    def _soft_horizon(self) -> int | None:
        return soft_horizon_of(self.config) if has_horizons(self.checkpoint) else None

    def _model(self, name: str, agent: AgentId, spec: AgentSpec) -> PolicyModel:
        # Models are built on first use, since in the oldest runs only the env gives the spaces.
        if name not in self._models:
            state = self.states[name]
            self._models[name] = self._builders[name].build(
                _either(state.observation_space, spec.observation_space, "observation", agent),
                _either(state.action_space, spec.action_space, "action", agent),
            )
            remember(*self.users_parts)
        return self._models[name]


def _either(stored: Space | None, declared: Space | None, what: str, agent: AgentId) -> Space:
    space = declared if stored is None else stored
    if space is None:
        raise UserError(
            f"Neither the run nor the env gives a supported {what} space for agent {agent!r}. "
            f"Give the env an `{what}_space` of Box, Discrete, MultiDiscrete, Tuple or Dict. "
            f"Without an env, pass {what}_space to actor()."
        )
    return space

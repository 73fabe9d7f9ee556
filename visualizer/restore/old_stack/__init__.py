"""RLlib's old API stack, Ray 0.6 to 2.61, played without TensorFlow or the Ray that wrote it."""

import warnings
from collections.abc import Sequence
from types import ModuleType

from torch import nn
from typing_extensions import override

from visualizer.checkpoints.read import Checkpoint
from visualizer.checkpoints.unpickle import Pickled
from visualizer.config import LoadOptions, PlayOptions
from visualizer.core import AgentId, AgentSpec, DeclaredEnv, EnvSpec, Policy, Space
from visualizer.errors import UserError
from visualizer.policies.batched import BatchedPolicy
from visualizer.policies.model import PolicyModel
from visualizer.restore.model_registry import BUILDERS, Builder
from visualizer.restore.old_stack.default_models import build_default_model
from visualizer.restore.old_stack.models import TorchNetworkModel
from visualizer.restore.old_stack.policy_state import PolicyState, read_policy
from visualizer.restore.old_stack.weights import Weights
from visualizer.restore.policy_set import PolicySet


def _conv_to_fc_net(weights: Weights) -> nn.Module:
    from visualizer.restore.old_stack.conv_to_fc import build_conv_to_fc  # imports numba

    return build_conv_to_fc(weights)


_BUILT_IN_BUILDERS: dict[str, Builder] = {"conv_to_fc_net": _conv_to_fc_net}


class OldStackPolicies(PolicySet):
    """The policies of a checkpoint of the old API stack."""

    def __init__(
        self, checkpoint: Checkpoint, options: LoadOptions, modules: Sequence[ModuleType]
    ) -> None:
        super().__init__(checkpoint, options, modules)
        overrides = options.config or {}
        if not checkpoint.config and "model" not in overrides:
            warnings.warn(
                f"{checkpoint.root} comes with no params file, so RLlib's default activations and "
                "strides are assumed. If training changed them, the agents will play worse than "
                'they did: name them with --config, as in {"model": {"fcnet_activation": "relu"}}.',
                stacklevel=2,
            )
        self._states = {
            name: read_policy(checkpoint, name, self.config, overrides, self.algorithm)
            for name in checkpoint.policies
        }
        self._models: dict[str, PolicyModel] = {}

    @property
    @override
    def is_thread_safe(self) -> bool:
        return all(
            state.arrays and _model_name(state) in (None, *_BUILT_IN_BUILDERS)
            for state in self._states.values()
        )

    @override
    def trained_env(self) -> EnvSpec:
        return DeclaredEnv()  # This stack stores spaces by policy, and no agent ids.

    @override
    def policy(self, env: EnvSpec, options: PlayOptions) -> Policy:
        return BatchedPolicy(self._model, self.mapping, env, self.mode(options) == "deterministic")

    @override
    def check_agent(self, env: EnvSpec, agent: AgentId, name: str) -> None:
        spec = env.agent_spec(agent)
        self._model(name, agent, spec).encoder(agent, spec)

    @override
    def trained_action_space(self, name: str) -> Space | None:
        return self._states[name].action_space

    def _model(self, name: str, agent: AgentId, spec: AgentSpec) -> PolicyModel:
        # Built on first use, since the oldest files leave the spaces to the env.
        if name not in self._models:
            self._models[name] = _build_model(self._states[name], agent, spec, self.modules)
        return self._models[name]


def _model_name(policy: PolicyState) -> str | None:
    model = policy.model.get("custom_model")
    return model.kind if isinstance(model, Pickled) else model


def _build_model(
    policy: PolicyState, agent: AgentId, agent_spec: AgentSpec, modules: Sequence[ModuleType]
) -> PolicyModel:
    spaces = (
        _either(policy.observation_space, agent_spec.observation_space, "observation", agent),
        _either(policy.action_space, agent_spec.action_space, "action", agent),
    )
    name, inputs = _model_name(policy), policy.input_space(spaces[0])
    weights = Weights(policy.arrays, policy.name, policy.model, inputs, spaces[1])
    if builder := (_BUILT_IN_BUILDERS | BUILDERS).get(str(name)):
        network = builder(weights)
        if not isinstance(network, nn.Module):
            raise UserError(
                f"The builder of model {name!r} returned {network!r}. Return a torch.nn.Module."
            )
        return TorchNetworkModel(policy, *spaces, network)
    if name or not policy.arrays:
        from visualizer.restore.old_stack.user_classes import (  # imports RLlib
            CustomModelV2,
            RuleBasedPolicy,
        )

        return (CustomModelV2 if policy.arrays else RuleBasedPolicy)(policy, *spaces, modules)
    if "flat" in policy.arrays:
        raise UserError(
            f"Policy {policy.name!r} is one unnamed vector of weights, as Ray 0.6 and 0.7 save it. "
            "Of these only conv_to_fc_net is supported. Rebuild the network with "
            'visualizer.register_model, and pass --config \'{"model": {"custom_model": NAME}}\'.'
        )
    return TorchNetworkModel(
        policy, *spaces, build_default_model(weights, policy.head, policy.config)
    )


def _either(stored: Space | None, declared: Space | None, what: str, agent: AgentId) -> Space:
    space = declared if stored is None else stored
    if space is None:
        raise UserError(
            f"Neither the run nor the env gives a supported {what} space for agent {agent!r}. "
            f"Give the env an `{what}_space` of Box, Discrete, MultiDiscrete, Tuple or Dict; or, "
            f"without an env, pass {what}_space to actor()."
        )
    return space

"""An old-stack policy whose network is a torch module."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import nn

from visualizer.core import Array, Space
from visualizer.policies.model import ModelInput, ModelOutput
from visualizer.rllib.old_stack.attention import AttentionNetwork
from visualizer.rllib.old_stack.models import OldStackModel
from visualizer.rllib.old_stack.policy_state import PolicyState
from visualizer.spaces.batches import flatten


class TorchNetworkModel(OldStackModel):
    """Runs a torch module that follows the contract of `register_model`."""

    keeps_structure = False

    def __init__(
        self, policy: PolicyState, observation_space: Space, action_space: Space, network: nn.Module
    ) -> None:
        super().__init__(policy, observation_space, action_space)
        if isinstance(network, AttentionNetwork) and policy.connectors:
            network.delay_recent_inputs()
        self._network: Any = network.eval()
        self._wants = list(inspect.signature(network.forward).parameters)[1:]
        self.uses_previous = "prev_action" in self._wants or "prev_reward" in self._wants

    def initial_state(self) -> Sequence[Array]:
        """Return the network's initial state, if it has one."""
        initial: Callable[[], list[torch.Tensor]] = getattr(self._network, "initial_state", list)
        return [part.detach().numpy() for part in initial()]

    @torch.inference_mode()
    def forward(self, model_input: ModelInput) -> ModelOutput:
        """Run the network with the inputs that its `forward` names."""
        observations = torch.from_numpy(model_input.inputs["observations"]).float()
        extras: dict[str, Any] = {}
        if "prev_action" in self._wants:
            extras["prev_action"] = torch.from_numpy(
                flatten(self.distribution.space, model_input.inputs["prev_action"])
            )
        if "prev_reward" in self._wants:
            extras["prev_reward"] = torch.from_numpy(model_input.inputs["prev_reward"])
        if model_input.state:
            logits, state = self._network(
                observations, [torch.from_numpy(part) for part in model_input.state], **extras
            )
        else:
            logits, state = self._network(observations, **extras), []
        value, rows = None, model_input.explain
        if len(rows) and hasattr(self._network, "value"):
            value = self._network.value(observations[rows], [part[rows] for part in state])
        value = None if value is None else value.reshape(-1).numpy()
        output = ModelOutput(logits.numpy(), None, [part.numpy() for part in state], value)
        return self.explore(output, model_input)

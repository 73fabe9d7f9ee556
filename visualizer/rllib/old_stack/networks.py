"""RLlib's default networks in torch, and the model that plays such a module, or a user's own."""

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from visualizer.core import Array, Space
from visualizer.policies.model import ModelInput, ModelOutput
from visualizer.rllib.old_stack.attention import AttentionNetwork
from visualizer.rllib.old_stack.layers import parameter
from visualizer.rllib.old_stack.layouts import LSTMWeights
from visualizer.rllib.old_stack.models import OldStackModel
from visualizer.rllib.old_stack.policy_state import PolicyState
from visualizer.spaces.batches import flatten


class Branches(nn.Module):
    """Has a network for each part of a flattened observation, and joins their outputs."""

    def __init__(
        self, starts: list[int], shapes: list[tuple[int, ...]], networks: list[nn.Module]
    ) -> None:
        super().__init__()
        self.starts, self.shapes, self.networks = starts, shapes, nn.ModuleList(networks)

    def forward(self, observations: Tensor) -> Tensor:
        """Split flat observations into parts, run each part's network, and join the outputs."""
        places = zip(self.starts, self.shapes, strict=True)
        parts = [observations.narrow(1, start, math.prod(shape)) for start, shape in places]
        inputs = zip(self.networks, parts, self.shapes, strict=True)
        return torch.cat(
            [network(part.reshape(-1, *shape)) for network, part, shape in inputs], dim=1
        )


class FeedForward(nn.Module):
    """A policy network with an optional value network and free log-std."""

    def __init__(self, actor: nn.Module, critic: nn.Module | None, log_std: Tensor | None) -> None:
        super().__init__()
        self.actor, self.critic, self.log_std = actor, critic, log_std

    def forward(self, observations: Tensor) -> Tensor:
        """Return the inputs of the action distribution."""
        logits: Tensor = self.actor(observations)
        return (
            logits
            if self.log_std is None
            else torch.cat([logits, self.log_std.expand_as(logits)], dim=1)
        )

    def value(self, observations: Tensor, state: list[Tensor]) -> Tensor | None:
        """Return the value estimates, if there is a critic."""
        return None if self.critic is None else self.critic(observations)


class LSTMNetwork(nn.Module):
    """A trunk, then an LSTM, then the heads."""

    def __init__(
        self,
        trunk: nn.Module,
        lstm: LSTMWeights,
        heads: tuple[nn.Module, nn.Module | None],
        uses_previous: tuple[bool, bool],
    ) -> None:
        """`uses_previous` says whether the previous action, and the previous reward, are inputs."""
        super().__init__()
        self.trunk, self.uses_previous = trunk, uses_previous
        self.logits, self.critic = heads
        self.cell = nn.LSTMCell(
            lstm.input_weight.shape[1], lstm.state_weight.shape[1], device="meta"
        )
        self.cell.weight_ih = parameter(lstm.input_weight)
        self.cell.weight_hh = parameter(lstm.state_weight)
        self.cell.bias_ih, self.cell.bias_hh = parameter(lstm.bias), parameter(0 * lstm.bias)

    def initial_state(self) -> list[Tensor]:
        """Return zeros for the LSTM's output and cell."""
        return [torch.zeros(self.cell.hidden_size), torch.zeros(self.cell.hidden_size)]

    def forward(
        self, observations: Tensor, state: list[Tensor], prev_action: Tensor, prev_reward: Tensor
    ) -> tuple[Tensor, list[Tensor]]:
        """Return the logits and the new state."""
        previous = zip((prev_action, prev_reward[:, None]), self.uses_previous, strict=True)
        inputs = [self.trunk(observations), *(values for values, used in previous if used)]
        hidden, cell = self.cell(torch.cat(inputs, dim=1), tuple(state))
        return self.logits(hidden), [hidden, cell]

    def value(self, observations: Tensor, state: list[Tensor]) -> Tensor | None:
        """Return the value estimates, given the state after this step."""
        return None if self.critic is None else self.critic(state[0])


class QValues(nn.Module):
    """DQN's head, plain or dueling, with or without atoms."""

    def __init__(
        self, advantage: nn.Module, state_value: nn.Module | None, support: Tensor
    ) -> None:
        """`support` holds the returns that a distributional head's atoms stand for."""
        super().__init__()
        self.advantage = advantage
        self.state_value = state_value
        self.support = parameter(support.numpy())

    def forward(self, features: Tensor) -> Tensor:
        """Return the Q value of each action."""
        scores: Tensor = self.advantage(features).unflatten(1, (-1, len(self.support)))
        if self.state_value is not None:
            scores = self.state_value(features)[:, None] + scores - scores.mean(dim=1, keepdim=True)
        return scores[..., 0] if len(self.support) == 1 else scores.softmax(dim=2) @ self.support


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

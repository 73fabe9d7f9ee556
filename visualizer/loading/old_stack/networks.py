"""RLlib's stock networks in torch. They follow the same contract as users' own builders."""

import math

import torch
from torch import Tensor, nn

from visualizer.loading.old_stack.layers import parameter
from visualizer.loading.old_stack.layouts import Recurrent


class Branches(nn.Module):
    """A network for each part of a flattened observation, their outputs joined."""

    def __init__(self, shapes: list[tuple[int, ...]], networks: list[nn.Module]) -> None:
        super().__init__()
        self.shapes, self.networks = shapes, nn.ModuleList(networks)

    def forward(self, observations: Tensor) -> Tensor:
        parts = torch.split(observations, [math.prod(shape) for shape in self.shapes], dim=1)
        inputs = zip(self.networks, parts, self.shapes, strict=True)
        return torch.cat(
            [network(part.reshape(-1, *shape)) for network, part, shape in inputs], dim=1
        )


class FeedForward(nn.Module):
    def __init__(self, actor: nn.Module, critic: nn.Module | None, log_std: Tensor | None) -> None:
        super().__init__()
        self.actor, self.critic, self.log_std = actor, critic, log_std

    def forward(self, observations: Tensor) -> Tensor:
        logits: Tensor = self.actor(observations)
        return (
            logits
            if self.log_std is None
            else torch.cat([logits, self.log_std.expand_as(logits)], dim=1)
        )

    def value(self, observations: Tensor, state: list[Tensor]) -> Tensor | None:
        return None if self.critic is None else self.critic(observations)


class WithMemory(nn.Module):
    def __init__(
        self,
        trunk: nn.Module,
        lstm: Recurrent,
        heads: tuple[nn.Module, nn.Module | None],
        recalls: tuple[bool, bool],
    ) -> None:
        """`recalls` says whether the previous action, and the previous reward, are inputs."""
        super().__init__()
        self.trunk, self.recalls = trunk, recalls
        self.logits, self.critic = heads
        self.cell = nn.LSTMCell(
            lstm.input_weight.shape[1], lstm.state_weight.shape[1], device="meta"
        )
        self.cell.weight_ih = parameter(lstm.input_weight)
        self.cell.weight_hh = parameter(lstm.state_weight)
        self.cell.bias_ih, self.cell.bias_hh = parameter(lstm.bias), parameter(0 * lstm.bias)

    def initial_state(self) -> list[Tensor]:
        return [torch.zeros(self.cell.hidden_size), torch.zeros(self.cell.hidden_size)]

    def forward(
        self, observations: Tensor, state: list[Tensor], prev_action: Tensor, prev_reward: Tensor
    ) -> tuple[Tensor, list[Tensor]]:
        recalled = zip((prev_action, prev_reward[:, None]), self.recalls, strict=True)
        inputs = [self.trunk(observations), *(values for values, used in recalled if used)]
        hidden, cell = self.cell(torch.cat(inputs, dim=1), tuple(state))
        return self.logits(hidden), [hidden, cell]

    def value(self, observations: Tensor, state: list[Tensor]) -> Tensor | None:
        return None if self.critic is None else self.critic(state[0])


class QValues(nn.Module):
    def __init__(
        self, trunk: nn.Module, advantage: nn.Module, state_value: nn.Module | None, support: Tensor
    ) -> None:
        """`support` holds the returns that a distributional head's atoms stand for."""
        super().__init__()
        self.trunk = trunk
        self.advantage = advantage
        self.state_value = state_value
        self.support = support

    def forward(self, observations: Tensor) -> Tensor:
        features = self.trunk(observations)
        scores: Tensor = self.advantage(features).unflatten(1, (-1, len(self.support)))
        if self.state_value is not None:
            scores = self.state_value(features)[:, None] + scores - scores.mean(dim=1, keepdim=True)
        return scores[..., 0] if len(self.support) == 1 else scores.softmax(dim=2) @ self.support

"""`conv_to_fc_net` once more, for export, since a graph cannot hold its compiled kernels."""

import torch
from torch import Tensor, nn

from visualizer.rllib.old_stack.kernels import Layers
from visualizer.rllib.old_stack.layers import Dense, parameter


class _Trunk(nn.Module):
    def __init__(self, layers: Layers) -> None:
        super().__init__()
        self.kernel, self.bias = map(parameter, layers[:2])
        self.first, self.second = Dense(*layers[2:4]), Dense(*layers[4:])

    def forward(self, images: Tensor) -> Tensor:
        maps = torch.conv2d(images.permute(0, 3, 1, 2), self.kernel, self.bias, padding=1)
        return self.second.forward(self.first.forward(maps.relu().flatten(1)).relu()).relu()


class TorchConvToFc(nn.Module):
    """Takes the fields of `ConvToFc`, and computes the same."""

    def __init__(self, trunk: Layers, head: Layers, value_trunk: Layers, critic: Layers) -> None:
        super().__init__()
        self.trunk, self.value_trunk = _Trunk(trunk), _Trunk(value_trunk)
        self.gates, self.logits, self.critic = Dense(*head[:2]), Dense(*head[2:]), Dense(*critic)
        self.cells = head[2].shape[1]

    def initial_state(self) -> list[Tensor]:
        """Return zeros for the LSTM's output and cells."""
        return [torch.zeros(self.cells), torch.zeros(self.cells)]

    def forward(self, observations: Tensor, state: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """Return the logits and the new state."""
        inputs = torch.cat([self.trunk.forward(observations), state[0]], dim=1)
        gates = self.gates.forward(inputs).reshape(-1, 4, self.cells)
        entry, candidate, forget, emit = gates.unbind(1)
        cell = (forget + 1).sigmoid() * state[1] + entry.sigmoid() * candidate.tanh()
        hidden = emit.sigmoid() * cell.tanh()
        return self.logits.forward(hidden), [hidden, cell]

    def value(self, observations: Tensor, state: list[Tensor]) -> Tensor:
        """Return the value estimates."""
        return self.critic.forward(self.value_trunk.forward(observations))

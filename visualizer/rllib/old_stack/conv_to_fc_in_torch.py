"""`conv_to_fc_net` once more, for export, since a graph cannot hold its compiled kernels."""

import torch
from torch import Tensor, nn

from visualizer.core import Array
from visualizer.rllib.old_stack.layers import Dense, parameter


def _dense(weight: Array, bias: Array) -> Dense:
    return Dense(weight.T, bias)


class _Trunk(nn.Module):
    def __init__(self, arrays: list[Array]) -> None:
        super().__init__()
        self.kernel, self.bias = parameter(arrays[0].transpose(3, 2, 0, 1)), parameter(arrays[1])
        self.first, self.second = _dense(*arrays[2:4]), _dense(*arrays[4:])

    def forward(self, images: Tensor) -> Tensor:
        maps = torch.conv2d(images.permute(0, 3, 1, 2), self.kernel, self.bias, padding=1)
        by_pixel = maps.relu().permute(0, 2, 3, 1).flatten(1)
        return self.second.forward(self.first.forward(by_pixel).relu()).relu()


class TorchConvToFc(nn.Module):
    """Takes the arrays of a `ConvToFc`, and computes the same."""

    def __init__(self, arrays: list[Array]) -> None:
        super().__init__()
        self.trunk, self.value_trunk = _Trunk(arrays[:6]), _Trunk(arrays[10:16])
        self.gates, self.logits = _dense(*arrays[6:8]), _dense(*arrays[8:10])
        self.critic, self.cells = _dense(*arrays[16:]), len(arrays[8])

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

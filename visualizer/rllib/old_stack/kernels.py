"""The two parts of conv_to_fc_net that torch is slow at, as loops that numba vectorises."""

import numpy as np

from dilemmas.compiling import compiled
from visualizer.core import Array

FILTERS, CHANNELS = 6, 3
ZERO, HALF, ONE = np.float32(0), np.float32(0.5), np.float32(1)
# These fit tanh(x) / x by a ratio of two polynomials in x squared, up to where tanh rounds to 1.
TANH_LIMIT = np.float32(9)
TANH_ABOVE = np.array(
    [1.31842022e-08, 2.04718135e-05, 0.00348658079, 0.133731967, 0.999999906], np.float32
)
TANH_BELOW = np.array([7.70265422e-07, 0.000327138364, 0.0258419749, 0.467064936, 1], np.float32)


@compiled
def convolve(images: Array, kernel: Array, bias: Array, maps: Array) -> None:
    """Apply a 3 x 3 convolution with ReLU, writing to `maps` [rows, filters, height * (width + 1)].

    Each channel is laid out as one long line, with one zero between image rows as padding.
    """
    rows, height, width, _ = images.shape
    stride = width + 1
    lines = np.zeros((CHANNELS, (height + 2) * stride + 2), np.float32)
    for row in range(rows):
        for y in range(height):
            for x in range(width):
                for channel in range(CHANNELS):
                    lines[channel, np.uint64((y + 1) * stride + x + 1)] = images[row, y, x, channel]
        for index in range(FILTERS):
            for place in range(height * stride):
                total = bias[index]
                for channel in range(CHANNELS):
                    for down in range(3):
                        for across in range(3):
                            pixel = lines[channel, np.uint64(place + down * stride + across)]
                            total += kernel[index, channel, down, across] * pixel
                maps[row, index, place] = max(total, ZERO)


@compiled
def update_cells(gates: Array, cells: Array, new_hidden: Array, new_cells: Array) -> None:
    """Take one LSTM step. `gates` is [rows, 4, cells], as input, candidate, forget and output."""
    for row in range(len(cells)):
        for cell in range(cells.shape[1]):
            # TensorFlow adds 1 to the forget gate.
            kept = _sigmoid(gates[row, 2, cell] + ONE) * cells[row, cell]
            value = kept + _sigmoid(gates[row, 0, cell]) * _tanh(gates[row, 1, cell])
            new_cells[row, cell] = value
            new_hidden[row, cell] = _sigmoid(gates[row, 3, cell]) * _tanh(value)


@compiled
def _tanh(x: np.float32) -> np.float32:
    """Compute tanh in a way that can be vectorised, which the C library's tanh cannot."""
    x = max(min(x, TANH_LIMIT), -TANH_LIMIT)
    square, above, below = x * x, ZERO, ZERO
    for index in range(len(TANH_ABOVE)):
        above, below = above * square + TANH_ABOVE[index], below * square + TANH_BELOW[index]
    return x * above / below


@compiled
def _sigmoid(x: np.float32) -> np.float32:
    return HALF * _tanh(HALF * x) + HALF

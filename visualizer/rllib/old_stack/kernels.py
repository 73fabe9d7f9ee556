"""conv_to_fc_net as one compiled call, during which other threads can run Python.

The matrix products go to SciPy's BLAS, and numba vectorises the loops between them.
"""

import numpy as np
import scipy.linalg  # noqa: F401  This loads the BLAS early enough for `one_thread` to limit it.

from dilemmas.compiling import compiled
from visualizer.core import Array

# The weight and the bias of each layer in turn. numba is slow to take a named or nested tuple.
Layers = tuple[Array, ...]
FILTERS, CHANNELS = 6, 3
ZERO, HALF, ONE = np.float32(0), np.float32(0.5), np.float32(1)
# These fit tanh(x) / x by a ratio of two polynomials in x squared, up to where tanh rounds to 1.
TANH_LIMIT = np.float32(9)
TANH_ABOVE = np.array(
    [1.31842022e-08, 2.04718135e-05, 0.00348658079, 0.133731967, 0.999999906], np.float32
)
TANH_BELOW = np.array([7.70265422e-07, 0.000327138364, 0.0258419749, 0.467064936, 1], np.float32)


@compiled
def act(
    images: Array, hidden: Array, cells: Array, trunk: Layers, head: Layers
) -> tuple[Array, Array, Array]:
    """Return the logits, and the LSTM's new output and cells."""
    gates_weight, gates_bias, logits_weight, logits_bias = head
    seen = features(images, trunk)
    rows, width = seen.shape
    inputs = np.empty((rows, width + hidden.shape[1]), np.float32)
    for row in range(rows):  # numba's own concatenate and slices are several times slower.
        for index in range(width):
            inputs[row, index] = seen[row, index]
        for index in range(hidden.shape[1]):
            inputs[row, np.uint64(width + index)] = hidden[row, index]
    gates = _dense(inputs, gates_weight, gates_bias, False).reshape(rows, 4, -1)
    new_hidden, new_cells = _update_cells(gates, cells)
    return _dense(new_hidden, logits_weight, logits_bias, False), new_hidden, new_cells


@compiled
def features(images: Array, trunk: Layers) -> Array:
    """Apply the convolution and the two dense layers to [rows, height, width, 3] images."""
    kernel, bias, first_weight, first_bias, second_weight, second_bias = trunk
    maps = _convolve(images, kernel, bias).reshape(len(images), -1)
    return _dense(_dense(maps, first_weight, first_bias, True), second_weight, second_bias, True)


@compiled
def _dense(inputs: Array, weight: Array, bias: Array, has_relu: bool) -> Array:
    outputs: Array = np.dot(inputs, weight.T)
    for row in range(len(outputs)):
        for column in range(len(bias)):
            total = outputs[row, column] + bias[column]
            outputs[row, column] = max(total, ZERO) if has_relu else total
    return outputs


@compiled
def _convolve(images: Array, kernel: Array, bias: Array) -> Array:
    """Apply a 3 x 3 convolution with ReLU, and return [rows, filters, height * (width + 1)].

    The images may be bytes, which spares the caller a pass to convert them.
    """
    rows, height, width, _ = images.shape
    stride = width + 1
    lines = np.zeros((CHANNELS, (height + 2) * stride + 2), np.float32)
    maps = np.empty((rows, FILTERS, height * stride), np.float32)
    for row in range(rows):
        _lay_out(images[row].reshape(-1), height, width, lines)
        for index in range(FILTERS):
            for place in range(height * stride):
                total = bias[index]
                for channel in range(CHANNELS):
                    for down in range(3):
                        for across in range(3):
                            pixel = lines[channel, np.uint64(place + down * stride + across)]
                            total += kernel[index, channel, down, across] * pixel
                maps[row, index, place] = max(total, ZERO)
    return maps


@compiled
def _lay_out(pixels: Array, height: int, width: int, lines: Array) -> None:
    """Write each channel as one long line, with one zero between image rows as padding."""
    for y in range(height):
        for x in range(width):
            # Unsigned indices spare numba its check for negative ones.
            pixel, place = CHANNELS * (y * width + x), np.uint64((y + 1) * (width + 1) + x + 1)
            for channel in range(CHANNELS):
                lines[channel, place] = pixels[np.uint64(pixel + channel)]


@compiled
def _update_cells(gates: Array, cells: Array) -> tuple[Array, Array]:
    """Take one LSTM step. `gates` is [rows, 4, cells], as input, candidate, forget and output."""
    new_hidden, new_cells = np.empty_like(cells), np.empty_like(cells)
    for row in range(len(cells)):
        for cell in range(cells.shape[1]):
            # TensorFlow adds 1 to the forget gate.
            kept = _sigmoid(gates[row, 2, cell] + ONE) * cells[row, cell]
            value = kept + _sigmoid(gates[row, 0, cell]) * _tanh(gates[row, 1, cell])
            new_cells[row, cell] = value
            new_hidden[row, cell] = _sigmoid(gates[row, 3, cell]) * _tanh(value)
    return new_hidden, new_cells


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

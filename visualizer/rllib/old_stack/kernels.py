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
TILE = 16  # So many images are convolved side by side, and their feature maps stay in the cache.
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
    first = np.empty((len(images), len(first_bias)), np.float32)
    for start in range(0, len(images), TILE):
        sums = np.dot(first_weight, _convolve(images[start : start + TILE], kernel, bias))
        for row in range(sums.shape[1]):
            for unit in range(len(sums)):
                first[start + row, unit] = max(sums[unit, row] + first_bias[unit], ZERO)
    return _dense(first, second_weight, second_bias, True)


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
    """Apply a 3 x 3 convolution with ReLU, and return [filters * height * width, rows]."""
    rows, height, width, _ = images.shape
    lines, stride = _side_by_side(images), (width + 1) * rows
    maps = np.empty((FILTERS, height, width * rows), np.float32)
    for y in range(height):
        for index in range(FILTERS):
            for place in range(width * rows):
                total = bias[index]
                for channel in range(CHANNELS):
                    part = ZERO  # Three short sums need not wait for one another.
                    for down in range(3):
                        for across in range(3):
                            source = np.uint64((y + down) * stride + across * rows + place)
                            part += kernel[index, channel, down, across] * lines[channel, source]
                    total += part
                maps[index, y, place] = max(total, ZERO)
    return maps.reshape(-1, rows)


@compiled
def _side_by_side(images: Array) -> Array:
    """Return each channel as one long line, in which the images take turns pixel by pixel.

    One pixel of zeros pads each line of an image. The images may be bytes, which spares the caller
    a pass to convert them.
    """
    rows, height, width, _ = images.shape
    lines = np.zeros((CHANNELS, ((height + 2) * (width + 1) + 1) * rows), np.float32)
    for y in range(height):
        for x in range(width):
            place = ((y + 1) * (width + 1) + x + 1) * rows
            for row in range(rows):
                for channel in range(CHANNELS):
                    # Unsigned indices spare numba its check for negative ones.
                    lines[channel, np.uint64(place + row)] = images[row, y, x, channel]
    return lines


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

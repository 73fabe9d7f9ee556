"""conv_to_fc_net as one compiled call, during which other threads can run Python.

The wide layers take a few rows at a time, so that their outputs stay in the processor's cache.
"""

import numpy as np

from dilemmas.compiling import compiled
from visualizer.core import Array
from visualizer.rllib.old_stack.small_product import ROWS, WIDTH, multiply, padded

# The weight, starts and bias of each layer in turn, as `multiply` takes them. numba is slow to take
# a named or nested tuple.
Packed = tuple[Array, ...]
FILTERS, CHANNELS, TILE = ROWS, 3, 4 * ROWS
NO_FLOOR = np.float32(-np.inf)
ZERO, HALF, ONE = np.float32(0), np.float32(0.5), np.float32(1)
# These fit tanh(x) / x by a ratio of two polynomials in x squared, up to where tanh rounds to 1.
TANH_LIMIT = np.float32(9)
TANH_ABOVE = np.array(
    [1.31842022e-08, 2.04718135e-05, 0.00348658079, 0.133731967, 0.999999906], np.float32
)
TANH_BELOW = np.array([7.70265422e-07, 0.000327138364, 0.0258419749, 0.467064936, 1], np.float32)


def pack_dense(weight: Array, bias: Array) -> Packed:
    """Arrange a dense layer whose weight has the inputs first, and whose outputs may have parts."""
    matrix = padded(weight).reshape(len(weight), -1)
    starts = np.arange(len(matrix)) * matrix.shape[1]
    return matrix, starts, np.tile(padded(bias).ravel(), (ROWS, 1))


def pack_convolution(kernel: Array, bias: Array, weight: Array, weight_bias: Array) -> Packed:
    """Arrange the convolution and the dense layer after it.

    `kernel` is [3, 3, channels, filters], and `weight` is [height, width, filters, outputs].
    """
    height, width, _, outputs = weight.shape
    down, across, channel = np.indices(kernel.shape[:3]).reshape(3, -1)
    starts = channel * _line_length(height, width) + down * (width + 1) + across
    # The feature maps include the padding, for which the dense layer gets weights of zero.
    by_filter = np.pad(weight.transpose(3, 2, 0, 1), [(0, 0), (0, 0), (0, 0), (0, 1)])
    by_filter = padded(by_filter.reshape(outputs, FILTERS, -1))
    filters = np.array(kernel.reshape(-1, FILTERS).T, np.float32, order="C")
    biases = np.tile(bias[:, None].astype(np.float32), by_filter.shape[2])
    return filters, starts, biases, *pack_dense(by_filter.reshape(outputs, -1).T, weight_bias)


@compiled
def act(
    images: Array, hidden: Array, cells: Array, trunk: Packed, head: Packed
) -> tuple[Array, Array, Array]:
    """Return the logits with their padding, and the LSTM's new output and cells."""
    seen = features(images, trunk)
    new_hidden, new_cells = np.empty_like(cells), np.empty_like(cells)
    for start in range(0, len(images), TILE):
        part = slice(start, start + TILE)
        inputs = _joined(seen[part], hidden[part])
        gates = _dense(inputs, head[:3], NO_FLOOR).reshape(len(inputs), 4, -1)
        _update_cells(gates, cells[part], new_hidden[part], new_cells[part])
    return _dense(new_hidden, head[3:], NO_FLOOR), new_hidden, new_cells


@compiled
def features(images: Array, trunk: Packed) -> Array:
    """Apply the convolution and the two dense layers to [rows, height, width, 3] images."""
    weight, starts, bias = trunk[3:6]
    first = np.empty((len(images), bias.shape[1]), np.float32)
    for start in range(0, len(images), TILE):
        part = slice(start, start + TILE)
        multiply(_convolve(images[part], trunk[:3]), weight, starts, bias, ZERO, first[part])
    return _dense(first, trunk[6:], ZERO)


@compiled
def _dense(inputs: Array, layer: Packed, floor: np.float32) -> Array:
    weight, starts, bias = layer
    outputs = np.empty((len(inputs), bias.shape[1]), np.float32)
    multiply(inputs, weight, starts, bias, floor, outputs)
    return outputs


@compiled
def _convolve(images: Array, layer: Packed) -> Array:
    """Apply a 3 x 3 convolution with ReLU, and return each image's feature maps as one row.

    The images may be bytes, which spares the caller a pass to convert them.
    """
    kernel, starts, bias = layer
    rows, height, width, _ = images.shape
    lines = np.zeros((CHANNELS, _line_length(height, width)), np.float32)
    maps = np.empty((rows, *bias.shape), np.float32)
    for row in range(rows):
        _lay_out(images[row].reshape(-1), height, width, lines)
        multiply(kernel, lines, starts, bias, ZERO, maps[row])
    return maps.reshape(rows, -1)


@compiled
def _line_length(height: int, width: int) -> int:
    """Return the room for one padded channel, and for a last vector that reads past its end."""
    return (height + 2) * (width + 1) + 2 + WIDTH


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
def _joined(left: Array, right: Array) -> Array:
    """Put two matrices next to each other. numba's own concatenate is several times slower."""
    rows, width = left.shape
    joined = np.empty((rows, width + right.shape[1]), np.float32)
    for row in range(rows):
        for index in range(width):
            joined[row, index] = left[row, index]
        for index in range(right.shape[1]):
            joined[row, np.uint64(width + index)] = right[row, index]
    return joined


@compiled
def _update_cells(gates: Array, cells: Array, new_hidden: Array, new_cells: Array) -> None:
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

"""The matrix product of the compiled network, against NumPy's."""

import os
import subprocess
import sys

import numpy as np
import pytest
from support import ROOT

from visualizer.rllib.old_stack.small_product import ROWS, WIDTH, multiply, padded

GUARD = 7.0


def product(left, right, bias, floor):
    """Return the result, and check that nothing was written past its end."""
    matrix, biases = padded(right), np.tile(padded(bias), (ROWS, 1))
    room = np.full((len(left) + ROWS, matrix.shape[1]), GUARD, np.float32)
    starts = np.arange(len(matrix)) * matrix.shape[1]
    multiply(left, matrix, starts, biases, np.float32(floor), room[: len(left)])
    assert (room[len(left) :] == GUARD).all()
    return room[: len(left), : right.shape[1]]


def operands(rows, depth, columns):
    generator = np.random.default_rng(rows)
    shapes = (rows, depth), (depth, columns), (columns,)
    return [generator.normal(size=shape).astype(np.float32) for shape in shapes]


@pytest.mark.parametrize("floor", [0, -np.inf])
@pytest.mark.parametrize("rows", [1, ROWS - 1, ROWS, 2 * ROWS + 1])
@pytest.mark.parametrize(("depth", "columns"), [(1, 1), (27, WIDTH), (160, 2 * WIDTH + 3)])
def test_any_shape_gives_numpys_product(rows, depth, columns, floor):
    left, right, bias = operands(rows, depth, columns)
    expected = np.maximum(left.astype(float) @ right + bias, floor)
    np.testing.assert_allclose(product(left, right, bias, floor), expected, atol=1e-4)


def test_a_relu_lets_nan_through_and_it_stays_in_its_row():
    left, right, bias = operands(3, 5, 4)
    left[1, 2] = np.nan
    assert np.isnan(product(left, right, bias, 0)).tolist() == [[k == 1] * 4 for k in range(3)]


def test_a_processor_without_avx512_gets_narrow_vectors_and_the_same_product(tmp_path):
    script = (
        "from rllib import test_small_product as t; assert t.WIDTH == 16;"
        "t.test_any_shape_gives_numpys_product(13, 160, 35, 0)"
    )
    variables = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run(
        [sys.executable, "-c", script], env=os.environ | variables, cwd=ROOT / "tests", check=True
    )

import numpy as np
import pytest
from graphs import assert_kernels_agree, fixed, noise

from recaffe.ops.defs.recurrence import GATES


@pytest.mark.parametrize(("batch", "units", "backwards"), [(1, 1, (False,)), (2, 64, (True,)), (17, 77, (False, True))])
@pytest.mark.parametrize("cell", GATES)
def test_cells(cell, batch, units, backwards):
    sides, width = len(backwards), GATES[cell] * units
    x, weights, bias = noise(9, batch, sides * width), noise(sides, width, units) / units**0.5, noise(sides, width)
    h, c = noise(2, sides, batch, units)

    def body(b, x, weights, h, c, lengths=None):
        inputs = x, weights, fixed(bias), h, c if cell == "lstm" else None, lengths
        return b.node("Recurrence", *inputs, cell=cell, units=units, backwards=backwards).outputs

    assert_kernels_agree(lambda b, x, *states: body(b, x, fixed(weights), *states), x, h, c)
    assert_kernels_agree(body, x, weights, h, c, np.resize(np.int32([4, 0, 9, 12, -1]), batch))


@pytest.mark.parametrize(("batch", "units", "backwards"), [(1, 64, (True,)), (15, 27, (False, True))])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_byte_weights(dtype, batch, units, backwards):
    """The weights take all values, so pairs of them would saturate. Unsigned ones have a zero point for each column."""
    rng, columns = np.random.default_rng(0), (len(backwards), 4 * units)
    weights = rng.integers(0, 256, (*columns, units)).astype(dtype)
    zeros = (rng.integers(100, 156, columns) * (dtype == np.uint8)).astype(dtype)
    factors, bias = rng.uniform(0.001, 0.003, (2, *columns)).astype(np.float32)
    x = rng.standard_normal((4, batch, zeros.size), np.float32)
    h, c = rng.standard_normal((2, len(backwards), batch, units), np.float32)

    def body(b, x, h, c, lengths=None):
        inputs = x, fixed(weights), fixed(bias), h, c, lengths, fixed(zeros), fixed(factors)
        return b.node("Recurrence", *inputs, cell="lstm", units=units, backwards=backwards).outputs

    assert_kernels_agree(body, x, h, c)
    assert_kernels_agree(body, x, np.zeros_like(h), c)
    assert_kernels_agree(body, x, h, c, np.resize(np.int32([3, 0, 4, 12, -1]), batch))

"""Positions that lie on an edge, held against the standard's formulas in exact arithmetic."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from samples import sampled

from recaffe.ops.defs.resize import Sampling, resize
from recaffe.predictor import load

HALF = Fraction(1, 2)
NEAREST = {
    "floor": math.floor,
    "ceil": math.ceil,
    "round_prefer_floor": lambda position: math.ceil(position - HALF),
    "round_prefer_ceil": lambda position: math.floor(position + HALF),
}
POSITION = {
    "asymmetric": lambda n, size, count, scale: n / scale,
    "align_corners": lambda n, size, count, scale: Fraction(n * (size - 1), max(count - 1, 1)),
    "half_pixel": lambda n, size, count, scale: (n + HALF) / scale - HALF,
    "pytorch_half_pixel": lambda n, size, count, scale: (n + HALF) / scale - HALF if count > 1 else 0,
    "half_pixel_symmetric": lambda n, size, count, scale: (size - count / scale) / 2 + (n + HALF) / scale - HALF,
    "tf_half_pixel_for_nn": lambda n, size, count, scale: (n + HALF) / scale,
}


@pytest.mark.parametrize("rounding", sampled(NEAREST, every=4))
@pytest.mark.parametrize("coordinates", POSITION)
def test_the_nearest_neighbour_is_that_of_exact_arithmetic(coordinates, rounding):
    targets = [*map(np.int64, range(1, 31)), *map(np.float32, [0.25, 0.5, 0.75, 1.25, 1.5, 2.5, 3, 3.5, 7])]
    for size, target in itertools.product([*range(1, 16), 21, 25, 30, 49], targets):
        scale = Fraction(target.item()) / (size if target.dtype == np.int64 else 1)
        if scale != 1:
            count = int(size * scale)
            want = [NEAREST[rounding](POSITION[coordinates](n, size, count, scale)) for n in range(count)]
            got = resize(np.arange(size), target[None], axes=(0,), sampling=Sampling("nearest", coordinates, rounding))
            assert got.tolist() == np.clip(want, 0, size - 1).tolist(), (size, target)


@pytest.mark.parametrize("rounding", ["floor", "ceil"])
def test_symmetric_resizing_keeps_whole_positions(model, agrees, rounding):
    attributes = f'coordinate_transformation_mode="half_pixel_symmetric", nearest_mode="{rounding}"'
    net = model(f"g (float[N] x, float[1] s) => (float[M] y) {{ y = Resize<{attributes}>(x, , s) }}", 19)
    agrees(net, *({"x": np.arange(5, dtype=np.float32), "s": np.float32([scale])} for scale in (1.5, 2.5)))


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("region", [(0.3, 1), (0.1, 1), (0.7, 0), (1, 0.1), (1, 0)])
def test_a_crop_that_reaches_the_border_keeps_it(model, mode, region):
    attributes = f'mode="{mode}", coordinate_transformation_mode="tf_crop_and_resize", extrapolation_value=-9.0'
    graph = f"g (float[N] x, int64[1] n) => (float[M] y) {{ y = Resize<{attributes}>(x, roi, , n) }}"
    predictor = load(model(graph, roi=np.float32(region)), device="reference")
    for size, count in itertools.product([6, 7, 10, 11], [4, 7, 10, 16]):
        (y,) = predictor([np.arange(size, dtype=np.float32), np.int64([count])])
        assert -9 not in y
        for end, got in zip(region, y[[0, -1]], strict=True):
            assert end not in (0, 1) or got == pytest.approx(end * (size - 1), abs=1e-5)


def test_a_size_that_keeps_the_aspect_rounds_halves_up():
    sampling = Sampling("nearest", "half_pixel", aspect="not_larger")
    for height, bound in itertools.product(range(2, 60, 2), range(1, 60, 2)):
        y = resize(np.zeros((height, height // 2)), np.int64([bound, bound]), axes=(0, 1), sampling=sampling)
        assert y.shape == (bound, (bound + 1) // 2)

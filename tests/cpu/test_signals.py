"""GridSample and DFT."""

import numpy as np
import pytest
from graphs import assert_kernels_agree, fixed, graph_of, noise, on_cpu, on_reference
from samples import sampled


def sampler(mode, padding, align_corners=False):
    return lambda b, *inputs: b.add("GridSample", *inputs, mode=mode, padding=padding, align_corners=align_corners)


def assert_one_plan_agrees(body, calls):
    graph = graph_of(body, *calls[0])
    alone, together, reference = on_cpu(graph), on_cpu(graph, 3), on_reference(graph)
    for arrays in calls:
        [got], [want] = alone(arrays), reference(arrays)
        peak = np.abs(want[np.isfinite(want)]).max(initial=0)
        np.testing.assert_allclose(got, want, rtol=0, atol=2e-6 * peak, strict=True)
        np.testing.assert_array_equal(together(arrays)[0], got)
    assert alone.plans_made == together.plans_made == 1


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("padding", sampled(["zeros", "border", "reflection"], every=3))
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_grid_sample(mode, padding, align_corners):
    """Eighths fall on pixels and half way between them."""
    odd = np.float32([*np.arange(-25, 26) / 8, np.nan, np.inf, -np.inf, 1e7, -3e12, 7e25, -1e36, 3e38])
    pairs = np.stack(np.meshgrid(odd, odd), -1)[None]
    holed = noise(1, 2, 4, 5)
    holed[0, 0, 0, 0], holed[0, 0, 2, 4] = np.nan, np.inf
    calls = [
        (noise(2, 3, 7, 9), noise(2, 19, 23, 2)),
        (noise(1, 1, 1, 1), pairs),
        (holed, pairs),
        (noise(3, 17, 1, 40), noise(3, 1, 1, 2)),
    ]
    assert_one_plan_agrees(sampler(mode, padding, align_corners), calls)


@pytest.mark.parametrize("rank", [1, 3])
def test_grid_sample_of_lines_and_volumes(rank):
    x, grid = noise(2, 3, *(4, 5, 6)[:rank]), noise(2, *(7, 3, 2)[:rank], rank)
    assert_kernels_agree(sampler("linear", "zeros"), x, grid)


@pytest.mark.parametrize(
    ("parts", "inverse", "onesided"),
    [(1, False, False), (1, False, True), (2, False, False), (1, True, False), (2, True, False), (2, True, True)],
)
def test_transforms_of_every_length_share_a_plan(parts, inverse, onesided):
    lengths = [20, *range(1, 36), 320, 400, 512, 1021, 2 * 3 * 5 * 7 * 11]
    calls = [(noise(3, max(n + n % 3 * 9 - 9, 1), 1 + n % 11, parts), np.array(n)) for n in lengths]
    assert_one_plan_agrees(lambda b, *inputs: b.add("DFT", *inputs, axis=1, inverse=inverse, onesided=onesided), calls)


@pytest.mark.parametrize("length", [14, 16])
def test_a_nan_spoils_only_its_own_signal(length):
    x = noise(40, length, 1)
    x[3, 5] = np.nan
    graph = graph_of(lambda b, x: b.add("DFT", x, fixed(length), axis=-2, inverse=False, onesided=True), x)
    assert np.isnan(on_cpu(graph)([x])[0]).any((1, 2)).nonzero()[0].tolist() == [3]

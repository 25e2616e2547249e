"""The standard's own operator cases, on the numpy references. Kernels are held against those elsewhere."""

import warnings

import numpy as np
import pytest
from onnx.backend.test.case.node import collect_testcases

from recaffe.predictor import UnsupportedError, load

NOT_INFERENCE = ("training", "bernoulli", "random", "adagrad", "adam", "momentum", "gradient")
REFUSED = {
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
    "test_dequantizepacked_empty",
    "test_dequantizepacked_iq4_nl_float16",
    "test_dequantizepacked_mxfp4",
    "test_dequantizepacked_q4_0",
    "test_dequantizepacked_q5_1",
    "test_image_decoder_decode_bmp_rgb",
    "test_image_decoder_decode_jpeg2k_rgb",
    "test_image_decoder_decode_jpeg_bgr",
    "test_image_decoder_decode_jpeg_grayscale",
    "test_image_decoder_decode_jpeg_rgb",
    "test_image_decoder_decode_png_rgb",
    "test_image_decoder_decode_pnm_rgb",
    "test_image_decoder_decode_tiff_rgb",
    "test_image_decoder_decode_webp_rgb",
}
"""The manual lists their forms. Another version of onnx may lack some of these cases."""


def is_plain(value):
    if value is None or isinstance(value, list):
        return all(map(is_plain, value or ()))
    return isinstance(value, np.ndarray | np.generic) and value.dtype.isbuiltin == 1 and value.dtype.kind in "biuf"


def paired(results, outputs):
    """The arrays of both, with those in sequences and optionals."""
    for got, want in zip(results, outputs, strict=True):
        if isinstance(want, list):
            assert isinstance(got, list)
            yield from paired(got, want)
        elif want is None:
            assert got is None
        else:
            yield got, np.asarray(want)


@pytest.mark.slow
def test_every_case_on_numbers_is_right_or_named_as_refused():
    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases(None)
    right, refused = 0, set()
    for case in cases:
        (inputs, outputs), graph = case.data_sets[0], case.model.graph
        is_counted = all(map(is_plain, [*inputs, *outputs])) and not any(node.domain for node in graph.node)
        if not is_counted or any(word in case.name for word in NOT_INFERENCE):
            continue
        try:
            results = load(case.model, device="reference")(list(inputs))
        except UnsupportedError:
            refused.add(case.name)
            continue
        for got, want in paired(results, outputs):
            rtol, atol = (4e-3, 2e-3) if want.dtype == np.float16 else (1e-3, 1e-5)
            peak = np.abs(want[np.isfinite(want)]).max(initial=1) if want.dtype.kind == "f" else 0
            np.testing.assert_allclose(
                got, want, rtol * bool(peak), atol * min(float(peak), 1e3), err_msg=case.name, strict=True
            )
        right += 1
    assert refused == REFUSED & {case.name for case in cases}
    assert right > 1800

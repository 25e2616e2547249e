"""Rotary position embedding."""

import numpy as np

from ..ir.schema import op, require
from ..ir.sizes import may_equal, shapes_may_equal
from ..ir.types import FLOATS, TensorType
from .attention import heads_first, sizes_by_head
from .elementwise import broadcast_shape


def _rotary_type(x: TensorType, cosines: TensorType, sines: TensorType, *, heads: int, interleaved: bool) -> TensorType:
    batch, _, positions, features = sizes_by_head(x, heads)
    require(cosines.rank == 3 and shapes_may_equal(cosines.dims, sines.dims), "{0} and {1} must fit", cosines, sines)
    rows = x.with_shape((batch, positions))
    spread = broadcast_shape(rows, x.with_shape(cosines.dims[:2]))
    require(all(map(may_equal, spread, rows.dims)), "{0} must have a row for each position of {1}", cosines, x)
    width = cosines.shape[2]
    if width is not None and isinstance(features, int):
        require(width % 2 == 0 and 0 < width <= features, f"{{0}} must turn pairs of the {features} features", cosines)
    return x.with_shape(x.dims)


@op("Rotary", infer=_rotary_type, dtypes=FLOATS)
def rotary(
    x: np.ndarray, cosines: np.ndarray, sines: np.ndarray, *, heads: int, interleaved: bool = False
) -> np.ndarray:
    """x * cosines + turned * sines, where each pair (a, b) of features is turned into (-b, a).

    `x` is laid out in either way of Attention's. The tables broadcast to [batch, position, width], and features from
    `width` on stay as they are. A pair is two neighbours if `interleaved`, and otherwise lies half the width apart.
    """
    y, width = np.array(x, order="C"), cosines.shape[2]
    own = heads_first(y, heads)[..., :width]
    first, second = (
        (np.s_[..., ::2], np.s_[..., 1::2]) if interleaved else (np.s_[..., : width // 2], np.s_[..., width // 2 :])
    )
    turned = np.empty_like(own)
    turned[first], turned[second] = -own[second], own[first]
    own[...] = own * cosines[:, None] + turned * sines[:, None]
    return y

"""Ops that pass their input on, or refuse it."""

import numpy as np

from ..ir.schema import elements, op, require
from ..ir.sizes import agreed, shapes_may_equal
from ..ir.types import FLOATS, TensorType


def _expect_shape_type(x: TensorType, shape: TensorType, *, reason: str) -> TensorType:
    wanted = [None if size == -1 else size for size in elements(shape)]
    shown = ",".join("?" if size is None else str(size) for size in wanted)
    require(shapes_may_equal(x.dims, wanted), f"{{0}} must have the shape [{shown}] {reason}", x)
    return x.with_shape(agreed(x.dims, wanted))


@op("ExpectShape", infer=_expect_shape_type, data_inputs=slice(1), shape_inputs=(1,), kind="view")
def expect_shape(x: np.ndarray, shape: np.ndarray, *, reason: str) -> np.ndarray:
    """A format's rule about sizes, which the planner checks once they are known. -1 admits any size."""
    _expect_shape_type(TensorType(x.dtype, x.shape), TensorType.of(shape), reason=reason)
    return x


def _expect_type(x: TensorType, conditions: TensorType, *, fact: str) -> TensorType:
    require(False not in (conditions.content or ()), fact, x)
    return x.with_elements(x.content)  # without its Sizes, which could be read elsewhere and escape the check


@op("Expect", infer=_expect_type, data_inputs=slice(1), shape_inputs=(1,), kind="view")
def expect(x: np.ndarray, conditions: np.ndarray, *, fact: str) -> np.ndarray:
    """Any other rule about sizes: `conditions` must all be true, or `fact` is reported, with {0} standing for `x`."""
    require(conditions.all(), fact, TensorType(x.dtype, x.shape))
    return x


@op("CheckFinite", infer=lambda x: x.with_shape(x.dims), dtypes=FLOATS)
def check_finite(x: np.ndarray) -> np.ndarray:
    require(np.isfinite(x).all(), "the input holds NaN or infinity")
    return x


@op("Verify", infer=lambda x, conditions, *, fact: x.with_shape(x.dims), data_inputs=slice(1))
def verify(x: np.ndarray, conditions: np.ndarray, *, fact: str) -> np.ndarray:
    """Like Expect, for a rule about data, which is checked on every run."""
    require(conditions.all(), fact)
    return x


# It must not be folded, since a constant cannot keep up the pretence.
@op("AnyRank", infer=lambda x, *, rank: x.with_shape((None,) * rank), deterministic=False)
def any_rank(x: np.ndarray, *, rank: int) -> np.ndarray:
    """`x` as it is, typed with another `rank`, for a value whose rank depends on the run.

    What reads it is planned for its real shape, and is refused then if that does not fit.
    """
    return x

"""Dispatch matrix products, and describe windows and epilogues to shaders."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...defs.epilogue import Activation
from ...defs.window import Axis
from ...ir.rounding import round_up
from ...ir.types import FLOAT16, FLOAT32, INT32
from ..shaders.maps import attr_pair
from ..tensors import Tensor, padded, quads
from ..work import Work
from .byte_layers import ByteEpilogue
from .copies import copy
from .tiles import choose_tiling

MAX_WINDOW_RANK = 3


class Epilogue(NamedTuple):
    """The bias and the slopes are the two rows that follow the weights."""

    has_bias: bool = False
    residual: Tensor | None = None
    activation: Activation | None = None

    @property
    def binding(self) -> Tensor | None:
        """What the shader reads besides its input and its weights."""
        return self.residual

    def with_residual(self, view: Callable[[Tensor], Tensor]) -> "Epilogue":
        return self._replace(residual=self.residual and view(self.residual))

    def postponed(self) -> "Epilogue":
        """For sums that a later dispatch will finish."""
        return PLAIN

    def parameters(self) -> dict[str, Any]:
        activation = self.activation or Activation("Identity")
        return {
            "HAS_BIAS": self.has_bias,
            "HAS_RESIDUAL": self.residual is not None,
            "HAS_SLOPES": bool(activation.slopes),
            "maps": (activation.op,),
            "attrs": attr_pair(activation.attrs),
        }


PLAIN = Epilogue()
LayerEpilogue = Epilogue | ByteEpilogue


def sums_dtype(x: Tensor) -> np.dtype:
    return INT32 if x.dtype == INT32 else FLOAT32


def window_parameters(axes: Sequence[Axis]) -> dict[str, Any]:
    sizes, counts, kernel, strides, dilations, heads = zip(*axes, strict=True)
    named = {"sizes": sizes, "counts": counts, "KERNEL": kernel, "STRIDE": strides, "DILATION": dilations}
    parameters = {name: padded(values, MAX_WINDOW_RANK, 1) for name, values in named.items()}
    return parameters | {"HEAD": padded(heads, MAX_WINDOW_RANK, 0)}


def as_right_factor(work: Work, w: Tensor) -> Tensor:
    """`w`, or a copy of it whose rows are whole vectors. What pads them reaches no result."""
    if w.is_vectorized:
        return w
    result = work.temporary((*w.shape[:-1], round_up(w.shape[-1], 4)), w.dtype)
    copy(work, w, result.part(len(w.shape) - 1, 0, w.shape[-1]))
    return result


def multiply(
    work: Work,
    x: Tensor,
    w: Tensor,
    y: Tensor,
    epilogue: LayerEpilogue = PLAIN,
    *,
    window: Sequence[Axis] = (),
    scale: float = 1.0,
    has_weights: bool = False,
    packing: Mapping[str, Any] | None = None,
) -> None:
    """y = epilogue(scale * x @ w). All have two batch axes, which broadcast, and contiguous rows.

    With a `window`, the rows of `x` are pixels, and each row of `y` multiplies the pixels of one window.
    `has_weights` says that the sizes of `w` are the same in every call. `packing` has the constants of packed.glsl.
    """
    *batch, rows, columns = y.shape
    depth, batches = x.shape[-1] * math.prod(axis.kernel for axis in window), math.prod(batch)
    tiling = choose_tiling(work.adapter, batches, rows, columns, depth, x.dtype == w.dtype == FLOAT16, has_weights)
    sizes: dict[str, Any] = {
        "batches": batches,
        "inner_batches": batch[1],
        "rows": rows,
        "columns": columns,
        "depth": depth,
        **(packing or {}),
    }

    def dispatch(shader: str, threads: int, x: Tensor, y: Tensor, epilogue: LayerEpilogue, **parameters: Any) -> None:
        tensors = {"x": x, "w": w, "residual": epilogue.residual, "y": y}
        parameters |= {f"{name}_strides": t.steps[:3] for name, t in tensors.items() if t} | epilogue.parameters()
        work.dispatch(shader, [x, w, epilogue.binding, y], threads, part_depth=tiling.part_depth, **sizes, **parameters)

    tile, is_whole = tiling.tile, bool(tiling.parts == 1)
    sums = y if is_whole else work.temporary((*batch, tiling.parts * rows, round_up(columns, 4)), sums_dtype(x))
    dispatch(
        tile.shader,
        tiling.groups * tile.threads,
        x,
        sums,
        epilogue if is_whole else epilogue.postponed(),
        turns=tiling.turns,
        scale=scale,
        group_size=tile.threads,
        **dict(tile.constants),
        **({"IS_CONVOLUTION": True} | window_parameters(window) if window else {}),
    )
    if not is_whole:
        dispatch("sum_parts", batches * rows * quads(columns), sums, y, epilogue, turns=tiling.parts, scale=1.0)

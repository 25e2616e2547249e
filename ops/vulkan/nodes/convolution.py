"""Convolutions: most as matrix products, depthwise ones directly, and transposed ones in two passes."""

import math
from collections.abc import Sequence

from ...defs.convolution import transposed_axes
from ...defs.window import Axis, spatial
from ...ir.declined import Declined
from ...ir.graph import Node
from ...ir.rounding import ceil_div, round_up
from ...ir.types import BYTES
from ..tensors import Tensor, quads, store
from ..work import MAX_ITERATIONS, Work
from .byte_layers import is_on_bytes, spread_byte_table, unpackable
from .copies import copy
from .layers import EPILOGUE_ATTRS, by_group, layer, weight_table
from .products import MAX_WINDOW_RANK, LayerEpilogue, multiply, sums_dtype, window_parameters
from .registry import Accepted, Target, answers

_ATTRS = f"window group channels_last {EPILOGUE_ATTRS}"
_DEPTHWISE_PIXELS = 4
_DEPTHWISE_SPAN = 64
"""The depthwise shader unrolls its loop over the columns that one thread reads."""


def unfit_window(axes: Sequence[Axis]) -> Declined | None:
    if len(axes) > MAX_WINDOW_RANK:
        return Declined(f"the shader takes at most {MAX_WINDOW_RANK} spatial axes")
    if math.prod(axis.kernel for axis in axes) > MAX_ITERATIONS:
        return Declined(f"the shader takes a window of at most {MAX_ITERATIONS:,} cells")
    if any(axis.size + abs(axis.head) + axis.count * axis.stride + axis.span >= 2**31 for axis in axes):
        return Declined("the window reaches beyond what 32 bits count")
    return None


@answers("Conv", attrs=_ATTRS)
@answers("QuantizedConv", attrs=f"{_ATTRS} rounding", dtypes=BYTES)
def conv(node: Node, target: Target) -> Accepted | Declined:
    source, (channels, inputs, *kernel) = node.operands[0].type, node.operands[1].type.sizes
    axes = node.attrs["window"].axes(spatial(source.sizes, node.attrs["channels_last"]), kernel)
    groups, taps = node.attrs["group"], math.prod(kernel)
    outputs = channels // groups
    span = (_DEPTHWISE_PIXELS - 1) * axes[-1].stride + axes[-1].span
    is_pointwise = all(axis.kernel == axis.stride == 1 and axis.head == 0 and axis.count == axis.size for axis in axes)

    def as_product(work: Work, x: Tensor, y: Tensor, epilogue: LayerEpilogue) -> None:
        shape = groups, taps, inputs, outputs
        w = weight_table(
            work, node, "conv", shape, lambda w: w.reshape(groups, outputs, inputs, taps).transpose(0, 3, 2, 1)
        )
        epilogue = epilogue.with_residual(lambda residual: by_group(residual, groups))
        window = () if is_pointwise else axes
        multiply(work, by_group(x, groups), w, by_group(y, groups), epilogue, window=window, has_weights=True)

    def depthwise(work: Work, x: Tensor, y: Tensor, epilogue: LayerEpilogue) -> None:
        shape = 1, taps, 1, channels
        w = weight_table(
            work, node, "depthwise", shape, lambda w: w.reshape(1, channels, 1, taps).transpose(0, 3, 2, 1)
        )
        width = axes[-1].count
        work.dispatch(
            "depthwise",
            [x, w, epilogue.binding, y],
            y.shape[0] // width * ceil_div(width, _DEPTHWISE_PIXELS) * quads(channels),
            turns=taps // kernel[-1] * (kernel[-1] + span),
            PIXELS=_DEPTHWISE_PIXELS,
            images=source.sizes[0],
            channels=channels,
            x_pitch=x.steps[0],
            w_pitch=w.shape[-1],
            residual_pitch=(epilogue.residual or y).steps[0],
            y_pitch=y.steps[0],
            **window_parameters(axes),
            **epilogue.parameters(),
        )

    is_depthwise = inputs == outputs == 1 and span <= _DEPTHWISE_SPAN
    return unfit_window(axes) or unpackable(node) or layer(node, depthwise if is_depthwise else as_product)


@answers("ConvTranspose", attrs=f"{_ATTRS} output_padding")
@answers("QuantizedConvTranspose", attrs=f"{_ATTRS} output_padding rounding", dtypes=BYTES)
def conv_transpose(node: Node, target: Target) -> Accepted | Declined:
    """A product gives what each input pixel adds through each tap, so nothing is multiplied by a stride's zeros."""
    source, weights = node.operands[:2]
    (channels, outputs, *kernel), groups = weights.type.sizes, node.attrs["group"]
    sizes = spatial(source.type.sizes, node.attrs["channels_last"])
    axes = transposed_axes(node.attrs["window"], sizes, kernel, node.attrs["output_padding"])
    inputs, taps, pitch = channels // groups, math.prod(kernel), round_up(outputs, 4)
    shares_shape = 1, groups, source.type.size // channels, taps * pitch

    def filters(work: Work) -> Tensor:
        if is_on_bytes(node):
            return spread_byte_table(work, node, (groups, inputs, outputs, taps))
        shape, own = (groups * inputs, taps, pitch), (groups * inputs, outputs, taps)
        if weights.is_constant:
            arranged = weights.array.reshape(own).transpose(0, 2, 1)
            table = work.constant([weights], "spread", shape, work.floats, lambda t: store(t[:, :, :outputs], arranged))
        else:
            table = work.temporary(shape, work.floats)
            copy(work, work.operand(weights).reshape(*own).transpose(0, 2, 1), table[:, :, :outputs])
        return table.reshape(1, groups, inputs, taps * pitch)

    def dispatch(work: Work, x: Tensor, y: Tensor, epilogue: LayerEpilogue) -> None:
        shares = work.temporary(shares_shape, sums_dtype(x))
        multiply(work, by_group(x, groups), filters(work), shares, epilogue.postponed(), has_weights=True)
        vectors = weight_table(work, node, "no weights", (groups, 0, 0, outputs), lambda w: w)
        binding = epilogue.with_residual(lambda residual: by_group(residual, groups)).binding
        work.dispatch(
            "overlap",
            [shares, vectors, binding, by_group(y, groups)],
            y.shape[0] * groups * quads(outputs),
            turns=taps,
            images=source.type.sizes[0],
            groups=groups,
            channels=outputs,
            residual_pitch=(epilogue.residual or y).steps[0],
            y_pitch=y.steps[0],
            **window_parameters(axes),
            **epilogue.parameters(),
        )

    too_large = target.too_large("what its taps add", 4 * math.prod(shares_shape))
    return unfit_window(axes) or unpackable(node) or too_large or layer(node, dispatch)

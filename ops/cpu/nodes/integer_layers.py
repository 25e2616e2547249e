"""Quantized dense layers and convolutions: their operands and epilogue, and the choice of a kernel."""

import math

import numpy as np

from ...defs.epilogue import channel_axis
from ...defs.quantized_layers import QUANTIZED_LAYERS, Operands
from ...ir.declined import Declined
from ...ir.graph import Node, Value
from ...ir.tracing import surely
from ...ir.types import BYTES, FLOAT32, INT32
from ..kernels.byte_results import ByteRounding
from ..kernels.integer_epilogue import Addend, IntegerOutput
from ..kernels.product import Groups
from ..launch import floats
from ..operands import ONE, WordView, line
from ..work import Work
from .byte_panels import ByteMatrices, packed_bytes
from .copies import with_axis_last, words, writing_axis_last
from .integer_convolution import launch_convolution, launch_transposed
from .integer_products import ByteInput, ByteRows, integer_product, sums_output
from .layers import output
from .registry import Accepted, answers


def refusal(node: Node) -> Declined | None:
    operands = Operands.of(node)
    if not (operands.w.is_constant and operands.w_zeros.is_constant):
        return Declined("the weights or their zero points can change between runs")
    if operands.x_scale and _is_computed_scalar(operands.factors):
        return Declined("the scales of both the input and the weights can change between runs")
    return None if operands.w.type.size else Declined("the weights are empty")


def _is_computed_scalar(factors: Value | None) -> bool:
    return factors is not None and not factors.is_constant and surely(factors.type.size == 1)


@answers(*QUANTIZED_LAYERS.values(), dtypes=BYTES)
def integer_layer(node: Node) -> Accepted | Declined:
    residuals = [x for x in [Operands.of(node).residual] if x]

    def build(work: Work) -> None:
        launch_layer(work, node, layer_input(work, node), node.output)

    return refusal(node) or Accepted(build, residuals, [*residuals, node.output])


def _axis(node: Node) -> int:
    return channel_axis(node.output.type.rank, node.attrs.get("channels_last", True))


def layer_input(work: Work, node: Node) -> ByteInput:
    operands = Operands.of(node)
    source = ByteInput.of(work, with_axis_last(work, words(work, operands.x), _axis(node)), operands.x_zero)
    return source._replace(scale=work.operand(operands.x_scale).data) if operands.x_scale else source


def launch_layer(work: Work, node: Node, source: ByteInput, result: Value, addend: Addend | None = None) -> None:
    """`result` is the node's own, or that of the sum with `addend`."""
    operands = Operands.of(node)
    with writing_axis_last(work, words(work, result), _axis(node)) as y:
        out = _output(work, node, source, y)
        out = out._replace(addend=addend, gives="added bytes") if addend else out
        zeros = np.broadcast_to(operands.w_zeros.array, int(y.shape[-1]))
        if node.op == "QuantizedDense":
            _launch_dense(work, operands.w, zeros, source, out)
        else:
            launch = launch_convolution if node.op == "QuantizedConv" else launch_transposed
            launch(work, node, zeros.reshape(node.attrs["group"], -1), source, out)


def _output(work: Work, node: Node, source: ByteInput, y: WordView) -> IntegerOutput:
    operands, out, rounding = Operands.of(node), sums_output(source, y), node.attrs["rounding"]
    bias = {operands.bias.type.dtype: work.operand(operands.bias).data} if operands.bias else {}
    out = out._replace(bias=bias.get(INT32, out.bias), has_float_bias=FLOAT32 in bias)
    if (factors := operands.factors) is None:
        return out
    channels = int(y.shape[-1])
    if _is_computed_scalar(factors):
        out = out._replace(factors=floats(np.ones(channels)), x_scale=work.operand(factors).data)
    elif factors.type.size == 1:
        out = out._replace(factors=floats(np.broadcast_to(factors.array, channels)))
    else:
        out = out._replace(factors=work.operand(factors).data)
    residual = operands.residual and with_axis_last(work, work.operand(operands.residual), _axis(node))
    out = out._replace(out=output(y, bias.get(FLOAT32), residual, node.attrs["activation"]), gives="floats")
    return out._replace(rounding=ByteRounding.of(rounding), gives="bytes") if rounding else out


def _launch_dense(work: Work, w: Value, zeros: np.ndarray, source: ByteInput, y: IntegerOutput) -> None:
    columns, depth = map(int, w.type.sizes)
    x, count = source.readable(work, depth), math.prod(source.x.shape[:-1])
    b = packed_bytes(work, ByteMatrices(w, zeros[None], (1, columns, 1, depth), "dense", lambda w: w[None]))
    rows = ByteRows(x.data, line(count, depth), [0], depth, line(count))
    work.add(integer_product(work, rows, b, columns, y, Groups(ONE, ONE, 0, 0, 0)))

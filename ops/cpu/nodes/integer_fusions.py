"""An integer layer as one step with the dynamic quantizing before it, or with the sum after it."""

from ...backend import everything
from ...defs.quantized_layers import QUANTIZED_LAYERS, Operands
from ...ir.graph import Node
from ...ir.rounding import ceil_div
from ...ir.sizes import are_same
from ..kernels.byte_results import ByteRounding
from ..kernels.integer_epilogue import Addend
from ..operands import WordView
from ..work import Work
from .integer_layers import launch_layer, layer_input, refusal
from .integer_products import ByteInput
from .quantization import launch_dynamic_quantize
from .registry import Accepted
from .rows import fills_vectors


def _is_fusable(layer: Node) -> bool:
    is_filled = all(x.type.size for x in everything(layer))
    is_layer = layer.op in QUANTIZED_LAYERS.values() and layer.attrs.get("channels_last", True)
    return is_layer and is_filled and refusal(layer) is None


def can_add(layer: Node, total: Node) -> bool:
    if total.op != "QuantizedSum" or len(total.inputs) != 2 or not _is_fusable(layer):
        return False
    zero_point = total.attrs["zero_points"][total.operands.index(layer.output)]
    return layer.attrs["rounding"].zero_point == zero_point and are_same(*(x.type.dims for x in total.operands))


def with_sum(node: Node) -> Accepted:
    layer, total = node.parts
    own = total.operands.index(layer.output)
    other, zeros, factors = total.operands[1 - own], total.attrs["zero_points"], total.attrs["factors"]

    def build(work: Work) -> None:
        x, ending = work.operand(other), (total.attrs["offset"], ByteRounding.of(total.attrs["rounding"]))
        addend = Addend(x.data, x.pitch, zeros[1 - own], factors[1 - own], factors[own], *ending)
        launch_layer(work, layer, layer_input(work, layer), total.output, addend)

    alone = [] if other in layer.operands else [other]
    return Accepted(build, alone if fills_vectors(other) else (), [*alone, total.output])


def can_quantize(quantizer: Node, layer: Node) -> bool:
    if quantizer.op != "DynamicQuantize" or not _is_fusable(layer):
        return False
    operands = Operands.of(layer)
    return (operands.x, operands.x_scale, operands.x_zero) == quantizer.outputs


def with_quantizing(node: Node) -> Accepted:
    quantizer, layer = node.parts
    source, residual = quantizer.operands[0], Operands.of(layer).residual

    def build(work: Work) -> None:
        x = work.operand(source)
        stored, scale, zero = (work.temporary(size).data for size in (ceil_div(x.size, 4), 1, 1))
        launch_dynamic_quantize(work, x.data, x.size, stored, scale, zero)
        launch_layer(work, layer, ByteInput(WordView.dense(stored, x.shape), zero, 0, scale), layer.output)

    residuals = [residual] if residual and residual is not source else []
    return Accepted(build, residuals, [*residuals, layer.output])

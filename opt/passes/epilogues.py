"""Residuals and activations move into the layer before them, which applies them before it stores its result."""

from ...ops.defs.epilogue import ACTIVATIONS, EPILOGUE_OPS, Activation
from ...ops.ir.declined import Declined
from ...ops.ir.graph import Node, Value
from ...ops.ir.sizes import shapes_may_equal
from ...ops.ir.types import FLOAT32
from ..rewriting.pattern import Match, Operand
from ..rewriting.rules import Outcome, Rules, Site, rule
from ..rewriting.view import View
from .broadcasting import aligned_shape
from .layers import Layer

_LAYER = Match(EPILOGUE_OPS, name="node")


@rule(Match("Add", _LAYER, Operand("residual"), commutative=True, name="add"))
def absorb_residual(site: Site, add: Node, node: Node, residual: Value) -> Outcome:
    """layer(x) + r == layer(x, residual=r). If r turns out to broadcast, planning splits it off again."""
    layer = Layer.of(node)
    if declined := _takes_no_more(layer):
        return declined
    if layer.residual is not None:
        return Declined("the layer already has a residual")
    if not shapes_may_equal(residual.type.shape, node.output.type.shape):
        return Declined(f"{residual!r} and {node.output!r} differ in shape")
    return layer._replace(residual=residual).build(site, exact_residual=add.attrs.get("broadcast") == "neither")


@rule(Match(ACTIVATIONS, _LAYER, name="activation"))
def absorb_activation(site: Site, activation: Node, node: Node) -> Outcome:
    """f(layer(x)) == layer(x, activation=f)."""
    layer = Layer.of(node)
    if declined := _takes_no_more(layer):
        return declined
    slopes = _channel_slopes(activation.operands[1], layer) if activation.op == "PRelu" else ()
    if isinstance(slopes, Declined):
        return slopes
    return layer.build(site, activation=Activation(activation.op, tuple(sorted(activation.attrs.items())), slopes))


@rule(Match(ACTIVATIONS - {"PRelu"}, Match("Concat", name="concat"), name="activation"))
def distribute_activation(site: Site, activation: Node, concat: Node) -> Outcome:
    """f(concat(a, b)) == concat(f(a), f(b)), which pays if a layer can then apply f for free."""
    if not any(_can_absorb_activation(site.view, part) for part in concat.operands):
        return Declined("no input of the Concat comes from a layer that could apply the activation")
    activated = {part: site.rebuild(activation, part).output for part in dict.fromkeys(concat.operands)}
    for part, value in activated.items():
        value.name = f"{part.name}/{activation.op}"  # no blob of the model holds this
    return site.rebuild(concat, *(activated[part] for part in concat.operands)).output


def _takes_no_more(layer: Layer) -> Declined | None:
    if layer.node.output.type.dtype != FLOAT32:
        return Declined(f"the layer is {layer.node.output.type.dtype}; only float32 layers are fused")
    return Declined("the layer already ends in an activation") if layer.has_activation else None


def _can_absorb_activation(view: View, value: Value) -> bool:
    node = view.producer(value)
    if node is None or node.op not in EPILOGUE_OPS:
        return False
    return view.is_used_once(value) and _takes_no_more(Layer.of(node)) is None


def _channel_slopes(slopes: Value, layer: Layer) -> tuple[float, ...] | Declined:
    if not slopes.is_constant:
        return Declined("the slopes can change between runs")
    count, channels = slopes.type.size, layer.output_channels
    rank = layer.node.output.type.rank
    per_channel = count == channels == aligned_shape(slopes, rank)[layer.axis]
    if not channels or rank != layer.x.type.rank or not (count == 1 or per_channel):
        return Declined(f"{slopes!r} is not known to be one slope, or one per channel")
    return tuple(slopes.array.reshape(-1).tolist()) * (channels // count)


fuse_residuals = Rules(absorb_residual)
move_activations_before_concat = Rules(distribute_activation)
fuse_activations = Rules(absorb_activation)

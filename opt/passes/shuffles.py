"""Channel shuffles: recognize them, and move them to where they cost nothing."""

from ...ops.ir.declined import Declined
from ...ops.ir.graph import Node, Value
from ...ops.ir.sizes import product
from ..rewriting.pattern import Match, Operand
from ..rewriting.rules import Outcome, Rules, Site, rule
from .layers import Layer
from .transposes import swap_of

_SPELLED_OUT = Match("Reshape", Match("Transpose", Match("Reshape", Operand("x")), name="swap"), name="join")


@rule(_SPELLED_OUT)
def spelled_out_shuffle(site: Site, join: Node, swap: Node, x: Value) -> Outcome:
    """Splitting an axis into [groups, rest], exchanging the two and joining them again deals out its channels."""
    perm = tuple(swap.attrs["perm"])
    axis = next((axis for axis, source in enumerate(perm) if axis != source), len(perm))
    if perm != swap_of(axis, len(perm)) or axis >= x.type.rank or join.output.type.rank != x.type.rank:
        return None
    sizes, parted, joined = (y.type.dims for y in (x, swap.operands[0], join.output))
    groups = parted[axis]
    if not isinstance(groups, int) or not groups or groups * parted[axis + 1] != sizes[axis]:
        return Declined("the axis is not known to divide into groups")
    # The axes behind the channels may be kept, or run together.
    if joined != sizes or parted[:axis] != sizes[:axis] or product(parted) != product(sizes):
        return Declined("the Reshapes are not sure to keep the other axes at every size")
    site.origin = swap.origin
    return site.add("ChannelShuffle", x, groups=groups, axis=axis)


recognize_channel_shuffles = Rules(spelled_out_shuffle)


@rule(
    Match("Conv", Match("Conv", Match("ChannelShuffle", Operand("x"), name="shuffle"), name="depthwise"), name="reader")
)
def shuffle_after_depthwise(site: Site, reader: Node, depthwise: Node, shuffle: Node, x: Value) -> Outcome:
    """depthwise(shuffle(x), w) == shuffle(depthwise(x, unshuffle(w))), and the next Conv can read shuffled channels."""
    layer, groups = Layer.of(depthwise), shuffle.attrs["groups"]
    channels, activation = layer.group, depthwise.attrs["activation"]
    is_depthwise = layer.weights.type.shape[:2] == (channels, 1) and channels % groups == 0
    if not is_depthwise or shuffle.attrs["axis"] % x.type.rank != layer.axis:
        return None
    if layer.residual is not None or (activation and activation.slopes):
        return Declined("the residual or the slopes are in the shuffled order")
    if not layer.weights.is_constant or (layer.bias and layer.bias.type.shape != (channels,)):
        return Declined("the filters can change between runs")
    weights, bias = (
        y and site.fold("ChannelShuffle", y, groups=channels // groups, axis=0) for y in (layer.weights, layer.bias)
    )
    assert weights is not None
    filtered = layer._replace(x=x, weights=weights, bias=bias).build(site)
    filtered.name = f"{depthwise.output.name}/unshuffled"  # no blob of the model holds this
    shuffled = site.rebuild(shuffle, filtered).output
    shuffled.name = depthwise.output.name
    return site.rebuild(reader, shuffled, *reader.inputs[1:]).output


move_shuffles_after_depthwise = Rules(shuffle_after_depthwise)

"""Zero padding becomes part of the convolution that reads it."""

from ...ops.defs.quantized_layers import Operands
from ...ops.defs.window import MAX_EXTENT, spatial
from ...ops.ir.declined import Declined
from ...ops.ir.graph import Node, Value
from ..rewriting.pattern import Const, Match, Operand
from ..rewriting.rules import Outcome, Rules, Site, rule
from .layers import Layer

_PAD = Match("Pad", Operand("x"), Const("pads"), name="pad", shared=True)


@rule(Match(("Conv", "QuantizedConv"), _PAD, name="conv"))
def absorb_zero_pad(site: Site, conv: Node, pad: Node, x: Value, pads: Value) -> Outcome:
    """conv(pad(x, p), pads=q) == conv(x, pads=p + q) when p adds zeros to spatial axes, or the zero point."""
    window, layer = conv.attrs["window"], Layer.of(conv)
    widths = pads.array.reshape(2, x.type.rank)
    zero = (0,) if conv.op == "Conv" else Operands.of(conv).x_zero.type.content
    if pad.attrs["mode"] != "constant" or (pad.attrs["value"],) != zero:
        return Declined("the Pad does not add zeros")
    if widths.min() < 0 or widths[:, [0, layer.axis]].any():
        return Declined("the Pad crops, or adds images or channels")
    if window.padding != "explicit":
        return Declined("the convolution's own padding depends on the size of its input")
    added = [width for side in widths.tolist() for width in spatial(tuple(side), conv.attrs["channels_last"])]
    total = tuple(own + more for own, more in zip(window.pads, added, strict=True))
    if max(total) > MAX_EXTENT:
        return Declined("the pads together are more than a window may have")
    return layer._replace(x=x).build(site, window=window._replace(pads=total))


fold_pads_into_conv = Rules(absorb_zero_pad)

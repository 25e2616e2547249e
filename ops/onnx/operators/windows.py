"""The attributes that convolution and pooling share."""

from typing import Any, Literal, TypedDict

from ...defs.window import Padding, Window
from ...ir.graph import Value
from ...ir.schema import require

AutoPad = Literal["NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"]
Numbers = tuple[int, ...]


class WindowAttributes(TypedDict, total=False):
    """For a vendor's operator, whose attributes no schema checks."""

    auto_pad: AutoPad
    kernel_shape: Numbers
    strides: Numbers
    dilations: Numbers
    pads: Numbers


def window_of(
    x: Value,
    *,
    auto_pad: AutoPad = "NOTSET",
    strides: Numbers = (),
    dilations: Numbers = (),
    pads: Numbers = (),
    ceil_mode: int = 0,
    **_: Any,
) -> Window:
    require(x.type.rank >= 3, "input {0} needs a batch axis, a channel axis and at least one spatial axis", x.type)
    unit = Window.unit(x.type.rank - 2)
    automatic: dict[str, Padding] = {"SAME_UPPER": "same_upper", "SAME_LOWER": "same_lower"}
    require(auto_pad in ("NOTSET", "", "VALID", *automatic), f"auto_pad cannot be {auto_pad!r}")
    padding = automatic.get(auto_pad, "ceil" if ceil_mode else "explicit")
    is_padded = pads and auto_pad in ("NOTSET", "")
    return Window(strides or unit.strides, dilations or unit.dilations, pads if is_padded else unit.pads, padding)

"""A window that slides along one axis, and which of its taps fall on the input."""

from typing import NamedTuple

from ..jit.decorators import intrinsic
from ..jit.vector import ceil_div, pick


class Slide(NamedTuple):
    """See `defs.window.Axis`."""

    size: int
    count: int  # type: ignore[assignment]
    kernel: int
    stride: int
    dilation: int
    head: int


@intrinsic
def first_tap(slide: Slide, position: int) -> int:
    """The first position in the kernel that falls on the input."""
    short = slide.head - position * slide.stride
    return pick(short > 0, ceil_div(short, slide.dilation), 0)


@intrinsic
def tap_stop(slide: Slide, position: int) -> int:
    """One past the last position in the kernel that falls on the input."""
    room = slide.size + slide.head - position * slide.stride
    stop = pick(room > 0, ceil_div(room, slide.dilation), 0)
    return pick(stop < slide.kernel, stop, slide.kernel)

"""The geometry that convolution and pooling share."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple, cast

import numpy as np

from ..ir.schema import OpError, require, require_room
from ..ir.sizes import Dim, Size, applied, maximum
from ..ir.tracing import most
from ..ir.types import INT64, TensorType

Padding = Literal["explicit", "same_upper", "same_lower", "caffe2_same", "ceil", "caffe"]
MAX_EXTENT = 2**31 - 1
"""The largest kernel size, stride, dilation or pad."""


class Axis(NamedTuple):
    """A window along one spatial axis of known size. Output i reads input `i * stride - head + tap * dilation`.

    For a transposed convolution, `size` and `count` are still the input's and the output's size, but
    it is input i that adds to output `i * stride - head + tap * dilation`.
    """

    size: int
    count: int  # type: ignore[assignment]  # hides tuple.count, which nothing calls
    kernel: int
    stride: int
    dilation: int
    head: int

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def taps(self) -> list[int]:
        """The positions that the first window reads, once the input has its `margins`."""
        return [most(-self.head, 0) + tap * self.dilation for tap in range(self.kernel)]

    @property
    def tail(self) -> int:
        """How far the last window reaches past the input; negative if it stops short."""
        return (self.count - 1) * self.stride + self.span - self.head - self.size


class Window(NamedTuple):
    """How a kernel moves over the spatial axes. `pads` holds all heads, then all tails.

    `padding` says how the output's size follows from the input's:
    "explicit" fits whole windows into the padded input;
    "ceil" adds a last, overhanging window unless it would start in the tail padding;
    "caffe" is that with the head on both sides, dropping the last window only if there is padding;
    "same_upper" and "same_lower" give ceil(size / stride), with an odd pad at the tail or the head;
    "caffe2_same" is "same_upper" that crops instead where the stride exceeds the kernel.
    """

    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    pads: tuple[int, ...]
    padding: Padding = "explicit"

    @classmethod
    def unit(cls, rank: int) -> "Window":
        return cls((1,) * rank, (1,) * rank, (0,) * (2 * rank))

    def check(self, x: TensorType, kernel: Sequence[Dim]) -> None:
        rank = len(kernel)
        require(rank >= 1, "the window has no spatial axis")
        require(x.rank == rank + 2, f"input {{0}} has {x.rank} axes, but a {rank}-D window needs {rank + 2}", x)
        fits = len(self.strides) == len(self.dilations) == rank and len(self.pads) == 2 * rank
        require(fits, f"a {rank}-D window needs {rank} strides, {rank} dilations and {2 * rank} pads")
        extents = [*(n for n in kernel if not isinstance(n, Size)), *self.strides, *self.dilations]
        require(min(extents) >= 1, "kernel sizes, strides and dilations must be at least 1")
        require(min(self.pads) >= 0, f"pads {list(self.pads)} must not be negative")
        largest = max(*extents, *self.pads)
        require(largest <= MAX_EXTENT, f"{largest} is too large for a kernel size, stride, dilation or pad")

    def axis(self, index: int, size: int, kernel: int) -> Axis:
        stride, dilation = self.strides[index], self.dilations[index]
        head, tail = self.pads[index], self.pads[index + len(self.strides)]
        span = (kernel - 1) * dilation + 1
        if self.padding == "explicit":
            count = (size + head + tail - span) // stride + 1
        elif self.padding in ("ceil", "caffe"):
            count = -((size + head + (head if self.padding == "caffe" else tail) - span) // -stride) + 1
            if head > 0 or self.padding == "ceil":
                count -= (count - 1) * stride >= size + head
        else:
            count = -(size // -stride)
            needed = (count - 1) * stride + span - size
            if self.padding == "caffe2_same":
                head = (needed + (needed < 0)) // 2  # toward zero
            else:
                head = (most(needed, 0) + (self.padding == "same_lower")) // 2
        return Axis(size, count, kernel, stride, dilation, head)

    def may_overhang(self, kernel: Sequence[int]) -> bool:
        """Whether a window reaches past the input at any size."""
        return any(self.pads) if self.padding == "explicit" else self.padding in ("ceil", "caffe") or max(kernel) > 1

    def margins(self, axes: Sequence[Axis]) -> list[tuple[int, int]]:
        """The zeros that the windows need before and after each axis."""
        if not self.may_overhang([axis.kernel for axis in axes]):
            return [(0, 0)] * len(axes)
        return [(most(axis.head, 0), most(axis.tail, 0)) for axis in axes]

    def axes(self, sizes: Sequence[int], kernel: Sequence[int]) -> list[Axis]:
        return [self.axis(index, size, k) for index, (size, k) in enumerate(zip(sizes, kernel, strict=True))]

    def output_sizes(self, x: TensorType, kernel: Sequence[Dim], channels_last: bool) -> list[Dim]:
        self.check(x, kernel)
        sizes: list[Dim] = []
        for index, (size, k) in enumerate(zip(spatial(x.dims, channels_last), kernel, strict=True)):
            count = self._count(index, size, k)
            if isinstance(count, Size):
                count = count if count == size else maximum(count, 1)  # the rule refuses less, once it is known
            elif count < 1:
                raise OpError(f"input {{0}} is too small for a window of [{', '.join(map(str, kernel))}]", x)
            sizes.append(count)
        if x.is_sized and Size not in map(type, kernel):
            axes = self.axes(spatial(x.shape, channels_last), cast(Sequence[int], kernel))
            reaches = [most(axis.head, 0) + axis.size + most(axis.tail, 0) for axis in axes]
            require_window_room(x, axes, reaches, x.dims[-1 if channels_last else 1])
        return sizes

    def _count(self, index: int, size: Any, kernel: Any) -> Dim:
        """Whole windows are counted without a decision, so `axis` can do that with Sizes as well."""
        if self.padding == "explicit":
            return self.axis(index, size, kernel).count
        return applied(_window_count, self, index, size, kernel)


def _window_count(window: Window, index: int, size: int, kernel: int) -> int:
    return most(window.axis(index, size, kernel).count, 0)


def require_window_room(x: TensorType, axes: Sequence[Axis], reaches: Sequence[int], channels: Dim) -> None:
    """A small result says nothing about the image that the windows move over, or the tables of their cells."""
    require_room(x.with_shape((x.shape[0], *reaches, channels)), "the padded image")
    require_room(TensorType(INT64, tuple(axis.kernel for axis in axes)), "the table of a window's cells")
    for axis in axes:
        require_room(TensorType(INT64, (axis.count, axis.kernel)), "the table of the windows' cells")


def spatial(shape: tuple, channels_last: bool) -> tuple:
    return shape[1:-1] if channels_last else shape[2:]


def image_shape(batch: Dim, channels: Dim, sizes: Sequence[Dim], channels_last: bool) -> tuple[Dim, ...]:
    return (batch, *sizes, channels) if channels_last else (batch, channels, *sizes)


def to_channels_last(x: np.ndarray, channels_last: bool) -> np.ndarray:
    return x if channels_last else np.moveaxis(x, 1, -1)


def from_channels_last(y: np.ndarray, channels_last: bool) -> np.ndarray:
    return y if channels_last else np.moveaxis(y, -1, 1)


def taps(x: np.ndarray, axes: Sequence[Axis], fill: float) -> Iterator[tuple[tuple[int, ...], np.ndarray]]:
    """For each position in the kernel, what every window of the channels-last `x` sees there."""
    widths = [(max(axis.head, 0), max(axis.tail, 0)) for axis in axes]
    padded = np.pad(x, [(0, 0), *widths, (0, 0)], constant_values=fill)
    for tap in itertools.product(*(range(axis.kernel) for axis in axes)):
        starts = [max(-axis.head, 0) + t * axis.dilation for axis, t in zip(axes, tap, strict=True)]
        cuts = [slice(s, s + (a.count - 1) * a.stride + 1, a.stride) for a, s in zip(axes, starts, strict=True)]
        yield tap, padded[(slice(None), *cuts)]

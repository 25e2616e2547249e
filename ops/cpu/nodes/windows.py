"""A convolution's input, and its windows as the rows of a product."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ...defs.window import Axis
from ..kernels.depthwise import Slide
from ..kernels.product import Preactivation
from ..operands import WordView, outer_offsets
from ..work import Work
from .copies import take
from .products import AS_IT_IS


class Image(NamedTuple):
    """A channels-last input, with what a fused node before the convolution does to it."""

    x: WordView
    borders: Mapping[int, np.ndarray] = {}
    """For each spatial axis of `x` that a Pad widens: the position that each of the new ones copies."""
    channel_order: np.ndarray | None = None
    """The channel of `x` that each channel copies."""
    before: Preactivation = AS_IT_IS

    @property
    def sizes(self) -> list[int]:
        spatial = range(1, len(self.x.shape) - 1)
        return [len(self.borders[axis]) if axis in self.borders else self.x.shape[axis] for axis in spatial]

    def sources(self, axis: int, start: int, stop: int) -> np.ndarray:
        """The positions in `x` of those from `start` to `stop` along an axis, with -1 for zeros."""
        positions = np.arange(start, stop)
        inside = (positions >= 0) & (positions < self.sizes[axis - 1])
        return np.where(
            inside, self.borders[axis].take(positions, mode="clip") if axis in self.borders else positions, -1
        )

    def padded(self, work: Work, widths: Sequence[tuple[int, int]]) -> WordView:
        """In memory, with these zeros before and after each spatial axis."""
        if not self.borders and not any(head or tail for head, tail in widths):
            return self.x
        ends = enumerate(zip(widths, self.sizes, strict=True), 1)
        sources = {axis: self.sources(axis, -head, size + tail) for axis, ((head, tail), size) in ends}
        padded = work.temporary(self.x.shape[0], *map(len, sources.values()), self.x.shape[-1])
        take(work, self.x, sources, padded)
        return padded


def runs(x: WordView, taps: Sequence[np.ndarray], depth: int) -> tuple[np.ndarray, int]:
    """Offsets and length of the runs that read `depth` channels at these positions along each spatial axis."""
    offsets = [positions * stride for positions, stride in zip(taps, x.strides[1:], strict=False)]
    if len(offsets[-1]) and (np.diff(offsets[-1]) == depth).all():  # a row of the window is one run
        return outer_offsets(*offsets[:-1], offsets[-1][:1]), depth * len(offsets[-1])
    return outer_offsets(*offsets), depth


def slides(axes: Sequence[Axis]) -> list[Slide]:
    """Down and across, where a single axis is an image of one row."""
    return [Slide(1, 1, 1, 1, 1, 0)] * (2 - len(axes)) + [Slide(*axis) for axis in axes]

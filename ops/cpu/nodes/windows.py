"""A convolution's input, and its windows as the rows of a product."""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ...defs.window import Axis
from ...ir.tracing import surely
from ..kernels.grids import AxisMap
from ..kernels.product import Preactivation
from ..kernels.slides import Slide
from ..operands import WordView, outer_offsets
from ..work import Work
from .copies import padded_axis, take
from .products import AS_IT_IS


class Image(NamedTuple):
    """A channels-last input, with what a fused node before the convolution does to it."""

    x: WordView
    borders: Mapping[int, AxisMap] = {}
    """For each spatial axis of `x` that a Pad widens."""
    channel_order: np.ndarray | None = None
    """The channel of `x` that each channel copies."""
    before: Preactivation = AS_IT_IS

    @property
    def sizes(self) -> list[int]:
        spatial = range(1, len(self.x.shape) - 1)
        return [self.borders[axis].count if axis in self.borders else self.x.shape[axis] for axis in spatial]

    def with_zeros(self, axis: int, head: int, tail: int) -> AxisMap:
        inner = self.borders.get(axis) or padded_axis(self.x, axis)
        return inner._replace(margin=head, count=head + inner.count + tail)

    def padded(self, work: Work, widths: Sequence[tuple[int, int]]) -> WordView:
        """In memory, with these zeros before and after each spatial axis."""
        if not self.borders and all(surely(head + tail == 0) for head, tail in widths):
            return self.x
        maps = {axis: self.with_zeros(axis, head, tail) for axis, (head, tail) in enumerate(widths, 1)}
        padded = work.temporary(self.x.shape[0], *(axis.count for axis in maps.values()), self.x.shape[-1])
        take(work, self.x, maps, padded)
        return padded


def runs(strides: Sequence[int], taps: Sequence[Sequence[int]], depth: int) -> tuple[list[int], int]:
    """Offsets and length of the runs that read `depth` channels at these positions along each spatial axis."""
    offsets = [[position * stride for position in own] for own, stride in zip(taps, strides[1:], strict=False)]
    if offsets[-1] and all(surely(b - a == depth) for a, b in itertools.pairwise(offsets[-1])):  # a row is one run
        return outer_offsets(*offsets[:-1], offsets[-1][:1]), depth * len(offsets[-1])
    return outer_offsets(*offsets), depth


def slides(axes: Sequence[Axis]) -> list[Slide]:
    """Down and across, where a single axis is an image of one row."""
    return [Slide(1, 1, 1, 1, 1, 0)] * (2 - len(axes)) + [Slide(*axis) for axis in axes]

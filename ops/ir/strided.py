"""A strided view of memory, as every back end describes its operands to its kernels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, Self, TypeVar

from .sizes import are_same
from .tracing import surely


class _Movable(Protocol):
    def __add__(self, elements: int, /) -> Self: ...


Start = TypeVar("Start", bound=_Movable)


def element_strides(shape: Sequence[int], pitch: int | None = None) -> tuple[int, ...]:
    """In C order. With a `pitch`, the rows along the last axis begin that many elements apart."""
    strides = [1] * len(shape)
    for axis in reversed(range(len(shape) - 1)):
        strides[axis] = pitch if pitch is not None and axis == len(shape) - 2 else strides[axis + 1] * shape[axis + 1]
    return tuple(strides)


@dataclass(slots=True, unsafe_hash=True)  # never changed, but a frozen one is slower to make, and planning makes many
class Strided(Generic[Start]):
    """Its views are spelled like numpy's, so that one function can lay weights out on either side."""

    data: Start
    """Where the first element lies, in the back end's own terms."""
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In elements."""

    @classmethod
    def dense(cls, data: Start, shape: Sequence[int]) -> Self:
        return cls(data, tuple(shape), element_strides(shape))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def pitch(self) -> int:
        return self.strides[-2] if len(self.shape) > 1 else self.size

    @property
    def steps(self) -> tuple[int, ...]:
        """The strides, with 0 where an axis has one element."""
        return tuple(
            [0 if surely(size == 1) else stride for size, stride in zip(self.shape, self.strides, strict=True)]
        )

    def part(self, axis: int, first: int, count: int, step: int = 1) -> Self:
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = count, strides[axis] * step
        return type(self)(self.data + first * self.strides[axis], tuple(shape), tuple(strides))

    def transpose(self, *axes: int) -> Self:
        return type(self)(self.data, tuple([self.shape[a] for a in axes]), tuple([self.strides[a] for a in axes]))

    def with_axis_last(self, axis: int) -> Self:
        return self.transpose(*range(axis), *range(axis + 1, len(self.shape)), axis)

    def with_unit_axis(self) -> Self:
        return type(self)(self.data, (*self.shape, 1), (*self.strides, 1))

    def along(self, axis: int, rank: int) -> Self:
        """A dense vector, so that it broadcasts along that axis of a tensor of that rank. A scalar stays as it is."""
        return self.dense(self.data, (self.size, *[1] * (rank - 1 - axis % rank))) if self.shape else self

    def halved(self, data: Start) -> Self:
        """Each element as a last axis of its two halves, the first of which lies at `data`."""
        return type(self)(data, (*self.shape, 2), (*(2 * stride for stride in self.strides), 1))

    def broadcast(self, shape: Sequence[int]) -> Self:
        extra = len(shape) - len(self.shape)
        axes = zip(self.shape, shape[extra:], self.strides, strict=True)
        steps = [0 if surely(size == 1) or size != wanted else stride for size, wanted, stride in axes]
        return type(self)(self.data, tuple(shape), (*[0] * extra, *steps))

    def reshape(self, *shape: int) -> Self:
        view = self.reshaped_in_place(*shape)
        assert view is not None
        return view

    def reshaped_in_place(self, *shape: int) -> Self | None:
        """None if no strides can give it that shape."""
        [merged] = collapsed(self)
        runs = list(zip(merged.shape, merged.strides, strict=True))
        strides, left, stride = [], 1, 1
        for size in reversed(shape):
            if left == 1 and size != 1:
                left, stride = runs.pop()
            if left % size:
                return None
            strides.append(stride)
            left, stride = left // size, stride * size
        return type(self)(self.data, shape, tuple(reversed(strides)))


AnyStrided = TypeVar("AnyStrided", bound=Strided[Any])


def collapsed(*views: AnyStrided, least_rank: int = 0) -> list[AnyStrided]:
    """Views of one shape, with as few axes as all their strides allow. Unit axes in front make up `least_rank`."""
    axes: list[tuple[int, list[int]]] = []
    for axis, size in enumerate(views[0].shape):
        if surely(size == 1):
            continue
        strides = [x.strides[axis] for x in views]
        if axes and are_same(axes[-1][1], [size * stride for stride in strides]):
            size *= axes.pop()[0]
        axes.append((size, strides))
    axes = [(1, [1] * len(views))] * (least_rank - len(axes)) + axes
    shape = tuple([size for size, _ in axes])
    return [type(x)(x.data, shape, tuple([strides[i] for _, strides in axes])) for i, x in enumerate(views)]

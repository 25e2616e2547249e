"""An Int8 blob. Users import it from `recaffe.proto.tensors`."""

from typing import TYPE_CHECKING, Any, Self, SupportsIndex

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class QuantizedArray(np.ndarray):
    """Integers `q` that stand for `(q - zero_point) * scale`. Views, copies and pickles keep both numbers."""

    scale: float
    zero_point: int

    def __new__(cls, values: "ArrayLike", scale: float, zero_point: int) -> Self:
        array = np.asarray(values).view(cls)
        array.scale, array.zero_point = float(scale), int(zero_point)
        return array

    def __array_finalize__(self, source: object) -> None:
        self.scale = getattr(source, "scale", 1.0)
        self.zero_point = getattr(source, "zero_point", 0)

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        return type(self), (np.asarray(self), self.scale, self.zero_point)

"""Small pieces of graph that many operators need."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ....proto.base.errors import ModelError
from ...defs.text import Vocabulary
from ...ir.builder import Builder
from ...ir.fragments import END, count_to
from ...ir.graph import NodeError, Value, constant
from ...ir.schema import checked_axis, require, require_dtype
from ...ir.types import FLOAT16, FLOAT32, FLOAT64, INDICES, INT64, STRING, TensorType
from ..tensors import COMPUTABLE, computable


def like(x: Value, number: Any) -> Value:
    """A constant of the dtype of `x`."""
    with np.errstate(all="ignore"):
        return constant(np.asarray(number).astype(x.type.dtype))


def index(number: int | Iterable[int]) -> Value:
    return Builder.constant(number if isinstance(number, int) else list(number), INT64)


def cast(b: Builder, x: Value, to: np.dtype) -> Value:
    """For the conversions that a formula needs. Unlike the model's own, they need not round to float16."""
    if to == FLOAT16 != x.type.dtype and not x.is_constant:
        return b.add("AsFloat16", x)
    return rounded(b, x, to)


def rounded(b: Builder, x: Value, to: np.dtype) -> Value:
    if x.type.dtype == computable(to):
        return x
    if x.type.dtype == STRING:
        return b.fold("ReadNumbers", x, to=to)
    if to == STRING:
        return b.fold("SpellNumbers", x if x.type.dtype in COMPUTABLE else rounded(b, x, FLOAT32))
    if x.is_constant and x.type.dtype not in COMPUTABLE:
        return constant(x.array.astype(to), x.name)
    return b.fold("Cast", x, to=to)


def widened(b: Builder, x: Value) -> Value:
    return cast(b, x, FLOAT32) if x.type.dtype == FLOAT16 else x


def real(b: Builder, x: Value) -> Value:
    """For a formula that the standard also applies to integers."""
    return x if x.type.dtype.kind == "f" else cast(b, x, FLOAT64)


def with_bias(b: Builder, x: Value, bias: Value | None) -> Value:
    return b.add("Add", x, bias) if bias else x


def known_integers(b: Builder, x: Value) -> tuple[int, ...]:
    """Numbers such as axes, which decide what nodes there are."""
    require_dtype(INDICES, x.type)
    return tuple(b.known(x).ravel().tolist())


def known_if_possible(b: Builder, x: Value) -> np.ndarray | None:
    """The elements of `x`, if they follow from what is known already."""
    try:
        return b.known(x)
    except NodeError:
        return None


def known_number(b: Builder, x: Value) -> Any:
    array = b.known(x)
    require(array.size == 1, "{0} must be a single number", x.type)
    return array.item()


def scalar(b: Builder, x: Value) -> Value:
    """Exporters often give a vector of one element where the standard asks for a scalar."""
    return x if x.type.rank == 0 else b.fold("Reshape", x, index([]))


def size(b: Builder, x: Value, axis: int) -> Value:
    """The size of an axis, as a scalar."""
    axis = checked_axis(axis, x.type)
    known = x.type.shape[axis]
    return b.add("Gather", b.add("Shape", x), index(axis)) if known is None else index(known)


def vector(b: Builder, *parts: int | Value) -> Value:
    """Numbers, scalars and vectors, end to end."""
    values = [index([part]) if isinstance(part, int) else part for part in parts] or [index([])]
    return b.fold("Concat", *(x if x.type.rank else b.fold("Unsqueeze", x, axes=(0,)) for x in values), axis=0)


def reshape(b: Builder, x: Value, *sizes: int | Value) -> Value:
    return b.fold("Reshape", x, vector(b, *sizes))


def with_sizes(b: Builder, x: Value, shape: Sequence[int | None]) -> Value:
    """Tells the type of `x` sizes that it has lost on its way."""
    if x.type.rank == len(shape) and all(new in (None, old) for new, old in zip(shape, x.type.shape, strict=True)):
        return x
    return b.add("ExpectShape", x, index(-1 if size is None else size for size in shape), reason="here")


def unsqueeze(b: Builder, x: Value, axes: Iterable[int]) -> Value:
    added = tuple(axes)
    return b.fold("Unsqueeze", x, axes=added) if added else x


def squeeze(b: Builder, x: Value, axes: Iterable[int]) -> Value:
    dropped = tuple(axes)
    return b.fold("Squeeze", x, axes=dropped) if dropped else x


def along(b: Builder, x: Value, axis: int, rank: int) -> Value:
    """`x` with axes appended, so that its first one broadcasts against `axis` of `rank` axes."""
    return unsqueeze(b, x, range(x.type.rank, rank - axis)) if x.type.rank else x


def transpose(b: Builder, x: Value, perm: Iterable[int]) -> Value:
    order = tuple(perm)
    return x if order == tuple(range(x.type.rank)) else b.fold("Transpose", x, perm=order)


def move_axis(b: Builder, x: Value, source: int, target: int) -> Value:
    order = list(range(x.type.rank))
    order.insert(checked_axis(target, x.type), order.pop(checked_axis(source, x.type)))
    return transpose(b, x, order)


def cut(b: Builder, x: Value, axis: int, start: int | Value, end: int | Value, step: int = 1) -> Value:
    return b.fold("Slice", x, vector(b, start), vector(b, end), axes=(axis,), steps=(step,))


def flip(b: Builder, x: Value, axis: int) -> Value:
    return cut(b, x, axis, -1, -END, -1)


def positions(b: Builder, x: Value, axis: int) -> Value:
    """Each element's coordinate along `axis`, in a shape that broadcasts against `x`."""
    return along(b, count_to(b, size(b, x, axis)), checked_axis(axis, x.type), x.type.rank)


def windows_of(b: Builder, x: Value, axis: int, length: Value, step: Value) -> Value:
    """With two axes in place of `axis`: the windows that begin `step` apart, and the elements of each."""
    starts = b.add("Range", index(0), b.fold("Add", b.fold("Sub", size(b, x, axis), length), index(1)), step)
    return b.add("Gather", x, b.add("Add", along(b, starts, 0, 2), count_to(b, length)), axis=axis)


def positions_among(b: Builder, keys: np.ndarray, x: Value) -> Value:
    """The last position of each element of `x` in `keys`, or -1."""
    require(
        keys.dtype == x.type.dtype or not len(keys), f"{{0}} cannot be looked up among {TensorType.of(keys)}", x.type
    )
    if x.type.dtype == STRING:
        return b.add("FindWords", x, vocabulary=Vocabulary(keys.tolist()))
    return b.add("Find", like(x, keys), x)


def require_of_model(condition: object, fact: str) -> None:
    """For a rule about attributes, which no other input would meet."""
    if not condition:
        raise ModelError(fact)


def given_list(*lists: np.ndarray) -> np.ndarray:
    """The one that a node gives, of attributes for several types."""
    return next((listed for listed in lists if listed.size), lists[0])


def zero(x: Value) -> Value:
    """In the dtype of `x`. For strings it is the empty one."""
    return like(x, b"" if x.type.dtype == STRING else 0)


def zeros(b: Builder, x: Value, *sizes: int | Value) -> Value:
    """In the dtype of `x`."""
    return b.add("Expand", zero(x), vector(b, *sizes))

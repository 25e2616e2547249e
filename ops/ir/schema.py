"""How an operator is defined: schema, shape rule and numpy reference in one place."""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np

from ...proto.base.limits import MAX_RANK, TENSOR_BYTES
from .types import INT64, TensorType

Reference = TypeVar("Reference", bound=Callable[..., Any])
ShapeRule = Callable[..., TensorType | Sequence[TensorType]]


class OpError(Exception):
    """An op states what is wrong with its inputs. Whoever knows the node adds the place.

    `{0}`, `{1}`... in the fact stand for `operands`, and become their names and types.
    """

    def __init__(self, fact: str, *operands: TensorType) -> None:
        super().__init__(fact)
        self.fact, self.operands = fact, operands


class DTypeError(OpError):
    """The operands must share one dtype, out of `allowed` if that is not empty."""

    def __init__(self, fact: str, operands: Sequence[TensorType], allowed: Sequence[np.dtype]) -> None:
        super().__init__(fact, *operands)
        self.allowed = allowed


class UndeterminedError(OpError):
    """Lowering needs sizes or elements of the operands, and knows only their ranks."""


def require(condition: object, fact: str, *operands: TensorType) -> None:
    if not condition:
        raise OpError(fact, *operands)


def require_room(type_: TensorType, what: str = "the result") -> None:
    """For a tensor whose size the model chooses. An empty axis excuses no other, which would still be walked."""
    if type_.rank > MAX_RANK:
        raise OpError(f"{what} would have {type_.rank} axes, and a tensor has at most {MAX_RANK}")
    if refusal := TENSOR_BYTES.refusal(math.prod(filter(None, type_.shape)) * type_.dtype.itemsize):
        raise OpError(f"{what} would be {type_}, which takes {refusal}")


def checked_count(count: int) -> int:
    """For the length of a table that a front end makes from an attribute."""
    require_room(TensorType(INT64, (count,)), "a table of positions")
    return count


def require_dtype(allowed: Sequence[np.dtype], *operands: TensorType) -> None:
    """The operands share a dtype, and it is one of `allowed` (any, if that is empty)."""
    for other in operands[1:]:
        if other.dtype != operands[0].dtype:
            raise DTypeError("{0} and {1} must have the same dtype", (operands[0], other), allowed)
    if allowed and operands and operands[0].dtype not in allowed:
        names = " or ".join(dtype.name for dtype in allowed[:3]) + (" or the like" if len(allowed) > 3 else "")
        raise DTypeError(f"{{0}} must be {names}", operands, allowed)


def checked_axis(axis: int, x: TensorType, extra: int = 0) -> int:
    """`axis` counted from the front, where `extra` axes are about to be added to `x`."""
    rank = x.rank + extra
    require(-rank <= axis < rank, f"axis {axis} is out of range for {{0}}", x)
    return axis % rank


def checked_axes(axes: Sequence[int], x: TensorType, extra: int = 0) -> tuple[int, ...]:
    checked = tuple(checked_axis(axis, x, extra) for axis in axes)
    require(len(set(checked)) == len(checked), f"axes {list(axes)} name an axis of {{0}} twice", x)
    return checked


def elements(vector: TensorType) -> tuple[Any, ...]:
    """The elements of a vector that describes a shape, as Dims, with None for each unknown one."""
    require(vector.rank <= 1, "{0} must be a vector", vector)
    if vector.elements is not None:
        return vector.elements
    if not vector.is_sized:
        raise UndeterminedError("the result's rank depends on the length of {0}", vector)
    return (None,) * vector.size


@dataclass(frozen=True)
class Op:
    name: str
    reference: Callable[..., Any]
    rule: ShapeRule
    defaults: dict[str, Any]
    dtypes: Sequence[np.dtype]
    data_inputs: slice
    shape_inputs: tuple[int, ...]
    kind: str
    is_deterministic: bool
    keeps_dtypes: bool

    def infer(self, inputs: Sequence[TensorType | None], attrs: dict[str, Any]) -> Sequence[TensorType]:
        """The outputs' types, or an OpError. Whatever passes this is safe to hand to a kernel."""
        require_dtype(self.dtypes, *[x for x in inputs[self.data_inputs] if x is not None])
        types = self.rule(*inputs, **attrs)
        types = (types,) if isinstance(types, TensorType) else types
        for type_ in types:
            require_room(type_)
        return types

    def evaluate(self, inputs: Sequence[np.ndarray | None], attrs: dict[str, Any]) -> list[np.ndarray]:
        """The outputs by the numpy reference. They may be views of the inputs."""
        with np.errstate(all="ignore"):
            results = self.reference(*inputs, **attrs)
        return [np.asanyarray(y) for y in (results if isinstance(results, tuple | list) else [results])]

    @property
    def moves_data(self) -> bool:
        return self.kind in ("view", "movement")


OPS: dict[str, Op] = {}


def op(
    name: str,
    *,
    infer: ShapeRule,
    dtypes: Sequence[np.dtype] = (),
    data_inputs: slice = slice(None),
    shape_inputs: tuple[int, ...] = (),
    kind: Literal["view", "movement", "elementwise", "other"] = "other",
    deterministic: bool = True,
    keeps_dtypes: bool = False,
) -> Callable[[Reference], Reference]:
    """Register the decorated numpy reference. Its signature is the schema: inputs before `*`, attributes after.

    infer: the shape rule. It takes the same arguments, with types in place of arrays.
    dtypes: what the `data_inputs` may be. They always share one dtype.
    shape_inputs: the inputs whose elements decide the outputs' shapes. Kernels get these as constants.
    kind: a "view" gives its first input another shape, "movement" only rearranges elements, and
        "elementwise" maps broadcast inputs to one output, so its output may overwrite an input.
    keeps_dtypes: it gets float16 where the model says so, and not the float32 in which such a model is computed.
    """

    def register(reference: Reference) -> Reference:
        parameters = inspect.signature(reference).parameters.values()
        defaults = {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY and p.default is not p.empty}
        OPS[name] = Op(
            name, reference, infer, defaults, dtypes, data_inputs, shape_inputs, kind, deterministic, keeps_dtypes
        )
        return reference

    return register

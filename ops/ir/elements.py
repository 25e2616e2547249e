"""Follow the elements of short vectors through an op, so that a shape which is computed by nodes is still known."""

from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from .schema import Op
from .sizes import Dim, Size, is_number, is_positive, lower_bound, maximum, minimum, product, quotient
from .tracing import is_traced, pick, word
from .types import BOOL, FLOAT32, FLOAT64, INT32, INT64, MAX_CONTENT, STRING, TensorType

_MAX_FACTOR = 2**24
_EXACT_BELOW = {INT64: 2**63, INT32: 2**31, FLOAT32: 2**24, FLOAT64: 2**53}


def with_elements(
    op: Op, inputs: Sequence[TensorType | None], attrs: dict[str, Any], outputs: Sequence[TensorType]
) -> Sequence[TensorType]:
    """The types of the `outputs`, with what can be told about their elements."""
    present = [x for x in inputs if x is not None]
    if all(x.elements is None for x in present):
        return outputs
    is_planning = any(is_traced(n) for x in present for n in x.elements or ())
    if not all(_is_short(x) and (x.rank <= 1 or is_planning) for x in (*outputs, *present)):
        return outputs
    partial = [x for x in present if x.content is None or any(n is None or is_traced(n) for n in x.content)]
    if any(x.elements is None for x in partial) and (is_planning or all(x.elements == x.content for x in partial)):
        return outputs

    def array(x: TensorType, dtype: np.dtype) -> np.ndarray:
        return np.array((None,) * x.size if x.elements is None else x.elements, dtype).reshape(x.sizes)

    steering = list(inputs)
    del steering[op.data_inputs]
    if not partial or (op.moves_data and not any(_is_among(x, steering) for x in partial)):
        # Movement does not look at elements, so it can carry the unknown ones along in object arrays.
        results = op.evaluate([x and array(x, STRING if _is_among(x, partial) else x.dtype) for x in inputs], attrs)
    elif is_planning and op.name == "Cast":
        results = [np.array([_cast(n, outputs[0].dtype) for n in present[0].elements or ()], STRING)]
    elif not all(x.dtype in (INT64, BOOL) or (is_planning and x.dtype == INT32) for x in (*present, *outputs)):
        return outputs
    elif op.name in _ARITHMETIC and (op.name != "Cast" or present[0].dtype == outputs[0].dtype):
        operands = np.broadcast_arrays(*(array(x, STRING) for x in present))
        results = [np.array([_computed(op.name, *row) for row in zip(*map(np.ravel, operands), strict=True)], STRING)]
    elif (
        op.name == "ReduceProd"
        and attrs["axes"]
        and present[0].rank == 1
        and None not in (factors := present[0].elements or [None])
    ):
        results = [np.array(_bounded(product(factors)), STRING)]  # type: ignore[arg-type]
    else:
        return outputs
    if is_planning and outputs[0].dtype == INT32:
        results = [np.array([_cast(n, INT32) for n in result.ravel().tolist()], STRING) for result in results]
    if is_planning and not all(map(_is_computable, results)):
        return outputs  # a kernel computes them all
    return [y.with_elements(tuple(result.ravel().tolist())) for y, result in zip(outputs, results, strict=True)]


def is_followed(op: Op) -> bool:
    """Whether known integers may give known integers."""
    return op.moves_data or op.name in _ARITHMETIC or op.name == "ReduceProd"


def _is_computable(elements: np.ndarray) -> bool:
    """By a size program, which knows no floats."""
    has_traced = any(map(is_traced, elements.flat))
    return not any(n is None or (has_traced and isinstance(n, float)) for n in elements.flat)


def _is_short(x: TensorType) -> bool:
    return x.is_sized and not is_traced(x.size) and x.size <= MAX_CONTENT and x.dtype != STRING


def _cast(n: Any, dtype: np.dtype) -> Any:
    """A traced number stays known where the dtype holds it exactly."""
    if n is None or isinstance(n, float):
        return None
    if dtype == BOOL:
        return n != 0
    bound = _EXACT_BELOW.get(dtype, 0)
    return n + 0 if -bound <= n < bound else None


def _is_among(x: TensorType, others: Sequence[TensorType | None]) -> bool:
    return any(x is other for other in others)


def _computed(op: str, *operands: Any) -> Any:
    return None if None in operands[: 1 if op == "Where" else None] else _ARITHMETIC[op](*operands)


def _bounded(size: Dim) -> "Dim | None":
    """None where int64 might wrap round. A size program refuses that, so it computes each traced size."""
    if is_traced(size):
        word(cast(int, size))
        return size
    if not isinstance(size, Size):
        return _cast(size, INT64)
    is_modest = all(abs(factor) <= _MAX_FACTOR and len(set(term)) == len(term) for term, factor in size.terms.items())
    return size if is_modest else None


def _divides_plainly(a: Dim, b: Dim) -> bool:
    return bool(is_number(b) and b > 0 and lower_bound(a) >= 0)


def _div(a: Dim, b: Dim) -> "Dim | None":
    """It truncates, which is a floor only where nothing is negative."""
    if _divides_plainly(a, b):
        return a // b  # type: ignore[operator]
    if is_number(a) and is_number(b):
        return None
    exact = quotient(a, b)
    return exact if exact is not None and is_positive(b) else None


def _less(a: Dim, b: Dim) -> bool | None:
    if is_number(a) and is_number(b):
        return a < b
    return True if lower_bound(b - a) > 0 else False if lower_bound(a - b) >= 0 else None


def _equal(a: Dim, b: Dim) -> bool | None:
    if is_number(a) and is_number(b):
        return a == b
    return True if a == b else False if _less(a, b) or _less(b, a) else None


_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "Add": lambda a, b: _bounded(a + b),
    "Sub": lambda a, b: _bounded(a - b),
    "Mul": lambda a, b: _bounded(a * b),
    "Neg": lambda a: _bounded(-a),
    "Div": _div,
    "Mod": lambda a, b: a % b if _divides_plainly(a, b) else None,
    "Min": minimum,
    "Max": maximum,
    "Cast": lambda a: a,
    "Equal": _equal,
    "Less": _less,
    "Greater": lambda a, b: _less(b, a),
    "LessOrEqual": lambda a, b: _less(a, b + 1),
    "GreaterOrEqual": lambda a, b: _less(b, a + 1),
    "Not": lambda a: a == 0,
    "And": lambda a, b: a * b != 0,
    "Or": lambda a, b: a + b != 0,
    "Where": pick,
}

"""Whether a device's results are the reference's, within what rounding explains."""

import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ..ir.graph import Node
from ..ir.schema import OPS
from ..ir.types import FLOAT16, FLOAT32
from .tensors import as_stored

_TOLERANCE = {FLOAT32: 1e-4, FLOAT16: 4e-3}
_NUDGE = {FLOAT32: 3e-5, FLOAT16: 1e-3}
_ABSOLUTE_NUDGE = 1e-6
"""Functions such as Gelu are only that accurate near zero."""
_RANDOM_NUDGES = 24
_CHAOTIC = 20
"""An element that nudges move by this many tolerances, such as the sine of a huge number, may be anything."""

OperandArrays = Sequence[np.ndarray | None]
Share = Callable[[np.ndarray], np.ndarray]
"""Gives each element its share of a nudge, from -1 to 1."""


@np.errstate(all="ignore")
def fault_in(
    results: Sequence[np.ndarray], node: Node, inputs: OperandArrays, floats: np.dtype, has_nans: bool
) -> str | None:
    """A wrong element, in words. A failure is remembered, so none may be found in a device that only rounds."""
    has_nans = has_nans and not _has_literal_zero(node)
    for index, (got, exact) in enumerate(zip(results, node.evaluate(inputs), strict=True)):
        if exact.dtype != FLOAT32 and (node.op in ("Quantize", "DynamicQuantize") or node.attrs.get("rounding")):
            # Vulkan lets a product or a sum round either way, which moves a number near a half by one step.
            want, is_wrong = exact, np.abs(got.astype(np.int64) - exact) > 1
        elif exact.dtype != FLOAT32:
            want, is_wrong = exact, got != exact
        else:
            want = as_stored(exact, floats)
            sizes = np.abs(want[np.isfinite(want) & (want != 0)])
            typical = np.median(sizes) if sizes.size else 0
            allowed = _TOLERANCE[floats] * (np.abs(np.nan_to_num(want, posinf=0, neginf=0)) + typical)
            excess = _distance(got, want) - allowed - np.finfo(floats).tiny
            is_wrong = (excess > 0) & (has_nans | np.isfinite(exact))
            if is_wrong.any():
                nudged = (as_stored(ys[index], floats) for ys in _nudged_results(node, inputs, floats, has_nans))
                spread = functools.reduce(np.maximum, (_distance(y, want) for y in nudged))
                is_wrong &= (excess > 4 * spread) & (spread <= _CHAOTIC * allowed)
        if is_wrong.any():
            first = int(np.argmax(is_wrong))
            return f"gave {got.flat[first]:.7g} instead of {want.flat[first]:.7g}"
    return None


def _has_literal_zero(node: Node) -> bool:
    """Mesa takes a product with a specialization constant of zero to be zero, even of NaN or infinity."""
    attrs = [*node.attrs.items(), *(attr for link in node.attrs.get("program", ()) for attr in link.attrs)]
    factors = [value for name, value in attrs if name in ("alpha", "gamma")]
    return node.definition.kind == "elementwise" and 0 in factors


def _distance(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    is_same = (a == b) | (np.isnan(a) & np.isnan(b))
    return np.where(is_same, 0, np.nan_to_num(np.abs(a - b), nan=np.inf, posinf=np.inf))


def _nudged_results(node: Node, inputs: OperandArrays, floats: np.dtype, has_nans: bool) -> Iterator[list[np.ndarray]]:
    """What small errors on the way would lead to. A cancellation, or a Floor after a Tanh, makes them large."""
    random = np.random.default_rng(0)
    shares: list[Share] = [np.ones_like, np.zeros_like, lambda x: -np.ones_like(x)]
    shares += [lambda x: random.uniform(-1, 1, x.shape).astype(FLOAT32)] * _RANDOM_NUDGES
    if node.op == "Elementwise":
        return ([_nudged_chain(node, inputs, share, has_nans)] for share in shares)
    if node.definition.kind == "other":
        return (node.evaluate(_nudged_inputs(node, inputs, share, _NUDGE[floats])) for share in shares)
    return iter([node.evaluate(inputs)])  # one function of exact inputs, or a move, magnifies nothing


def _nudged_chain(node: Node, inputs: OperandArrays, share: Share, has_nans: bool) -> np.ndarray:
    values = list(inputs)
    for link in node.attrs["program"]:
        [y] = OPS[link.op].evaluate([values[index] for index in link.operands], dict(link.attrs))
        y = np.where(np.abs(y) < np.finfo(FLOAT32).tiny, 0, y)  # as any device may
        nudged = y + share(y) * (_NUDGE[FLOAT32] * np.abs(y) + _ABSOLUTE_NUDGE)
        values.append(result := np.where(np.isfinite(y), nudged, y if has_nans else np.nan))
    return result


def _nudged_inputs(node: Node, inputs: OperandArrays, share: Share, nudge: float) -> OperandArrays:
    exact = node.definition.shape_inputs
    return [
        x if x is None or x.dtype != FLOAT32 or position in exact else x * (1 + nudge * share(x))
        for position, x in enumerate(inputs)
    ]

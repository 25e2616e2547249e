"""Reading arithmetic back out of a graph, in whatever order an exporter spelled it."""

import math
from collections import defaultdict

from ...ops.ir.graph import Node, Value
from ..rewriting.view import View

Polynomial = dict[tuple[int, int], float]
"""Coefficients, by the powers of two variables."""

ARITHMETIC = ("Add", "Mul", "Div", "Pow")
_MAX_DEPTH = 6


def number(value: Value, rank: int) -> float | None:
    """The single element of a constant that does not add axes to a value of `rank` axes."""
    is_single = value.is_constant and value.type.size == 1 and value.type.rank <= rank
    return float(value.array.item()) if is_single else None


def made_by(view: View, value: Value, *ops: str) -> Node | None:
    node = view.producer(value)
    return node if node is not None and node.op in ops else None


def with_number(node: Node | None) -> tuple[Value, float] | None:
    """The two operands of a binary node, if one is a single number. Only Add and Mul may have it first."""
    if node is not None:
        for x, other in (node.operands, node.operands[::-1])[: 2 if node.op in ("Add", "Mul") else 1]:
            if (found := number(other, x.type.rank)) is not None:
                return x, found
    return None


def scaled(view: View, value: Value) -> tuple[Value, float] | None:
    """(x, factor) if `value` is x times a finite number."""
    node = made_by(view, value, "Mul", "Div")
    match with_number(node):
        case (x, factor) if node and factor != 0 and math.isfinite(factor):
            return x, factor if node.op == "Mul" else 1 / factor
    return None


def polynomial(
    view: View, value: Value, x: Value, y: Value | None = None, depth: int = _MAX_DEPTH
) -> Polynomial | None:
    """`value` in terms of `x` and `y`, if nothing else goes into it."""
    if value in (x, y):
        return {(1, 0) if value is x else (0, 1): 1.0}
    if (constant := number(value, x.type.rank)) is not None:
        return {(0, 0): constant}
    node = made_by(view, value, *ARITHMETIC)
    if node is None or depth == 0:
        return None
    a, b = (polynomial(view, operand, x, y, depth - 1) for operand in node.operands)
    if a is None or b is None:
        return None
    if node.op == "Add":
        return {powers: a.get(powers, 0) + b.get(powers, 0) for powers in a | b}
    if node.op == "Mul":
        return _product(a, b)
    right = number(node.operands[1], x.type.rank)
    if node.op == "Div":
        return _product(a, {(0, 0): 1 / right}) if right else None
    return _product(a, a) if right == 2 else _product(a, _product(a, a)) if right == 3 else None


def _product(a: Polynomial, b: Polynomial) -> Polynomial:
    result: Polynomial = defaultdict(float)
    for (i, j), first in a.items():
        for (m, n), second in b.items():
            result[i + m, j + n] += first * second
    return result


def agrees(found: Polynomial | None, wanted: Polynomial) -> bool:
    """Whether the coefficients are the same within float32 rounding."""
    if found is None or found.keys() != wanted.keys():
        return False
    return all(math.isclose(found[powers], coefficient, rel_tol=1e-6) for powers, coefficient in wanted.items())

"""Activations that exporters spell out as x times a gate."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from ...ops.ir.graph import Node, Value
from ...ops.ir.types import FLOAT32
from ..rewriting.pattern import Match
from ..rewriting.rules import Outcome, Rules, Site, rule
from ..rewriting.view import View
from .formulas import ARITHMETIC, Polynomial, agrees, made_by, polynomial


class _Gated(NamedTuple):
    op: str
    argument: Polynomial
    """What the gate is applied to, in terms of x."""
    result: Polynomial
    """In terms of x and the gate's output."""


_X, _X_TIMES_GATE = {(1, 0): 1.0}, {(1, 1): 1.0}
_HALF_X_TIMES_ONE_PLUS_GATE = {(1, 0): 0.5, (1, 1): 0.5}
_SLOPE = math.sqrt(2 / math.pi)
_BY_GATE = {
    "Sigmoid": _Gated("Silu", _X, _X_TIMES_GATE),
    "HardSigmoid": _Gated("HardSwish", _X, _X_TIMES_GATE),
    "Erf": _Gated("Gelu", {(1, 0): math.sqrt(0.5)}, _HALF_X_TIMES_ONE_PLUS_GATE),
    "Tanh": _Gated("GeluTanh", {(1, 0): _SLOPE, (3, 0): 0.044715 * _SLOPE}, _HALF_X_TIMES_ONE_PLUS_GATE),
}


@rule(Match(("Mul", "Div"), name="product"))
def gated_input(site: Site, product: Node) -> Outcome:
    """x * sigmoid(x) == silu(x), x * (1 + erf(x / √2)) / 2 == gelu(x), and so on."""
    if product.output.type.dtype != FLOAT32:
        return None
    view, terms = site.view, list(_terms(site.view, product, depth=3))
    for gate in filter(None, (made_by(view, term, *_BY_GATE) for term in terms)):
        form = _BY_GATE[gate.op]
        if gate.op == "HardSigmoid" and not (
            math.isclose(gate.attrs["alpha"], 1 / 6, rel_tol=1e-6) and gate.attrs["beta"] == 0.5
        ):
            continue
        for x in terms:
            is_whole = agrees(polynomial(view, product.output, x, gate.output), form.result)
            if (
                is_whole
                and view.is_used_once(gate.output)
                and agrees(polynomial(view, gate.operands[0], x), form.argument)
            ):
                return site.add(form.op, x)
    return None


def _terms(view: View, node: Node, depth: int) -> Iterator[Value]:
    for value in node.operands:
        if not value.is_constant:
            yield value
            if depth and (inner := made_by(view, value, *ARITHMETIC)):
                yield from _terms(view, inner, depth - 1)


recognize_activations = Rules(gated_input)

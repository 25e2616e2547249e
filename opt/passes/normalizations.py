"""Layer norm and RMS norm, put together from the steps that exporters spell out."""

from ...ops.ir.declined import Declined
from ...ops.ir.graph import Node, Value
from ...ops.ir.types import FLOAT32
from ..rewriting.pattern import Const, Match, Operand
from ..rewriting.rules import Outcome, Rules, Site, rule
from ..rewriting.view import View
from .broadcasting import admits_stretching, aligned_shape
from .formulas import agrees, made_by, number, polynomial, with_number

_NORM = Match("LayerNorm", name="norm")


def _is_row_mean(mean: Node) -> bool:
    rank = mean.operands[0].type.rank
    return mean.attrs["keepdims"] and [axis % rank for axis in mean.attrs["axes"]] == [rank - 1]


def _as_power(view: View, value: Value) -> tuple[Value, float]:
    """(base, exponent), looking through roots and reciprocals."""
    node = made_by(view, value, "Sqrt", "Reciprocal", "Div", "Pow")
    if node is None:
        return value, 1
    if node.op == "Div":
        x, power = node.operands[1], -1.0 if number(node.operands[0], value.type.rank) == 1 else None
    elif node.op == "Pow":
        x, power = node.operands[0], number(node.operands[1], value.type.rank)
    else:
        x, power = node.operands[0], 0.5 if node.op == "Sqrt" else -1.0
    if power is None:
        return value, 1
    base, exponent = _as_power(view, x)
    return base, exponent * power


@rule(
    Match(
        ("Div", "Mul"),
        Operand("x"),
        Match(("Sqrt", "Reciprocal", "Div", "Pow"), name="size"),
        name="node",
        commutative=True,
    )
)
def divided_by_root_mean_square(site: Site, node: Node, x: Value, size: Node) -> Outcome:
    """x / sqrt(mean(x²) + epsilon) == rms_norm(x)."""
    view = site.view
    padded, exponent = _as_power(view, size.output)
    divides = exponent == -0.5 if node.op == "Mul" else exponent == 0.5 and x is node.inputs[0]
    mean_square, epsilon = with_number(made_by(view, padded, "Add")) or (padded, 0.0)
    mean = made_by(view, mean_square, "ReduceMean")
    if not (divides and mean and agrees(polynomial(view, mean.operands[0], x), {(2, 0): 1.0})):
        return None
    if not _is_row_mean(mean) or x.type.dtype != FLOAT32 or node.output.type.rank != x.type.rank:
        return Declined("only float32 is fused, and only over the last axis")
    return site.add("LayerNorm", x, epsilon=epsilon, centered=False)


@rule(Match("LayerNorm", Match("Sub", Operand("x"), Match("ReduceMean", name="mean", shared=True)), name="norm"))
def centered_first(site: Site, norm: Node, x: Value, mean: Node) -> Outcome:
    """rms_norm(x - mean(x)) == layer_norm(x)."""
    if mean.operands[0] is not x or not _is_row_mean(mean):
        return None
    return site.rebuild(norm, x, *norm.inputs[1:], centered=True).output


@rule(Match(("Mul", "Add"), _NORM, Const("vector"), name="step", commutative=True))
def scaled_or_shifted(site: Site, step: Node, norm: Node, vector: Value) -> Outcome:
    """layer_norm(x) * s + t == layer_norm(x, s, t)."""
    x, scale, bias = (norm.input(position) for position in range(3))
    assert x is not None
    if bias is not None or (scale is not None and step.op == "Mul"):
        return Declined("the norm already has this step")
    rank, features = x.type.rank, x.type.shape[-1]
    if aligned_shape(vector, rank) != (*[1] * (rank - 1), features) or not admits_stretching(step, vector):
        return Declined(f"{vector!r} is not known to be one value for each feature")
    flat = site.fold("MergeAxes", vector, start=0, stop=vector.type.rank)
    return site.rebuild(norm, x, *([flat] if step.op == "Mul" else [scale, flat])).output


recognize_normalizations = Rules(divided_by_root_mean_square, centered_first, scaled_or_shifted)

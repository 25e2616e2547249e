"""Distances, losses and accuracy, which saved nets often still end in."""

from ...ir.builder import Builder
from ...ir.fragments import count_to, require_rank
from ...ir.graph import Value
from ...ir.schema import checked_axis
from ...ir.types import FLOAT32, INT64
from ..arguments import require_argument
from ..table import Float, Index, LazyValue, operator
from .common import (
    as_matrix,
    as_vector,
    calculate,
    converted,
    not_negative,
    one_per_row,
    reduced,
    shaped_like,
    size_of,
    size_vector,
    with_trailing_axes,
)
from .normalization import softmax

_LEAST_PROBABILITY = 1e-20
_LEAST_SQUARED_NORM = 1e-12


def _row_sums(b: Builder, x: Value) -> Value:
    """A scalar counts as one row."""
    return reduced(b, "ReduceSum", as_matrix(b, x, min(x.type.rank, 1)), 1)


@operator("DotProduct")
def dot_product(b: Builder, x: Float, y: Float) -> Value:
    return _row_sums(b, b.add("Mul", x, y, broadcast="neither"))


@operator("L1Distance")
def l1_distance(b: Builder, x: Float, y: Float) -> Value:
    return _row_sums(b, b.add("Abs", b.add("Sub", x, y, broadcast="neither")))


@operator("SquaredL2Distance")
def half_squared_distance(b: Builder, x: Float, y: Float) -> Value:
    difference = b.add("Sub", x, y, broadcast="neither")
    return calculate(b, "Mul", dot_product(b, difference, difference), 0.5)


@operator("CosineSimilarity")
def cosine_similarity(b: Builder, x: Float, y: Float) -> Value:
    squares = (calculate(b, "Max", dot_product(b, rows, rows), _LEAST_SQUARED_NORM) for rows in (x, y))
    return b.add("Div", dot_product(b, x, y), b.add("Sqrt", b.add("Mul", *squares)))


@operator("DotProductWithPadding")
def padded_dot_product(b: Builder, x: Float, y: Float, *, pad_value: float = 0.0, replicate: bool = False) -> Value:
    """The shorter rows are padded, or repeated."""
    x, y = as_matrix(b, x, 1), as_matrix(b, y, 1)
    width = b.add("Max", size_of(b, x, 1), size_of(b, y, 1))

    def widened(rows: Value) -> Value:
        if replicate:
            repeats = b.add("Div", width, calculate(b, "Max", size_of(b, rows, 1), 1))
            return b.add("Tile", rows, size_vector(b, [1], repeats))
        return b.add("Pad", rows, size_vector(b, (0, 0, 0), b.add("Sub", width, size_of(b, rows, 1))), value=pad_value)

    return dot_product(b, widened(x), widened(y))


@operator("AveragedLoss")
def averaged_loss(b: Builder, x: Float) -> Value:
    return reduced(b, "ReduceMean", x)


def _surprise(b: Builder, probabilities: Value) -> Value:
    return b.add("Neg", b.add("Log", calculate(b, "Max", probabilities, _LEAST_PROBABILITY)))


def _as_batch(b: Builder, x: Value) -> Value:
    """A vector is a single example."""
    return as_matrix(b, x, 1 if x.type.rank > 1 else 0)


def _at_labels(b: Builder, rows: Value, labels: Value) -> Value:
    """As a column."""
    return b.add(
        "GatherElements", rows, with_trailing_axes(b, not_negative(b, one_per_row(b, labels, rows)), 1), axis=1
    )


@operator("CrossEntropy")
def cross_entropy(b: Builder, probabilities: Float, targets: Float) -> Value:
    return dot_product(b, _surprise(b, _as_batch(b, probabilities)), _as_batch(b, targets))


@operator("LabelCrossEntropy")
def label_cross_entropy(b: Builder, probabilities: Float, labels: Index) -> Value:
    return _surprise(b, as_vector(b, _at_labels(b, _as_batch(b, probabilities), labels)))


@operator("SigmoidCrossEntropyWithLogits")
def sigmoid_cross_entropy(
    b: Builder, logits: Float, targets: Float, *, log_D_trick: bool = False, unjoined_lr_loss: bool = False
) -> Value:
    require_argument(not (log_D_trick and unjoined_lr_loss), "log_D_trick and unjoined_lr_loss exclude each other")
    targets, partition = shaped_like(b, targets, logits), b.add("Softplus", logits)
    if log_D_trick:
        signs = calculate(b, "Sub", calculate(b, "Mul", targets, 2), 1)
        losses = b.add("Mul", signs, b.add("Softplus", b.add("Neg", logits)))
    else:
        partition = b.add("Mul", partition, calculate(b, "Sub", 1, targets)) if unjoined_lr_loss else partition
        losses = b.add("Sub", partition, b.add("Mul", logits, targets))
    return reduced(b, "ReduceMean", losses, -1) if logits.type.rank else losses


@operator("SoftmaxWithLoss", outputs=2)
def softmax_with_loss(
    b: Builder,
    logits: Float,
    labels: Value,
    weights: Float | None = None,
    *,
    axis: int = 1,
    scale: float = 1.0,
    label_prob: bool = False,
    average_by_batch_size: bool = False,
) -> tuple[Value, LazyValue]:
    axis = checked_axis(axis, logits.type)
    probabilities = softmax(b, logits, axis=axis)

    def loss() -> Value:
        if label_prob:
            losses = cross_entropy(b, as_matrix(b, probabilities, axis), as_matrix(b, labels, axis))
        else:
            rows = as_matrix(b, logits, axis)
            rows = b.add("Sub", rows, b.add("ReduceMax", rows, axes=(1,)))
            losses = b.add(
                "Sub", b.add("Log", _row_sums(b, b.add("Exp", rows))), as_vector(b, _at_labels(b, rows, labels))
            )
        if weights is None:
            return calculate(b, "Mul", averaged_loss(b, losses), scale)
        total = reduced(b, "ReduceSum", weights)
        divisor = converted(b, size_of(b, losses), FLOAT32) if average_by_batch_size else total
        mean = b.add("Div", reduced(b, "ReduceSum", b.add("Mul", losses, one_per_row(b, weights, losses))), divisor)
        return calculate(b, "Where", calculate(b, "Equal", total, 0), 0, calculate(b, "Mul", mean, scale))

    return probabilities, loss


@operator("Accuracy")
def accuracy(b: Builder, scores: Float, labels: Index, *, top_k: int = 1) -> Value:
    """Of equal scores, the first ranks higher."""
    require_rank(scores, 2)
    require_rank(labels, 1)
    own, classes = _at_labels(b, scores, labels), count_to(b, size_of(b, scores, 1))
    is_earlier = b.add("Less", classes, with_trailing_axes(b, converted(b, labels, INT64), 1))
    is_ahead = b.add("Or", b.add("Greater", scores, own), b.add("And", b.add("Equal", scores, own), is_earlier))
    is_correct = calculate(b, "Less", _row_sums(b, converted(b, is_ahead, INT64)), top_k)
    return averaged_loss(b, converted(b, is_correct, FLOAT32))

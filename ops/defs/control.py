"""Control flow. A shape rule gets each subgraph as a Graph; a reference gets a function that runs it."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from ..ir.graph import Graph
from ..ir.schema import UndeterminedError, op, require, require_dtype, require_room
from ..ir.sizes import Symbol, may_equal, product
from ..ir.types import BOOL, INT64, TensorType


class Subgraph(Protocol):
    graph: Graph

    def __call__(self, arrays: Sequence[np.ndarray], /) -> list[np.ndarray]: ...


def _either(a: TensorType, b: TensorType) -> TensorType:
    """The type of a value that is one of two."""
    require_dtype((), a, b)
    if a.rank != b.rank:
        raise UndeterminedError(f"one branch gives {a} where the other gives {b}")
    return a.with_shape([m if m == n else Symbol(choices=(m, n)).size for m, n in zip(a.dims, b.dims, strict=True)])


def carried_type(first: TensorType, later: TensorType) -> TensorType:
    """The type that a loop's value has in every round."""
    require_dtype((), first, later)
    if first.rank != later.rank:
        raise UndeterminedError(f"a carried value must keep its rank, but a round turns {first} into {later}")
    return _either(first, later)


def _require_single(dtype: np.dtype, x: TensorType, what: str) -> None:
    require_dtype((dtype,), x)
    require(may_equal(product(x.dims), 1), f"{what} {{0}} must be a single value", x)


def _single_type(x: TensorType, *, what: str) -> TensorType:
    _require_single(x.dtype, x, what)
    return TensorType(x.dtype, ())


@op("Single", infer=_single_type, kind="view")
def single(x: np.ndarray, *, what: str) -> np.ndarray:
    """The one element of a condition or a trip count, as a scalar. Only planning makes this."""
    return x.reshape(())


def _if_type(condition: TensorType, *captured: TensorType, then: Graph, otherwise: Graph) -> list[TensorType]:
    _require_single(BOOL, condition, "condition")
    require(len(then.outputs) == len(otherwise.outputs), "the branches give different numbers of outputs")
    return [_either(a.type, b.type) for a, b in zip(then.outputs, otherwise.outputs, strict=True)]


@op("If", infer=_if_type, data_inputs=slice(1))
def if_(condition: np.ndarray, *captured: np.ndarray, then: Subgraph, otherwise: Subgraph) -> list[np.ndarray]:
    """Both branches take all the captured values as their inputs."""
    return (then if condition.item() else otherwise)(captured)


def _loop_type(
    limit: TensorType, condition: TensorType, *inputs: TensorType, body: Graph, carried: int
) -> list[TensorType]:
    _require_single(INT64, limit, "trip count")
    _require_single(BOOL, condition, "condition")
    _require_single(BOOL, body.outputs[0].type, "condition")
    results = [y.type for y in body.outputs[1:]]
    finals = [carried_type(*pair) for pair in zip(inputs[:carried], results[:carried], strict=True)]
    # They are equal in the first round, so what the body needs of one tells of the other.
    for first, seen in zip(inputs[:carried], body.inputs[1:], strict=False):
        for size, own in zip(first.dims, seen.type.dims, strict=True):
            may_equal(size, own, is_strict=False)
    # The body's sizes mean nothing outside it, and even the others become 0 if there is no round.
    return finals + [y.with_shape((None, *y.shape)) for y in results[carried:]]


@op("Loop", infer=_loop_type, data_inputs=slice(1))
def loop(
    limit: np.ndarray,
    condition: np.ndarray,
    *inputs: np.ndarray,
    body: Subgraph,
    carried: int,
) -> list[np.ndarray]:
    """Run `body` up to `limit` times, while the condition holds. The first `carried` inputs change; the rest do not.

    The body maps (iteration, *inputs) to (condition, *carried values, *rows). The results are the last
    carried values, then each of the rows stacked over the iterations.
    """
    values, captured = list(inputs[:carried]), inputs[carried:]
    types = [y.type for y in body.graph.outputs[1 + carried :]]
    stacks: list[list[np.ndarray]] = [[] for _ in types]
    for iteration in range(limit.item()):
        if not condition.item():
            break
        condition, *results = body([np.array(iteration, INT64), *values, *captured])
        require(condition.size == 1, "the body's condition must be a single value")
        values = results[:carried]
        for stack, row in zip(stacks, results[carried:], strict=True):
            require(not stack or row.shape == stack[0].shape, "a stacked output changes its shape between iterations")
            stack.append(row)
            if len(stack).bit_count() == 1:  # now and then, so that an endless loop ends before memory does
                require_room(TensorType(row.dtype, (len(stack), *row.shape)), "a stacked output")
    return values + [
        np.stack(stack) if stack else np.empty((0, *(size or 0 for size in y.shape)), y.dtype)
        for stack, y in zip(stacks, types, strict=True)
    ]

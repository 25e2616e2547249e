"""Nodes that a back end runs as one step. Only planning makes these, once sizes and devices are known."""

from collections.abc import Sequence

import numpy as np

from ..ir.graph import Node, Value
from ..ir.schema import op
from ..ir.types import TensorType


def _fused_type(*xs: TensorType, fusion: str, parts: tuple[Node, ...], inputs: tuple[Value, ...]) -> TensorType:
    return parts[-1].output.type


@op("Fused", infer=_fused_type, data_inputs=slice(1))
def run_parts(*xs: np.ndarray, fusion: str, parts: tuple[Node, ...], inputs: tuple[Value, ...]) -> np.ndarray:
    """The last part's output. `fusion` names the way in which the back end joins them."""
    arrays = dict(zip(inputs, xs, strict=True))
    for part in parts:
        arrays.update(zip(part.outputs, part.evaluate([x and arrays[x] for x in part.inputs]), strict=True))
    return arrays[parts[-1].output]


def fused(fusion: str, parts: Sequence[Node], main: Node) -> Node:
    """One node for a chain of parts, in which each inner result is read by the next part alone."""
    inner = {y for part in parts for y in part.outputs}
    inputs = tuple(x for part in parts for x in part.operands if x not in inner)
    attrs = {"fusion": fusion, "parts": tuple(parts), "inputs": inputs}
    origin = main.origin and main.origin.absorbing(frozenset().union(*(part.operators for part in parts)))
    return Node("Fused", inputs, parts[-1].outputs, attrs, origin)

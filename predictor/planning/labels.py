"""Leave a classifier's last step, from a class's number to its name, until the results are handed over.

Strings need numpy, and one such step would take the whole stage through Python, which costs more than most forests.
"""

from dataclasses import replace

import numpy as np

from ...ops.ir.graph import Graph, Node, Value
from ...ops.ir.types import BOOL, STRING


def without_labels(graph: Graph) -> tuple[Graph, list[tuple[int, np.ndarray]]]:
    """The graph that gives positions in place of such names, and for each of those outputs, its place and the names."""
    writers = {y: node for node in graph.nodes for y in node.outputs}
    outputs, labels = list(graph.outputs), []
    for at, y in enumerate(graph.outputs):
        if y.type.dtype == STRING and y.type.rank and y in writers and writers[y].op == "Gather":
            names, positions = writers[y].operands
            if names.is_constant and names.type.rank == 1 and _is_below(writers, positions, names.type.size):
                outputs[at] = positions
                labels.append((at, names.array))
    return replace(graph, outputs=tuple(outputs)).pruned() if labels else graph, labels


def _is_below(writers: dict[Value, Node], positions: Value, count: int) -> bool:
    """Whether no position can be out of range, since nothing will check it."""
    node = writers.get(positions)
    if node is None or node.op not in ("ArgMax", "Cast"):
        return node is not None and node.definition.kind == "view" and _is_below(writers, node.operands[0], count)
    x = node.operands[0].type
    choices = x.shape[node.attrs["axis"]] if node.op == "ArgMax" else 2 if x.dtype == BOOL else None
    return choices is not None and choices <= count

"""A model's graph as it is written, with sizes."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from ...ops.ir.graph import Graph, Node, NodeError, Value, constant
from ...ops.ir.types import MAX_CONTENT, TensorType
from ...proto.base.errors import InputError
from ..config import PredictorConfig
from ..converting.adapting import plain_inputs
from ..converting.feeds import checked_feeds
from ..planning.course import Course
from ..planning.shapes import Sizer
from ..predictor import Predictor


def as_written(config: PredictorConfig, inputs: Mapping[str, np.ndarray]) -> tuple[Graph, dict[Value, TensorType]]:
    """The unoptimized graph, and the type of each value. Nothing runs, so sizes that depend on data stay open."""
    graph = Predictor(replace(config, optimization=0, device="reference")).graph(inputs)
    interface = config.net.interface
    feeds, sources = checked_feeds(interface, plain_inputs(interface, inputs)), Course(graph).sizing
    sizer = Sizer(lambda x: x)
    for x in graph.inputs:
        array = feeds[x.name] if x.name in feeds else config.workspace.get(x.name)
        if array is None:  # a memory that starts as zeros
            continue
        if x in sources and array.size <= MAX_CONTENT:
            sizer.values[x] = constant(array.astype(x.type.dtype), x.name)
        else:
            sizer.values[x] = Value(x.name, x.type.with_shape(array.shape))
    try:
        _follow(graph, sizer)
    except NodeError as error:
        raise error.blamed_on(InputError) from None
    values = (*graph.inputs, *(y for node in at_every_depth(graph) for y in node.outputs))
    return graph, {value: sizer.values.get(value, value).type for value in values}


def at_every_depth(graph: Graph) -> Iterator[Node]:
    for node in graph.nodes:
        for subgraph in node.subgraphs.values():
            yield from at_every_depth(subgraph)
        yield node


def _follow(graph: Graph, sizer: Sizer) -> None:
    """Into the branches that the inputs decide on, too."""
    for node in graph.nodes:
        operands = list(map(sizer.twin, node.operands))
        if node.op == "If" and operands[0].is_constant and operands[0].type.size == 1:
            branch = node.attrs["then" if operands[0].array.all() else "otherwise"]
            sizer.values.update(zip(branch.inputs, operands[1:], strict=True))
            _follow(branch, sizer)
            sizer.values.update(zip(node.outputs, list(map(sizer.twin, branch.outputs)), strict=True))
        elif all(x.type.is_sized for x in operands):
            sizer.add(node)

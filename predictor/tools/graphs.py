"""A model's graph as it is written, with sizes, and what became of its operators."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from ...ops.ir.graph import Graph, NodeError, Origin, Value, constant
from ...ops.ir.types import MAX_CONTENT, TensorType
from ...opt import Event, Rewrite
from ...proto.base.errors import InputError
from ..config import PredictorConfig
from ..converting.adapting import plain_inputs
from ..converting.feeds import checked_feeds
from ..planning.course import Course
from ..planning.shapes import with_sizes
from ..predictor import Predictor


def as_written(config: PredictorConfig, inputs: Mapping[str, np.ndarray]) -> tuple[Graph, dict[Value, TensorType]]:
    """The unoptimized graph, and the type of each value. Nothing runs, so sizes that depend on data stay open."""
    graph = Predictor(replace(config, optimization=0, device="reference")).graph(inputs)
    interface = config.net.interface
    feeds, sources = checked_feeds(interface, plain_inputs(interface, inputs)), Course(graph).sizing
    sized = {}
    for x in graph.inputs:
        array = feeds[x.name] if x.name in feeds else config.workspace.get(x.name)
        if array is None:  # a memory that starts as zeros
            sized[x] = x
        elif x in sources and array.size <= MAX_CONTENT:
            sized[x] = constant(array.astype(x.type.dtype), x.name)
        else:
            sized[x] = Value(x.name, x.type.with_shape(array.shape))
    try:
        twins = with_sizes(graph.nodes, sized)
    except NodeError as error:
        raise error.blamed_on(InputError) from None
    values = (*graph.inputs, *(y for node in graph.nodes for y in node.outputs))
    return graph, {value: twins.get(value, value).type for value in values}


def absorbed(events: Iterable[Event]) -> dict[Origin, set[Origin]]:
    """For each operator whose nodes took over the work of others, those others and itself."""
    groups: dict[Origin, set[Origin]] = defaultdict(set)
    for event in events:
        if isinstance(event, Rewrite):
            before = {node.origin for node in event.before if node.origin}
            members = before.union(*(groups[origin] for origin in before))
            for node in event.after:
                if node.origin:
                    groups[node.origin] |= members
    return groups

"""Values that are the same in every run become constants."""

from dataclasses import replace

import numpy as np

from ...ops.ir.declined import Declined
from ...ops.ir.graph import Node, NodeError, constant
from ..rewriting.pattern import Match
from ..rewriting.rules import Outcome, Rules, Site, rule

MAX_GROWTH_BYTES = 1 << 20
"""How much larger than its sources a folded result may be. Beyond that, making it in each run is the better deal."""


@rule(Match(None, name="node"))
def evaluate_constant_node(site: Site, node: Node) -> Outcome:
    if not node.is_foldable or node.op == "Dequantize":  # a later pass may take its bytes
        return None
    if any(value.type.quantization for value in node.outputs):
        return Declined("the result is quantized")
    try:
        # The shape rule has not seen the inputs that only folding made known.
        twin = Node.create(node.op, node.inputs, node.attrs, node.origin)
        size = sum(y.type.nbytes for y in twin.outputs if y.type.is_sized)
        if size > sum(value.type.nbytes for value in node.operands) + MAX_GROWTH_BYTES:
            return Declined(f"the result would take {size} bytes, far more than its inputs")
        results = twin.folded(site.constants)
    except NodeError as error:  # the node stays, and planning reports it
        return Declined(str(error))
    return [replace(result, name=y.name) for result, y in zip(results, node.outputs, strict=True)]


@rule(Match(None, name="node"))
def use_known_elements(site: Site, node: Node) -> Outcome:
    """A short vector may be known although its source is not, such as the channel count cut out of a shape."""
    if node.op == "Dequantize" or any(
        value.type.content is None or None in value.type.content for value in node.outputs
    ):
        return None
    checked = (node.input(position) for position in node.definition.shape_inputs)
    if any(value is not None and not value.is_constant for value in checked):
        return Declined("the node checks sizes that are not known yet")
    return [constant(np.array(y.type.content, y.type.dtype).reshape(y.type.sizes), y.name) for y in node.outputs]


fold_constants = Rules(evaluate_constant_node, use_known_elements)

"""From the bytes of a file to its weights, its operators and what it says about itself."""

from pathlib import Path
from typing import NamedTuple

from onnx import ModelProto, defs
from onnx import __version__ as onnx_version

from ...proto.base.errors import ModelError, UnsupportedError
from ...proto.base.extras import Install
from ...proto.base.wording import FETCH_AGAIN
from ...proto.model import OnnxSource
from ...proto.wire import PARSE_ERRORS
from ..constants import Constant
from ..model import Declared, Heading
from ..process.weight_file import Keep
from .declared import declared_type
from .functions import all_nodes, inlined
from .nchwc import note_block_size
from .parsed_graph import Call, GraphParser, saved_initializers
from .schemas import STANDARD_DOMAINS, find_schema, is_unchanged, standard_opset

OLDEST_OPSET = 6
READ_IN_ANY_OPSET = frozenset(["Reshape"])
"""Of the operators that changed up to the oldest opset, ONNX Runtime still runs the old form of these."""
DESCRIBING_FIELDS = ("producer_name", "producer_version", "domain", "model_version", "doc_string")


class Contents(NamedTuple):
    inputs: list[str]
    """Without those that an initializer gives a default."""
    outputs: list[str]
    initializers: list[str]
    weights: dict[str, Constant]
    calls: list[Call]
    declared: dict[str, Declared]
    metadata: dict[str, str]
    heading: Heading


def read(source: OnnxSource, with_weights: bool, keep: Keep) -> Contents:
    """Empties `source`, so that no more than two copies of the weights exist at a time."""
    try:
        model = ModelProto.FromString(source.data)
    except PARSE_ERRORS as error:
        raise ModelError(f"it is a damaged ONNX model ({error})", FETCH_AGAIN) from None
    source.data = b""
    if not model.graph.output:
        raise ModelError(f"it is an ONNX model without {'outputs' if model.HasField('graph') else 'a graph'}")
    parser = GraphParser(_opset(model), source.folder and source.folder / Path(source.label).name, keep)
    initializers = list(saved_initializers(model.graph))
    weights = parser.initializers(model.graph) if with_weights else {}
    heading = _heading(model, initializers)
    note_block_size(model.graph, metadata_of(model), parser.file)
    graph = inlined(model, parser.opset).graph
    given = dict.fromkeys(initializers)
    inputs = [name for name in dict.fromkeys(x.name for x in graph.input) if name not in given]
    ends = [*graph.output, *graph.input]
    return Contents(
        inputs,
        [y.name for y in graph.output],
        initializers,
        weights,
        parser.calls(graph, {*inputs, *given}),
        {info.name: declared_type(info.type) for info in ends},
        metadata_of(model),
        heading,
    )


def _opset(model: ModelProto) -> int:
    """That of its functions, if only they use standard operators."""
    opset = standard_opset(model.opset_import)
    if opset is None:
        opset = standard_opset(entry for function in model.functions for entry in function.opset_import)
    newest = defs.onnx_opset_version()
    if opset is None:
        if model.ir_version >= 3 and any(node.domain in STANDARD_DOMAINS for node in model.graph.node):
            raise ModelError("it does not say which opset it uses, so its end may be missing", FETCH_AGAIN)
        opset = newest if model.ir_version >= 3 else 1
    if opset > newest:
        raise UnsupportedError(
            f"it uses opset {opset}, and the onnx package knows {newest}", Install((f"onnx>{onnx_version}",))
        )
    # Exporters give the oldest opset that has all their operators, so an old number does not mean old operators.
    names = (node.op_type for node in all_nodes(model.graph.node)) if opset < OLDEST_OPSET else ()
    standard = (name for name in names if name not in READ_IN_ANY_OPSET and find_schema(name, OLDEST_OPSET))
    changed = (name for name in standard if not is_unchanged(name, opset, OLDEST_OPSET))
    if name := next(changed, None):
        raise UnsupportedError(
            f"it uses {name} of opset {opset}, and recaffe reads opsets from {OLDEST_OPSET} on",
            "Convert it with onnx.version_converter.",
        )
    return max(opset, 1)


def _heading(model: ModelProto, initializers: list[str]) -> Heading:
    graph = model.graph
    offered = set(initializers if model.ir_version >= 4 else ())  # before that, every weight had to be an input
    shapes = {info.name: info.type.tensor_type.shape.dim for info in (*graph.output, *graph.input)}
    zeros = {
        name: tuple(axis for axis, size in enumerate(shape) if size.HasField("dim_value") and not size.dim_value)
        for name, shape in shapes.items()
    }
    return Heading(
        model.producer_name,
        model.domain,
        model.model_version if model.HasField("model_version") else None,
        model.doc_string,
        graph.name,
        graph.doc_string,
        {entry.key: entry.value for entry in model.metadata_props},
        tuple(y.name for y in graph.output),
        tuple(dict.fromkeys(x.name for x in graph.input if x.name in offered)),
        {name: axes for name, axes in zeros.items() if axes},
    )


def metadata_of(model: ModelProto) -> dict[str, str]:
    described = {field: str(getattr(model, field)) for field in DESCRIBING_FIELDS if getattr(model, field)}
    return described | {entry.key: entry.value for entry in model.metadata_props}

"""What the `onnx` package knows of each operator: its signature, its defaults, and any definition by others."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    NodeProto,
    OperatorSetIdProto,
    TypeProto,
    defs,
    helper,
    inliner,
)

from ...proto.base.errors import ModelError
from ..ir.types import TensorType
from ..wording import check_count

STANDARD_DOMAINS = ("", "ai.onnx")


def standard_opset(imports: Iterable[OperatorSetIdProto]) -> int | None:
    """The standard domain may be imported more than once, under either name. The highest version binds."""
    return max((entry.version for entry in imports if entry.domain in STANDARD_DOMAINS), default=None)


@functools.cache
def find_schema(name: str, opset: int, domain: str = "") -> defs.OpSchema | None:
    try:
        return defs.get_schema(name, opset, domain)
    except (defs.SchemaError, TypeError):  # a damaged file can give a name that is no text, or an opset beyond int32
        return None


def ml_schema(node: NodeProto) -> defs.OpSchema | None:
    """The newest that has the node's attributes. The opsets of ai.onnx.ml differ in nothing else that matters here."""
    if node.domain != defs.ONNX_ML_DOMAIN:
        return None
    opsets = range(defs.onnx_ml_opset_version(), 0, -1)
    schemas = [schema for opset in opsets if (schema := find_schema(node.op_type, opset, node.domain))]
    return min(
        schemas, key=lambda schema: len({a.name for a in node.attribute} - schema.attributes.keys()), default=None
    )


def is_unchanged(name: str, opset: int, other_opset: int) -> bool:
    ours, theirs = find_schema(name, opset), find_schema(name, other_opset)
    return (ours and ours.since_version) == (theirs and theirs.since_version)


def is_function(schema: defs.OpSchema) -> bool:
    return schema.has_function or schema.has_context_dependent_function  # type: ignore[attr-defined]


def checked_attributes(node: NodeProto, schema: defs.OpSchema) -> list[AttributeProto]:
    """The attributes of a node that fits its schema, with the defaults of those that it leaves out."""
    check_count(len(node.input), schema.min_input, schema.max_input, "inputs")
    check_count(len(node.output), schema.min_output, schema.max_output, "outputs")
    formals = schema.inputs
    for index, name in enumerate(node.input):
        formal = formals[min(index, len(formals) - 1)]
        if not name and formal.option != defs.OpSchema.FormalParameterOption.Optional:
            raise ModelError(f"its input {formal.name} is missing")
    given = {a.name: a for a in node.attribute if a.name[:2] != "__"}  # those are the notes of tools
    known = schema.attributes
    for name, attribute in given.items():
        if name not in known:
            raise ModelError(f"it has no attribute {name}. Its attributes are: {', '.join(sorted(known)) or 'none'}")
        wanted: Any = known[name].type
        if attribute.type != wanted.value:
            raise ModelError(f"the attribute {name} must be of type {wanted.name}")
    for name, expected in known.items():
        if name not in given and expected.required:
            raise ModelError(f"the attribute {name} is missing")
    return [*given.values(), *(a.default_value for a in known.values() if a.name not in given and a.default_value.type)]


def as_standard(node: NodeProto) -> tuple[bytes, int]:
    """A vendor's node as the standard's newest operator of its name, without the attributes that this lacks."""
    schema = defs.get_schema(node.op_type)
    attributes = [a for a in node.attribute if a.name in schema.attributes]
    adopted = NodeProto(op_type=node.op_type, input=node.input, output=node.output, attribute=attributes)
    checked_attributes(adopted, schema)
    return adopted.SerializeToString(), schema.since_version


def definition(node: NodeProto, opset: int, types: Sequence[TensorType | None]) -> tuple[GraphProto, int] | None:
    """The standard's own definition of `node`, on the node's names, and its opset. None if it has none for `types`."""
    schema: defs.OpSchema = defs.get_schema(node.op_type, opset)
    if versions := schema.function_opset_versions:  # type: ignore[attr-defined]
        saved = schema.get_function_with_opset_version(_closest(versions, opset))  # type: ignore[attr-defined]
    else:
        version = _closest(schema.context_dependent_function_opset_versions, opset)  # type: ignore[attr-defined]
        inputs = [_type_proto(type_).SerializeToString() for type_ in types]
        build = schema.get_context_dependent_function_with_opset_version  # type: ignore[attr-defined]
        try:
            saved = build(version, node.SerializeToString(), inputs)
        except Exception as error:  # native code, whose exceptions share no base
            raise ModelError(str(error)) from None
    function = FunctionProto.FromString(saved)
    if not function.node:
        return None
    function.domain = "local"
    call = NodeProto(op_type=function.name, domain="local", input=node.input, output=node.output)
    call.attribute.extend(checked_attributes(node, schema))
    graph = GraphProto(node=[call], output=[helper.make_empty_tensor_value_info(name) for name in node.output if name])
    imports = [*function.opset_import, helper.make_opsetid("local", 1)]
    model = inliner.inline_local_functions(helper.make_model(graph, functions=[function], opset_imports=imports))
    return model.graph, next((entry.version for entry in function.opset_import if not entry.domain), opset)


def _closest(versions: Sequence[int], opset: int) -> int:
    return max((version for version in versions if version <= opset), default=min(versions))


def _type_proto(type_: TensorType | None) -> TypeProto:
    if type_ is None:
        return TypeProto()
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(type_.dtype), type_.shape)

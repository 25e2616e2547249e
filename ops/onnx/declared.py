"""What a file says about its inputs and outputs, and the adapters of those that are no tensors."""

from collections.abc import Iterable, Mapping, Sequence

from onnx import TypeProto

from ..adapters import Adapter
from ..ir.types import BOOL, INT64, STRING
from ..model import Declared, DeclaredContainer, element_name
from .parsed_graph import Call
from .tensors import dtype_of

_MAKE_SEQUENCES = (
    "SequenceConstruct",
    "SequenceEmpty",
    "SequenceInsert",
    "SequenceErase",
    "SequenceMap",
    "SplitToSequence",
)
_ZIP_MAP = "ai.onnx.ml.ZipMap"


def declared_type(type_: TypeProto, around: tuple[str, ...] = ()) -> Declared:
    kind = type_.WhichOneof("value")
    if kind == "optional_type":
        return declared_type(type_.optional_type.elem_type, (*around, "optional("))
    if kind == "sequence_type":
        return declared_type(type_.sequence_type.elem_type, (*around, "seq("))
    if kind == "map_type":
        keys = element_name(dtype_of(type_.map_type.key_type))
        return declared_type(type_.map_type.value_type, (*around, f"map({keys},"))
    if kind not in ("tensor_type", None):
        return DeclaredContainer.of(Declared(), (*around, kind.removesuffix("_type") + "("))
    tensor = type_.tensor_type
    # Some exporters write 0 or -1 for a size that is open.
    shape = tuple(d.dim_value if d.dim_value > 0 else d.dim_param or None for d in tensor.shape.dim)
    declared = Declared(
        dtype_of(tensor.elem_type) if tensor.elem_type else None, shape if tensor.HasField("shape") else None
    )
    return DeclaredContainer.of(declared, around) if around else declared


def adapter_of(declared: Declared) -> Adapter | None:
    """None for a tensor, and for what no adapter serves, such as a sequence of sequences."""
    is_optional = declared.containers[:1] == ("optional(",)
    match declared.containers[is_optional:]:
        case ():
            return Adapter("tensor", True) if is_optional else None
        case ("seq(",):
            return Adapter("sequence", is_optional)
        case ("map(int64," | "map(string,",):
            return Adapter("map", is_optional)
    return None


def output_adapters(
    names: Iterable[str], calls: Sequence[Call], declared: Mapping[str, Declared]
) -> dict[str, Adapter]:
    """An inner value has no declaration, and none gives a ZipMap's labels, so its writer counts too."""
    writers = {y: call for call in calls for y in call.outputs}
    adapters = {}
    for name in names:
        writer = writers.get(name)
        while writer and writer.operator == "Identity":
            writer = writers.get(writer.inputs[0])
        if writer and writer.operator == _ZIP_MAP:
            labels = writer.arguments.get("classlabels_strings") or writer.arguments.get("classlabels_int64s", ())
            adapters[name] = Adapter("scores", labels=labels)
        elif adapter := adapter_of(declared.get(name, Declared())):
            adapters[name] = adapter
        elif writer and writer.operator in _MAKE_SEQUENCES:
            adapters[name] = Adapter("sequence")
    return adapters


def tensor_names(names: Iterable[str], adapters: Mapping[str, Adapter]) -> tuple[str, ...]:
    return tuple(x for name in names for x in (adapters[name].tensors(name) if name in adapters else [name]))


def declared_tensors(adapters: Mapping[str, Adapter], declared: Mapping[str, Declared]) -> dict[str, Declared]:
    """For the tensors that have names of their own."""
    found: dict[str, Declared] = {}
    for name, adapter in adapters.items():
        whole = declared.get(name, Declared())
        vector = Declared(whole.dtype, (None,))
        keys = STRING if "map(string," in whole.containers else INT64
        parts = {
            "sequence": [vector, Declared(INT64, (None, None)), Declared(INT64, (None,))],
            "map": [Declared(keys, (None,)), vector],
        }.get(adapter.form, [whole])
        found.update(zip(adapter.tensors(name), [*parts, Declared(BOOL, ())], strict=False))
    return found

"""A kernel's parameters: a NamedTuple, stored as one 64-bit word per field.

A field is an `int`, a `float`, a pointer (`Floats`, `Longs`, `KernelAddress`...), another record, a
`Sequence` of records, or `Fixed[...]`. Fixed fields take no word: the kernel is compiled once for each set of
their values. They must not depend on batch or image sizes.
"""

import functools
import typing
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple, TypeVar

from .values import F32, I8, I32, I64, EmittedPointer, Int, Pointer, as_int, emit, wrap

T = TypeVar("T")
Fixed = Annotated[T, "fixed"]
Floats = Annotated[Pointer, "float32"]
Bytes = Annotated[Pointer, "int8"]
Ints = Annotated[Pointer, "int32"]
Longs = Annotated[Pointer, "int64"]

KernelAddress = Annotated[Any, "kernel"]
"""A `KernelName` while planning, and the address of its code in a kernel."""

ELEMENTS = {"float32": F32, "int8": I8, "int32": I32, "int64": I64}


class RecordField(NamedTuple):
    kind: str
    """"int", "float", "kernel", "fixed", "record", "records", or a key of ELEMENTS for a pointer."""
    word: int = 0
    record: Any = None


def field_of(annotation: Any) -> RecordField:
    if typing.get_origin(annotation) is Annotated:
        return RecordField(annotation.__metadata__[-1])
    if typing.get_origin(annotation) is Sequence:
        return RecordField("records", record=typing.get_args(annotation)[0])
    if annotation in (int, float):
        return RecordField(annotation.__name__)
    return RecordField("record", record=annotation)


@functools.cache
def layout(record: type) -> tuple[Mapping[str, RecordField], int]:
    """A record's fields by name, and its length in words."""
    fields, words = {}, 0
    for name, annotation in typing.get_type_hints(record, include_extras=True).items():
        fields[name] = field = field_of(annotation)._replace(word=words)
        words += layout(field.record)[1] if field.kind == "record" else field.kind != "fixed"
    return fields, words


class Signature(NamedTuple):
    """A record's class with the values of its Fixed fields, and the signatures of the records in it."""

    record: type
    fixed: tuple[tuple[str, Any], ...] = ()

    @classmethod
    def of(cls, params: Any) -> "Signature":
        record: type = type(params)
        fixed = [(name, getattr(params, name), is_record) for name, is_record in _compile_time_fields(record)]
        return cls(record, tuple((name, cls.of(x) if is_record else x) for name, x, is_record in fixed))

    @classmethod
    def given(cls, record: type, **values: Any) -> "Signature":
        """The signature of any `record` that has these Fixed fields and inner records."""
        return cls.of(record(*map(values.get, layout(record)[0])))

    def part(self, name: str) -> Any:
        """A Fixed field's value, or an inner record's signature."""
        return dict(self.fixed).get(name, Signature(layout(self.record)[0][name].record))

    def __repr__(self) -> str:
        return f"{self.record.__name__}({', '.join(f'{name}={value!r}' for name, value in self.fixed)})"


@functools.cache
def _compile_time_fields(record: type) -> list[tuple[str, bool]]:
    return [
        (name, field.kind == "record")
        for name, field in layout(record)[0].items()
        if field.kind == "fixed" or (field.kind == "record" and _compile_time_fields(field.record))
    ]


class EmittedRecord:
    """A record inside an intrinsic. Indexing it gives the records that follow it."""

    def __init__(self, words: Any, signature: Signature) -> None:
        self.llvm, self._signature = emit().bitcast(words, I64.as_pointer()), signature

    def __getitem__(self, index: int) -> "EmittedRecord":
        distance = as_int(Int(as_int(index)) * layout(self._signature.record)[1])
        return EmittedRecord(emit().gep(self.llvm, [distance]), self._signature)

    def __getattr__(self, name: str) -> Any:
        field = layout(self._signature.record)[0][name]
        if field.kind == "fixed":
            return self._signature.part(name)
        address = emit().gep(self.llvm, [I64(field.word)])
        if field.kind == "record":
            return EmittedRecord(address, self._signature.part(name))
        stored = {"int": I64, "kernel": I64, "float": F32}.get(field.kind) or ELEMENTS.get(field.kind, I64).as_pointer()
        word = emit().load(emit().bitcast(address, stored.as_pointer()))
        word.set_metadata("invariant.load", emit().module.add_metadata([]))  # so that stores do not force reloads
        if field.kind == "records":
            return EmittedRecord(word, Signature(field.record))
        return EmittedPointer(word, ELEMENTS[field.kind]) if field.kind in ELEMENTS else wrap(word)

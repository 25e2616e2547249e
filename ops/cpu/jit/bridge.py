"""Teach numba about pointers, records and intrinsics."""

import operator
import typing
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr, infer_global
from numba.extending import lower_builtin, lower_getattr_generic, models, register_jitable, register_model

from .decorators import HELPERS, INTRINSICS
from .records import ELEMENTS, EmittedRecord, RecordField, Signature, field_of, layout
from .values import I64, EmittedPointer, emitting, scalar_of, wrap


class PointerType(types.Type):  # type: ignore[misc]
    def __init__(self, element: str) -> None:
        self.element = element
        super().__init__(f"pointer to {element}")


class RecordType(types.Type):  # type: ignore[misc]
    def __init__(self, signature: Signature) -> None:
        self.signature = signature
        super().__init__(f"{signature.record.__module__}.{signature!r}")


@register_model(PointerType)
@register_model(RecordType)
class _AddressModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        element = ELEMENTS[kind.element] if isinstance(kind, PointerType) else I64
        super().__init__(manager, kind, element.as_pointer())


_NUMBERS = {"int": types.int64, "kernel": types.int64, "float": types.float32}


def numba_type(field: RecordField) -> Any:
    if field.record is not None:
        return RecordType(Signature(field.record))
    return _NUMBERS.get(field.kind) or PointerType(field.kind)


def _emitted(kind: Any, value: Any) -> Any:
    if isinstance(kind, types.Literal):
        return kind.literal_value
    if isinstance(kind, PointerType):
        return EmittedPointer(value, ELEMENTS[kind.element])
    return EmittedRecord(value, kind.signature) if isinstance(kind, RecordType) else wrap(value)


def _lowered(context: Any, kind: Any, result: Any) -> Any:
    if kind == types.none:
        return context.get_dummy_value()
    if isinstance(kind, types.Literal):
        return context.get_constant(kind.literal_type, result)
    held = context.get_value_type(kind)
    return result.llvm if isinstance(held, ir.PointerType) else scalar_of(result, held)


def _teach(key: Any, body: Callable[..., Any], result_type: Callable[..., Any], *argument_lists: Sequence[Any]) -> None:
    """Compile calls of `key` by running `body`. `result_type` maps the arguments' types to the result's, or to None."""

    def generic(self: Any, arguments: Sequence[Any], keywords: Any) -> Any:
        result = result_type(*arguments)
        return None if result is None else result(*arguments)

    def lower(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        with emitting(builder):
            return _lowered(context, signature.return_type, body(*map(_emitted, signature.args, values)))

    template = type(
        f"Calls_{key.__name__}", (AbstractTemplate,), {"key": key, "generic": generic, "prefer_literal": True}
    )
    infer_global(key, types.Function(template))
    for arguments in argument_lists:
        lower_builtin(key, *arguments)(lower)


def _indexed_type(base: Any, index: Any) -> Any:
    if isinstance(base, PointerType):
        return types.float32 if base.element == "float32" else types.int64
    return base if isinstance(base, RecordType) else None


for _add in operator.add, operator.iadd:
    _teach(_add, operator.add, lambda p, _: p if isinstance(p, PointerType) else None, (PointerType, types.Integer))
_teach(operator.getitem, operator.getitem, _indexed_type, (PointerType, types.Integer), (RecordType, types.Integer))
_teach(
    operator.setitem,
    operator.setitem,
    lambda p, *_: types.none if isinstance(p, PointerType) else None,
    (PointerType, types.Integer, types.Number),
)


def _field_type(record: RecordType, name: str) -> Any:
    field = layout(record.signature.record)[0][name]
    if field.kind == "fixed":
        return types.literal(record.signature.part(name))
    return RecordType(record.signature.part(name)) if field.kind == "record" else numba_type(field)


@infer_getattr
class _RecordFields(AttributeTemplate):  # type: ignore[misc]
    key = RecordType

    def generic_resolve(self, record: RecordType, name: str) -> Any:
        return _field_type(record, name) if name in layout(record.signature.record)[0] else None


def _lower_field(context: Any, builder: Any, record: RecordType, value: Any, name: str) -> Any:
    with emitting(builder):
        return _lowered(context, _field_type(record, name), getattr(_emitted(record, value), name))


lower_getattr_generic(RecordType)(_lower_field)


def teach_marked_functions() -> None:
    """Make the intrinsics and helpers that were defined since the last call known to numba."""
    while INTRINSICS:
        function = INTRINSICS.pop()
        annotation = typing.get_type_hints(function, include_extras=True)["return"]
        result = {type(None): types.none, bool: types.boolean}.get(annotation) or numba_type(field_of(annotation))
        _teach(function, function, lambda *_, result=result: result, [types.VarArg(types.Any)])
    while HELPERS:
        register_jitable(error_model="numpy", _nrt=False)(HELPERS.pop())

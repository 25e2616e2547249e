"""An operator's arguments, decoded into the keyword parameters of the function that lowers it."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

import numpy as np

from ...proto import Argument, OperatorDef
from ...proto.base.errors import ModelError
from ...proto.tensors import repeated_array

Ints = tuple[int, ...]
Floats = tuple[float, ...]
Names = tuple[str, ...]
Order = Literal["NCHW", "NHWC"]

_DESCRIPTIONS = {bool: "0 or 1", int: "an integer", float: "a number", bytes: "a string", str: "a string"}


class Parameter(NamedTuple):
    name: str
    kinds: tuple[Any, ...]
    """The types that its annotation allows, None aside."""
    is_required: bool


def require_argument(condition: object, fact: str) -> None:
    """For what is wrong with an operator whatever its inputs are."""
    if not condition:
        raise ModelError(fact)


def alternatives(annotation: Any) -> tuple[Any, ...]:
    """The members of a union other than None, or else the annotation alone."""
    members = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
    return tuple(member for member in members if member is not NoneType)


def arguments_of(definition: OperatorDef) -> dict[str, Argument]:
    arguments: dict[str, Argument] = {}
    for argument in definition.arg:
        first = arguments.setdefault(argument.name, argument)
        require_argument(first is argument or first == argument, f"argument '{argument.name}' has two different values")
    return arguments


def bind(function: Callable[..., Any], arguments: Mapping[str, Argument], facts: Mapping[str, Any]) -> dict[str, Any]:
    """The values for `function`'s keyword-only parameters. Like Caffe2, this ignores any other argument.

    A parameter that is named in `facts` gets that value. One whose type is a dataclass stands for a group of
    arguments, which are its fields.
    """
    bound = {}
    for name, kinds, is_required in keyword_parameters(function):
        if name in facts:
            bound[name] = facts[name]
        elif isinstance(group := kinds[0], type) and dataclasses.is_dataclass(group):
            bound[name] = group(**bind(group, arguments, facts))
        elif name in arguments:
            bound[name] = _decode(arguments[name], kinds)
        else:
            require_argument(not is_required, f"argument '{name}' is missing")
    return bound


@functools.cache
def keyword_parameters(function: Callable[..., Any]) -> list[Parameter]:
    hints = get_type_hints(function)
    keywords = [p for p in inspect.signature(function).parameters.values() if p.kind is p.KEYWORD_ONLY]
    return [Parameter(p.name, alternatives(hints[p.name]), p.default is p.empty) for p in keywords]


def _decode(argument: Argument, kinds: tuple[Any, ...]) -> Any:
    for kind in kinds:
        if (value := _read(argument, kind)) is not None:
            return value
    expected = " or ".join(_DESCRIPTIONS.get(kind) or " or ".join(get_args(kind)) for kind in kinds)
    raise ModelError(f"argument '{argument.name}' must be {expected}, but it is {_describe(argument)}")


def _read(argument: Argument, kind: Any) -> Any:
    """The argument as a `kind`, or None if it holds something else."""
    if kind == Ints:
        return tuple(argument.ints)  # Caffe2 reads anything but a list of integers as the empty list
    if kind == Floats:
        return tuple(argument.floats)
    if kind == Names:
        return tuple(name.decode(errors="replace") for name in argument.strings)
    if kind is np.ndarray:
        return _array(argument)
    if kind is float and argument.HasField("f"):
        return argument.f
    if kind in (bool, int, float):
        return kind(argument.i) if argument.HasField("i") else None
    if not argument.HasField("s"):
        return None
    if kind is bytes:
        return argument.s
    text = argument.s.decode(errors="replace")
    return text if kind is str else next((word for word in get_args(kind) if text in (word, word.lower())), None)


def _array(argument: Argument) -> np.ndarray:
    if argument.HasField("s"):
        return np.array([argument.s], object)
    if argument.strings:
        return repeated_array(argument, "strings", object)
    if argument.ints:
        return repeated_array(argument, "ints", np.int64)
    return repeated_array(argument, "floats", np.float32)


def _describe(argument: Argument) -> str:
    if argument.HasField("s"):
        return repr(argument.s[:40].decode(errors="replace"))
    if argument.HasField("f") or argument.HasField("i"):
        return repr(argument.f if argument.HasField("f") else argument.i)
    return "a list" if argument.floats or argument.ints or argument.strings else "empty"

"""The table of operators. An entry is a function that adds nodes.

An operator that has no entry still runs if the standard defines it by a function of others.
"""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from types import NoneType
from typing import Any, Literal, TypeVar, Unpack, get_args, get_origin, get_type_hints

import numpy as np

from ...proto.base.errors import ModelError
from ..ir.graph import Value

Function = TypeVar("Function", bound=Callable[..., Any])
Refusal = Callable[[Mapping[str, Any]], str | None]
Lazy = Callable[[], Value]
"""An output that few models read is a function, which is called only if this one does."""
Reader = Callable[[Mapping[str, Any]], dict[str, Any]]
NO_LIST = np.empty(0, np.int64)
"""The default of an attribute that is taken as an array."""
_FACTS = ("operator", "output_count", "output_names")
"""No attribute may have these names. QLinearSoftmax does have an `opset`, which takes the place of the model's."""


@dataclass(frozen=True)
class GraphAttribute:
    """What a graph attribute becomes. Calling it adds the graph's nodes for some inputs, and returns its outputs."""

    add_nodes: Callable[[Sequence[Any]], list[Any]]
    input_ranks: tuple[int, ...]
    output_sizes: tuple[tuple[int, ...], ...]
    output_dtypes: tuple[np.dtype, ...]
    passed_on: Collection[tuple[int, int]]
    """Each input that is also an output, by the positions of both."""

    def __call__(self, inputs: Sequence[Any]) -> list[Any]:
        return self.add_nodes(inputs)


@dataclass(frozen=True)
class Operator:
    function: Callable[..., Any]
    inputs: tuple[str, ...]
    """Their names, unless there can be any number."""
    keywords: Mapping[str, inspect.Parameter]
    choices: Mapping[str, tuple[Any, ...]]
    hints: Mapping[str, Any]
    takes_all_attributes: bool
    widens: bool
    takes_any_dtype: bool
    takes_containers: bool | Literal["anywhere"]
    predates_standard: bool
    refusal: Refusal | None
    reads: Reader | None

    def takes_array(self, attribute: str) -> bool:
        hint = self.hints.get(attribute)
        return self.reads is not None or np.ndarray in (hint, *get_args(hint))

    @property
    def is_partial(self) -> bool:
        """Whether the function may give None, which leaves that form to the standard's definition of that name."""
        hint = self.hints.get("return")
        return NoneType in (hint, *get_args(hint))

    def unknown_form(self, inputs: Sequence[str], attributes: Mapping[str, Any]) -> str | None:
        """For a vendor's operator, which has no schema and gains features: what the node asks beyond the function."""
        for position, name in enumerate(self.inputs[: len(self.inputs) - len(self.function.__defaults__ or ())]):
            if not any(inputs[position : position + 1]):
                raise ModelError(f"its input {name} is missing")
        for name, given in zip(self.inputs, inputs, strict=False):
            if given and self.hints[name] is NoneType:
                return f"with the input {name}"
        if len(inputs) > len(self.inputs) and not self.function.__code__.co_flags & inspect.CO_VARARGS:
            return f"with more than {len(self.inputs)} inputs"
        for name, value in attributes.items():
            if name in _FACTS or not (self._takes(name, value) if name in self.keywords else self.takes_all_attributes):
                return f"with {name}={value!r}"
        return None

    def _takes(self, name: str, value: Any) -> bool:
        if name in self.choices:
            return isinstance(value, int | float | str) and value in self.choices[name]
        if get_origin(self.hints[name]) is tuple:
            return isinstance(value, tuple) and all(isinstance(x, get_args(self.hints[name])[0]) for x in value)
        return isinstance(value, int | float if self.hints[name] is float else self.hints[name])

    def arguments(self, attributes: Mapping[str, Any]) -> dict[str, Any]:
        """The attributes that the function asks for, by keyword or as inputs."""
        for name, allowed in self.choices.items():
            if name in attributes and attributes[name] not in allowed:
                raise ModelError(f"{name} must be one of {list(allowed)}, but it is {attributes[name]!r}")
        for name, parameter in self.keywords.items():
            if name not in attributes and parameter.default is parameter.empty:
                raise ModelError(f"the attribute {name} is missing")
        taken = attributes if self.takes_all_attributes else {*self.keywords, *self.inputs}
        return {name: value for name, value in attributes.items() if name in taken}


OPERATORS: dict[str, Operator] = {}


def operator(
    *names: str,
    widens: bool = False,
    takes_any_dtype: bool = False,
    takes_containers: bool | Literal["anywhere"] = False,
    predates_standard: bool = False,
    refusal: Refusal | None = None,
    reads: Reader | None = None,
) -> Callable[[Function], Function]:
    """Register the decorated function, which takes a builder, the inputs, and after `*` the attributes.

    Absent inputs are None, and attributes have their schema's defaults. An attribute that later opsets made into an
    input arrives as that input. Also to be had are `operator`, `opset`, `output_count` and `output_names`.
    Of a vendor's operator, an input of the type None and a value outside an attribute's Literal are refused by name.

    widens: float16 inputs arrive as float32, because it computes constants that float16 would round.
    takes_any_dtype: inputs may be weights of a type that nothing computes with.
    takes_containers: the first input, or an input "anywhere", may also be a sequence, a map or an optional.
    predates_standard: ONNX Runtime runs it in opsets that do not have it yet, so there it counts as a vendor's.
    refusal: says which valid form the attributes ask for, if it is one that we do not run.
    reads: makes the keywords from the attributes, once, when the model is loaded. Lists reach it as arrays, as they do
        any keyword of that type.
    """

    def register(function: Function) -> Function:
        _, *parameters = inspect.signature(function).parameters.values()
        inputs = tuple(p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD)
        keywords = {p.name: p for p in parameters if p.kind is p.KEYWORD_ONLY}
        hints = get_type_hints(function)
        rest = next((hints[p.name] for p in parameters if p.kind is p.VAR_KEYWORD), None)
        if get_origin(rest) is Unpack:  # optional attributes that several operators share
            hints |= (shared := get_type_hints(*get_args(rest)))
            keywords |= {name: inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None) for name in shared}
        choices = {name: get_args(hints[name]) for name in keywords if get_origin(hints[name]) is Literal}
        traits = rest is Any, widens, takes_any_dtype, takes_containers, predates_standard
        entry = Operator(function, inputs, keywords, choices, hints, *traits, refusal, reads)
        OPERATORS.update(dict.fromkeys(names, entry))
        return function

    return register

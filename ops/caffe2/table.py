"""The table of operators. An entry is a function that adds nodes, and its signature is the operator's schema."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, TypeVar, get_args, get_type_hints

import numpy as np

from ...proto import OperatorDef
from ..ir.builder import Builder
from ..ir.graph import Value
from ..ir.schema import require_dtype
from ..ir.types import BOOL, FLOAT32, FLOAT64, INDICES, INT32, INT64
from ..wording import check_count
from .arguments import alternatives

LazyValue = Value | Callable[[], Value]
"""An output that few nets read is a function, which is called only if this net does."""

Refusal = Callable[[OperatorDef], str | None]
Function = TypeVar("Function", bound=Callable[..., LazyValue | Sequence[LazyValue]])


class Role(NamedTuple):
    """What an input is to its operator. No `dtypes` means any."""

    dtypes: tuple[np.dtype, ...] = ()
    is_weight: bool = False


REALS = (FLOAT32, FLOAT64)
NUMBERS = (*REALS, INT32, INT64)

Float = Annotated[Value, Role((FLOAT32,))]
Real = Annotated[Value, Role(REALS)]
Number = Annotated[Value, Role(NUMBERS)]
Bool = Annotated[Value, Role((BOOL,))]
Index = Annotated[Value, Role(INDICES)]
Lengths = Annotated[Value, Role(INDICES)]
Weight = Annotated[Value, Role((FLOAT32,), is_weight=True)]
RealWeight = Annotated[Value, Role(REALS, is_weight=True)]


@dataclass(frozen=True)
class Operator:
    function: Callable[..., LazyValue | Sequence[LazyValue]]
    roles: tuple[Role, ...]
    """One for each input. If there can be any number of inputs, the last role is that of all the rest."""
    min_inputs: int
    max_inputs: float
    outputs: float
    side_outputs: int
    refusal: Refusal | None
    is_random: bool

    def role(self, index: int) -> Role:
        return self.roles[min(index, len(self.roles) - 1)] if self.roles else Role()

    def check_arity(self, inputs: int, outputs: int) -> None:
        check_count(inputs, self.min_inputs, self.max_inputs, "inputs")
        check_count(outputs, 1, self.outputs + self.side_outputs, "outputs")

    def apply(self, builder: Builder, inputs: Sequence[Value], arguments: Mapping[str, Any]) -> Sequence[LazyValue]:
        for index, value in enumerate(inputs):
            require_dtype(self.role(index).dtypes, value.type)
        outputs = self.function(builder, *inputs, **arguments)
        return outputs if isinstance(outputs, Sequence) else [outputs]


OPERATORS: dict[str, Operator] = {}


def operator(
    *names: str,
    inputs: Sequence[Any] = (),
    outputs: float = 1,
    side_outputs: int = 0,
    refusal: Refusal | None = None,
) -> Callable[[Function], Function]:
    """Register the decorated function, which takes a builder, the inputs, and after `*` the arguments.

    An input is annotated as a Value, or as one of the narrower kinds above. An operator that draws random numbers
    takes the keyword `device_seed`.

    inputs: their annotations, for a function that serves operators with different ones.
    outputs: how many results there can be.
    side_outputs: how many more may follow, which a net returns only if it declares them.
    refusal: says which valid form a saved operator asks for, if it is one that we do not run.
    """

    def register(function: Function) -> Function:
        hints = get_type_hints(function, include_extras=True)
        _, *places = [p for p in inspect.signature(function).parameters.values() if p.kind is not p.KEYWORD_ONLY]
        roles = tuple(map(_role, inputs or [hints[p.name] for p in places]))
        named = [p for p in places if p.kind is not p.VAR_POSITIONAL]
        required = len(inputs) or sum(p.default is p.empty for p in named)
        limit = len(inputs) or (len(named) if named == places else math.inf)
        entry = Operator(function, roles, required, limit, outputs, side_outputs, refusal, "device_seed" in hints)
        OPERATORS.update(dict.fromkeys(names, entry))
        return function

    return register


def _role(annotation: Any) -> Role:
    [kind] = alternatives(annotation)
    return Role() if kind is Value else get_args(kind)[1]

"""Lower a net for the ranks and dtypes that a call feeds, finding out which dtypes the model fixes."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..ops.builder import Builder
from ..ops.graph import Graph, NodeError, Value, ancestry, constant
from ..ops.model import CALL_COUNT, Declared, Net
from ..ops.schema import DTypeError, UndeterminedError
from ..ops.types import MAX_CONTENT, STRING, TensorType, quantization_of
from ..proto.errors import InputError, ModelError, RecaffeError, UnsupportedError
from .arrays import same_kind
from .declarations import check_declared_shapes


class Pins(NamedTuple):
    """The inputs of which lowering must know more than the rank."""

    sizes: frozenset[str] = frozenset()
    elements: frozenset[str] = frozenset()


class NeedsPinsError(Exception):
    def __init__(self, pins: Pins) -> None:
        self.pins = pins


def lower(net: Net, constants: Mapping[str, np.ndarray], feeds: Mapping[str, np.ndarray], pins: Pins) -> Graph:
    """A graph from the feeds, in their order and with the dtypes that the model wants, to the outputs and the state."""
    check_declared_shapes(net.interface, feeds)
    dtypes = {name: _default_dtype(net, name, array, constants.get(name)) for name, array in feeds.items()}
    settled: set[str] = set()
    undecided: InputError | None = None
    while True:
        builder = Builder()
        inputs = {name: _input(net, name, array, dtypes[name], pins) for name, array in feeds.items()}
        weights = {name: constant(array, name) for name, array in constants.items() if name not in feeds}
        try:
            results = net.lower(builder, weights | inputs)
        except NodeError as error:
            sources = ancestry(builder.nodes, error.inputs)[1]
            fed = [name for name, value in inputs.items() if value in sources and name != CALL_COUNT]
            if isinstance(error.cause, UndeterminedError):
                raise _more_pins(error, fed, feeds, pins) from None
            if not isinstance(error.cause, DTypeError) or not fed:
                raise (InputError if fed else ModelError)(str(error)) from None
            wanted, is_fixed = _wanted_dtypes(error, builder, inputs, weights)
            if any(net.interface.declared.get(name, Declared()).dtype is not None for name in wanted or fed):
                raise ModelError(str(error)) from None
            if not wanted or not settled.isdisjoint(wanted):
                raise undecided or InputError(str(error)) from None
            for name, dtype in wanted.items():
                if not same_kind(dtypes[name], dtype):
                    raise _wrong_kind(name, feeds[name], dtype, error) from None
            dtypes |= wanted
            settled.update(wanted if is_fixed else ())
            # Inputs that only disagree with each other stay refused, unless a later node fixes their dtype.
            undecided = None if is_fixed else InputError(str(error))
            continue
        if undecided:
            raise undecided
        names = (*net.interface.outputs, *net.interface.state)
        return builder.graph(list(inputs.values()), [results[name] for name in names])


def _default_dtype(net: Net, name: str, array: np.ndarray, default: np.ndarray | None) -> np.dtype:
    declared = net.interface.declared.get(name)
    if declared is not None and declared.dtype is not None:
        if not same_kind(array.dtype, declared.dtype):
            raise _wrong_kind(name, array, declared.dtype, None)
        return declared.dtype
    return default.dtype if default is not None and same_kind(array.dtype, default.dtype) else array.dtype


def _input(net: Net, name: str, array: np.ndarray, dtype: np.dtype, pins: Pins) -> Value:
    if name in pins.elements:
        return constant(array.astype(dtype), name)
    declared = net.interface.declared.get(name, Declared()).sizes
    shape = array.shape if name in pins.sizes else declared or (None,) * array.ndim
    return Value(name, TensorType(dtype, shape, None, quantization_of(array)))


def _more_pins(error: NodeError, fed: list[str], feeds: Mapping[str, np.ndarray], pins: Pins) -> Exception:
    if not pins.sizes.issuperset(fed):
        return NeedsPinsError(pins._replace(sizes=pins.sizes.union(fed)))
    short = [name for name in fed if feeds[name].size <= MAX_CONTENT and feeds[name].dtype != STRING]
    # One at a time and the smallest first, so that data is not taken for a parameter.
    for name in sorted(short, key=lambda name: (feeds[name].ndim, feeds[name].dtype.kind == "f", feeds[name].size)):
        if name not in pins.elements:
            return NeedsPinsError(pins._replace(elements=pins.elements | {name}))
    return UnsupportedError(str(error))


def _wanted_dtypes(
    error: NodeError, builder: Builder, inputs: Mapping[str, Value], weights: Mapping[str, Value]
) -> tuple[dict[str, np.dtype], bool]:
    """The change of input dtypes that would mend the error, and whether the model itself asks for it."""
    assert isinstance(error.cause, DTypeError)
    allowed = error.cause.allowed
    free: dict[str, np.dtype] = {}
    fixed: list[np.dtype] = []
    for operand in error.operands:
        carriers = [node for node in builder.nodes if node.outputs[0].type.dtype == operand.type.dtype]
        sources = {x for x in ancestry(carriers, [operand])[1] if x.type.dtype == operand.type.dtype}
        fed = [name for name, value in inputs.items() if value in sources]
        if fed and sources.isdisjoint(weights.values()):
            free.update(dict.fromkeys(fed, operand.type.dtype))
        else:
            fixed.append(operand.type.dtype)
    if not free:
        return {}, False
    refused = [dtype for dtype in free.values() if allowed and dtype not in allowed]
    if fixed:
        wanted = fixed[0]
    elif refused:
        wanted = next((dtype for dtype in allowed if same_kind(dtype, refused[0])), allowed[0])
    elif all(same_kind(a, b) for a in free.values() for b in free.values()):
        wanted = max(free.values(), key=lambda dtype: dtype.itemsize)
    else:
        return {}, False
    return {name: wanted for name, dtype in free.items() if dtype != wanted}, bool(fixed or refused)


def _wrong_kind(name: str, array: np.ndarray, dtype: np.dtype, cause: NodeError | None) -> RecaffeError:
    have = TensorType(array.dtype, array.shape)
    fix = "Pass an array of strings." if dtype == STRING else f"Convert it with .astype(np.{dtype.name})"
    if dtype != STRING:
        fix += ", and scale it as in training." if array.dtype == np.uint8 and dtype.kind == "f" else "."
    where = f" for {cause.origin}" if cause else ""
    return InputError(
        f"input '{name}' is {have}, but the model needs {'strings' if dtype == STRING else dtype}{where}. {fix}"
    )

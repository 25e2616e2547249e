"""Lower a net for the ranks and dtypes that a call feeds, finding out which dtypes the model fixes."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ...ops.constants import Constant, ConstantCache
from ...ops.ir.graph import Graph, NodeError, Value, ancestry, constant
from ...ops.ir.schema import DTypeError, UndeterminedError
from ...ops.ir.sizes import Symbol
from ...ops.ir.types import MAX_CONTENT, STRING, TensorType, quantization_of
from ...ops.model import CALL_COUNT, Declared, Net
from ...ops.process.interrupts import importing
from ...proto.base.errors import InputError, ModelError, RecaffeError, UnsupportedError
from ...proto.base.remedies import Convert
from ..converting.arrays import same_kind

if TYPE_CHECKING:
    from ...ops.ir.builder import Builder

Feeds = Mapping[str, np.ndarray]
Weights = Mapping[str, Constant]


class Assumptions(NamedTuple):
    """What lowering takes as given about the feeds, beyond their ranks."""

    dtypes: Mapping[str, np.dtype]
    """What each is converted to."""
    sizes: frozenset[str]
    emptiness: bool
    """Whether that of their open axes is given."""
    elements: frozenset[str] = frozenset()
    settled: frozenset[str] = frozenset()
    """Those whose dtypes the model has asked for."""
    undecided: InputError | None = None
    """Inputs that only disagree with each other stay refused, unless a later node fixes their dtype."""

    @classmethod
    def first(cls, net: Net, weights: Weights, feeds: Feeds, sized: Collection[str], emptiness: bool) -> "Assumptions":
        dtypes = {name: _default_dtype(net, name, x, weights.get(name)) for name, x in feeds.items()}
        return cls(dtypes, frozenset(sized), emptiness)


class Lowered(NamedTuple):
    graph: Graph
    assumed: Assumptions
    repeated: int
    """How many operators are in it once for each rank that a run may give."""


def lower(
    net: Net, weights: Weights, feeds: Feeds, assumed: Assumptions, cache: ConstantCache | None
) -> Lowered | Assumptions:
    """The graph, or else the assumptions under which to try again."""
    with importing():
        from ...ops.ir.builder import Builder

    builder = Builder(constants=cache)
    inputs = {name: _input(net, name, array, assumed) for name, array in feeds.items()}
    constants = {name: constant(held.twin(), name) for name, held in weights.items() if name not in feeds}
    try:
        results = net.lower(builder, constants | inputs)
    except NodeError as error:
        sources = ancestry(builder.nodes, error.inputs)[1]
        fed = [name for name, value in inputs.items() if value in sources and name != CALL_COUNT]
        if isinstance(error.cause, UndeterminedError):
            return _knowing_more(error, fed, feeds, assumed)
        if not isinstance(error.cause, DTypeError) or not fed:
            is_callers = any(name in assumed.elements or not net.interface.fixes(name) for name in fed)
            is_callers |= bool(net.interface.input_adapters)  # an empty sequence or optional leaves no trace
            raise error.blamed_on(InputError if is_callers else ModelError) from None
        wanted, is_fixed = _wanted_dtypes(error, builder, inputs, constants)
        if any(net.interface.declared.get(name, Declared()).dtype is not None for name in wanted or fed):
            raise error.blamed_on(ModelError) from None
        if not wanted or not assumed.settled.isdisjoint(wanted):
            raise assumed.undecided or error.blamed_on(InputError) from None
        for name, dtype in wanted.items():
            if not same_kind(assumed.dtypes[name], dtype):
                raise _wrong_kind(name, feeds[name], dtype, error) from None
        return assumed._replace(
            dtypes={**assumed.dtypes, **wanted},
            settled=assumed.settled.union(wanted if is_fixed else ()),
            undecided=None if is_fixed else error.blamed_on(InputError),
        )
    if assumed.undecided:
        raise assumed.undecided
    names = (*net.interface.outputs, *net.interface.state)
    graph = builder.graph(list(inputs.values()), [results[name] for name in names])
    return Lowered(graph, assumed, len(builder.repeated))


def _default_dtype(net: Net, name: str, array: np.ndarray, default: Constant | None) -> np.dtype:
    declared = net.interface.declared.get(name)
    if declared is not None and declared.dtype is not None:
        if not same_kind(array.dtype, declared.dtype):
            raise _wrong_kind(name, array, declared.dtype, None)
        return declared.dtype
    return default.array.dtype if default and same_kind(array.dtype, default.array.dtype) else array.dtype


def _input(net: Net, name: str, array: np.ndarray, assumed: Assumptions) -> Value:
    dtype = assumed.dtypes[name]
    if name in assumed.elements:
        return constant(array.astype(dtype), name)
    declared = net.interface.declared.get(name, Declared()).sizes
    shape = array.shape if name in assumed.sizes else declared or (None,) * array.ndim
    dims = [
        Symbol(is_empty=fed == 0).size if size is None and assumed.emptiness else size
        for size, fed in zip(shape, array.shape, strict=True)
    ]
    elements = (Symbol().size,) if name in net.interface.counts else None
    return Value(name, TensorType(dtype, dims, elements, quantization_of(array)))


def _knowing_more(error: NodeError, fed: list[str], feeds: Feeds, assumed: Assumptions) -> Assumptions:
    if not assumed.sizes.issuperset(fed):
        return assumed._replace(sizes=assumed.sizes.union(fed))
    short = [name for name in fed if feeds[name].size <= MAX_CONTENT and feeds[name].dtype != STRING]
    # One at a time and the smallest first, so that data is not taken for a parameter.
    for name in sorted(short, key=lambda name: (feeds[name].ndim, feeds[name].dtype.kind == "f", feeds[name].size)):
        if name not in assumed.elements:
            return assumed._replace(elements=assumed.elements | {name})
    raise error.blamed_on(UnsupportedError) from None


def _wanted_dtypes(
    error: NodeError, builder: "Builder", inputs: Mapping[str, Value], weights: Mapping[str, Value]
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
    where = f" for {cause.origin}" if cause else ""
    return InputError(
        f"input '{name}' is {have}, but the model needs {'strings' if dtype == STRING else dtype}{where}",
        Convert("string" if dtype == STRING else dtype.name, array.dtype == np.uint8 and dtype.kind == "f"),
        blobs=[name],
    )

"""Make the most general graph that a net allows for a call, and say which other calls it serves."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...ops.constants import ConstantCache
from ...ops.ir.graph import Graph
from ...ops.ir.sizes import Size, Symbol
from ...ops.ir.types import quantization_of
from ...ops.model import CALL_COUNT, Net
from ...ops.process.postponing import postpone_if_hurried
from .declarations import check_declared_shapes
from .lowering import Assumptions, Feeds, Lowered, Weights, lower

__all__ = ["Axis", "Feeds", "Guards", "Specialized", "Weights", "open_axes", "specialize"]

Axis = tuple[str, int]
"""An input's name and one of its axes."""


class Guards(NamedTuple):
    """What a graph takes for granted about a call."""

    kinds: tuple[Hashable, ...]
    """The name, dtype, rank and quantization of each feed."""
    sizes: Mapping[str, tuple[int, ...]]
    elements: Mapping[str, bytes]
    is_empty: Mapping[Axis, bool]
    """For the axes of which a shape rule had to know that."""

    def hold(self, feeds: Feeds) -> bool:
        return (
            self.kinds == _kinds(feeds)
            and all(feeds[name].shape == shape for name, shape in self.sizes.items())
            and all(feeds[name].tobytes() == content for name, content in self.elements.items())
            and all((feeds[name].shape[axis] == 0) == empty for (name, axis), empty in self.is_empty.items())
        )


@dataclass(eq=False, frozen=True)
class Specialized:
    graph: Graph
    """From the feeds, in their order and with the dtypes that the model wants, to the outputs and the state."""
    guards: Guards

    @property
    def output_shapes(self) -> Sequence[tuple[int | None, ...]]:
        return [y.type.shape for y in self.graph.outputs]


def specialize(
    net: Net,
    weights: Weights,
    feeds: Feeds,
    *,
    sized: Collection[str] = (),
    guards_emptiness: bool = True,
    may_repeat: int = 0,
    rewrite: Callable[[Graph], Graph] | None = None,
    cache: ConstantCache | None = None,
) -> Specialized:
    """Lowering starts with the feeds' ranks, and the sizes of those in `sized`. It assumes more only where it must.

    The result follows from the call alone, and never from the calls before.

    guards_emptiness: shape rules may rely on an axis not being empty, where it is not in this call.
    may_repeat: how many operators may be left to ranks that vary, even if assuming more would settle those.
    """
    check_declared_shapes(net.interface, feeds)
    postpone_if_hurried()

    def lowered(outcome: Lowered | Assumptions) -> Lowered:
        while isinstance(outcome, Assumptions):
            outcome = lower(net, weights, feeds, outcome, cache)
        return outcome

    first = lowered(Assumptions.first(net, weights, feeds, sized, guards_emptiness))
    graph, assumed, _ = _with_ranks_settled(first, lowered, feeds, may_repeat)
    graph = rewrite(graph) if rewrite else graph
    is_empty = {axis: bool(symbol.is_empty) for symbol, axis in open_axes(graph, feeds).items() if symbol.needs_guard}
    sizes = {name: feeds[name].shape for name in assumed.sizes}
    elements = {name: feeds[name].tobytes() for name in assumed.elements}
    return Specialized(graph, Guards(_kinds(feeds), sizes, elements, is_empty))


def _with_ranks_settled(
    best: Lowered, lowered: Callable[[Assumptions], Lowered], feeds: Feeds, may_repeat: int
) -> Lowered:
    """Assume the feeds' sizes, and then the value of each switch, where that spares most of the repeats."""
    switches = [name for name, x in feeds.items() if x.size == 1 and x.dtype.kind in "biu" and name != CALL_COUNT]
    for name in None, *switches:
        if best.repeated <= may_repeat:
            break
        old = best.assumed
        more = old._replace(elements=old.elements | {name}) if name else old._replace(sizes=frozenset(feeds))
        if more != old and 2 * (other := lowered(more)).repeated <= best.repeated:
            best = other
    return best


def open_axes(graph: Graph, names: Iterable[str]) -> dict[Symbol, Axis]:
    """Which axis each symbol of the graph's inputs stands for. `names` are those of the feeds."""
    return {
        size.atom: (name, axis)
        for name, x in zip(names, graph.inputs, strict=True)
        for axis, size in enumerate(x.type.dims)
        if isinstance(size, Size) and isinstance(size.atom, Symbol)
    }


def _kinds(feeds: Mapping[str, np.ndarray]) -> tuple[Hashable, ...]:
    return tuple((name, x.dtype, x.ndim, quantization_of(x)) for name, x in feeds.items())

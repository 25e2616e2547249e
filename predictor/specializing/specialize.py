"""Make the most general graph that a net allows for a call, and say which other calls it serves."""

from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...ops.constants import ConstantCache
from ...ops.ir.graph import Graph, Value
from ...ops.ir.types import quantization_of
from ...ops.model import Net
from ...opt.rewriting.context import IsNonzero
from .declarations import check_declared_shapes
from .lowering import Assumptions, Feeds, Weights, lower

__all__ = ["Feeds", "Guards", "Specialized", "Weights", "specialize"]


class Guards(NamedTuple):
    """What a graph takes for granted about a call."""

    kinds: tuple[Hashable, ...]
    """The name, dtype, rank and quantization of each feed."""
    sizes: Mapping[str, tuple[int, ...]]
    elements: Mapping[str, bytes]
    is_empty: Mapping[tuple[str, int], bool]
    """For the axes that the optimizer asked about."""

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


def specialize(
    net: Net,
    weights: Weights,
    feeds: Feeds,
    *,
    sized: Collection[str] = (),
    rewrite: Callable[[Graph, IsNonzero], Graph] | None = None,
    cache: ConstantCache | None = None,
) -> Specialized:
    """Lowering starts with the feeds' ranks, and the sizes of those in `sized`. It assumes more only where it must.

    The result follows from the call alone, and never from the calls before.
    """
    check_declared_shapes(net.interface, feeds)
    outcome: Graph | Assumptions = Assumptions.first(net, weights, feeds, sized)
    while isinstance(outcome, Assumptions):
        assumed, outcome = outcome, lower(net, weights, feeds, outcome, cache)
    names, is_empty = dict(zip(outcome.inputs, feeds, strict=True)), {}

    def is_nonzero(value: Value, axis: int) -> bool:
        is_empty[names[value], axis] = empty = feeds[names[value]].shape[axis] == 0
        return not empty

    graph = rewrite(outcome, is_nonzero) if rewrite else outcome
    sizes = {name: feeds[name].shape for name in assumed.sizes}
    elements = {name: feeds[name].tobytes() for name in assumed.elements}
    return Specialized(graph, Guards(_kinds(feeds), sizes, elements, is_empty))


def _kinds(feeds: Mapping[str, np.ndarray]) -> tuple[Hashable, ...]:
    return tuple((name, x.dtype, x.ndim, quantization_of(x)) for name, x in feeds.items())

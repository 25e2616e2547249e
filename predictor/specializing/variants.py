"""The optimized graphs of one net over one set of weights: one for each way in which it is fed."""

from collections.abc import Collection

from ...ops.constants import ConstantCache
from ...ops.ir.graph import Graph
from ...ops.model import Net
from ...ops.process.locks import Lock
from ...ops.process.postponing import postpone_if_hurried
from ...opt import Observer, optimize, widen_float16
from ..bounded_cache import BoundedCache
from .declarations import check_declared_shapes
from .first_values import FirstValues
from .scrambling import ScramblingCheck, unlike_examples
from .specialize import Feeds, Specialized, Weights, specialize

GRAPHS_KEPT = 32
SHAPES_KEPT = 64
MAY_REPEAT = 12
"""A few operators that cannot be fused cost less than a graph for each size."""


class Variants:
    def __init__(self, net: Net, weights: Weights, level: int, disabled: Collection[str], cache: ConstantCache) -> None:
        self.weights = weights
        self._net, self._level, self._disabled, self._cache = net, level, disabled, cache
        self.first_values = FirstValues(net, weights, cache)
        self._making = Lock(delays_fork=True)
        self._known: tuple[Specialized, ...] = ()
        self._scrambling = ScramblingCheck(net, weights)
        self._accepted_shapes: BoundedCache[None] = BoundedCache(SHAPES_KEPT, self._making)

    def serving(self, feeds: Feeds) -> Specialized:
        """Threads that find their variant do not wait for one that is making another."""
        check_declared_shapes(self._net.interface, feeds)
        if unlike_examples(self._net, {name: x.shape for name, x in feeds.items()}):
            shapes = tuple((name, x.shape, x.dtype) for name, x in feeds.items())
            self._accepted_shapes.get(shapes, lambda: self._scrambling(feeds))
        if variant := self._find(feeds):
            return variant
        postpone_if_hurried()
        with self._making:
            if not (variant := self._find(feeds)):
                variant = self.made_afresh(feeds)
                self._known = (variant, *self._known)[:GRAPHS_KEPT]
            return variant

    def made_afresh(self, feeds: Feeds, observer: Observer | None = None) -> Specialized:
        def rewrite(graph: Graph) -> Graph:
            wide, cache = widen_float16(graph, self._cache), self._cache
            if not self._level:
                return wide
            return optimize(wide, self._level, disabled=self._disabled, constants=cache, observer=observer)

        return specialize(self._net, self.weights, feeds, may_repeat=MAY_REPEAT, rewrite=rewrite, cache=self._cache)

    def _find(self, feeds: Feeds) -> Specialized | None:
        return next((variant for variant in self._known if variant.guards.hold(feeds)), None)

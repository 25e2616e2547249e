"""The optimized graphs of one net over one set of weights: one for each way in which it is fed."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any, NamedTuple

from ...ops.constants import ConstantCache
from ...ops.ir.graph import Graph
from ...ops.model import Net
from ...ops.process.bounded_cache import BoundedCache
from ...ops.process.interrupts import importing
from ...ops.process.locks import Lock
from ...ops.process.postponing import postpone_if_hurried
from ...proto.base.collecting import seldom_collected
from .declarations import check_declared_shapes
from .first_values import FirstValues
from .scrambling import ScramblingCheck, unlike_examples
from .specialize import Feeds, Specialized, Weights, specialize

if TYPE_CHECKING:
    from ...opt import Observer

GRAPHS_KEPT = 32
SHAPES_KEPT = 64
MAY_REPEAT = 12
"""A few operators that cannot be fused cost less than a graph for each size."""


class Findings(NamedTuple):
    """What it takes lowering to find out about calls. Another process can use it as it is."""

    clearances: tuple[Any, ...]
    solutions: tuple[Any, ...]


class Variants:
    def __init__(self, net: Net, weights: Weights, level: int, disabled: Collection[str], cache: ConstantCache) -> None:
        self.weights = weights
        self._net, self._level, self._disabled, self.constants = net, level, disabled, cache
        self.has_fallen_back = False
        """Whether a pass has failed."""
        self.first_values = FirstValues(net, weights, cache)
        self._making = Lock(delays_fork=True)
        self._known: tuple[Specialized, ...] = ()
        self._scrambling = ScramblingCheck(net, weights)
        self._accepted_shapes: BoundedCache[None] = BoundedCache(SHAPES_KEPT, self._making)

    @property
    def findings(self) -> Findings:
        return Findings(self._scrambling.clearances, self.first_values.solutions)

    def recall(self, findings: Findings) -> None:
        self._scrambling.clearances, self.first_values.solutions = findings

    def check(self, feeds: Feeds) -> None:
        """What no graph's guards cover."""
        check_declared_shapes(self._net.interface, feeds)
        if unlike_examples(self._net, {name: x.shape for name, x in feeds.items()}):
            shapes = tuple((name, x.shape, x.dtype) for name, x in feeds.items())
            self._accepted_shapes.get(shapes, lambda: self._scrambling(feeds))

    def serving(self, feeds: Feeds) -> Specialized:
        """Threads that find their variant do not wait for one that is making another."""
        self.check(feeds)
        if variant := self.find(feeds):
            return variant
        postpone_if_hurried()
        with self._making:
            if not (variant := self.find(feeds)):
                variant = self.made_afresh(feeds)
                self._known = (variant, *self._known)[:GRAPHS_KEPT]
            return variant

    @seldom_collected()
    def made_afresh(self, feeds: Feeds, observer: "Observer | None" = None) -> Specialized:
        with importing():
            from ...opt import optimize, widen_float16

        def fall_back() -> None:
            self.has_fallen_back = True

        def rewrite(graph: Graph) -> Graph:
            wide, cache = widen_float16(graph, self.constants), self.constants
            if not self._level:
                return wide
            return optimize(
                wide, self._level, disabled=self._disabled, constants=cache, observer=observer, on_failure=fall_back
            )

        return specialize(self._net, self.weights, feeds, may_repeat=MAY_REPEAT, rewrite=rewrite, cache=self.constants)

    def find(self, feeds: Feeds) -> Specialized | None:
        return next((variant for variant in self._known if variant.guards.hold(feeds)), None)

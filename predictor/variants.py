"""The optimized graphs of one net over one set of weights: one for each way in which it is fed."""

from collections.abc import Hashable, Mapping

import numpy as np

from ..ops.cpu import FUSIONS
from ..ops.graph import Graph, Value
from ..ops.types import quantization_of
from ..opt import ConstantCache, Observer, optimize, widen_float16
from .arrays import converted
from .cold_storage import with_constants_on_disk
from .config import PredictorConfig
from .declarations import check_declared_shapes
from .lowering import NeedsPinsError, Pins, lower
from .planning import Engine, Executor
from .planning.cache import BoundedCache
from .planning.executor import PLANS_KEPT
from .scrambling import check_not_scrambled, unlike_examples

GRAPHS_KEPT = 32
_Axis = tuple[str, int]


class Variants:
    def __init__(self, config: PredictorConfig, constants: Mapping[str, np.ndarray], engine: Engine) -> None:
        self.constants = constants
        self._config, self._engine = config, engine
        self._folded = ConstantCache()
        self._pins = Pins()
        self._watched: set[_Axis] = set()
        """The axes that the optimizer asked about. Calls in which they are empty get graphs of their own."""
        self._executors: BoundedCache[Executor] = BoundedCache(GRAPHS_KEPT, engine.planning)
        self._accepted_shapes: BoundedCache[None] = BoundedCache(PLANS_KEPT, engine.planning)

    def prepare(self, feeds: Mapping[str, np.ndarray]) -> tuple[Executor, list[np.ndarray]]:
        """The executor for these feeds, and the arrays to call it with."""
        net = self._config.net
        check_declared_shapes(net.interface, feeds)
        if unlike_examples(net, feeds):
            shapes = tuple((name, x.shape, x.dtype) for name, x in feeds.items())
            self._accepted_shapes.get(shapes, lambda: check_not_scrambled(net, self.constants, feeds))
        while True:
            pins, empty = self._pins, self._empty_axes(feeds)
            key = empty, *(_signature(name, array, pins) for name, array in feeds.items())
            try:
                executor = self._executors.get(key, lambda: Executor(self._optimized(feeds, pins, empty), self._engine))  # noqa: B023
            except NeedsPinsError as need:
                self._pins = need.pins
                continue
            if empty != self._empty_axes(feeds):
                continue
            pairs = zip(feeds.items(), (value.type.dtype for value in executor.graph.inputs), strict=True)
            return executor, [x if x.dtype == dtype else converted(name, x, dtype) for (name, x), dtype in pairs]

    def graph(self, feeds: Mapping[str, np.ndarray], observer: Observer | None) -> Graph:
        executor, _ = self.prepare(feeds)
        if observer is None:
            return executor.graph
        return self._optimized(feeds, self._pins, self._empty_axes(feeds), observer)

    def _empty_axes(self, feeds: Mapping[str, np.ndarray]) -> tuple[_Axis, ...]:
        if not self._watched:
            return ()
        zeros = ((name, axis) for name, x in feeds.items() if not x.size for axis, n in enumerate(x.shape) if not n)
        return tuple(axis for axis in zeros if axis in self._watched)

    def _optimized(
        self, feeds: Mapping[str, np.ndarray], pins: Pins, empty: tuple[_Axis, ...], observer: Observer | None = None
    ) -> Graph:
        def is_nonzero(value: Value, axis: int) -> bool:
            self._watched.add((names[value], axis))
            return (names[value], axis) not in empty

        config = self._config
        graph = widen_float16(lower(config.net, self.constants, feeds, pins), self._folded)
        names = dict(zip(graph.inputs, feeds, strict=True))
        if config.level:
            disabled = [name for name in config.disabled_passes if name not in FUSIONS]
            graph = optimize(
                graph, config.level, disabled=disabled, constants=self._folded, observer=observer, is_nonzero=is_nonzero
            )
        return with_constants_on_disk(graph) if config.release_weights else graph


def _signature(name: str, array: np.ndarray, pins: Pins) -> Hashable:
    if name in pins.elements:
        return name, array.dtype, array.shape, array.tobytes()
    return name, array.dtype, array.shape if name in pins.sizes else array.ndim, quantization_of(array)

"""The plans and arenas of one config, which all its predictors and sessions use."""

import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...ops.ir.graph import NodeError
from ...ops.process.interrupts import importing
from ...ops.process.postponing import postpone_if_hurried
from ...proto.base.errors import InputError, out_of_memory
from ..caching.plans import KeptGraph, KeptPlans
from ..config import PredictorConfig
from ..converting.arrays import converted
from ..devices.choice import is_added
from ..executing.instruments import Instruments, current_instruments
from ..runtime import Engine, Player, Program
from ..specializing import Feeds, Guards, Specialized, Variants
from ..workspace import latest_change
from .shortcuts import Shortcuts

if TYPE_CHECKING:
    from ..executing.executor import Executor
    from ..executing.planner import Planner


class Current(NamedTuple):
    """The workspace as it was at one moment, and everything that is planned from that."""

    change: object
    variants: Variants
    kept: KeptPlans | None
    executors: "weakref.WeakKeyDictionary[Specialized, Executor]"
    shortcuts: Shortcuts


_by_config: weakref.WeakKeyDictionary[PredictorConfig, weakref.ref["SharedPlans"]] = weakref.WeakKeyDictionary()


class SharedPlans:
    def __init__(self, config: PredictorConfig) -> None:
        self.config = config
        self._planner: Planner | None = None
        # A kept plan needs no back end, and these two open without fail, so they can wait.
        self._may_keep = bool(config.workspace.kept) and config.device in ("auto", "cpu")
        self._may_keep &= current_instruments() == Instruments()
        self._engine = Engine(may_compile=True) if self._may_keep else self._opened_planner(None).engine
        self._current: Current | None = None
        self.open_predictors: weakref.WeakSet[Any] = weakref.WeakSet()

    @classmethod
    def of(cls, config: PredictorConfig) -> "SharedPlans":
        """Those that other predictors of the config use, unless their device is lost or their back end is a user's."""
        plans = _by_config.get(config, lambda: None)()
        backends = plans._planner.backends if plans and plans._planner else ()
        if plans is None or is_added(config.device) or any(backend.is_lost for backend in backends):
            plans = cls(config)
            _by_config[config] = weakref.ref(plans)
        return plans

    @property
    def plans_made(self) -> int:
        return self._planner.plans_made if self._planner else 0

    def current(self) -> Current:
        current, change = self._current, latest_change[0]
        if current is None or current.change is not change:
            variants = self.config.variants()
            if current is None or current.variants is not variants:
                kept = KeptPlans.of(self.config, variants) if self._may_keep else None
                shortcuts = Shortcuts(self.config.net.interface)
                current = Current(change, variants, kept, weakref.WeakKeyDictionary(), shortcuts)
            current = self._current = current._replace(change=change)
        return current

    def recall(self, current: Current, feeds: Feeds) -> tuple[Guards, Player, list[np.ndarray]] | None:
        """Like `prepare`, from the cache alone. None if it has nothing, or the graph has been made anyway."""
        if not current.kept or current.variants.find(feeds) or not (graph := current.kept.serving(feeds)):
            return None
        current.variants.check(feeds)
        current.kept.save_findings()
        return graph.guards, Player(graph.program, self._engine), _converted(feeds, graph.dtypes)

    def prepare(self, current: Current, feeds: Feeds) -> "tuple[Specialized, Executor, list[np.ndarray]]":
        """The variant for these feeds, its executor, and the arrays to call that with."""
        if current.kept and not current.executors:
            postpone_if_hurried()
            current.kept.offer_packed_weights()
        variant = current.variants.serving(feeds)
        dtypes = [value.type.dtype for value in variant.graph.inputs]
        executor = current.executors.get(variant)
        if executor is None:
            executor = current.executors.setdefault(variant, self._executor(variant, dtypes, current.kept))
        return variant, executor, _converted(feeds, dtypes)

    def _executor(self, variant: Specialized, dtypes: Sequence[np.dtype], kept: KeptPlans | None) -> "Executor":
        with importing():
            from ..executing.executor import Executor

            planner = self._planner or self._opened_planner(self._engine)
        if kept is None:
            return Executor(variant.graph, planner)
        guards, shapes = variant.guards, variant.output_shapes  # the executor must not keep its variant alive

        def keep(program: Program) -> None:
            kept.save(KeptGraph(guards, dtypes, shapes, program))

        return Executor(variant.graph, planner, kept.program_for(guards), keep)

    def _opened_planner(self, engine: Engine | None) -> "Planner":
        with importing():
            from ..devices.backends import open_backends
            from ..executing.planner import Planner

        config = self.config
        backends = open_backends(
            config.device, config.thread_count, config.precision, config.fusions, config.workspace.derived
        )
        self._planner = Planner(backends, engine)
        return self._planner

    @contextmanager
    def explaining(self, current: Current, feeds: Feeds) -> Iterator[None]:
        try:
            yield
        except MemoryError as error:
            raise out_of_memory(error) from None
        except (NodeError, InputError) as error:
            with importing():
                from ..specializing.diagnosis import explained

            raise explained(error, self.config.net, current.variants.weights, feeds) from None

    def close(self, predictor: object) -> None:
        """The plans go with the last predictor that is open."""
        self.open_predictors.discard(predictor)
        if not self.open_predictors:
            self._current = None
        self.shrink()

    def shrink(self) -> None:
        self._engine.close()


def _converted(feeds: Feeds, dtypes: Sequence[np.dtype]) -> list[np.ndarray]:
    pairs = zip(feeds.items(), dtypes, strict=True)
    return [x if x.dtype == dtype else converted(name, x, dtype) for (name, x), dtype in pairs]

"""The plans and arenas of one config, which all its predictors and sessions use."""

import weakref
from collections.abc import Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ..ops.ir.graph import NodeError
from ..proto.base.errors import InputError, out_of_memory
from .arrays import converted
from .config import PredictorConfig
from .devices import is_added, open_backends
from .executor import Executor
from .runner import Runner
from .specializing import Feeds, Specialized, Variants, explained
from .workspace import latest_change


class Shortcut(NamedTuple):
    """How to run a call whose names, shapes and dtypes have been checked before."""

    executor: Executor
    given: Sequence[str]
    """The names of the first arrays, as the call spells them."""
    carried: Sequence[str]
    """Those of the rest, which come from the session's state."""
    updated: Collection[str]


class Current(NamedTuple):
    """The workspace as it was at one moment, and everything that is planned from that."""

    change: object
    variants: Variants
    executors: weakref.WeakKeyDictionary[Specialized, Executor]
    shortcuts: dict[Hashable, Shortcut]


_by_config: weakref.WeakKeyDictionary[PredictorConfig, weakref.ref["SharedPlans"]] = weakref.WeakKeyDictionary()


class SharedPlans:
    def __init__(self, config: PredictorConfig) -> None:
        self.config = config
        backends = open_backends(
            config.device, config.thread_count, config.precision, config.fusions, config.workspace.derived
        )
        self._runner = Runner(backends)
        self._current: Current | None = None
        self.open_predictors: weakref.WeakSet[Any] = weakref.WeakSet()

    @classmethod
    def of(cls, config: PredictorConfig) -> "SharedPlans":
        """Those that other predictors of the config use, unless their device is lost or their back end is a user's."""
        plans = _by_config.get(config, lambda: None)()
        if plans is None or is_added(config.device) or any(backend.is_lost for backend in plans._runner.backends):
            plans = cls(config)
            _by_config[config] = weakref.ref(plans)
        return plans

    def current(self) -> Current:
        current, change = self._current, latest_change[0]
        if current is None or current.change is not change:
            variants = self.config.variants()
            if current is None or current.variants is not variants:
                current = Current(change, variants, weakref.WeakKeyDictionary(), {})
            current = self._current = current._replace(change=change)
        return current

    def prepare(self, current: Current, feeds: Feeds) -> tuple[Specialized, Executor, list[np.ndarray]]:
        """The variant for these feeds, its executor, and the arrays to call that with."""
        variant = current.variants.serving(feeds)
        executor = current.executors.get(variant)
        if executor is None:
            executor = current.executors.setdefault(variant, Executor(variant.graph, self._runner))
        pairs = zip(feeds.items(), (value.type.dtype for value in variant.graph.inputs), strict=True)
        return variant, executor, [x if x.dtype == dtype else converted(name, x, dtype) for (name, x), dtype in pairs]

    @contextmanager
    def explaining(self, current: Current, feeds: Feeds) -> Iterator[None]:
        try:
            yield
        except MemoryError as error:
            raise out_of_memory(error) from None
        except (NodeError, InputError) as error:
            raise explained(error, self.config.net, current.variants.weights, feeds) from None

    def close(self, predictor: object) -> None:
        """The plans go with the last predictor that is open."""
        self.open_predictors.discard(predictor)
        if not self.open_predictors:
            self._current = None
        self._runner.engine.close()

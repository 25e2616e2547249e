"""The callable model."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self, overload

import numpy as np
from numpy.typing import ArrayLike

from ..ops.graph import Graph, NodeError
from ..ops.interrupts import uninterrupted
from ..ops.locks import Lock
from ..opt import Observer as PassObserver
from ..proto.errors import InputError, ModelError, out_of_memory, within_memory
from ..proto.wording import listing
from .config import PredictorConfig, make_predictor_config
from .devices import open_backends
from .diagnosis import explained
from .feeds import NamedOutputs, checked_feeds, given_names, named
from .memories import first_value
from .planning import Engine, Plan
from .planning.executor import PLANS_KEPT
from .planning.frame import StepObserver
from .variants import Variants
from .workspace import latest_change

if TYPE_CHECKING:
    from concurrent.futures import Future

    from .background import SteppedCall

Inputs = Mapping[str, ArrayLike] | Sequence[ArrayLike] | np.ndarray


class _Weights(NamedTuple):
    """The workspace as it was at one moment, and everything derived from that."""

    change: object
    variants: Variants
    shortcuts: dict[Hashable, tuple[Plan, Sequence[str]]]
    """By the names, shapes and dtypes of a call that needs no checks again: its plan and its order of inputs."""


class _State(NamedTuple):
    current: np.ndarray
    initial: np.ndarray | None
    """The workspace's array that it began as. A memory may have none."""


class Predictor:
    """Runs a model. It may be called from many threads, used after `fork`, and pickled."""

    def __init__(self, config: PredictorConfig) -> None:
        if not isinstance(config, PredictorConfig):
            raise InputError(
                f"Predictor takes the result of make_predictor_config, not a {type(config).__name__}. "
                "load(model) does both."
            )
        self.config = config
        self._interface = config.net.interface
        backends = open_backends(config.device, config.thread_count, config.precision, config.fusions)
        self._engine = Engine(backends, config.release_weights)
        self._weights = _Weights(None, Variants(config, {}, self._engine), {})
        self._state: dict[str, _State] = {}
        self._turn = Lock()
        self._by_name: Any = NamedOutputs if any(":" in name for name in self._interface.outputs) else dict

    @property
    def input_names(self) -> list[str]:
        return list(self._interface.inputs)

    @property
    def output_names(self) -> list[str]:
        return list(self._interface.outputs)

    @overload
    def __call__(self, inputs: Mapping[str, ArrayLike]) -> dict[str, np.ndarray]: ...

    @overload
    def __call__(self, inputs: Sequence[ArrayLike] | np.ndarray) -> list[np.ndarray]: ...

    def __call__(self, inputs: Inputs) -> dict[str, np.ndarray] | list[np.ndarray]:
        """A dict gives a dict. A list, or one array, in the order of `input_names` gives a list."""
        if type(inputs) is dict or isinstance(inputs, Mapping):
            return self._by_name(zip(self._interface.outputs, self._run(inputs)))  # noqa: B905 (a keyword costs 0.2 µs)
        return self._run(named(self._interface, inputs))

    def submit(self, inputs: Inputs) -> "Future[Any]":
        """Queue a call on this predictor's own thread. asyncio can await the future as it is."""
        from .background import submit

        return submit(self, inputs)

    def start(self, inputs: Inputs) -> "SteppedCall":
        """A call that runs a slice at a time, as a frame loop needs. Calls that update state wait until it ends."""
        from .background import SteppedCall, snapshot

        given = snapshot(inputs)

        def call(observer: StepObserver) -> Any:
            outputs = self.observe(given, observer)
            is_named = isinstance(given, Mapping)
            return self._by_name(zip(self._interface.outputs, outputs, strict=True)) if is_named else outputs

        return SteppedCall(call)

    @within_memory()
    def plan(self, inputs: Inputs) -> Plan:
        """Build or find the plan for these inputs. State is left as it is."""
        weights, feeds = self._weights_and_feeds(inputs)
        with self._explaining(weights, feeds):
            executor, arrays = weights.variants.prepare(feeds)
            return executor.plan(arrays)

    def graph(self, inputs: Inputs, observer: PassObserver | None = None) -> Graph:
        """The optimized graph for inputs of these ranks and dtypes. `observer` is told what each pass does."""
        weights, feeds = self._weights_and_feeds(inputs)
        with self._explaining(weights, feeds):
            return weights.variants.graph(feeds, observer)

    def observe(self, inputs: Inputs, observer: StepObserver) -> list[np.ndarray]:
        """Make a call one step at a time, handing each to `observer`."""
        return self._run_checked(self._current_weights(), self._feeds(inputs), observer)

    def export_onnx(self, path: str | PathLike[str], example_inputs: Inputs) -> list[Path]:
        """Write the model as ONNX, for inputs of the examples' dtypes and ranks. Returns the files written."""
        with uninterrupted():
            from .export import export_onnx

        weights, feeds = self._weights_and_feeds(example_inputs)
        return export_onnx(self.config, weights.variants.constants, feeds, path)

    def reset(self) -> None:
        """Forget memories and other state, so that the next call is like the first."""
        with self._turn:
            self._state = {}

    def close(self) -> None:
        """Give back the memory of plans, on the host and on devices. A later call plans again."""
        self._weights = _Weights(None, Variants(self.config, {}, self._engine), {})
        self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _feeds(self, inputs: Inputs) -> dict[str, np.ndarray]:
        return checked_feeds(self._interface, inputs if isinstance(inputs, Mapping) else named(self._interface, inputs))

    def _run(self, given: Mapping[str, Any]) -> list[np.ndarray]:
        weights = self._weights
        if weights.change is not latest_change[0]:
            weights = self._current_weights()
        signature = tuple([(name, x.shape, x.dtype) if type(x) is np.ndarray else None for name, x in given.items()])
        shortcut = weights.shortcuts.get(signature)
        if shortcut is not None:
            plan, names = shortcut
            try:
                return self._engine.run(plan, [given[name] for name in names])
            except NodeError as error:
                raise InputError(str(error)) from None
            except MemoryError as error:
                raise out_of_memory(error) from None
        feeds = checked_feeds(self._interface, given)
        if self._interface.state or None in signature:
            return self._run_checked(weights, feeds, None)
        with self._explaining(weights, feeds):
            executor, arrays = weights.variants.prepare(feeds)
            outputs = executor(arrays)
        spelled = given_names(self._interface, given)
        names = [spelled[name] for name in feeds]
        needs_no_conversion = all(array is given[name] for name, array in zip(names, arrays, strict=True))
        if needs_no_conversion and (whole := executor.whole_plan(arrays)):
            if len(weights.shortcuts) >= PLANS_KEPT:
                weights.shortcuts.clear()
            weights.shortcuts[signature] = whole, names
        return outputs

    def _run_checked(
        self, weights: _Weights, feeds: dict[str, np.ndarray], observer: StepObserver | None
    ) -> list[np.ndarray]:
        interface = self._interface
        if not interface.state:
            return self._execute(weights, feeds, observer)
        with self._turn:
            weights = self._current_weights()  # those from before the wait would undo an assignment to the state
            state = self._state_feeds(weights, feeds)
            results = self._execute(weights, feeds | state, observer)
            updates = zip(interface.state, results[len(interface.outputs) :], strict=True)
            initial = weights.variants.constants
            kept = {*state, *interface.memories}
            self._state = self._state | {name: _State(y, initial.get(name)) for name, y in updates if name in kept}
        return results[: len(interface.outputs)]

    def _execute(
        self, weights: _Weights, feeds: dict[str, np.ndarray], observer: StepObserver | None
    ) -> list[np.ndarray]:
        with self._explaining(weights, feeds):
            executor, arrays = weights.variants.prepare(feeds)
            return executor(arrays, observer)

    @contextmanager
    def _explaining(self, weights: _Weights, feeds: dict[str, np.ndarray]) -> Iterator[None]:
        try:
            yield
        except MemoryError as error:
            raise out_of_memory(error) from None
        except (NodeError, InputError) as error:
            raise explained(error, self.config.net, weights.variants.constants, feeds) from None

    def _weights_and_feeds(self, inputs: Inputs) -> tuple[_Weights, dict[str, np.ndarray]]:
        """What a call would run on, state included."""
        weights, feeds = self._current_weights(), self._feeds(inputs)
        return weights, feeds | self._state_feeds(weights, feeds)

    def _state_feeds(self, weights: _Weights, feeds: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        arrays = {}
        for name in self._interface.state:
            if name not in feeds:
                state, initial = self._state.get(name), weights.variants.constants.get(name)
                current = state.current if state and state.initial is initial else initial
                arrays[name] = first_value(self._interface, name, feeds) if current is None else current
        return arrays

    def _current_weights(self) -> _Weights:
        weights, change = self._weights, latest_change[0]
        if weights.change is change:
            return weights
        interface = self._interface
        blobs = self.config.workspace.snapshot()
        stored = {name: blobs.get(name) for name in (*interface.defaults, *interface.memories)}
        constants = {name: array for name, array in stored.items() if array is not None}
        if missing := [name for name in interface.defaults if name not in constants]:
            raise ModelError(f"the workspace no longer holds {listing(missing)}, which the model reads.")
        if all(weights.variants.constants.get(name) is array for name, array in stored.items()):
            self._weights = weights = weights._replace(change=change)
        else:
            self._weights = weights = _Weights(change, Variants(self.config, constants, self._engine), {})
        return weights

    def __getstate__(self) -> tuple[PredictorConfig, dict[str, _State]]:
        return self.config, self._state

    def __setstate__(self, saved: tuple[PredictorConfig, dict[str, _State]]) -> None:
        Predictor.__init__(self, saved[0])
        self._state = saved[1]

    def __repr__(self) -> str:
        return f"<Predictor from {listing(self.input_names)} to {listing(self.output_names)}>"


def load(model: Any, predict_net: Any = None, **options: Any) -> Predictor:
    """`Predictor(make_predictor_config(...))`."""
    return Predictor(make_predictor_config(model, predict_net, **options))

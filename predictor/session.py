"""A series of calls to a model, with the state that they pass on."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import ArrayLike

from ..ops.ir.graph import Graph, NodeError
from ..ops.process.locks import Lock
from ..proto.base.errors import InputError, out_of_memory, within_memory
from ..proto.base.wording import listing
from .calls.shared_plans import Current, SharedPlans
from .calls.shortcuts import Shortcut, Signature, signature_of
from .calls.state import State
from .config import PredictorConfig
from .converting.adapting import adapted_outputs, plain_inputs
from .converting.feeds import NamedOutputs, checked_feeds, given_names, named
from .runtime import RefusedDataError, UnplannedError

if TYPE_CHECKING:
    from concurrent.futures import Future

    from ..opt import Observer as PassObserver
    from .calls.background import SteppedCall
    from .executing.observing import StepObserver
    from .planning import Plan

Inputs = Mapping[str, ArrayLike] | Sequence[ArrayLike] | np.ndarray
_NO_STATE: Mapping[str, np.ndarray] = {}


class Session:
    """Has state and memories of its own, and shares weights and plans. `Predictor.session` makes one."""

    def __init__(self, plans: SharedPlans) -> None:
        self.config, self._plans = plans.config, plans
        self._interface = interface = plans.config.net.interface
        self._state = State(interface.state)
        self._turn = Lock()
        self._is_simple = not (interface.state or interface.input_adapters or interface.output_adapters)
        self._output_names = interface.output_names
        self._by_name: Any = NamedOutputs if any(":" in name for name in interface.outputs) else dict

    @property
    def input_names(self) -> list[str]:
        return list(self._interface.input_names)

    @property
    def output_names(self) -> list[str]:
        return list(self._output_names)

    @property
    def plans_made(self) -> int:
        """How often a stage has been planned, for this session or any other that shares its plans."""
        return self._plans.plans_made

    @property
    def state_bytes(self) -> int:
        """The size of the state and memories that its calls have left."""
        return self._state.nbytes

    @overload
    def __call__(self, inputs: Mapping[str, ArrayLike]) -> dict[str, np.ndarray]: ...

    @overload
    def __call__(self, inputs: Sequence[ArrayLike] | np.ndarray) -> list[np.ndarray]: ...

    def __call__(self, inputs: Inputs) -> dict[str, np.ndarray] | list[np.ndarray]:
        """A dict gives a dict. A list, or one array, in the order of `input_names` gives a list."""
        is_named, interface = type(inputs) is dict or isinstance(inputs, Mapping), self._interface
        given: Any = inputs if is_named else named(interface, inputs)
        outputs = self._run(given) if self._is_simple else adapted_outputs(interface, self._plainly(given))
        return self._by_name(zip(self._output_names, outputs)) if is_named else outputs  # noqa: B905 (it costs 0.2 µs)

    def tensors(self, inputs: Inputs) -> dict[str, np.ndarray]:
        """A call whose results stay the tensors that the graph gives, such as the scores of a ZipMap."""
        return self._by_name(zip(self._interface.outputs, self._plainly(self._by_names(inputs)), strict=True))

    def submit(self, inputs: Inputs) -> Future[Any]:
        """Queue a call on this session's own thread. asyncio can await the future as it is."""
        from .calls.background import submit

        return submit(self, inputs)

    def start(self, inputs: Inputs) -> SteppedCall:
        """A call that runs a slice at a time, as a frame loop needs. Calls that update state wait until it ends."""
        from .calls.background import SteppedCall, snapshot

        given = snapshot(inputs)

        def call(observer: StepObserver) -> Any:
            outputs = adapted_outputs(self._interface, self.observe(given, observer))
            is_named = isinstance(given, Mapping)
            return self._by_name(zip(self._output_names, outputs, strict=True)) if is_named else outputs

        return SteppedCall(call)

    @within_memory()
    def plan(self, inputs: Inputs) -> Plan:
        """Build or find the plan for these inputs. State is left as it is."""
        current, feeds = self._next_call(inputs)
        with self._plans.explaining(current, feeds):
            _, executor, arrays = self._plans.prepare(current, feeds)
            return executor.plan(arrays)

    def graph(self, inputs: Inputs, observer: PassObserver | None = None) -> Graph:
        """The optimized graph for inputs of these ranks and dtypes. `observer` is told what each pass does."""
        current, feeds = self._next_call(inputs)
        with self._plans.explaining(current, feeds):
            variant, _, _ = self._plans.prepare(current, feeds)
            return (variant if observer is None else current.variants.made_afresh(feeds, observer)).graph

    def observe(self, inputs: Inputs, observer: StepObserver) -> list[np.ndarray]:
        """Make a call one step at a time, handing each to `observer`. The results are those of `tensors`."""
        return self._plainly(self._by_names(inputs), observer)

    def reset(self) -> None:
        """Forget memories and other state, so that the next call is like the first."""
        with self._turn:
            self._state = State(self._interface.state)

    def branch(self) -> Session:
        """A session that goes on from this one's present state, and leaves this one as it is."""
        session = Session(self._plans)
        session._state = copy.copy(self._state)
        return session

    def _plainly(self, given: Mapping[str, Any], observer: StepObserver | None = None) -> list[np.ndarray]:
        if self._interface.input_adapters:
            given = plain_inputs(self._interface, given)
        if not self._interface.state:
            return self._run(given, observer)
        with self._turn:
            return self._run(given, observer, self._state)

    def _run(
        self, given: Mapping[str, Any], observer: StepObserver | None = None, state: State | None = None
    ) -> list[np.ndarray]:
        current = self._plans.current()
        signature, held = signature_of(given), _NO_STATE
        if state:
            held = state.arrays(current.variants.weights)
            signature += (len(given), *signature_of(held))
        shortcut = current.shortcuts.exact.get(signature) or current.shortcuts.from_other_sizes(signature)
        if shortcut is None:
            return self._run_checked(current, given, held, signature, observer, state)
        arrays = [*map(given.__getitem__, shortcut.given)]
        if state:
            arrays += [held[name] for name in shortcut.carried]
        try:
            outputs = shortcut.player.__call__(arrays, observer)  # which Python inlines
        except UnplannedError:
            outputs = None
        except NodeError as error:
            if isinstance(error, RefusedDataError):
                raise error.blamed_on(InputError) from None
            with self._plans.explaining(current, self._feeds(current, given, held)):
                raise
        except MemoryError as error:
            raise out_of_memory(error) from None
        if outputs is None:
            return self._run_checked(current, given, held, signature, observer, state, may_recall=False)
        return state.commit(outputs, shortcut.updated, current.variants.weights) if state else outputs

    def _run_checked(
        self,
        current: Current,
        given: Mapping[str, Any],
        held: Mapping[str, np.ndarray],
        signature: Signature,
        observer: StepObserver | None,
        state: State | None,
        may_recall: bool = True,
    ) -> list[np.ndarray]:
        """The first call with these names, shapes and dtypes. It leaves a shortcut if it needs nothing converted."""
        interface, feeds = self._interface, self._feeds(current, given, held)
        spelled = given_names(interface, given)
        own, carried = [spelled[name] for name in feeds if name in spelled], [x for x in feeds if x not in spelled]
        updated = [name for name in interface.state if name not in spelled or name in interface.memories]
        with self._plans.explaining(current, feeds):
            outputs = None
            if may_recall and (recalled := self._plans.recall(current, feeds)):
                guards, player, arrays = recalled
                with contextlib.suppress(UnplannedError):
                    outputs = player(arrays, observer)
            if outputs is None:
                variant, player, arrays = self._plans.prepare(current, feeds)
                guards, outputs = variant.guards, player(arrays, observer)
        originals = [*map(given.get, own), *map(held.get, carried)]
        is_plain = None not in signature and all(x is y for x, y in zip(arrays, originals, strict=True))
        if is_plain and not guards.elements:
            shortcut = Shortcut(player, own, carried, set(updated))
            current.shortcuts.keep(signature, shortcut, serves_other_sizes=not guards.sizes)
        return state.commit(outputs, updated, current.variants.weights) if state else outputs

    def _by_names(self, inputs: Inputs) -> Mapping[str, Any]:
        return inputs if isinstance(inputs, Mapping) else named(self._interface, inputs)

    def _feeds(
        self, current: Current, given: Mapping[str, Any], held: Mapping[str, np.ndarray]
    ) -> dict[str, np.ndarray]:
        """The call's own arrays, and then the state that it does not override."""
        feeds = checked_feeds(self._interface, given)
        state = {**held, **current.variants.first_values.beside({**held, **feeds})}
        return feeds | {name: state[name] for name in self._interface.state if name not in feeds}

    def _next_call(self, inputs: Inputs) -> tuple[Current, dict[str, np.ndarray]]:
        """What a call would run on now. The state is a copy, so that a call under way may go on."""
        current = self._plans.current()
        held = copy.copy(self._state).arrays(current.variants.weights)
        return current, self._feeds(current, plain_inputs(self._interface, self._by_names(inputs)), held)

    def __getstate__(self) -> tuple[PredictorConfig, State]:
        return self.config, self._state

    def __setstate__(self, saved: tuple[PredictorConfig, State]) -> None:
        Session.__init__(self, SharedPlans.of(saved[0]))
        self._state = copy.copy(saved[1])

    def __repr__(self) -> str:
        return f"<{type(self).__name__} from {listing(self.input_names)} to {listing(self.output_names)}>"

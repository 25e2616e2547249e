"""Calls that do not block: queued on a thread, or advanced a slice at a time."""

import array
import math
import os
import threading
import time
import weakref
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Any, Self

import numpy as np

from ...ops.backend import Run, Step, Storage
from ...proto.base.errors import InputError
from ..executing.observing import Pacer, StepObserver

_WAIT_SECONDS = 0.1
"""A wait is cut into short ones, since on Windows Ctrl-C does not end one."""

_queues: weakref.WeakKeyDictionary[object, ThreadPoolExecutor] = weakref.WeakKeyDictionary()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_queues.clear)  # their threads stay in the parent


class _AwaitableFuture(Future[Any]):
    def __await__(self) -> Generator[Any, None, Any]:
        import asyncio

        return asyncio.wrap_future(self).__await__()


def queue_of(session: object) -> ThreadPoolExecutor:
    """Each session has one thread, so that its calls keep their order and each has all of the kernels' workers."""
    return _queues.setdefault(session, ThreadPoolExecutor(1, "recaffe"))


def submit(predictor: Callable[[Any], Any], inputs: Any) -> Future[Any]:
    future, given = _AwaitableFuture(), snapshot(inputs)

    def call() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(predictor(given))
            except BaseException as error:
                future.set_exception(error)

    queue_of(predictor).submit(call)
    return future


def snapshot(inputs: Any) -> Any:
    """A copy of a call's arrays, so that the caller may refill its own at once."""
    if isinstance(inputs, Mapping):
        return {name: snapshot(x) for name, x in inputs.items()}
    if isinstance(inputs, list | tuple):
        return [snapshot(x) for x in inputs]
    if isinstance(inputs, memoryview | array.array) or (hasattr(inputs, "__array__") and not np.isscalar(inputs)):
        return np.asanyarray(inputs).copy()  # a torch tensor or a data frame may be refilled too
    return inputs


class _Turns(Pacer):
    """The step loop runs on a thread of its own, but only while the caller waits in `grant`."""

    def __init__(self, call: Callable[[StepObserver], Any]) -> None:
        self.outcome: Future[Any] = Future()
        self.steps_done = self._slice_start = 0
        self._deadline = self._step_limit = 0.0
        self._is_cancelled = False
        self._granted, self._returned = threading.Semaphore(0), threading.Semaphore(0)
        threading.Thread(target=self._work, args=(call,), name="recaffe-stepped", daemon=True).start()

    def grant(self, seconds: float, steps: float) -> None:
        if not self.outcome.done():
            self._deadline, self._step_limit = time.perf_counter() + seconds, self.steps_done + steps
            try:
                self._granted.release()
                while not self._returned.acquire(timeout=_WAIT_SECONDS):
                    pass
            except BaseException:  # Ctrl-C: the thread would otherwise run on, unwatched
                self.cancel()
                raise

    def cancel(self) -> None:
        self._is_cancelled = True
        self._granted.release()

    def _work(self, call: Callable[[StepObserver], Any]) -> None:
        try:
            self._await_turn()
            self.outcome.set_result(call(self))
        except BaseException as error:
            self.outcome.set_exception(error)
        self._returned.release()

    def _await_turn(self) -> None:
        self._granted.acquire()
        self._slice_start = self.steps_done
        if self._is_cancelled:
            raise CancelledError

    def __call__(self, step: Step, run: Run, storage: Storage) -> None:
        self.pace(run)

    def pace(self, run: Run) -> None:
        is_spent = self.steps_done >= self._step_limit or time.perf_counter() >= self._deadline
        if is_spent and self.steps_done > self._slice_start:
            self._returned.release()
            self._await_turn()
        if self._is_cancelled:
            raise CancelledError
        run()
        self.steps_done += 1


class SteppedCall:
    """A call that runs only during `advance` and `result`. Dropping it cancels it."""

    def __init__(self, call: Callable[[StepObserver], Any]) -> None:
        self._turns = _Turns(call)
        self._cancel = weakref.finalize(self, self._turns.cancel)

    @property
    def done(self) -> bool:
        return self._turns.outcome.done()

    @property
    def steps_done(self) -> int:
        return self._turns.steps_done

    def advance(self, seconds: float | None = None, *, steps: int | None = None) -> bool:
        """Run until `seconds` have passed or `steps` have run, and tell whether the call has ended.

        At least one step runs, and none is cut short. Without a limit, exactly one does.
        """
        if (seconds is not None and not seconds >= 0) or (steps is not None and steps < 1):
            raise InputError(f"a slice needs seconds of 0 or more and at least 1 step, not {seconds} and {steps}.")
        self._turns.grant(math.inf if seconds is None else seconds, steps or (1 if seconds is None else math.inf))
        return self.done

    def result(self) -> Any:
        """Run what is left, and return or raise what an ordinary call would."""
        self._turns.grant(math.inf, math.inf)
        return self._turns.outcome.result()

    def cancel(self) -> None:
        """Give up a call that has not ended. It leaves no trace in the predictor's state."""
        self._cancel()
        self._turns.outcome.exception()  # waits until the thread has let go of the predictor

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.cancel()

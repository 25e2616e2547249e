"""Decide where and with which others each call of one model runs.

A call that is known to be brief runs at once on the event loop, since handing it over would cost more. So does a
short one while requests come one at a time. Others queue for the *runners*, which batch them.
Neither ever lowers, plans, proves or diagnoses: what needs that is postponed to the *planners*,
so that it holds up no call that does not.
"""

import asyncio
import contextlib
import contextvars
import math
import time
from collections.abc import Callable, Collection, Coroutine, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from starlette.exceptions import HTTPException

from ...ops.process.bounded_cache import BoundedCache
from ...ops.process.cancelling import CallCancelledError, cancelled_when
from ...ops.process.locks import Lock
from ...ops.process.postponing import PostponedError, hurried
from ...proto.base.errors import TooLargeError
from ...proto.base.limits import ARENA_BYTES, TENSOR_BYTES, capped
from ...proto.base.resources import usable_cores
from ..independence import Doubt
from ..predictor import Predictor
from ..session import Session
from ..specializing.diagnosis import mending_while
from .batching import Batcher, Tensors
from .crew import Crew
from .failures import CLIENT_LEFT, too_busy
from .settings import Limits

HISTORIES_KEPT = 1024
BRIEF_SECONDS = 200e-6
SHORT_SECONDS = 0.004
LONE_REQUESTS = 8
"""After so many in a row, short calls run on the loop. Only a queue shows company, so one in so many still queues."""
LONG_SECONDS = 0.25
"""The most that the members of a batch may take one by one."""
STALL_SECONDS = 0.02
"""A call that was taken for brief and lasts this long has a cost that depends on its data."""
DIAGNOSIS_SECONDS = 1
PROOF_SECONDS = 0.005
"""About the least that a proof takes. Its estimate rises by steps, since one may also have planned and compiled."""
REST_RATIO = 3
"""Planners hold the GIL. After work that gave no one a result, they leave it to others for so many times as long."""


@dataclass(eq=False, slots=True)
class _History:
    """What has been learned of the calls that have one set of names, shapes and dtypes."""

    largest_batch: int
    seconds: float = math.inf
    """Of the latest that ran alone. It rises by steps, since any call may have waited for a core or the GIL."""
    unbatched_seconds: float = 0
    """Spent on those that might have shared a call, had there been a proof and a plan."""
    was_refused: bool = False


@dataclass(eq=False, slots=True)
class _Call:
    session: Session
    feeds: Tensors
    history: _History
    outcome: asyncio.Future[Tensors]
    rehearsed: Sequence[Tensors] = ()
    """The members of a batch to prove and plan. No request waits for that."""


class Scheduler:
    def __init__(self, predictor: Predictor, limits: Limits, count_call: Callable[[int], None]) -> None:
        """`count_call` is told how many requests each call answers."""
        self._limits, self._count_call, self._batcher = limits, count_call, Batcher(predictor)
        # The limit on single tensors also meets what is derived from weights, such as several widened and joined.
        derived = 16 * max((weight.size for weight in predictor.config.workspace.values()), default=0)
        self._caps = {ARENA_BYTES: limits.max_memory, TENSOR_BYTES: max(limits.max_memory, derived)}
        self._histories: BoundedCache[_History] = BoundedCache(HISTORIES_KEPT, Lock())
        self._runners = Crew(max(usable_cores() // predictor.config.thread_count, 1), _patience, _alike, self._run)
        self._planners = Crew(1, lambda _: 2 * DIAGNOSIS_SECONDS, _most_promising, self._prepare)
        self._is_rehearsing, self._rehearsal_seconds = False, 0.0
        self._queued = self._lone_in_a_row = 0
        self._latest_start = self._latest_stall = self._latest_result = -math.inf
        with self._bounded(lambda: time.perf_counter() > self._latest_start + STALL_SECONDS), hurried():
            self._on_the_loop = contextvars.copy_context()

    async def run(
        self, session: Session, feeds: Tensors, departure: Callable[[], Coroutine[Any, Any, None]] | None = None
    ) -> Tensors:
        """The call is cancelled along with this coroutine, or when `departure` returns."""
        history = self._history(feeds)
        self._lone_in_a_row = 0 if self._queued else self._lone_in_a_row + 1
        is_lone = self._lone_in_a_row > LONE_REQUESTS and self._lone_in_a_row % LONE_REQUESTS != 0
        is_quick = history.seconds < (SHORT_SECONDS if is_lone else BRIEF_SECONDS)
        if is_quick and (outputs := self._run_at_once(session, feeds, history)) is not None:
            return outputs
        call = _Call(session, feeds, history, asyncio.get_running_loop().create_future())
        self._runners.put(call)
        watch = departure and asyncio.create_task(_cancelled_after(departure, call))
        self._queued += 1
        try:
            return await call.outcome
        finally:
            self._queued -= 1
            if watch:
                watch.cancel()
            self._runners.drop(call)
            self._planners.drop(call)

    async def warm_up(self, session: Session, feeds: Tensors) -> Tensors:
        """Unlike `run`, it is never refused because early requests have filled the planners' queue."""
        history, loop = self._history(feeds), asyncio.get_running_loop()
        self._planners.put(alone := _Call(session, feeds, history, loop.create_future()))
        outputs = await alone.outcome
        if history.largest_batch > 1:  # batches have kernels of their own
            self._planners.put(pair := _Call(session, feeds, history, loop.create_future(), rehearsed=[feeds, feeds]))
            await pair.outcome
        return outputs

    def _history(self, feeds: Tensors) -> _History:
        key = tuple([(name, x.shape, x.dtype) for name, x in feeds.items()])
        return self._histories.get(key, lambda: _History(self._limits.max_batch * self._batcher.may_join(feeds)))

    @contextlib.contextmanager
    def _bounded(self, is_unwanted: Callable[[], bool]) -> Iterator[None]:
        with cancelled_when(is_unwanted), capped(self._caps, "the server's max_memory"):
            yield

    def _run_at_once(self, session: Session, feeds: Tensors, history: _History) -> Tensors | None:
        """A call may have to wait for a lock that a planner holds, which the event loop must not."""
        start = time.perf_counter()
        if start < self._latest_stall + 10 or not self._planners.is_idle:
            return None
        self._latest_start = start
        try:
            return self._on_the_loop.run(self._timed, session, feeds, history)
        except (CallCancelledError, PostponedError):
            return None
        finally:
            if time.perf_counter() > start + STALL_SECONDS:
                self._latest_stall = start

    def _timed(self, session: Session, feeds: Tensors, history: _History) -> Tensors:
        start = time.perf_counter()
        outputs = session.tensors(feeds)
        self._latest_result = time.perf_counter()
        history.seconds = min(self._latest_result - start, 2 * history.seconds)
        self._count_call(1)
        return outputs

    def _run(self, calls: Sequence[_Call]) -> None:
        """What cannot run together is halved, so a bad request ends up alone."""
        if all(call.outcome.done() for call in calls):
            return
        with self._bounded(lambda: all(call.outcome.done() for call in calls)), hurried():
            results = self._together(calls) if len(calls) > 1 else self._alone(calls[0])
        if results:
            _deliver(calls, results)
        elif len(calls) > 1:
            self._run(calls[: len(calls) // 2])
            self._run(calls[len(calls) // 2 :])

    def _alone(self, call: _Call) -> Sequence[Tensors | Exception]:
        try:
            return [self._timed(call.session, call.feeds, call.history)]
        except PostponedError:
            if 2 * len(self._planners.waiting) >= self._limits.max_queue:  # the rest of the queue is for other calls
                return [too_busy("too many requests wait for a new plan or a diagnosis")]
            self._planners.put(call)
            return []
        except Exception as error:
            return [error]

    def _together(self, calls: Sequence[_Call]) -> Sequence[Tensors]:
        first, members, start = calls[0], [call.feeds for call in calls], time.perf_counter()
        history = first.history
        try:
            results = self._batched(members, history)
        except PostponedError:
            # Shapes that seldom meet are not worth a proof.
            history.unbatched_seconds += len(calls) * history.seconds
            if history.unbatched_seconds > REST_RATIO * self._rehearsal_seconds and not self._is_rehearsing:
                self._is_rehearsing, history.unbatched_seconds = True, 0
                outcome = asyncio.Future[Tensors](loop=first.outcome.get_loop())
                self._planners.put(_Call(first.session, first.feeds, history, outcome, rehearsed=members))
            return []
        if results:
            self._latest_result = time.perf_counter()
            history.seconds = min(history.seconds, self._latest_result - start)
            self._count_call(len(calls))
        return results

    def _batched(self, members: Sequence[Tensors], history: _History) -> Sequence[Tensors]:
        """Empty if they must run apart, which also shows whose fault an error is."""
        try:
            results = self._batcher.results(members)
        except PostponedError:
            raise
        except Exception as error:
            results = Doubt(str(error), is_about_values=not isinstance(error, TooLargeError))
        if not isinstance(results, Doubt):
            return results
        if not results.is_about_values:
            history.largest_batch = min(history.largest_batch, len(members) // 2)
        return []

    def _prepare(self, calls: Sequence[_Call]) -> None:
        (call,), start = calls, time.perf_counter()

        def has_time() -> bool:
            return not (call.rehearsed or self._planners.waiting) and time.perf_counter() < start + DIAGNOSIS_SECONDS

        result: Tensors | Exception = {}
        with self._bounded(call.outcome.done), mending_while(has_time):
            if call.rehearsed:
                self._batched(call.rehearsed, call.history)
                self._rehearsal_seconds = min(time.perf_counter() - start, 2 * self._rehearsal_seconds + PROOF_SECONDS)
                self._is_rehearsing = False
            elif not call.outcome.done():
                try:
                    result = call.session.tensors(call.feeds)
                    self._count_call(1)
                except Exception as error:
                    result = error
                call.history.was_refused = isinstance(result, Exception)
        _deliver(calls, [result])
        if (call.rehearsed or isinstance(result, Exception)) and self._latest_result > start - 1:
            time.sleep(min(REST_RATIO * (time.perf_counter() - start), DIAGNOSIS_SECONDS))


def _patience(call: _Call) -> float:
    """A call that starts beside it gets no help from the kernels' workers, so a usual one is better waited for."""
    seconds = call.history.seconds
    return LONG_SECONDS + 3 * (seconds if math.isfinite(seconds) else LONG_SECONDS)


def _alike(waiting: Collection[_Call]) -> list[_Call]:
    """The oldest, and others of its shapes. Their number is a power of two, since each number needs a proof."""
    history = next(iter(waiting)).history
    most = min(history.largest_batch, int(LONG_SECONDS / max(history.seconds, 1e-6)))
    calls = list(islice((call for call in waiting if call.history is history), max(most, 1)))
    return calls[: 2 ** (len(calls).bit_length() - 1)]


def _most_promising(waiting: Collection[_Call]) -> list[_Call]:
    return [min(waiting, key=lambda call: call.history.was_refused)]


async def _cancelled_after(departure: Callable[[], Coroutine[Any, Any, None]], call: _Call) -> None:
    await departure()
    _settle([call], [HTTPException(CLIENT_LEFT, "the client left.")])


def _deliver(calls: Sequence[_Call], results: Sequence[Tensors | Exception]) -> None:
    with contextlib.suppress(RuntimeError):  # the loop has been closed
        calls[0].outcome.get_loop().call_soon_threadsafe(_settle, calls, results)


def _settle(calls: Sequence[_Call], results: Sequence[Tensors | Exception]) -> None:
    for call, result in zip(calls, results, strict=True):
        if call.outcome.done():
            continue
        if isinstance(result, Exception):
            call.outcome.set_exception(result)
        else:
            call.outcome.set_result(result)

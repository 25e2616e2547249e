"""One served model, from a request's headers to its response."""

import asyncio
import gc
import math
import time
from collections.abc import Sequence

import numpy as np
from starlette.exceptions import HTTPException

from ...proto.base.errors import InputError, TooLargeError, UnsupportedError
from ..converting.arrays import as_tensor
from ..predictor import Predictor
from ..session import Session
from ..tools.examples import ExampleMaker
from .batching import Tensors
from .exchange import SMALL_BYTES, Exchange
from .failures import failure, log, too_busy
from .metadata import Metadata
from .metrics import Tally
from .requests import JSON_LENGTH, Request, RequestReader
from .responses import Response, estimated_bytes, inference_response
from .scheduler import Scheduler
from .sequences import Sequences
from .settings import Limits
from .tensors import least_bytes

WARM_UP_SECONDS = 300
"""For made-up inputs, which may send a model into an endless loop."""


class Endpoint:
    def __init__(
        self, name: str, predictor: Predictor, example: Tensors | None, labels: Sequence[str], limits: Limits
    ) -> None:
        interface = predictor.config.net.interface
        self.name, self.metadata, self.tally, self.is_ready = name, Metadata(name, interface), Tally(), False
        self._predictor, self._example, self._labels, self._limits = predictor, example, labels, limits
        self._reader, self._has_state = RequestReader(interface), bool(interface.state)
        self._scheduler = Scheduler(predictor, limits, self.tally.batches.add)
        self._sequences = Sequences(predictor, limits)
        self._idle_since = math.inf

    async def warm_up(self) -> None:
        """A model may rightly refuse made-up inputs, but not the example that it was given."""
        try:
            async with asyncio.timeout(WARM_UP_SECONDS if self._example is None else None):
                try:
                    await self._warm_up_on(self._first_feeds())
                except InputError:
                    if self._example is not None:
                        raise
                    # Only now, since fitting takes a lowering, which a warm start does without.
                    await self._warm_up_on(await asyncio.to_thread(self._first_feeds, is_fitted=True))
        except (InputError, TooLargeError, UnsupportedError, TimeoutError) as error:
            if self._example is not None and not isinstance(error, TimeoutError):
                raise error.amended(within=[f"warming up '{self.name}'"]) from None
            reason = "made-up inputs take too long" if isinstance(error, TimeoutError) else error.worded(lambda _: "")
            log.warning("'%s' has no example to warm up on, so its first request is slow: %s", self.name, reason)
        self.is_ready, self._idle_since = True, time.monotonic()

    async def infer(self, exchange: Exchange) -> Response:
        tally, limit, request, start = self.tally, self._limits.timeout, None, time.perf_counter()
        try:
            self._require_room()
            async with asyncio.timeout(limit) as timeout:
                body = await exchange.body(self._limits.max_body)
                self._require_room()  # a slow sender takes no place in the queue
                request = self._reader.read(body, exchange.length(JSON_LENGTH))
                # In JSON, two bytes may stand for eight.
                exchange.incoming.hold(max(sum(map(least_bytes, request.feeds.values())) - len(body), 0))
                if request.timeout and request.timeout < limit:
                    timeout.reschedule((timeout.when() or 0) - limit + request.timeout)
                    limit = request.timeout
                response = await self._queued(request, exchange)
            tally.seconds.add(time.perf_counter() - start)
        except TimeoutError:
            response = failure(_timed_out(limit, has_body=request is not None))
        except Exception as error:
            response = failure(error)
        tally.statuses[response.status] += 1
        return response

    def tidy(self) -> None:
        self._sequences.forget_idle()
        self.tally.sequences = len(self._sequences)
        if not self.tally.queued and time.monotonic() > self._idle_since + self._limits.shrink_after:
            self._idle_since = math.inf
            self._predictor.shrink()
            gc.collect()  # the frames of an earlier error may hold one in a cycle

    async def _warm_up_on(self, feeds: dict[str, np.ndarray]) -> None:
        self.metadata.learn(feeds, await self._scheduler.warm_up(self._predictor.session(), feeds))

    def _first_feeds(self, *, is_fitted: bool = False) -> dict[str, np.ndarray]:
        config, given = self._predictor.config, self._example
        if given is None:
            maker = ExampleMaker(config)
            given = (maker.fitted({}, {}) if is_fitted else maker).make({})
        return {name: as_tensor(name, given[name]) for name in sorted(given)}

    def _require_room(self) -> None:
        if (count := self.tally.queued) >= self._limits.max_queue:
            raise too_busy(f"{count:,} requests for this model are under way, which is the server's max_queue")

    async def _queued(self, request: Request, exchange: Exchange) -> Response:
        self.tally.queued += 1
        try:
            if not self._has_state:
                return await self._answer(self._predictor, request, exchange)
            if request.turn is None:
                return await self._answer(self._predictor.session(), request, exchange)
            async with self._sequences.session(request.turn) as session:
                return await self._answer(session, request, exchange)
        finally:
            self.tally.queued -= 1
            self.tally.sequences, self._idle_since = len(self._sequences), time.monotonic()

    async def _answer(self, session: Session, request: Request, exchange: Exchange) -> Response:
        outputs = await self._scheduler.run(session, request.feeds, exchange.departure)
        if not self.metadata.has_learned:
            self.metadata.learn(request.feeds, outputs)
        nbytes = estimated_bytes(request, outputs)
        if nbytes > self._limits.max_memory:
            raise TooLargeError(
                f"the response would take about {nbytes:,} bytes, which is more than the server's max_memory",
                "Ask for binary data, or for fewer outputs.",
            )
        exchange.outgoing.hold(nbytes)
        if nbytes > 16 * SMALL_BYTES:
            return await asyncio.to_thread(inference_response, self.name, request, outputs, self._labels)
        return inference_response(self.name, request, outputs, self._labels)


def _timed_out(seconds: float, has_body: bool) -> HTTPException:
    if has_body:
        return HTTPException(504, f"the request was not answered within {seconds:g} s, and is cancelled.")
    return HTTPException(408, f"the body did not arrive within {seconds:g} s.", {"connection": "close"})

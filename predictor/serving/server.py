"""Run the app on uvicorn, with what uvicorn leaves to a proxy in front of it."""

import asyncio
import contextlib
import gc
import math
import signal
import socket
import sys
import time
from collections.abc import Callable

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from ...proto.base.errors import InputError
from .access import is_loopback
from .app import App

HEAD_BYTES = 2**16
KEEP_ALIVE_SECONDS = 75
"""Longer than the minute after which load balancers drop a connection, so that they never use one that is closing."""
SWITCH_SECONDS = 2e-4
"""The event loop lets go of the GIL several times a request. By default, a planner would then keep it for 5 ms."""
_OFFER = b"\r\nUpgrade: h2c"


class _WaryConnection(HttpToolsProtocol):
    """uvicorn would collect headers of any length, and wait for them for ever."""

    latest_request = math.inf
    _head_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self.latest_request = time.monotonic()
        super().connection_made(transport)

    def data_received(self, data: bytes) -> None:
        # Java's client offers HTTP/2 unasked, and the parser would then take the body for that protocol's.
        if (self.cycle is None or not self.cycle.more_body) and data.find(_OFFER, 0, data.find(b"\r\n\r\n")) > 0:
            data = data.replace(_OFFER, b"\r\nIgnored: h2c", 1)
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > HEAD_BYTES:
            self.transport.abort()

    def on_headers_complete(self) -> None:
        self.latest_request, self._head_bytes = time.monotonic(), 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)


class _Server(uvicorn.Server):
    def __init__(self, app: App) -> None:
        self._longest_exchange = 2 * app.limits.timeout + 1
        config = uvicorn.Config(
            app,
            http=_WaryConnection,
            ws="none",
            lifespan="off",  # it would keep the port closed during the warm-up, even to probes
            interface="asgi3",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=math.ceil(self._longest_exchange),
        )
        super().__init__(config)

    async def on_tick(self, counter: int) -> bool:
        if counter % 10 == 0:
            oldest = time.monotonic() - self._longest_exchange
            for connection in list(self.server_state.connections):
                if isinstance(connection, _WaryConnection) and connection.latest_request < oldest:
                    connection.transport.abort()
        return await super().on_tick(counter)


def bound_socket(host: str, port: int, *, may_be_public: bool) -> socket.socket:
    """It does not listen yet. A name with addresses of both kinds, such as localhost, gets that of IPv4."""
    try:
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
        family, kind, protocol, _, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        if not may_be_public and not is_loopback(str(address[0])):
            raise InputError(
                f"other machines can reach {host}, so the server needs a token",
                "Set RECAFFE_TOKEN or give --token-file FILE. --no-token lets in anyone who can reach it.",
            )
        with contextlib.ExitStack() as on_failure:
            bound = on_failure.enter_context(socket.socket(family, kind, protocol))
            if sys.platform != "win32":  # where it would let two servers share the port
                bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            bound.bind(address)
            on_failure.pop_all()
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot listen on port {port} of {host!r}: {getattr(error, 'strerror', error)}") from None
    return bound


def run(app: App, bound: socket.socket, *, on_listening: Callable[[], None], on_ready: Callable[[], None]) -> None:
    """Until SIGTERM or Ctrl-C, after which the requests under way are finished. The process becomes the server's."""
    server = _Server(app)

    async def warm_up() -> None:
        try:
            await app.warm_up()
        except Exception:
            server.should_exit = True
            raise
        gc.freeze()  # so that no request waits for the collector to walk the graphs and the compiler
        on_ready()

    async def serve() -> None:
        warming = asyncio.create_task(warm_up())
        await server.serve([bound])
        if warming.done():
            warming.result()

    sys.setswitchinterval(SWITCH_SECONDS)
    # When it has finished, uvicorn raises the signal again, which would end the process as a failure.
    signal.signal(signal.SIGTERM, lambda *_: setattr(server, "should_exit", True))
    bound.listen(server.config.backlog)
    on_listening()
    with asyncio.Runner(loop_factory=server.config.get_loop_factory()) as runner:
        runner.run(serve())

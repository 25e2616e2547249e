"""Carry the bytes of one request and its response, within the memory that all of them share."""

import asyncio
import contextlib
import zlib
from dataclasses import dataclass
from typing import Any

from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from .failures import CLIENT_LEFT, too_busy
from .responses import Response

SMALL_BYTES = 2**16
"""A request or response that holds no more is never refused for what others hold."""
_PIECE = 2**18


@dataclass
class Budget:
    """The bytes that all exchanges together may hold."""

    contents: str
    limit: int
    held: int = 0


@dataclass
class Share:
    """What one exchange holds of a budget."""

    budget: Budget
    held: int = 0

    def hold(self, nbytes: int) -> None:
        """One that is alone may go beyond the budget."""
        budget = self.budget
        if self.held + nbytes > SMALL_BYTES and budget.held + nbytes > budget.limit and budget.held > self.held:
            raise too_busy(f"the server holds too many large {budget.contents}")
        budget.held += nbytes
        self.held += nbytes


class Exchange:
    def __init__(self, scope: Scope, receive: Receive, send: Send, requests: Budget, responses: Budget) -> None:
        """With one budget for both, a full queue would leave no room for the answers that empty it."""
        self.scope = scope
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self.incoming, self.outgoing = Share(requests), Share(responses)
        self._receive, self._send = receive, send

    def length(self, header: str) -> int | None:
        text = self.headers.get(header.encode())
        if text is not None and not (text.isdigit() and len(text) < 20):
            raise HTTPException(400, f"the header {header} must be a number of bytes.")
        return None if text is None else int(text)

    async def body(self, limit: int) -> bytes:
        """Bytes count as they arrive, so a client that only announces many takes nothing from others."""
        _check_size(self.length("content-length") or 0, limit)
        encoding = self.headers.get(b"content-encoding", b"identity").lower()
        if encoding not in (b"identity", b"gzip", b"deflate"):
            raise HTTPException(415, "a body may be compressed only with gzip or deflate.")
        inflater = None if encoding == b"identity" else zlib.decompressobj(zlib.MAX_WBITS | 32)  # 32 takes either
        pieces, sent, nbytes, has_more = [], 0, 0, True
        while has_more:
            message = await self._receive()
            if message["type"] != "http.request":
                raise HTTPException(CLIENT_LEFT, "the client left.")
            piece, has_more = message.get("body", b""), message.get("more_body", False)
            if inflater:
                _check_size(sent := sent + len(piece), limit)
                piece = _inflated(inflater, piece, limit - nbytes + 1, has_more)
            _check_size(nbytes := nbytes + len(piece), limit)
            self.incoming.hold(len(piece))
            pieces.append(piece)
        return b"".join(pieces)

    async def departure(self) -> None:
        """Returns once the client has left."""
        while (await self._receive())["type"] != "http.disconnect":
            pass

    async def respond(self, response: Response, seconds: float) -> None:
        """A large body goes in pieces, so that what a slow reader has yet to take stays within the budget."""
        status, headers, parts = response
        nbytes = sum(map(len, parts))
        headers.append((b"content-length", b"%d" % nbytes))
        await self._send({"type": "http.response.start", "status": status, "headers": headers})
        if nbytes <= _PIECE:
            await self._send({"type": "http.response.body", "body": b"".join(parts)})
            return
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                for part in parts:
                    for start in range(0, len(part), _PIECE):
                        piece = bytes(part[start : start + _PIECE])
                        await self._send({"type": "http.response.body", "body": piece, "more_body": True})
                        await asyncio.sleep(0)  # a fast reader would never make it wait
                await self._send({"type": "http.response.body"})

    def end(self) -> None:
        for share in self.incoming, self.outgoing:
            share.budget.held -= share.held


def _inflated(inflater: Any, piece: bytes, most: int, has_more: bool) -> bytes:
    with contextlib.suppress(zlib.error):
        piece = inflater.decompress(piece, most)
        if not inflater.unused_data and (has_more or inflater.eof or len(piece) == most):
            return piece
    raise HTTPException(400, "the body is not one whole stream of the kind that its Content-Encoding names.")


def _check_size(nbytes: int, limit: int) -> None:
    if nbytes > limit:
        raise HTTPException(413, f"the body is larger than {limit:,} bytes, which is the server's max_body.")

"""One session for each sequence of requests."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from ...proto.base.errors import InputError
from ..predictor import Predictor
from ..session import Session
from .failures import too_busy
from .requests import Turn
from .settings import Limits


@dataclass
class _Sequence:
    session: Session | None = None
    """None before its first request has succeeded, and after its last."""
    order: asyncio.Lock = field(default_factory=asyncio.Lock)
    requests: int = 0
    """Those under way."""
    idle_since: float = 0
    nbytes: int = 0


class Sequences:
    def __init__(self, predictor: Predictor, limits: Limits) -> None:
        self._predictor, self._limits = predictor, limits
        self._by_id: dict[int | str, _Sequence] = {}

    def __len__(self) -> int:
        return len(self._by_id)

    @contextlib.asynccontextmanager
    async def session(self, turn: Turn) -> AsyncIterator[Session]:
        """Requests get it in the order of their arrival. What they do to it counts only if the block succeeds."""
        sequence = self._by_id.get(turn.sequence)
        if sequence is None:
            if turn.starts and len(self) >= self._limits.max_sequences:
                raise too_busy(f"the model has {len(self):,} open sequences, which is the server's max_sequences")
            sequence = self._by_id[turn.sequence] = _Sequence()
        sequence.requests += 1
        try:
            async with sequence.order:
                if turn.starts:
                    session = self._predictor.session()
                elif sequence.session is not None:
                    session = sequence.session.branch()
                else:
                    raise InputError(
                        f"there is no sequence {turn.sequence!r}: it has not begun, has ended, or was idle for "
                        f"{self._limits.sequence_timeout:g} s",
                        "The first request of a sequence has the parameter sequence_start.",
                    )
                yield session
                self._keep(sequence, None if turn.ends else session)
        finally:
            sequence.requests, sequence.idle_since = sequence.requests - 1, time.monotonic()
            if sequence.session is None and not sequence.requests:
                del self._by_id[turn.sequence]

    def _keep(self, sequence: _Sequence, session: Session | None) -> None:
        nbytes, limit = session.state_bytes if session else 0, self._limits.max_state
        growth = nbytes - sequence.nbytes
        if growth > 0 and sum(x.nbytes for x in self._by_id.values()) + growth > limit:
            raise too_busy(f"the model's sequences would keep over {limit:,} bytes, which is the server's max_state")
        sequence.session, sequence.nbytes = session, nbytes

    def forget_idle(self) -> None:
        oldest = time.monotonic() - self._limits.sequence_timeout
        self._by_id = {name: x for name, x in self._by_id.items() if x.requests or x.idle_since > oldest}

"""Let one thread end another's call, at the points where Python would see Ctrl-C."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator

_is_unwanted: contextvars.ContextVar[Callable[[], bool]] = contextvars.ContextVar("is_unwanted", default=bool)


class CallCancelledError(Exception):
    """The call has left no trace, as after Ctrl-C."""


@contextlib.contextmanager
def cancelled_when(is_unwanted: Callable[[], bool]) -> Iterator[None]:
    """Calls that this thread makes within the block ask `is_unwanted` now and then. Brief ones may never ask."""
    token = _is_unwanted.set(is_unwanted)
    try:
        yield
    finally:
        _is_unwanted.reset(token)


def end_if_cancelled() -> None:
    if _is_unwanted.get()():
        raise CallCancelledError

"""Keep lowering, planning and proving off a thread that others are waiting for."""

import contextlib
import contextvars
from collections.abc import Iterator

_is_hurried = contextvars.ContextVar("is_hurried", default=False)


class PostponedError(Exception):
    """The call has left no trace. It is to be made again where there is time."""


@contextlib.contextmanager
def hurried() -> Iterator[None]:
    """Calls that this thread makes within the block end before any slow preparation."""
    token = _is_hurried.set(True)
    try:
        yield
    finally:
        _is_hurried.reset(token)


def postpone_if_hurried() -> None:
    """Comes before such work, and before waiting for a lock that is held during it."""
    if _is_hurried.get():
        raise PostponedError

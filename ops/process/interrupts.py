"""Put off Ctrl-C and timeouts during brief work that could not be done again after being cut short.

networkx, numba and onnx cannot be imported a second time, and a compiler is left half way through its tables.
"""

import contextlib
import signal
import threading
from collections.abc import Iterator

from .locks import IMPORTS

_RAISING = [getattr(signal, name) for name in ("SIGINT", "SIGALRM", "SIGTERM") if hasattr(signal, name)]
"""The signals whose handlers commonly raise an exception."""


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """The handlers of signals that arrive within the block run at its end."""
    is_exposed = threading.current_thread() is threading.main_thread()
    handlers = {number: signal.getsignal(number) for number in _RAISING if is_exposed}
    with contextlib.ExitStack() as postponed, contextlib.ExitStack() as restoring:
        for number, handler in handlers.items():
            if callable(handler):
                restoring.callback(signal.signal, number, handler)
                signal.signal(number, lambda *arrival, handler=handler: postponed.callback(handler, *arrival))
        yield


@contextlib.contextmanager
def importing() -> Iterator[None]:
    """Around an import that is put off until it is needed. Neither a signal nor a fork cuts it short."""
    with IMPORTS, uninterrupted():
        yield

"""Spare the garbage collector its walks over modules or a graph that are being made, which take a fifth of the time."""

import contextlib
import gc
from collections.abc import Iterator

_THRESHOLD = 100_000


@contextlib.contextmanager
def seldom_collected() -> Iterator[None]:
    """The setting is the whole process's, so whichever block changed it puts it back."""
    before = gc.get_threshold()
    if not 0 < before[0] < _THRESHOLD:
        yield
        return
    try:
        gc.set_threshold(_THRESHOLD)
        yield
    finally:
        gc.set_threshold(*before)

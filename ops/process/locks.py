"""A lock that a forked child can take, whoever held it in the parent."""

import contextlib
import logging  # noqa: F401  (its own fork hook must run after ours, as a thread that we wait for may log)
import os
import threading
import weakref
from collections.abc import Callable


class Lock:
    """Re-entrant. What it guards must be usable at any point, since a fork may cut the holder short."""

    def __init__(self, delays_fork: bool = False) -> None:
        """`delays_fork` is for a holder that imports or compiles, and so takes locks that nothing would renew."""
        self._lock, self._delays_fork = threading.RLock(), delays_fork
        with _forking if delays_fork else contextlib.nullcontext():  # a fork under way would not wait for this one
            _locks.add(weakref.ref(self, _locks.discard))

    # `with` gets the native methods themselves. Ctrl-C could strike inside a Python wrapper and leave the lock held.
    @property
    def __enter__(self) -> Callable[[], object]:
        return self._lock.__enter__

    @property
    def __exit__(self) -> Callable[..., None]:
        return self._lock.__exit__


_locks: set[weakref.ref[Lock]] = set()
"""Unlike a WeakSet, this can be copied while other threads add to it."""
_forking = Lock()
IMPORTS = Lock()
BLAS = Lock()
"""A fork waits for these two last, since the holders of the other locks may need them."""
_held_for_fork = contextlib.ExitStack()


def _living_locks() -> list[Lock]:
    return [lock for reference in _locks.copy() if (lock := reference())]


def _before_fork() -> None:
    _held_for_fork.enter_context(_forking._lock)
    for lock in _living_locks():
        if lock._delays_fork:
            _held_for_fork.enter_context(lock._lock)
    _held_for_fork.enter_context(IMPORTS._lock)
    _held_for_fork.enter_context(BLAS._lock)


def _after_fork_in_parent() -> None:
    _held_for_fork.pop_all().close()


def _after_fork_in_child() -> None:
    _held_for_fork.pop_all()
    for lock in _living_locks():
        lock._lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child)

"""Worker threads. They spin in native code while there is work about, and otherwise sleep on a lock."""

import atexit
import contextlib
import ctypes
import functools
import os
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from ..process.pages import aligned_bytes
from .encoding import Words
from .jit.library import KernelName
from .jit.records import Signature
from .kernels import scheduler
from .launch import Address

_EXIT_SECONDS = 1
"""How long the exit waits for workers that are helping a daemon thread's call."""
_KERNEL = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p)


@functools.cache
def native(kernel: Callable[..., int], record: type) -> Any:
    """A kernel as a function that releases the GIL."""
    return _KERNEL(KernelName(kernel, Signature(record)).code.address)


@functools.cache
def yield_thread() -> int:
    function = ctypes.CDLL("kernel32").SwitchToThread if sys.platform == "win32" else ctypes.CDLL(None).sched_yield
    return ctypes.cast(function, ctypes.c_void_p).value or 0


class Pool:
    """The helpers of calls that use `threads` threads. The calling thread is the first of those."""

    def __init__(self, threads: int) -> None:
        self.words = aligned_bytes(8 * scheduler.POOL_WORDS).view("int64")
        self._threads = threads
        self._workers: list[threading.Thread] = []
        self.sleepers: list[Callable[[], None]] = []
        """A function for each worker that is not spinning, which gets it going."""
        self.reset()

    def reset(self) -> None:
        """Forget the workers, as a forked child must. New ones start with the next call."""
        self.words[:] = 0
        self._workers.clear()
        self.sleepers[:] = [functools.partial(self._start, index) for index in range(1, self._threads)]

    def wake(self) -> None:
        while True:
            try:
                wake_one = self.sleepers.pop()
            except IndexError:
                return
            wake_one()

    def stop(self) -> None:
        """Get the workers out of compiled code before the interpreter frees it."""
        self.words[scheduler.STOP] = 1
        self.wake()
        deadline = time.monotonic() + _EXIT_SECONDS
        for worker in self._workers:
            worker.join(deadline - time.monotonic())

    def _start(self, index: int) -> None:
        if self.words[scheduler.STOP]:
            return
        serve = native(scheduler.serve, scheduler.PoolState)
        worker = threading.Thread(target=self._work, args=(serve, index), name=f"recaffe-{index}", daemon=True)
        with contextlib.suppress(RuntimeError):  # at the system's limit, or shutting down: fewer helpers will do
            worker.start()
            self._workers.append(worker)

    def _work(self, serve: Any, index: int) -> None:
        params = Words([scheduler.PoolState(Address(self.words), yield_thread())]).placed()
        bed = threading.Lock()
        bed.acquire()
        joined = -1
        while not self.words[scheduler.STOP]:
            serve(params.ctypes.data, index, None)
            self.sleepers.append(bed.release)
            # A call that began while this thread was waiting for the GIL has found no sleeper to wake.
            epoch = self.words[scheduler.EPOCH]
            if self.words[scheduler.STOP] or (self.words[scheduler.TAKEN] and epoch != joined):
                joined = epoch
                self.wake()
            bed.acquire()


_pools: dict[int, Pool] = {}


def pool_of(threads: int) -> Pool:
    """Predictors share their workers, so that idle ones do not spin beside busy ones."""
    return _pools.get(threads) or _pools.setdefault(threads, Pool(threads))


def _for_each_pool(action: Callable[[Pool], None]) -> None:
    for pool in list(_pools.values()):
        action(pool)


atexit.register(_for_each_pool, Pool.stop)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=functools.partial(_for_each_pool, Pool.reset))

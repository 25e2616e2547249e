"""The one instance of a process and its open devices, which all predictors share along with their pipelines."""

import ctypes
import functools
import os
import sys

from ...backend import UnavailableError
from ...process.interrupts import uninterrupted
from ...process.locks import Lock
from .adapters import Instance
from .device import FORKED, Device

_opening = Lock()
_devices: dict[int, Device] = {}
_starter: int | None = None
"""The process that began to start Vulkan. A child that is forked meanwhile inherits the loader's locks as held."""


@functools.cache
def _instance_or_reason() -> Instance | str:
    try:
        instance = Instance()
    except UnavailableError as error:
        return error.fact
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "on_exit"):
        os.register_at_fork(after_in_child=functools.partial(_skip_inherited_exit_handlers, libc))
    return instance


def _skip_inherited_exit_handlers(libc: ctypes.CDLL) -> None:
    """At exit, Mesa waits for its threads, which a forked child does not have. Python has shut down by then.

    The latest handler runs first: so C's streams are flushed, and then the process ends with its status.
    """
    libc.on_exit(libc._exit, None)
    libc.__cxa_atexit(libc.fflush, None, None)


def shared_instance() -> Instance:
    global _starter
    with _opening, uninterrupted():
        _starter = _starter or os.getpid()
        instance = _instance_or_reason() if _starter == os.getpid() else FORKED
    if isinstance(instance, str):
        raise UnavailableError(instance)
    return instance


def shared_device(index: int | None) -> Device:
    """Device number `index`, or the best one. One that was lost is opened anew."""
    adapter = shared_instance().choose(index)
    with _opening, uninterrupted():
        if adapter.index not in _devices or _devices[adapter.index].is_lost:
            _devices[adapter.index] = Device(adapter)
        return _devices[adapter.index]

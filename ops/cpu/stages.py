"""The kernels that run size programs and whole stages, as functions for the runtime."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .encoding import Words
from .jit.library import KernelName
from .jit.records import Signature
from .kernels import scheduler, stages
from .launch import Address
from .threads import native

RUNTIME_KERNELS = (
    KernelName(stages.run_stages, Signature(stages.Lane)),
    KernelName(stages.run_program, Signature(stages.SizeCode)),
    KernelName(scheduler.run_table, Signature(scheduler.TableHeader)),
    KernelName(scheduler.serve, Signature(scheduler.PoolState)),
)
"""What every plan needs."""
_WITHOUT_SCRATCH = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64)


def _bound(kernel: Callable[..., int], record: Any) -> Callable[[int], int]:
    """A function of the task. It has no frame of Python's, which would double the cost of a call."""
    words = Words([record])
    record_class: type = type(record)
    block = words.placed()
    function = ctypes.cast(native(kernel, record_class), _WITHOUT_SCRATCH)
    call = functools.partial(function, ctypes.c_void_p(block.ctypes.data))
    vars(call)["kept"] = words, block
    return call


def native_program(code: np.ndarray, numbers: np.ndarray) -> Callable[[], int]:
    return functools.partial(_bound(stages.run_program, stages.SizeCode(Address(code), len(code), Address(numbers))), 0)


def native_lane(addresses: np.ndarray) -> Callable[[int], int]:
    return _bound(stages.run_stages, stages.Lane(Address(addresses)))

"""The kernels that run size programs and whole stages, as functions for the runtime."""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np

from .encoding import Words
from .kernels import stages
from .launch import Address
from .threads import native


def _bound(kernel: Callable[..., int], record: Any) -> Callable[[int], int]:
    words = Words([record])
    record_class: type = type(record)
    block, function = words.placed(), native(kernel, record_class)
    address = ctypes.c_void_p(block.ctypes.data)

    def call(task: int = 0, kept: object = (words, block)) -> int:
        return function(address, task, None)

    return call


def native_program(code: np.ndarray, numbers: np.ndarray) -> Callable[..., Any]:
    return _bound(stages.run_program, stages.SizeCode(Address(code), len(code), Address(numbers)))


def native_lane(addresses: np.ndarray) -> Callable[[int], int]:
    return _bound(stages.run_stages, stages.Lane(Address(addresses)))


def keep_stages_ready() -> None:
    native(stages.run_program, stages.SizeCode)
    native(stages.run_stages, stages.Lane)

"""Marks for compiled functions. They only take note, so numba is not imported unless something must be compiled."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from .sources import digest_of_sources

Function = TypeVar("Function", bound=Callable[..., Any])

INTRINSICS: list[Callable[..., Any]] = []
HELPERS: list[Callable[..., Any]] = []
SOURCES: dict[Callable[..., Any], str] = {}
"""Their digest, for each kernel. It is taken on import, since an upgrade may replace the files later."""


def kernel(function: Function) -> Function:
    """A numba function `(params, task, scratch) -> int` that runs one task, and returns 1 if the data is faulty.

    Tasks of one launch run at the same time in any order. `scratch` belongs to the thread.
    """
    SOURCES[function] = digest_of_sources(Path(function.__code__.co_filename))
    return function


def helper(function: Function) -> Function:
    """A numba function that kernels call."""
    HELPERS.append(function)
    return function


def intrinsic(function: Function) -> Function:
    """Vector code that numba functions call. It runs once, while compiling, and emits what it does.

    So Python's `for` and `if` unroll and choose at compile time, and `loop` and `when` do so at run time.
    """
    INTRINSICS.append(function)
    return function

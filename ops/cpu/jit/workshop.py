"""Compile many kernels at once. numba compiles under one lock, so each further core takes a process."""

import contextlib
import os
import pickle
import queue
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ...process.interrupts import uninterrupted
from .machine import CPU_NAME, FEATURES

if TYPE_CHECKING:
    from .library import KernelName

KERNELS_PER_PROCESS = 3
"""A process takes as long to start as two kernels take to compile."""
MAX_HELPERS = 7
"""Each takes 200 MB."""
_READY = b"!"

Finished = queue.SimpleQueue[tuple["KernelName", bytes | None]]


def compile_all(
    names: Sequence["KernelName"],
    cores: int,
    announce: Callable[["KernelName"], None],
    keep: Callable[["KernelName", bytes], None],
) -> None:
    """Both functions are called on this thread, once for each name. What a helper fails at is compiled here."""
    waiting, finished = deque(names), Finished()
    with _helpers(min(cores - 1, (len(names) - 1) // KERNELS_PER_PROCESS, MAX_HELPERS), waiting, finished):
        for _ in names:
            try:
                name, content = (waiting.popleft(), None) if finished.empty() else finished.get()
            except IndexError:
                name, content = finished.get()
            announce(name)
            with uninterrupted():
                keep(name, content or _compiled(name))


def _compiled(name: "KernelName") -> bytes:
    from .compiler import compile_object

    return compile_object(*name, name.symbol)


def _label(name: "KernelName") -> tuple[str, ...]:
    """A helper's differs if the package has been upgraded, the environment has changed, or our CPU is emulated."""
    return name.symbol, CPU_NAME, FEATURES


@contextlib.contextmanager
def _helpers(count: int, waiting: deque["KernelName"], finished: Finished) -> Iterator[None]:
    # In a frozen or embedding program, the executable is that program.
    is_python = not hasattr(sys, "frozen") and Path(sys.executable or "").name.lower().startswith("python")
    command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
    with contextlib.ExitStack() as ending:
        with contextlib.suppress(OSError, RuntimeError):  # at the system's limit, fewer will do
            for _ in range(count * is_python):
                helper = subprocess.Popen(
                    command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment
                )
                ending.callback(helper.kill)
                threading.Thread(target=_supply, args=(helper, waiting, finished), daemon=True).start()
        yield


def _supply(helper: subprocess.Popen[bytes], waiting: deque["KernelName"], finished: Finished) -> None:
    """A helper gets its first kernel only when it is ready, so that nobody waits for it to start."""
    assert helper.stdin is not None and helper.stdout is not None
    with contextlib.suppress(Exception), helper:
        while helper.stdout.read(1) == _READY:
            name, content = waiting.popleft(), None
            try:
                helper.stdin.write(pickle.dumps(name))
                helper.stdin.flush()
                label, compiled = pickle.load(helper.stdout)
                content = compiled if label == _label(name) else None
            finally:
                finished.put((name, content))


def serve() -> None:
    """A helper's life. It ends when its input does."""
    from . import compiler  # noqa: F401

    answers = sys.stdout.buffer
    while True:
        answers.write(_READY)
        answers.flush()
        name = pickle.load(sys.stdin.buffer)
        pickle.dump((_label(name), _compiled(name)), answers)

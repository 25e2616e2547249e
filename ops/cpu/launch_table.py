"""The launches of several steps, loaded into a table that one native call runs."""

import bisect
import ctypes
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ...proto.base.errors import DeviceError
from ...proto.base.limits import ARENA_BYTES
from ..backend import FaultyDataError, Run
from ..buffers import HOST, aligned_bytes
from ..ir.rounding import round_up
from ..ports import ArenaView
from .encoding import Launches, Words
from .jit.library import address_of
from .jit.machine import LINE
from .kernels import scheduler
from .launch import Address, longs
from .threads import native, pool_of, yield_thread


class NativeSegment(NamedTuple):
    steps: Sequence[Launches]
    fences: Sequence[int]
    """Counted from the first step, so negative for earlier segments, which have ended."""
    first: int
    threads: int

    def load(self, memory: ArenaView) -> Run:
        arena = memory.by_memory[HOST].ctypes.data
        return LaunchTable(self.steps, self.fences, self.threads, arena, memory.scratch, self.first).run


class LaunchTable:
    def __init__(
        self,
        steps: Sequence[Launches],
        fences: Sequence[int],
        threads: int,
        arena: int = 0,
        get_scratch: Callable[[int], np.ndarray] = aligned_bytes,
        first: int = 0,
    ) -> None:
        """Step i may start once those up to `fences[i]` have ended. `arena` is the address of the arena."""
        blocks = [step.words.placed(arena) for step in steps]
        rows: list[tuple[int, int, int, int]] = []
        self._first, self._ends = first, list[int]()
        for step, block, after in zip(steps, blocks, fences, strict=True):
            fence, address = self._ends[after] - 1 if after >= 0 else -1, block.ctypes.data
            for start, (symbol, tasks, follows) in zip(step.words.starts, step.calls, strict=True):
                fence = len(rows) - 1 if start and follows else fence
                rows.append((address_of(*symbol), address + 8 * start, tasks, fence))
            self._ends.append(len(rows))

        native(scheduler.serve, scheduler.PoolState)  # compiled now, since a larger input may be the first to need it
        if all(tasks <= 1 for _, _, tasks, _ in rows):
            threads = 1
        self._pool = pool_of(threads)
        scratch_size = round_up(max(step.scratch for step in steps), LINE)
        if refusal := ARENA_BYTES.refusal(4 * scratch_size * threads):
            raise DeviceError(f"for inputs of these sizes, the scratch memory of {threads} threads takes {refusal}.")
        table = scheduler.TableHeader(
            rows=longs(rows),
            length=len(rows),
            threads=threads,
            counters=Address(aligned_bytes(8 * scheduler.STRIDE * (threads + 1) * len(rows) * (threads > 1))),
            fault=Address(aligned_bytes(8 * scheduler.STRIDE)),
            scratch=Address(get_scratch(4 * scratch_size * threads)),
            scratch_size=scratch_size,
            pool=Address(self._pool.words),
            yield_thread=yield_thread(),
        )
        self._memory = steps, blocks, (header := Words([table]))
        self._header = header.placed()
        self._arguments = ctypes.c_void_p(self._header.ctypes.data), ctypes.c_int64(0), None
        self._run = native(scheduler.run_table, scheduler.TableHeader)

    def run(self) -> None:
        if self._pool.sleepers:
            self._pool.wake()
        if fault := self._run(*self._arguments):
            raise FaultyDataError(self._first + bisect.bisect_left(self._ends, fault))

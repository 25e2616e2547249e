"""The launches of several steps, as a table that one native call runs."""

import bisect
import ctypes
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

from ..backend import FaultyDataError
from ..ir.tracing import surely
from ..ports import ArenaView
from ..process.cancelling import end_if_cancelled
from ..process.pages import aligned_bytes
from .encoding import Words
from .jit.library import KernelName
from .kernels import scheduler
from .launch import NOWHERE, Address, Launch
from .threads import native, pool_of, yield_thread


class StepLaunches(NamedTuple):
    launches: Sequence[Launch]
    fence: int = -1
    """The last step that must have ended, counted from the segment's first. Negative for none."""
    cost: int = 0


class NativeSegment:
    def __init__(
        self,
        steps: Sequence[StepLaunches],
        threads: int,
        first: int = 0,
        scratch: Address = NOWHERE,
        scratch_size: int = 0,
    ) -> None:
        """`first` is the first step's index in its plan. Each thread gets `scratch_size` floats of `scratch`."""
        rows: list[scheduler.Row] = []
        self.first, self.ends = first, list[int]()
        for launches, after, cost in steps:
            fence = self.ends[after] - 1 if after >= 0 else -1
            for at, launch in enumerate(launches):
                fence = len(rows) - 1 if at and launch.follows else fence
                symbol, params = KernelName.of(launch.kernel, launch.params), cast(Any, [launch.params])
                rows.append(scheduler.Row(symbol, params, launch.tasks, fence, 0 if at else cost))
            self.ends.append(len(rows))
        self.threads = 1 if all(surely(row.tasks <= 1) for row in rows) else threads
        self.words = Words([scheduler.LaunchRows(rows, scratch, scratch_size)])

    def load(self, memory: ArenaView | None = None) -> "LaunchTable":
        """Only launches on constants need no `memory`."""
        return LaunchTable(self, self._placed(memory), range(self.ends[-1]))

    def load_steps(self, memory: ArenaView) -> list["LaunchTable"]:
        block = self._placed(memory)
        return [LaunchTable(self, block, range(*rows)) for rows in zip([0, *self.ends], self.ends, strict=False)]

    def _placed(self, memory: ArenaView | None) -> Any:
        block = self.words.placed()
        if memory is not None:
            memory.patches.append(self.words.patches(block))
        return block


class LaunchTable:
    """Runs some rows of a loaded segment."""

    def __init__(self, segment: NativeSegment, block: Any, rows: range) -> None:
        native(scheduler.serve, scheduler.PoolState)  # loaded now, since a larger input may be the first to need it
        self._segment, self._rows, self._pool = segment, rows, pool_of(threads := segment.threads)
        header = scheduler.TableHeader(
            launches=cast(Any, Address(block)),
            stop=rows.stop,
            threads=threads,
            counters=Address(aligned_bytes(8 * scheduler.STRIDE * (threads + 1) * len(rows) * (threads > 1))),
            progress=Address(aligned_bytes(8 * 2 * scheduler.STRIDE)),
            pool=Address(self._pool.words),
            yield_thread=yield_thread(),
        )
        self._memory = (words := Words([header])), words.placed()
        self.address: int = self._memory[1].ctypes.data
        self._header, self._run = ctypes.c_void_p(self.address), native(scheduler.run_table, scheduler.TableHeader)

    def __call__(self) -> None:
        """Python sees Ctrl-C only between native calls, so a long table is run in portions."""
        row = self._rows.start
        while row < self._rows.stop:
            end_if_cancelled()
            if self._pool.sleepers:
                self._pool.wake()
            row = self._run(self._header, row, None)
            if row < 0:
                raise FaultyDataError(self._segment.first + bisect.bisect_left(self._segment.ends, -row))

"""Steps as commands for one set of sizes. A run is a copy in, a submission, a wait and a copy out."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..backend import FaultyDataError
from ..ir.rounding import ceil_div, round_up
from ..ir.schema import OpError
from ..ir.types import INT32, INT64
from ..ports import ArenaView, Port
from .arena import DeviceArena
from .driver import RECEIPT_BYTES, Allocation, Commands, Range, write
from .tensors import store
from .uploads import Upload
from .work import REPORT, TURNS_PER_SUBMISSION, Binding, Dispatch, OfSizes

_REPORT_BYTES = REPORT.size * REPORT.dtype.itemsize


class Transfer(NamedTuple):
    is_upload: bool
    on_host: Port
    dtype: np.dtype
    """On the device, where it takes `nbytes` from `start` on."""
    start: int
    nbytes: int


class Task(NamedTuple):
    """What a step does. Its sizes are words, and what it binds of a buffer it counts from the start of the arena."""

    step: int
    fence: int
    dispatches: Sequence[Dispatch] = ()
    transfer: Transfer | None = None


class Recording:
    """Of tasks at the sizes that the `memory` has now. It refers to neither that nor the arena, which holds it."""

    def __init__(self, tasks: Sequence[Task], arena: DeviceArena, memory: ArenaView) -> None:
        self._device, self._allocation = arena.device, arena.allocation
        self._alignment = arena.device.adapter.limits.alignment
        self._uploads: list[tuple[np.ndarray, Port]] = []
        self._downloads: list[tuple[np.ndarray, Port]] = []
        self._reports: list[tuple[np.ndarray, int, OfSizes]] = []
        dispatches = [dispatch for task in tasks for dispatch in task.dispatches]
        staged = [memory.value(task.transfer.nbytes) for task in tasks if task.transfer]
        staged += [RECEIPT_BYTES, *(_REPORT_BYTES for dispatch in dispatches if dispatch.explain)]
        self._staging = arena.staging(sum(round_up(nbytes, self._alignment) for nbytes in staged))
        self._staged, self._turns = 0, 0.0
        self._tables = self._uploaded_tables(dispatches, memory)
        count = sum(len(self._pieces(dispatch, memory)) for dispatch in dispatches)
        self._commands = Commands(self._device, self._stage(RECEIPT_BYTES), count, timed=len(tasks) == 1)
        self._record(tasks, memory)
        self._commands.finish()

    def run(self, memory: ArenaView) -> float | None:
        for staged, port in self._uploads:
            store(staged, memory.array(port))
        for report, _, _ in self._reports:
            report[0] = 0
        seconds = self._commands.run()
        for report, step, explain in self._reports:
            if report[0]:
                try:
                    explain(int(report[0]), int(report[2:].view(INT64)[0]))
                except OpError as error:
                    raise FaultyDataError(step, error) from None
        for staged, port in self._downloads:
            memory.array(port)[...] = staged
        return seconds

    def _uploaded_tables(self, dispatches: Sequence[Dispatch], memory: ArenaView) -> dict[OfSizes, Range]:
        """The tables that depend on sizes, in one allocation."""
        homes = [x.home for dispatch in dispatches for x in dispatch.bindings if isinstance(x.home, OfSizes)]
        arrays = {home: home.at(memory.value)() for home in homes}
        if not arrays:
            return {}
        *starts, nbytes = np.cumsum([0, *(round_up(x.nbytes, self._alignment) for x in arrays.values())]).tolist()
        image, whole = np.zeros(nbytes, np.uint8), Range(Allocation(self._device, nbytes, "weights"), 0, nbytes)
        for start, array in zip(starts, arrays.values(), strict=True):
            image[start : start + array.nbytes] = array.ravel().view(np.uint8)
        write(self._device, whole, image)
        return {home: whole._replace(start=start) for home, start in zip(arrays, starts, strict=True)}

    def _record(self, tasks: Sequence[Task], memory: ArenaView) -> None:
        running = tasks[0].step  # a barrier lies between this step and all before it
        for task in tasks:
            if task.fence >= running:
                self._commands.barrier()
                running = task.step
            if task.transfer:
                self._record_transfer(task.transfer, memory)
            is_first = True
            for dispatch in task.dispatches:
                ranges = [self._range(binding, task, dispatch, memory) for binding in dispatch.bindings]
                for groups in self._pieces(dispatch, memory):
                    if not is_first:
                        self._commands.barrier()
                        running = task.step
                    self._record_piece(dispatch, ranges, groups, memory)
                    is_first = False

    def _record_transfer(self, transfer: Transfer, memory: ArenaView) -> None:
        on_device = Range(self._allocation, memory.value(transfer.start), memory.value(transfer.nbytes))
        if on_device.nbytes == 0:
            return
        on_host = self._stage(on_device.nbytes)
        staged = on_host.view(transfer.dtype).reshape(memory.shape(transfer.on_host))
        if transfer.is_upload:
            self._uploads.append((staged, transfer.on_host))
            self._commands.copy(on_host, on_device)
        else:
            self._commands.copy(on_device, on_host)
            self._downloads.append((staged, transfer.on_host))

    def _side_by_side(self, dispatch: Dispatch) -> int:
        return ceil_div(self._device.adapter.parallel_threads, dispatch.group_size)

    def _pieces(self, dispatch: Dispatch, memory: ArenaView) -> list[range]:
        """Its workgroups, cut so that no piece takes too long or has more than the device allows."""
        groups, waves = range(memory.value(dispatch.groups)), TURNS_PER_SUBMISSION // memory.value(dispatch.turns)
        at_once = min(self._side_by_side(dispatch) * max(waves, 1), self._device.adapter.limits.groups)
        return [groups[first : first + at_once] for first in groups[::at_once]]

    def _record_piece(self, dispatch: Dispatch, ranges: Sequence[Range], groups: range, memory: ArenaView) -> None:
        turns = memory.value(dispatch.turns) * max(len(groups) / self._side_by_side(dispatch), 1)
        if self._turns and self._turns + turns > TURNS_PER_SUBMISSION:
            self._commands.cut()
            self._turns = 0
        self._turns += turns
        push = dispatch.push.filled(memory.value, groups.start)
        self._commands.dispatch(self._device.pipeline(*dispatch.specialized), ranges, push, len(groups))

    def _range(self, binding: Binding, task: Task, dispatch: Dispatch, memory: ArenaView) -> Range:
        home, start, nbytes = binding.home, memory.value(binding.start), memory.value(binding.nbytes)
        if isinstance(home, Upload | OfSizes):
            whole = home.range if isinstance(home, Upload) else self._tables[home]
            return Range(whole.allocation, whole.start + start, nbytes)
        if home is not None:
            return Range(self._allocation, start, nbytes)
        assert dispatch.explain is not None
        report = self._stage(_REPORT_BYTES)
        self._reports.append((report.view(INT32), task.step, dispatch.explain.at(memory.value)))
        return report

    def _stage(self, nbytes: int) -> Range:
        start, self._staged = self._staged, self._staged + round_up(nbytes, self._alignment)
        return Range(self._staging, start, nbytes)

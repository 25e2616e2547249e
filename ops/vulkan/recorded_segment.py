"""Consecutive steps as one recording. A run is a copy in, a submission, a wait and a copy out."""

from collections.abc import Callable, Sequence

import numpy as np

from ..backend import Run, Step, Storage
from ..buffers import Place
from ..ir.graph import NodeError, Value
from ..ir.rounding import round_up
from ..ir.schema import OpError
from ..ir.types import INT32, INT64
from .arena import DeviceArena
from .driver import RECEIPT_BYTES, Commands, Device, Range
from .tensors import store
from .uploads import Upload
from .work import REPORT, TURNS_PER_SUBMISSION, Binding, Dispatch

_REPORT_BYTES = REPORT.size * REPORT.dtype.itemsize


def link(device: Device, steps: Sequence[Step], storage: Storage, arena: DeviceArena) -> Run:
    """A recording copies in before it copies out. So an Upload of what a Download has written begins another."""
    stretches: list[list[Step]] = []
    for step in steps:
        if not stretches or (step.op == "Upload" and step.read_fence >= stretches[-1][0].index):
            stretches.append([])
        stretches[-1].append(step)
    recordings = [RecordedSegment(device, stretch, storage, arena) for stretch in stretches]

    def run_in_turn() -> None:
        for recording in recordings:
            recording()

    return recordings[0] if len(recordings) == 1 else run_in_turn


class RecordedSegment:
    """A step's `work` is its dispatches, or for an Upload or a Download its value's place on the device.

    Only those two need the `storage`.
    """

    def __init__(self, device: Device, steps: Sequence[Step], storage: Storage | None, arena: DeviceArena) -> None:
        self._device, self._storage, self._arena = device, storage, arena
        self._uploads: list[tuple[np.ndarray, np.ndarray]] = []
        self._downloads: list[tuple[np.ndarray, np.ndarray]] = []
        self._reports: list[tuple[np.ndarray, Step, Callable[[int, int], None]]] = []
        dispatches = [dispatch for step in steps if not _is_transfer(step) for dispatch in step.work]
        staged = [step.work.extent(step.node.output.type) for step in steps if _is_transfer(step)]
        staged += [RECEIPT_BYTES, *(_REPORT_BYTES for dispatch in dispatches if dispatch.explain)]
        self._staging = arena.staging(sum(round_up(nbytes, device.adapter.limits.alignment) for nbytes in staged))
        self._staged, self._turns = 0, 0.0
        self._commands = Commands(device, self._stage(RECEIPT_BYTES), len(dispatches), timed=len(steps) == 1)
        self._record(steps)
        self._commands.finish()

    def __call__(self) -> float | None:
        self._device.require_usable()
        for staged, array in self._uploads:
            store(staged, array)
        for report, _, _ in self._reports:
            report[0] = 0
        seconds = self._commands.run()
        for report, step, explain in self._reports:
            if report[0]:
                try:
                    explain(int(report[0]), int(report[2:].view(INT64)[0]))
                except OpError as error:
                    raise NodeError(error, step.node.origin, step.node.inputs) from None
        for staged, array in self._downloads:
            array[...] = staged
        return seconds

    def _record(self, steps: Sequence[Step]) -> None:
        running = steps[0].index  # a barrier lies between this step and all before it
        for step in steps:
            if step.fence >= running:
                self._commands.barrier()
                running = step.index
            if _is_transfer(step):
                self._record_transfer(step, step.work, step.node.operands[0], step.node.output)
                continue
            for position, dispatch in enumerate(step.work):
                if position:
                    self._commands.barrier()
                    running = step.index
                self._record_dispatch(step, dispatch)

    def _record_transfer(self, step: Step, place: Place, source: Value, target: Value) -> None:
        if source.type.size == 0:
            return
        assert self._storage is not None
        on_device = self._arena.range(place, source.type)
        on_host = self._stage(on_device.nbytes)
        staged = on_host.view(place.buffer.dtype).reshape(source.type.sizes)
        if step.op == "Upload":
            self._uploads.append((staged, self._storage.array(source)))
            self._commands.copy(on_host, on_device)
        else:
            self._commands.copy(on_device, on_host)
            self._downloads.append((staged, self._storage.array(target)))

    def _record_dispatch(self, step: Step, dispatch: Dispatch) -> None:
        if self._turns and self._turns + dispatch.turns > TURNS_PER_SUBMISSION:
            self._commands.cut()
            self._turns = 0
        self._turns += dispatch.turns
        ranges = [self._range(binding, step, dispatch) for binding in dispatch.bindings]
        self._commands.dispatch(self._device.pipeline(*dispatch.specialized), ranges, dispatch.push, dispatch.groups)

    def _range(self, binding: Binding, step: Step, dispatch: Dispatch) -> Range:
        home, start, nbytes = binding
        if isinstance(home, Upload):
            return Range(home.range.allocation, home.range.start + start, nbytes)
        if home is not None:
            return Range(self._arena.allocation, home.start + start, nbytes)
        assert dispatch.explain is not None
        report = self._stage(_REPORT_BYTES)
        self._reports.append((report.view(INT32), step, dispatch.explain))
        return report

    def _stage(self, nbytes: int) -> Range:
        start, self._staged = self._staged, self._staged + round_up(nbytes, self._device.adapter.limits.alignment)
        return Range(self._staging, start, nbytes)


def _is_transfer(step: Step) -> bool:
    return isinstance(step.work, Place)

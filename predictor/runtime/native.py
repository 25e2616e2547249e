"""Describe frames to the kernel that runs stage after stage without Python."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...ops.buffers import ARENA
from ...ops.cpu.encoding import Words
from ...ops.cpu.kernels import stages
from ...ops.cpu.launch import Address, longs
from ...ops.cpu.launch_table import LaunchTable
from ...ops.ir.size_program import Number, Word
from ...ops.ir.types import STRING
from ...ops.ports import Port, Spot
from .frame import Frame
from .registers import address_of


def needs_no_python(frame: Frame) -> bool:
    """Whether it is loaded, and all that it does is done by kernels."""
    executable = frame.executable
    ports = [port for pair in executable.copies_out for port in pair]
    return (
        frame.may_run_natively
        and frame.runs is not None
        and executable.is_general
        and len(frame.runs) <= 1
        and all(isinstance(run, LaunchTable) for run in frame.runs)
        and not executable.copies_in
        and all(port.dtype != STRING for port in ports)
    )


class NativeStage:
    def __init__(self, frame: Frame, other: "NativeStage | None") -> None:
        """`other` is tried where this one's guards fail."""
        executable, memory = frame.executable, frame.memory
        table = frame.runs[0] if frame.runs else None
        self._kept: list[Any] = [frame, other]
        self._numbers = address_of(memory.numbers)
        inputs = [
            stages.StageInput(Address(register.words), reading.rank, reading.elements, register.itemsize)
            for register, reading in zip(frame.inputs, executable.wiring.readings, strict=True)
        ]
        results = [
            stages.StageResult(
                Address(register.words), writing.mode, _sum(nbytes), len(port.shape), list(map(_sum, port.shape))
            )
            for register, writing, (port, nbytes) in zip(
                frame.results, executable.wiring.writings, executable.results, strict=True
            )
        ]
        copies = [copy for source, target in executable.copies_out for copy in self._copies(source, target, frame)]
        rows = [
            np.stack([address_of(block) + 8 * positions, *sums], axis=1) for block, positions, *sums in memory.patches
        ]
        patches = np.concatenate([np.empty((0, 4), np.int64), *rows])
        stage = stages.LoadedStage(
            program=stages.SizeCode(
                Address(executable.sizes.code), len(executable.sizes.code), Address(memory.numbers)
            ),
            symbols=Address(executable.sizes.symbols),
            state=Address(frame.state),
            addresses=Address(frame.addresses),
            arena=Address(frame.arena.words),
            arena_bytes=_sum(*executable.arena_sizes.values()),
            inputs=inputs,
            input_count=len(inputs),
            results=results,
            result_count=len(results),
            patches=longs(patches),
            patch_count=len(patches),
            table=table.address if isinstance(table, LaunchTable) else 0,
            copies=copies,
            copy_count=len(copies),
            following=executable.wiring.following,
            other=other.address if other else 0,
        )
        self._kept += [words := Words([stage]), block := words.placed()]
        self.address: int = address_of(block)

    def _copies(self, source: Port, target: Port, frame: Frame) -> Sequence[stages.CopyOut]:
        assert isinstance(target.where, Spot)
        home, where, itemsize = target.where.home, source.where, source.dtype.itemsize
        if isinstance(where, list):  # the low bytes of a number come first
            numbers = [self._numbers + 8 * n.at if isinstance(n, Number) else self._held(np.array(n)) for n in where]
            return [
                stages.CopyOut(stages.WordSum(0, 0, address), stages.WordSum(home, 0, at * itemsize), _sum(itemsize))
                for at, address in enumerate(numbers)
            ]
        if isinstance(where, Spot):
            start = _sum(where.start)._replace(home=where.home)
        else:
            start = stages.WordSum(0, 0, self._held(np.ascontiguousarray(where)))
        nbytes = frame.executable.results[home - ARENA - 1 - len(frame.inputs)][1]
        return [stages.CopyOut(start, stages.WordSum(home, 0, 0), _sum(nbytes))]

    def _held(self, array: np.ndarray) -> int:
        self._kept.append(array)
        return address_of(array)


def _sum(word: Word) -> stages.WordSum:
    return stages.WordSum(0, word.at, 0) if isinstance(word, Number) else stages.WordSum(0, 0, word)

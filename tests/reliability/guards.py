"""Modes in which a stray read or write shows. `pytest -p reliability.guards` runs any tests in both."""

import ctypes
import mmap
import sys
from dataclasses import dataclass, replace

import numpy as np
import pytest
from numpy.lib.array_utils import byte_bounds
from reliability.plan_checker import check_plan

from recaffe.ops.buffers import HOST, Allocator
from recaffe.ops.cpu import CpuBackend
from recaffe.ops.ports import Arena
from recaffe.predictor.instruments import Instruments, instrumented
from recaffe.predictor.planning import make_plan
from recaffe.predictor.runtime import Executable, Frame

PAGE = mmap.PAGESIZE
POISON = 0xFF
"""NaN in every float type."""

if sys.platform == "win32":
    _PAGE_NOACCESS = 1
    _protect = ctypes.WinDLL("kernel32").VirtualProtect
    _protect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_uint32, ctypes.c_void_p
    _PRIVATE = {}

    def _forbid(address):
        assert _protect(address, PAGE, _PAGE_NOACCESS, ctypes.byref(ctypes.c_uint32()))

else:
    _protect = ctypes.CDLL(None).mprotect
    _protect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    _PRIVATE = {"flags": mmap.MAP_PRIVATE}

    def _forbid(address):
        assert _protect(address, PAGE, 0) == 0


def _whole_pages(nbytes):
    return -(-nbytes // PAGE) * PAGE


def _pages(nbytes, forbidden):
    """Poisoned memory, in which touching the pages at the offsets `forbidden` ends the process."""
    memory = np.frombuffer(mmap.mmap(-1, nbytes, **_PRIVATE), np.uint8)
    memory[:] = POISON
    for offset in forbidden:
        _forbid(memory.ctypes.data + offset)
    return memory


class Fenced(Allocator):
    """Each array ends where a guard page begins."""

    def allocate(self, nbytes):
        end = PAGE + _whole_pages(nbytes)
        return _pages(end + PAGE, [0, end])[end - nbytes : end]

    def hold(self, array):
        start, stop = byte_bounds(array)
        room = self.allocate(stop - start)
        copy = np.ndarray(array.shape, array.dtype, room, array.ctypes.data - start, array.strides)
        copy[...] = array
        return copy


class PoisonedFrame(Frame):
    """Nothing that an earlier call left in the arena can pass for a result."""

    def __init__(self, executable, arena):
        super().__init__(executable, arena)
        self.poisoned = [arena.by_memory[HOST]]

    def run(self, *arguments):
        for memory in self.poisoned:
            memory[:] = POISON
        return super().run(*arguments)


@dataclass(eq=False, frozen=True)
class SpreadExecutable(Executable):
    spans: list[tuple[int, int]]
    """Where each host buffer starts and ends."""


class GuardedFrame(PoisonedFrame):
    """A guard page lies after each buffer. Before it lie canaries, and then another guard page."""

    def __init__(self, executable, arena):
        spans, own = executable.spans, Arena()
        own.scratch = Fenced().allocate
        host = _pages(executable.arena_sizes[HOST], [0, *(end for _, end in spans)])
        own.by_memory = {**arena.by_memory, HOST: host}
        super().__init__(executable, own)
        self.poisoned = [host[start:end] for start, end in spans]
        self.canaries = [host[start - start % PAGE : start] for start, _ in spans]

    def run(self, *arguments):
        results = super().run(*arguments)
        assert all((canaries == POISON).all() for canaries in self.canaries), "a kernel wrote before a buffer"
        return results


def host_buffers(plan):
    shared = [place.buffer for place in plan.places.values()]
    temporaries = [buffer for step in plan.steps for buffer in step.temporaries]
    return [buffer for buffer in dict.fromkeys([*shared, *temporaries]) if buffer.memory == HOST]


def _spread(plan):
    """Each host buffer gets pages of its own, and ends where a guard page begins. That needs no further fence."""
    size, spans = PAGE, []
    for buffer in host_buffers(plan):
        size += _whole_pages(buffer.nbytes) + PAGE
        buffer.start = size - PAGE - buffer.nbytes
        spans.append((buffer.start, size - PAGE))
    plan.arena_sizes = {**plan.arena_sizes, HOST: size}
    plan.executable = SpreadExecutable(**vars(plan.executable) | {"arena_sizes": plan.arena_sizes}, spans=spans)
    return plan


def checked(planner=make_plan):
    """Plans as in production, each of which is checked, in arenas that are filled with NaN before each call."""

    def plan(graph, backends):
        check_plan(made := planner(graph, backends))
        return made

    return instrumented(Instruments(plan, PoisonedFrame))


def guarded(planner=make_plan):
    """Guard pages around each buffer, temporary, constant and packed weight, and around the scratch memory."""

    def plan(graph, backends):
        fenced = [replace(x, allocator=Fenced()) if isinstance(x, CpuBackend) else x for x in backends]
        return _spread(planner(graph, fenced))

    return instrumented(Instruments(plan, GuardedFrame))


@pytest.fixture(autouse=True, params=[checked, guarded])
def memory_mode(request):
    with request.param():
        yield

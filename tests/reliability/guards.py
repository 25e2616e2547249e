"""Modes in which a stray read or write shows. `pytest -p reliability.guards` runs any tests in both."""

import ctypes
import mmap
import sys
import weakref
from dataclasses import replace

import numpy as np
import pytest
from numpy.lib.array_utils import byte_bounds
from reliability.plan_checker import check_plan

from recaffe.ops.buffers import HOST
from recaffe.ops.cpu.backend import CpuBackend
from recaffe.ops.ir.tracing import word
from recaffe.ops.process.pages import Allocator
from recaffe.predictor.executing.instruments import Instruments, instrumented
from recaffe.predictor.planning import make_plan
from recaffe.predictor.planning.placement import stores_of
from recaffe.predictor.planning.slots import pack
from recaffe.predictor.runtime import Frame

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
        return _ending_at_a_guard(nbytes)[0]

    def hold(self, array):
        start, stop = byte_bounds(array)
        room = self.allocate(stop - start)
        copy = np.ndarray(array.shape, array.dtype, room, array.ctypes.data - start, array.strides)
        copy[...] = array
        return copy


def _ending_at_a_guard(nbytes):
    """The memory, and the canaries before it."""
    end = PAGE + _whole_pages(nbytes)
    pages = _pages(end + PAGE, [0, end])
    return pages[end - nbytes : end], pages[PAGE : end - nbytes]


def checked(planner=make_plan, edit=None):
    """Plans as in production, each checked at every size that it meets, in memory that is full of NaN.

    `edit` may change a plan, with its sizes filled in, before the check.
    """
    plans = weakref.WeakKeyDictionary()

    def plan(stage, backends):
        made = planner(stage, backends)
        plans[made.executable] = replace(made, executable=None), set()
        return made

    class PoisonedFrame(Frame):
        may_run_natively = False

        def execute(self, homes, stepper):
            made, seen = plans[self.executable]
            shapes = tuple(register.array().shape for register in self.inputs)
            if shapes not in seen:
                seen.add(shapes)
                sized = replace(made).at(self.symbols)
                if edit:
                    edit(sized)
                check_plan(sized)
            for memory in homes[0], *homes[1 + len(self.inputs) :]:
                if memory.dtype == np.uint8:
                    memory[:] = POISON
            super().execute(homes, stepper)

    return instrumented(Instruments(plan, PoisonedFrame))


def guarded(planner=make_plan):
    """Guard pages around each buffer, input, result, temporary, constant and packed weight, and the scratch memory."""
    all_spans, stores = weakref.WeakKeyDictionary(), weakref.WeakKeyDictionary()

    def plan(stage, backends):
        spans = []

        def spread(buffers, alignment, start):
            """Each host buffer gets pages of its own, and ends where a guard page begins."""
            if buffers and buffers[0].memory != HOST:
                return pack(buffers, alignment, start)
            start += PAGE
            for buffer in buffers:
                end = start + _whole_pages(buffer.nbytes)
                buffer.start, buffer.slot, start = end - buffer.nbytes, len(spans), end + PAGE
                spans.append((word(buffer.start), word(end)))
            return start

        fenced = [replace(x, allocator=Fenced()) if isinstance(x, CpuBackend) else x for x in backends]
        made = planner(stage, fenced, pack=spread)
        all_spans[made.executable] = spans
        stores[made.executable] = [stage.graph.inputs.index(x) for x in stores_of(stage.graph.nodes)]
        return made

    class GuardedFrame(Frame):
        may_run_natively, spans = False, None

        def execute(self, homes, stepper):
            executable, value = self.executable, self.memory.value
            spans = [(value(start), value(end)) for start, end in all_spans[executable]]
            if spans != self.spans:
                self.unload()
                self.spans = spans
                self.host = _pages(value(executable.arena_sizes[HOST]), [0, *(end for _, end in spans)])
            for start, end in spans:
                self.host[start:end] = POISON
            self.memory.by_memory = {**self.arena.by_memory, HOST: self.host}
            sizes = [x.array().nbytes for x in self.inputs] + [value(nbytes) for _, nbytes in executable.results]
            own, canaries = [], [self.host[start - start % PAGE : start] for start, _ in spans]
            for at, (home, nbytes) in enumerate(zip(homes[1:], sizes, strict=True)):
                if home.dtype == np.uint8:
                    given, (home, before) = home, _ending_at_a_guard(nbytes)
                    canaries.append(before)
                    if at < len(self.inputs):
                        home[:] = given[:nbytes]
                own.append(home)
            super().execute([self.host, *own], stepper)
            assert all((each == POISON).all() for each in canaries), "a kernel wrote before a buffer"
            for at, (home, mine, nbytes) in enumerate(zip(homes[1:], own, sizes, strict=True)):
                if home is not mine and at < len(self.inputs) and at not in stores[executable]:
                    assert (home[:nbytes] == mine).all(), "a kernel wrote into an input"
                elif home is not mine:
                    home[:nbytes] = mine

    return instrumented(Instruments(plan, GuardedFrame))


@pytest.fixture(autouse=True, params=[checked, guarded])
def memory_mode(request):
    with request.param():
        yield

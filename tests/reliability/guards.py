"""Modes in which a stray read or write shows. `pytest -p reliability.guards` runs any tests in both."""

import contextlib
import ctypes
import mmap
import sys
import weakref
from unittest.mock import patch

import numpy as np
import pytest
from reliability.plan_checker import check_plan

from recaffe.ops.buffers import HOST
from recaffe.ops.cpu import work
from recaffe.ops.cpu.launch import Address
from recaffe.ops.ports import Arena
from recaffe.predictor import runner
from recaffe.predictor.planning import plan as planner
from recaffe.predictor.runtime import engine
from recaffe.predictor.runtime.frame import Frame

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


def fenced_bytes(nbytes):
    end = PAGE + _whole_pages(nbytes)
    return _pages(end + PAGE, [0, end])[end - nbytes : end]


def _spread(buffers, alignment, pack=planner.pack):
    """In place of packing: each host buffer gets pages of its own, and ends where a guard page begins."""
    buffers = list(buffers)
    if any(buffer.memory != HOST for buffer in buffers):
        return pack(buffers, alignment)
    size = PAGE
    for buffer in buffers:
        size += _whole_pages(buffer.nbytes) + PAGE
        buffer.start = size - PAGE - buffer.nbytes
    return size


class PoisonedFrame(Frame):
    """Nothing that an earlier call left in the arena can pass for a result."""

    def __init__(self, executable, arena):
        super().__init__(executable, arena)
        self.poisoned = [arena.memories[HOST]]

    def run(self, *arguments):
        for memory in self.poisoned:
            memory[:] = POISON
        return super().run(*arguments)


_spans = weakref.WeakKeyDictionary()


def _noted_plan(graph, backends):
    plan = planner.make_plan(graph, backends)
    buffers = {place.buffer for place in plan.places.values()}.union(*(step.temporaries for step in plan.steps))
    _spans[plan.executable] = [(x.start, x.start + x.nbytes) for x in buffers if x.memory == HOST]
    return plan


class GuardedFrame(PoisonedFrame):
    """A guard page lies after each buffer. Before it lie canaries, and then another guard page."""

    def __init__(self, executable, arena):
        spans, own = _spans.get(executable, []), Arena()
        host = _pages(executable.arena_sizes[HOST], [0, *(end for _, end in spans)])
        own.memories, own.scratch = {**arena.memories, HOST: host}, fenced_bytes
        super().__init__(executable, own)
        self.poisoned = [host[start:end] for start, end in spans]
        self.canaries = [host[start - start % PAGE : start] for start, _ in spans]

    def run(self, *arguments):
        results = super().run(*arguments)
        assert all((canaries == POISON).all() for canaries in self.canaries), "a kernel wrote before a buffer"
        return results


def _checked_plan(graph, backends):
    plan = planner.make_plan(graph, backends)
    check_plan(plan)
    return plan


def _fenced_operand(self, value, operand=work.Work.operand):
    x = operand(self, value)
    if not value.is_constant:
        return x
    copy = fenced_bytes(value.array.nbytes).view(value.array.dtype)
    copy[:] = value.array.ravel()
    return x._replace(data=Address(copy))


@contextlib.contextmanager
def checked():
    """Plans as in production, each of which is checked, in arenas that are filled with NaN before each call."""
    with patch.object(runner, "make_plan", _checked_plan), patch.object(engine, "Frame", PoisonedFrame):
        yield


@contextlib.contextmanager
def guarded():
    """Guard pages around each buffer, temporary, constant and packed weight, and around the scratch memory."""
    with (
        patch.object(planner, "pack", _spread),
        patch.object(engine, "Frame", GuardedFrame),
        patch.object(work, "aligned_bytes", fenced_bytes),
        patch.object(work.Work, "operand", _fenced_operand),
        patch.object(runner, "make_plan", _noted_plan),
    ):
        yield


@pytest.fixture(autouse=True, params=[checked, guarded])
def memory_mode(request):
    with request.param():
        yield

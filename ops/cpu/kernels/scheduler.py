"""Walk a table of launches without the GIL, on one thread or on several.

There are no barriers. A thread waits only until the launches up to a launch's fence are done, works
through its own share of the tasks, and then takes what is left of the others'. So data tends to stay
with one core, and the caller finishes the table even if no worker turns up.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

from llvmlite import ir

from ..jit.decorators import helper, intrinsic, kernel
from ..jit.machine import IS_X86
from ..jit.records import EmittedRecord, Floats, Longs, Signature
from ..jit.values import I32, I64, Int, Pointer, as_int, call_llvm, emit
from ..jit.vector import ceil_div

STRIDE = 8
"""Words between counters, so that each has a cache line to itself."""
TAKEN, JOB, EPOCH, BUSY, STOP = range(0, 5 * STRIDE, STRIDE)
POOL_WORDS = 5 * STRIDE
IDLE_SPINS = 30_000
"""About a millisecond: long enough to bridge the Python between two calls."""
PATIENT_SPINS = 2_000


class Row(NamedTuple):
    kernel: int
    params: Longs
    tasks: int
    fence: int


class TableHeader(NamedTuple):
    rows: Sequence[Row]
    length: int
    threads: int
    counters: Longs
    """For each row: the tasks done, then the tasks claimed from each thread's share."""
    fault: Longs
    """One more than the index of a row that met faulty data, or zero."""
    scratch: Floats
    scratch_size: int
    pool: Longs
    yield_thread: int
    """The address of the system's function for giving up a time slice."""


class PoolState(NamedTuple):
    words: Longs
    yield_thread: int


@intrinsic
def fetch_add(counter: Longs, amount: int) -> int:
    return cast(int, Int(emit().atomic_rmw("add", counter.llvm, as_int(amount), "seq_cst")))


@intrinsic
def exchange(word: Longs, value: int) -> int:
    return cast(int, Int(emit().atomic_rmw("xchg", word.llvm, as_int(value), "seq_cst")))


@intrinsic
def observe(word: Longs) -> int:
    return cast(int, Int(emit().load_atomic(word.llvm, "seq_cst", 8, typ=I64)))


@intrinsic
def call_kernel(address: int, params: Any, task: int, scratch: Pointer) -> int:
    arguments = params.llvm, as_int(task), scratch.llvm
    kind = ir.FunctionType(I64, [argument.type for argument in arguments])
    return cast(int, Int(emit().call(emit().inttoptr(as_int(address), kind.as_pointer()), arguments)))


@intrinsic
def relax(spins: int, yield_thread: int) -> None:
    """Wait a moment. After many, let another thread have the core: it may be the one that we wait for."""
    if IS_X86:
        call_llvm("llvm.x86.sse2.pause", ir.VoidType())
    else:
        call_llvm("llvm.aarch64.isb", ir.VoidType(), I32(15))
    builder = emit()
    with builder.if_then(builder.icmp_signed("==", as_int(spins % PATIENT_SPINS), I64(PATIENT_SPINS - 1))):
        builder.call(builder.inttoptr(as_int(yield_thread), ir.FunctionType(I32, []).as_pointer()), [])


@intrinsic
def address_of_table(table: TableHeader) -> int:
    return cast(int, Int(emit().ptrtoint(cast(EmittedRecord, table).llvm, I64)))


@intrinsic
def table_at(address: int) -> TableHeader:
    return cast(TableHeader, EmittedRecord(emit().inttoptr(as_int(address), I64.as_pointer()), Signature(TableHeader)))


@helper
def wait_for_rows(table: TableHeader, done: int, stop: int) -> int:
    """Return once the rows before `stop` are done, given that those before `done` are."""
    spins = 0
    while done < stop:
        if observe(table.counters + done * (table.threads + 1) * STRIDE) == table.rows[done].tasks:
            done += 1
        else:
            spins += 1
            relax(spins, table.yield_thread)
    return done


@helper
def share_table(table: TableHeader, thread: int) -> None:
    threads, done = table.threads, 0
    scratch = table.scratch + thread * table.scratch_size
    for index in range(table.length):
        row, counters = table.rows[index], table.counters + index * (threads + 1) * STRIDE
        done = wait_for_rows(table, done, row.fence + 1)
        finished = 0
        for turn in range(threads):
            owner = (thread + turn) % threads
            first, stop = ceil_div(row.tasks * owner, threads), ceil_div(row.tasks * (owner + 1), threads)
            claimed = counters + (owner + 1) * STRIDE
            while first + observe(claimed) < stop:
                task = first + fetch_add(claimed, 1)
                if task < stop:
                    if observe(table.fault) == 0 and call_kernel(row.kernel, row.params, task, scratch):
                        exchange(table.fault, index + 1)
                    finished += 1
        if finished:
            fetch_add(counters, finished)


@kernel
def run_table(table: TableHeader, task: int, scratch: Floats) -> int:
    """Run all rows, with the pool's help unless another call has it. Returns the table's `fault`."""
    pool = table.pool
    if table.threads == 1 or exchange(pool + TAKEN, 1) == 1:
        for index in range(table.length):
            row = table.rows[index]
            for task in range(row.tasks):
                if call_kernel(row.kernel, row.params, task, table.scratch):
                    return index + 1
        return 0

    for counter in range(table.length * (table.threads + 1)):
        table.counters[counter * STRIDE] = 0
    table.fault[0] = 0
    exchange(pool + JOB, address_of_table(table))
    fetch_add(pool + EPOCH, 1)
    share_table(table, 0)
    # Every task is claimed by now. A worker announces itself before it looks for the job, so none is missed here.
    exchange(pool + JOB, 0)
    spins = 0
    while observe(pool + BUSY):
        spins += 1
        relax(spins, table.yield_thread)
    exchange(pool + TAKEN, 0)
    return table.fault[0]


@kernel
def serve(pool: PoolState, thread: int, scratch: Floats) -> int:
    """A worker's loop. It returns when there has been no job for a while."""
    seen, spins = -1, 0
    while spins < IDLE_SPINS and not observe(pool.words + STOP):
        epoch = observe(pool.words + EPOCH)
        if epoch == seen:
            spins += 1
            relax(spins, pool.yield_thread)
            continue
        seen, spins = epoch, 0
        fetch_add(pool.words + BUSY, 1)
        job = observe(pool.words + JOB)
        if job:
            share_table(table_at(job), thread)
        fetch_add(pool.words + BUSY, -1)
    return 0

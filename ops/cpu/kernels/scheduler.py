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
from ..jit.records import EmittedRecord, Floats, KernelAddress, Longs, Signature
from ..jit.values import I32, I64, Int, Pointer, as_int, call_llvm, emit
from ..jit.vector import ceil_div

STRIDE = 8
"""Words between counters, so that each has a cache line to itself."""
TAKEN, JOB, EPOCH, BUSY, SPINNING, STOP = range(0, 6 * STRIDE, STRIDE)
POOL_WORDS = 6 * STRIDE
FIRST, END, FAULT = 0, 1, STRIDE
PORTION = 2 * 10**10
"""The cost of the rows that one native call runs: a few tenths of a second on one core."""
IDLE_SPINS = 30_000
"""About a millisecond: long enough to bridge the Python between two calls."""
PATIENT_SPINS = 2_000


class Row(NamedTuple):
    kernel: KernelAddress
    params: Longs
    tasks: int
    fence: int
    cost: int
    """Roughly in flops."""


class LaunchRows(NamedTuple):
    rows: Sequence[Row]
    scratch: Floats
    scratch_size: int


class TableHeader(NamedTuple):
    launches: Sequence[LaunchRows]
    """One."""
    stop: int
    threads: int
    counters: Longs
    """For each row under way: the tasks done, then the tasks claimed from each thread's share."""
    progress: Longs
    """The rows under way, and one more than the index of a row that met faulty data, or zero."""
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
def counters_of(table: TableHeader, row: int) -> Longs:
    return table.counters + (row - table.progress[FIRST]) * (table.threads + 1) * STRIDE


@helper
def wait_for_rows(table: TableHeader, done: int, stop: int) -> int:
    """Return once the rows before `stop` are done, given that those before `done` are."""
    spins = 0
    while done < stop:
        if observe(counters_of(table, done)) == table.launches[0].rows[done].tasks:
            done += 1
        else:
            spins += 1
            relax(spins, table.yield_thread)
    return done


@helper
def share_table(table: TableHeader, thread: int) -> None:
    launches, threads, done, fault = table.launches[0], table.threads, table.progress[FIRST], table.progress + FAULT
    scratch = launches.scratch + thread * launches.scratch_size
    for index in range(done, table.progress[END]):
        row, counters = launches.rows[index], counters_of(table, index)
        done = wait_for_rows(table, done, row.fence + 1)
        finished = 0
        for turn in range(threads):
            owner = (thread + turn) % threads
            first, stop = ceil_div(row.tasks * owner, threads), ceil_div(row.tasks * (owner + 1), threads)
            claimed = counters + (owner + 1) * STRIDE
            while first + observe(claimed) < stop:
                task = first + fetch_add(claimed, 1)
                if task < stop:
                    if observe(fault) == 0 and call_kernel(row.kernel, row.params, task, scratch):
                        exchange(fault, index + 1)
                    finished += 1
        if finished:
            fetch_add(counters, finished)


@helper
def cost_of_table(table: TableHeader) -> int:
    cost = 0
    for index in range(table.stop):
        cost += min(table.launches[0].rows[index].cost, 2 * PORTION)
    return cost


@helper
def is_shared(table: TableHeader, first: int, stop: int) -> bool:
    """Whether these rows have work for more than one thread."""
    for index in range(first, stop if table.threads > 1 else first):  # noqa: SIM110 (numba)
        if table.launches[0].rows[index].tasks > 1:
            return True
    return False


@helper
def run_rows(table: TableHeader, first: int, stop: int, is_shared: bool) -> int:
    """With the pool's help, unless another call has it. Returns one more than the index of a faulty row, or zero."""
    launches, pool = table.launches[0], table.pool
    if not is_shared or exchange(pool + TAKEN, 1) == 1:
        for index in range(first, stop):
            row = launches.rows[index]
            for task in range(row.tasks):
                if call_kernel(row.kernel, row.params, task, launches.scratch):
                    return index + 1
        return 0

    for counter in range((stop - first) * (table.threads + 1)):
        table.counters[counter * STRIDE] = 0
    table.progress[FIRST], table.progress[END], table.progress[FAULT] = first, stop, 0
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
    return table.progress[FAULT]


@kernel
def run_table(table: TableHeader, first: int, scratch: Floats) -> int:
    """Run a portion of the rows from `first` on. Returns the next row, or minus what `run_rows` says of a fault."""
    stop, cost = first, 0
    while stop < table.stop and cost <= PORTION:
        cost += table.launches[0].rows[stop].cost
        stop += 1
    fault = run_rows(table, first, stop, is_shared(table, first, stop))
    return -fault if fault else stop


@kernel
def serve(pool: PoolState, thread: int, scratch: Floats) -> int:
    """A worker's loop. It returns when there has been no job for a while."""
    seen, spins = -1, 0
    fetch_add(pool.words + SPINNING, 1)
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
    fetch_add(pool.words + SPINNING, -1)
    return 0

"""Run stage after stage without Python: the branches and loops of a model, and its sizes that depend on data.

Whatever is out of the ordinary, such as a failed guard, too little memory or faulty data, is left to Python. A stage
changes nothing until it has succeeded, so Python simply runs it from its start.
"""

from collections.abc import Sequence
from typing import NamedTuple, cast

from ...ir import size_program
from ..jit.decorators import helper, intrinsic, kernel
from ..jit.records import Bytes, EmittedRecord, Floats, Longs, Signature
from ..jit.values import I8, I64, EmittedPointer, as_int, emit
from .scheduler import PORTION, SPINNING, cost_of_table, is_shared, observe, run_rows, table_at

DATA, ROOM, SPARE, _, NBYTES, RANK, DIMS = range(7)
"""The words of a register: the address and size of its memory, those of a spare one, and what it holds."""
REPLACES, SWAPS, APPENDS = range(3)
"""How a stage writes a register: over its contents, into its spare memory since it reads those, or after them."""
HOLDS, PATCHED = range(2)
STAGE_COST = 10_000
"""So that a loop which does nothing lets Python see Ctrl-C too."""

holds = helper(size_program.holds)


class SizeCode(NamedTuple):
    code: Longs
    length: int
    numbers: Longs


class WordSum(NamedTuple):
    home: int
    number: int
    addend: int


class WordPatch(NamedTuple):
    target: Longs
    value: WordSum


class StageInput(NamedTuple):
    register: Longs
    rank: int
    elements: int
    itemsize: int


class StageResult(NamedTuple):
    register: Longs
    mode: int
    nbytes: WordSum
    rank: int
    shape: Sequence[WordSum]


class CopyOut(NamedTuple):
    source: WordSum
    target: WordSum
    nbytes: WordSum


class LoadedStage(NamedTuple):
    """A loaded executable. `symbols`, `state` and `addresses` are those of its frame."""

    program: SizeCode
    symbols: Longs
    state: Longs
    addresses: Longs
    arena: Longs
    arena_bytes: WordSum
    inputs: Sequence[StageInput]
    input_count: int
    results: Sequence[StageResult]
    result_count: int
    patches: Sequence[WordPatch]
    patch_count: int
    table: int
    """Its address, or 0 if there is no step."""
    copies: Sequence[CopyOut]
    copy_count: int
    following: int
    other: int
    """The address of the stage to try if this one's guards fail, or 0."""


class Lane(NamedTuple):
    stages: Longs
    """For each position, the address of a stage, or 0."""


@intrinsic
def stage_at(address: int) -> LoadedStage:
    return cast(LoadedStage, EmittedRecord(emit().inttoptr(as_int(address), I64.as_pointer()), Signature(LoadedStage)))


@intrinsic
def bytes_at(address: int) -> Bytes:
    return EmittedPointer(emit().inttoptr(as_int(address), I8.as_pointer()), I8)


@helper
def element_at(address: int, itemsize: int) -> int:
    """As a signed integer, with the low byte first."""
    data = bytes_at(address)
    element = data[itemsize - 1]
    for at in range(itemsize - 2, -1, -1):
        element = element << 8 | data[at] & 255
    return element


@helper
def value_of(stage: LoadedStage, terms: WordSum) -> int:
    return stage.addresses[terms.home] + stage.program.numbers[terms.number] + terms.addend


@helper
def admits(stage: LoadedStage) -> bool:
    numbers, count = stage.program.numbers, 0
    for index in range(stage.input_count):
        x = stage.inputs[index]
        if x.elements and x.register[NBYTES] != x.elements * x.itemsize:
            return False
        for at in range(1 + x.rank + x.elements):
            is_element = at > x.rank
            symbol = (
                element_at(x.register[DATA] + (at - 1 - x.rank) * x.itemsize, x.itemsize)
                if is_element
                else x.register[RANK + at]
            )
            if numbers[stage.symbols[count]] != symbol:
                stage.state[HOLDS], stage.state[PATCHED], numbers[stage.symbols[count]] = -1, 0, symbol
            count += 1
    if stage.state[HOLDS] < 0:
        stage.state[HOLDS] = 1 if holds(stage.program.code, stage.program.length, numbers) else 0
    return stage.state[HOLDS] == 1


@helper
def move_home(stage: LoadedStage, home: int, address: int) -> None:
    if stage.addresses[home] != address:
        stage.addresses[home], stage.state[PATCHED] = address, 0


@helper
def is_placed(stage: LoadedStage) -> bool:
    """Give every word its value, unless some memory is too small."""
    if stage.arena[ROOM] < value_of(stage, stage.arena_bytes):
        return False
    move_home(stage, 1, stage.arena[DATA])
    for index in range(stage.input_count):
        move_home(stage, 2 + index, stage.inputs[index].register[DATA])
    for index in range(stage.result_count):
        y = stage.results[index]
        memory, kept = y.register + (SPARE if y.mode == SWAPS else DATA), y.register[NBYTES] if y.mode == APPENDS else 0
        if memory[ROOM] < kept + value_of(stage, y.nbytes):
            return False
        for axis in range(1, y.rank if y.mode == APPENDS and y.register[DIMS] else 0):
            if y.register[DIMS + axis] != value_of(stage, y.shape[axis]):
                return False
        move_home(stage, 2 + stage.input_count + index, memory[DATA] + kept)
    if not stage.state[PATCHED]:
        for index in range(stage.patch_count):
            stage.patches[index].target[0] = value_of(stage, stage.patches[index].value)
        stage.state[PATCHED] = 1
    return True


@helper
def commit(stage: LoadedStage) -> None:
    for index in range(stage.copy_count):
        copy = stage.copies[index]
        source, target = bytes_at(value_of(stage, copy.source)), bytes_at(value_of(stage, copy.target))
        for at in range(value_of(stage, copy.nbytes)):
            target[at] = source[at]
    for index in range(stage.result_count):
        y = stage.results[index]
        words, nbytes, rows = y.register, value_of(stage, y.nbytes), 0
        if y.mode == SWAPS:
            for at in range(2):
                words[DATA + at], words[SPARE + at] = words[SPARE + at], words[DATA + at]
        elif y.mode == APPENDS:
            nbytes, rows = words[NBYTES] + nbytes, words[DIMS]
        words[NBYTES], words[RANK] = nbytes, y.rank
        for axis in range(y.rank):
            words[DIMS + axis] = value_of(stage, y.shape[axis]) + (0 if axis else rows)


@kernel
def run_stages(lane: Lane, position: int, scratch: Floats) -> int:
    """Returns the position at which Python must go on."""
    allowed = PORTION
    while True:
        address = lane.stages[position]
        while address and not admits(stage_at(address)):
            address = stage_at(address).other
        if not address or not is_placed(stage_at(address)):
            return position
        stage = stage_at(address)
        allowed -= STAGE_COST + (cost_of_table(table_at(stage.table)) if stage.table else 0)
        if allowed < 0:
            return position
        if stage.table:
            table = table_at(stage.table)
            shared = is_shared(table, 0, table.stop)
            is_asleep = shared and observe(table.pool + SPINNING) < table.threads - 1
            if is_asleep or run_rows(table, 0, table.stop, shared):
                return position
        commit(stage)
        position = stage.following


@kernel
def run_program(p: SizeCode, task: int, scratch: Floats) -> int:
    return 1 if holds(p.code, p.length, p.numbers) else 0

"""Check a plan's lifetimes and fences without any of the planner's reasoning.

Every element of every value gets a serial number. The plan is then acted out on arenas that hold those numbers.
"""

import math

import numpy as np

from recaffe.ops.buffers import ARENA
from recaffe.ops.ir.schema import OPS
from recaffe.ops.ir.types import STRING

NOTHING = -1
MOVERS = ("Concat", "Split", "Slice")


class BadPlanError(AssertionError):
    pass


def require(condition, fact):
    if not condition:
        raise BadPlanError(fact)


def is_stored(value):
    return not value.is_constant and value.type.dtype != STRING and value.type.size > 0


def home_of(buffer):
    return buffer.memory, buffer.home


class Rehearsal:
    def __init__(self, plan):
        self.places, self.serials, self.count = plan.places, {}, 0
        self.unit = math.gcd(4, *(place.buffer.dtype.itemsize for place in plan.places.values()))
        # For each cell: the serial number in it, the last step to write it, and the last to read it.
        sizes = {(memory, ARENA): size for memory, size in plan.arena_sizes.items()}
        sizes |= {home_of(x.buffer): x.buffer.nbytes for x in plan.places.values() if x.buffer.home != ARENA}
        self.arenas = {home: np.full((3, -(-size // self.unit)), NOTHING, np.int32) for home, size in sizes.items()}

    def cells(self, value):
        """[3, rows, columns, cells of one element]."""
        place = self.places[value]
        columns, itemsize = (value.type.sizes or (1,))[-1], place.buffer.dtype.itemsize
        rows, pitch = value.type.size // columns, place.pitch or columns
        end = place.offset + ((rows - 1) * pitch + columns) * itemsize
        require(place.offset >= 0 and end <= place.buffer.nbytes and pitch >= columns, f"{value} leaves its buffer")
        arena, width = self.arenas[home_of(place.buffer)], itemsize // self.unit
        strides = arena.strides[0], 4 * width * pitch, 4 * width, 4
        return np.ndarray((3, rows, columns, width), np.int32, arena, place.start // self.unit * 4, strides)

    def number(self, value):
        self.serials[value] = np.arange(self.count, self.count + value.type.size, dtype=np.int32)
        self.count += value.type.size

    def follow(self, node):
        """Number the outputs. Elements that are only moved keep their numbers."""
        if node.op in OPS and OPS[node.op].kind == "view" and node.operands[0] in self.serials:
            self.serials[node.output] = self.serials[node.operands[0]]
        elif node.op in MOVERS:
            moved = node.inputs[node.definition.data_inputs]
            for x in moved:
                if x not in self.serials:
                    self.number(x)
            arrays = [self.serials[x].reshape(x.type.sizes) if x in moved else x and x.data for x in node.inputs]
            self.serials.update(zip(node.outputs, (y.ravel() for y in node.evaluate(arrays)), strict=True))
        else:
            for y in node.outputs:
                self.number(y)

    def holds(self, value):
        held = self.cells(value)[0]
        return (held == self.serials[value].reshape(*held.shape[:2], 1)).all()

    def write(self, value):
        held = self.cells(value)[0]
        held[...] = self.serials[value].reshape(*held.shape[:2], 1)

    def act(self, step):
        node = step.node
        operands, outputs = [x for x in node.operands if is_stored(x)], [y for y in node.outputs if is_stored(y)]
        rooms = [
            self.arenas[home_of(t)][:, t.start // self.unit : -(-(t.start + t.nbytes) // self.unit)]
            for t in step.temporaries
        ]
        read, written = [self.cells(x) for x in operands], [*map(self.cells, outputs), *rooms]
        require(step.fence < step.index, f"{step} waits for itself")
        require(all(cells[1].max() <= step.fence for cells in read), f"{step} does not wait for what it reads")
        require(all(cells[1:].max() <= step.fence for cells in written), f"{step} does not wait before it writes")
        for x in operands:
            require(self.holds(x), f"{x} is gone when {step} reads it")
        for y in outputs:
            self.write(y)
        for room in rooms:
            require((room[1] != step.index).all(), f"the temporaries of {step} overlap")
            room[0], room[1] = NOTHING, step.index
        for y in outputs:
            require(self.holds(y), f"{step} overwrites its own result {y}")
        for x in operands:
            require(self.holds(x) or self.is_overwritten_safely(x, node), f"{step} writes over {x} while it reads it")
        for cells in read:
            cells[2] = step.index
        for cells in written:
            cells[1] = step.index

    def is_overwritten_safely(self, x, node):
        """Whether each element is read only by the task that then replaces it."""
        y, last = node.outputs[0], node.parts[-1]
        if (self.places[x], x.type.shape) != (self.places[y], y.type.shape):
            return False
        if last.op in ("Conv", "ConvTranspose", "Dense"):
            return x is last.input(3) and node.operands.count(x) == 1
        return last.op not in ("MatMul", "Attention", "Transpose", "MaxPool", "AveragePool", "ChannelShuffle", *MOVERS)


def check_plan(plan):
    rehearsal, steps = Rehearsal(plan), {step.node: step for step in plan.steps}
    require([step.node for step in plan.steps] == [n for n in plan.nodes if n in steps], "the steps are out of order")
    for x in filter(is_stored, plan.inputs):
        rehearsal.number(x)
        rehearsal.write(x)
    for node in plan.nodes:
        rehearsal.follow(node)
        if node in steps:
            rehearsal.act(steps[node])
    for y in filter(is_stored, plan.outputs):
        require(rehearsal.holds(y), f"the output {y} is gone at the end")
    for x in filter(is_stored, plan.inputs):
        is_outside = plan.places[x].buffer.home != ARENA
        require(not is_outside or rehearsal.holds(x), f"the input {x} is gone at the end")

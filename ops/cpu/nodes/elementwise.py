"""Elementwise ops and chains of them."""

from collections.abc import Sequence

from ...backend import everything
from ...defs.elementwise import Instruction
from ...ir.declined import Declined
from ...ir.graph import Node
from ...ir.rounding import round_up
from ...ir.tracing import least
from ..jit.library import KernelName
from ..jit.machine import LANES, LINE
from ..kernels.elementwise import ADDRESSES, BLOCK, Chain, Link, LinkCall, Planes, Slot, map_link, run_chain
from ..kernels.maps import MAPS
from ..launch import Launch
from ..operands import WordView, grid
from ..work import Work
from .registry import Accepted, answers
from .rows import as_rows, blocking


def attr_values(attrs: Sequence[tuple[str, object]]) -> list[float]:
    """An op's attributes as its entry in MAPS takes them."""
    return [float(value) for _, value in sorted(attrs) if isinstance(value, int | float)]


@answers("Elementwise", *MAPS)
def elementwise(node: Node) -> Accepted | Declined:
    single = Instruction(node.op, tuple(range(len(node.inputs))), tuple(node.attrs.items()))
    program: Sequence[Instruction] = node.attrs.get("program", [single])
    if missing := [link.op for link in program if link.op not in MAPS]:
        return Declined(f"there is no numba kernel for {missing[0]}")

    def build(work: Work) -> None:
        launch_chain(work, program, [work.operand(x) for x in node.operands], work.operand(node.output))

    return Accepted(build, in_place=node.operands, pitched=everything(node))


@answers("ChannelAffine")
def channel_affine(node: Node) -> Accepted:
    def build(work: Work) -> None:
        x, *vectors = map(work.operand, node.operands)
        columns = [vector.along(node.attrs["axis"], len(x.shape)) for vector in vectors]
        program = [Instruction("Mul", (0, 1)), Instruction("Add", (3, 2))]
        launch_chain(work, program, [x, *columns], work.operand(node.output))

    return Accepted(build, in_place=node.operands[:1], pitched=everything(node))


def launch_chain(work: Work, program: Sequence[Instruction], inputs: Sequence[WordView], y: WordView) -> None:
    operands = as_rows([*(x.broadcast(y.shape) for x in inputs), y])
    *planes, rows, columns = shape = operands[0].shape
    block_columns = least(columns, BLOCK)
    padded_columns = round_up(block_columns, LANES)
    block_rows = least(rows, BLOCK // padded_columns)

    tensors = [
        Planes(x.data, grid(planes, x.strides[:-2]), Slot(index, *x.strides[-2:])) for index, x in enumerate(operands)
    ]
    inner = [Slot(len(tensors) + index, padded_columns, 1) for index in range(len(program) - 1)]
    slots = [*(tensor.slot for tensor in tensors[:-1]), *inner, tensors[-1].slot]
    calls = []
    for result, instruction in zip(slots[len(inputs) :], program, strict=True):
        attrs = attr_values(instruction.attrs)
        first, second = (*attrs, 0.0, 0.0)[:2]
        used = [result, *(slots[index] for index in instruction.operands)]
        link = Link(used, first, second, instruction.op, len(instruction.operands), len(attrs))
        calls.append(LinkCall(KernelName.of(map_link, link), [link]))

    first_block = round_up(2 * (ADDRESSES + len(tensors) + len(calls)), LINE)
    cut, tasks = blocking(work, shape, block_rows, block_columns, 60 + len(calls) * block_rows * padded_columns // 4)
    chain = Chain(tensors, len(tensors), calls, len(calls), first_block, cut)
    work.add(Launch(run_chain, chain, tasks, scratch=first_block + len(calls) * BLOCK))

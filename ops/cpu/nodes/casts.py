"""The Casts at the edges of a float16 model."""

from ...ir.declined import Declined
from ...ir.graph import Node
from ...ir.rounding import ceil_div
from ...ir.types import FLOAT16, FLOAT32
from ..jit.halves import CONVERTS_FLOAT16
from ..jit.machine import LINE
from ..kernels.casts import FloatCast, convert_floats
from ..launch import Launch
from ..work import Work
from .registry import Accepted, answers


@answers("Cast", dtypes=(FLOAT32, FLOAT16))
def cast(node: Node) -> Accepted | Declined:
    x, y = node.operands[0], node.output
    if {x.type.dtype, y.type.dtype} != {FLOAT16, FLOAT32}:
        return Declined(f"the result is {y.type.dtype}; the kernel converts between float16 and float32")
    if y.type.dtype == FLOAT16 and not CONVERTS_FLOAT16:
        return Declined("this CPU has no instruction that rounds to float16")

    def build(work: Work) -> None:
        lines, tasks = work.split(ceil_div(x.type.size, LINE), 4)
        ends = work.operand(x).data, work.operand(y).data
        work.add(Launch(convert_floats, FloatCast(*ends, x.type.size, lines * LINE, y.type.dtype == FLOAT16), tasks))

    return Accepted(build)

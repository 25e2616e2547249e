"""RandomUniform and RandomNormal."""

import numpy as np

from ...defs.random import seed_bits
from ...ir.graph import Node
from ...ir.rounding import ceil_div
from ...ir.types import FLOAT64, INDICES
from ..kernels import random
from ..launch import Address, Launch
from ..own_arrays import unused_seed
from ..work import Work
from .registry import Accepted, answers


@answers("RandomUniform", "RandomNormal", dtypes=INDICES)
def draw(node: Node) -> Accepted:
    seed, is_normal = node.attrs["seed"], node.op == "RandomNormal"

    def build(work: Work) -> None:
        y, position = work.operand(node.output), [random.Position(work.operand(x).data) for x in node.operands[1:]]
        pairs, tasks = work.split(ceil_div(y.size, 2), 20 if is_normal else 4)
        params = random.Draw(
            y=y.data,
            size=y.size,
            per_task=2 * pairs,
            seed=Address(unused_seed if seed is None else np.array([seed_bits(seed)], np.uint64)),
            advances=int(seed is None),
            position=position,
            depth=len(position),
            is_normal=is_normal,
            is_double=node.attrs["dtype"] == FLOAT64,
        )
        work.add(Launch(random.draw, params, tasks, scratch=4 * random.PAIRS))

    return Accepted(build)

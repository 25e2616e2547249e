"""RandomUniform and RandomNormal."""

import os

import numpy as np

from ...defs.random import seed_bits
from ...ir.graph import Node
from ...ir.rounding import ceil_div
from ...ir.types import FLOAT64, INDICES
from ..kernels import random
from ..launch import Address, Launch
from ..work import Work
from .registry import Accepted, answers

_unused_seed = np.zeros(1, np.uint64)
"""The kernels of all unseeded nodes take it and count it on, atomically. Plans hold its address."""


def _choose_unused_seed() -> None:
    _unused_seed[0] = seed_bits(None)


_choose_unused_seed()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_choose_unused_seed)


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
            seed=Address(_unused_seed if seed is None else np.array([seed_bits(seed)], np.uint64)),
            advances=int(seed is None),
            position=position,
            depth=len(position),
            is_normal=is_normal,
            is_double=node.attrs["dtype"] == FLOAT64,
        )
        work.add(Launch(random.draw, params, tasks, scratch=4 * random.PAIRS))

    return Accepted(build)

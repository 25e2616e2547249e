"""Find, among keys that are known."""

import numpy as np

from ...ir.declined import Declined
from ...ir.graph import Node
from ...ir.types import FLOAT32, FLOAT64, INDICES, INT64
from ..kernels.keys import Search, find
from ..launch import Address, Launch
from ..work import Work
from .registry import Accepted, answers


def order_keys(x: np.ndarray) -> np.ndarray:
    """What a kernel's `order_key` makes of signed integers, and of floats other than NaN."""
    if x.dtype.kind == "i":
        return x
    sizes = np.abs(x).view(f"i{x.itemsize}")
    return np.where(x < 0, -sizes, sizes)


def _sorted_with_positions(keys: np.ndarray) -> np.ndarray:
    order = np.argsort(keys, kind="stable")
    is_nan = keys[order] != keys[order]  # these come last, and equal nothing
    largest = np.iinfo(INT64).max
    return np.stack([np.where(is_nan, largest, order_keys(keys[order]).astype(INT64)), np.where(is_nan, -1, order)])


@answers("Find", dtypes=(*INDICES, FLOAT32, FLOAT64))
def find_known(node: Node) -> Accepted | Declined:
    keys, needles = node.operands
    if not keys.is_constant or keys.has_traced_elements:
        return Declined("the keys can change between runs")

    def build(work: Work) -> None:
        table = work.derived_array(keys, "sorted", lambda: _sorted_with_positions(keys.array.ravel()))
        x, y, count, key_count = (
            work.operand(needles).data,
            work.operand(node.output).data,
            needles.type.size,
            table.shape[1],
        )
        per_task, tasks = work.split(count, 5 + 3 * key_count.bit_length())
        params = Search(
            x, y, count, per_task, Address(table), Address(table, table[0].nbytes), key_count, keys.type.dtype.name
        )
        work.add(Launch(find, params, tasks))

    return Accepted(build)

"""What tools say about a step."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from ...ops.backend import Step, Storage
from ...ops.defs.quantized import Rounding
from ...ops.ir.graph import Node, Value
from ...ops.ir.types import TensorType
from ..predictor import Predictor


def stand_in(predictor: Predictor, **options: Any) -> Predictor:
    """A predictor with the same state to make calls on, so that a tool leaves that of the user's own as it is."""
    if not options and not predictor.config.net.interface.state:
        return predictor
    config, state = predictor.__getstate__()
    twin = Predictor.__new__(Predictor)
    twin.__setstate__((replace(config, **options) if options else config, state))
    return twin


def step_keys(steps: Iterable[Step]) -> Iterator[Hashable]:
    """For steps in running order, keys that are equal for each round of a loop, even where rounds differ in plan."""
    met: Counter[Hashable] = Counter()
    latest = -1
    for step in steps:
        if step.index <= latest:  # another stage begins
            met.clear()
        kind, latest = (str(step.node.origin), step.op, step.node.outputs[0].name), step.index
        met[kind] += 1
        yield (kind, met[kind]) if step.node.origin else step.identity


def as_run(step: Step, storage: Storage) -> Node:
    """The node of a step that has just run, with the sizes that depended on data filled in."""
    node = step.node
    if all(y.type.is_sized for y in node.outputs):
        return node
    return replace(node, outputs=tuple(Value(y.name, TensorType.of(storage.array(y))) for y in node.outputs))


def details(node: Node) -> str:
    """What tells a node from others of its op, as in "3x3/2 g32 +residual +Relu"."""
    return ", ".join(filter(None, map(_details, node.parts)))


def _details(node: Node) -> str:
    attrs, words = node.attrs, []
    if (window := attrs.get("window")) and attrs.get("kernel") != ():
        kernel = attrs.get("kernel") or node.operands[1].type.shape[2:]
        stride = max(window.strides, default=1)
        words.append("x".join(map(str, kernel)) + f"/{stride}" * (stride > 1))
    if attrs.get("group", 1) > 1:
        words.append(f"g{attrs['group']}")
    if "bits" in attrs and "block_size" in attrs:
        words.append(f"{attrs['bits']}-bit")
    if isinstance(rounding := attrs.get("rounding"), Rounding) and (rounding.low, rounding.high) != (0, 255):
        words.append("+Relu" if (rounding.low, rounding.high) == (rounding.zero_point, 255) else "+Clip")
    if "exact_residual" in attrs and node.input(3):
        words.append("+residual")
    if activation := attrs.get("activation"):
        words.append(f"+{activation.op}")
    words += [link.op for link in attrs.get("program", ())]
    return " ".join(words)

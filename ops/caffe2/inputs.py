"""Which blobs are a net's inputs. Caffe2 lists them together with the weights, and often fills them with dummies."""

from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from ...proto import NetDef
from ..ir.types import FLOAT32
from .steps import NetStep, written
from .table import OPERATORS


def infer_inputs(
    read: Sequence[str], external: Sequence[str], supplied: Collection[str], placeholders: Collection[str]
) -> list[str]:
    """Of the blobs that a net reads from outside, those without a real value; else its first external input."""
    unfilled = dict.fromkeys(name for name in read if name not in supplied or name in placeholders)
    in_order = dict.fromkeys([*(name for name in external if name in unfilled), *unfilled])
    return list(in_order or external[:1])


def find_placeholders(
    steps: Sequence[NetStep], blobs: Mapping[str, np.ndarray], init_nets: Iterable[NetDef]
) -> set[str]:
    """The dummies that exporters write for inputs: a [1, 1] zero, or a ConstantFill of shape [1] without a value."""
    makers = {name: definition for net in init_nets for definition in net.op for name in definition.output}

    def is_dummy(name: str) -> bool:
        array, maker = blobs[name], makers.get(name)
        is_valueless = maker and maker.type == "ConstantFill" and all(arg.name != "value" for arg in maker.arg)
        has_dummy_shape = array.shape == (1, 1) or (array.shape == (1,) and is_valueless)
        return bool(has_dummy_shape and array.dtype == FLOAT32 and array.item() == 0)

    read = {name for step in steps for name in step.reads if name in blobs}
    return set(filter(is_dummy, read - written(steps).keys() - find_weights(steps)))


def find_weights(steps: Iterable[NetStep]) -> set[str]:
    """The blobs from outside that some operator uses as a weight or a bias."""
    weights: set[str] = set()
    made: set[str] = set()
    for step in steps:
        if entry := OPERATORS.get(step.type):
            weights.update(name for i, name in enumerate(step.reads) if entry.role(i).is_weight and name not in made)
        made.update(step.writes)
    return weights

"""Memories: inputs that take an output's value from the call before, such as recurrent state or a key-value cache."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from ..ops.ir.builder import Builder
from ..ops.ir.graph import Value
from ..ops.ir.types import INT64
from ..ops.model import CALL_COUNT, Declared, Interface, Net, full_name
from ..proto.base.errors import InputError
from ..proto.base.wording import listing


def checked_pairs(memories: Mapping[str, str] | None) -> dict[str, str]:
    pairs = {} if memories is None else memories
    if not isinstance(pairs, Mapping) or not all(isinstance(name, str) for pair in pairs.items() for name in pair):
        raise InputError(f"memories must be a dict from an input's name to an output's name, not {memories!r}.")
    return dict(pairs)


class Remembering(Net):
    """A net whose paired inputs have become state. Their outputs are no longer returned, unless in `returned`."""

    def __init__(self, net: Net, pairs: Mapping[str, str], returned: Collection[str]) -> None:
        self._net, self.may_optimize, self.metadata = net, net.may_optimize, net.metadata
        old = net.interface
        readable = (*old.inputs, *old.defaults)
        memories = {full_name(x, readable): full_name(y, old.outputs) for x, y in pairs.items()}
        if unknown := [name for name in memories if name not in readable]:
            raise InputError(
                f"memories maps each input to the output that replaces it, but the model reads no input named "
                f"{listing(unknown)}. Its inputs are: {listing(old.inputs)}."
            )
        hidden = set(memories.values()).difference(full_name(name, old.outputs) for name in returned)
        self.interface = replace(
            old,
            inputs=tuple(name for name in old.inputs if name not in memories),
            outputs=tuple(name for name in old.outputs if name not in hidden),
            state=tuple(dict.fromkeys([*old.state, *memories])),
            memories=memories,
        )
        if clashing := [name for name in self.interface.outputs if memories.get(name, name) != name]:
            raise InputError(f"{listing(clashing)} cannot be both a memory and an output.")

    def lower(self, builder: Builder, blobs: Mapping[str, Value]) -> Mapping[str, Value]:
        results = self._net.lower(builder, blobs)
        return {**results, **{name: results[output] for name, output in self.interface.memories.items()}}


def first_value(interface: Interface, name: str, feeds: Mapping[str, np.ndarray]) -> np.ndarray:
    """Zeros in the declared shape. An open axis that the model makes grow starts empty; others follow the inputs."""
    if name == CALL_COUNT:
        return np.zeros((), INT64)
    own, after = (interface.declared.get(x, Declared()) for x in (name, interface.memories[name]))
    fed = {
        label: size
        for other, array in feeds.items()
        for label, size in zip(interface.declared.get(other, Declared()).shape or (), array.shape, strict=False)
        if isinstance(label, str)
    }
    sizes: list[int | None] = []
    for axis, size in enumerate(own.shape or ()):
        next_size = after.shape[axis] if after.shape and axis < len(after.shape) else None
        if not isinstance(size, str):
            sizes.append(size)
        elif size == next_size or (size in fed and (axis == 0 or next_size is None or size not in str(next_size))):
            sizes.append(fed.get(size, 1))
        else:
            sizes.append(0)
    if own.dtype is None or own.shape is None or None in sizes:
        raise InputError(
            f"the model does not say what shape the memory '{name}' starts with. Feed it in the first call, "
            f"or assign config.workspace['{name}']."
        )
    return np.zeros([size or 0 for size in sizes], own.dtype)

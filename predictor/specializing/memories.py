"""Memories: inputs that take an output's value from the call before, such as recurrent state or a key-value cache."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ...ops.ir.graph import Value
from ...ops.model import Net, Written, full_name
from ...proto.base.errors import InputError
from ...proto.base.wording import listing

if TYPE_CHECKING:
    from ...ops.ir.builder import Builder


def checked_pairs(memories: Mapping[str, str] | None) -> dict[str, str]:
    pairs = {} if memories is None else memories
    if not isinstance(pairs, Mapping) or not all(isinstance(name, str) for pair in pairs.items() for name in pair):
        raise InputError(f"memories must be a dict from an input's name to an output's name, not {memories!r}.")
    return dict(pairs)


class Remembering(Net):
    """A net whose paired inputs have become state. Their outputs are no longer returned, unless in `returned`."""

    def __init__(self, net: Net, pairs: Mapping[str, str], returned: Collection[str]) -> None:
        self._net, self.may_optimize, self.metadata = net, net.may_optimize, net.metadata
        self.identity, old = net.identity, net.interface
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

    def lower(self, builder: "Builder", blobs: Mapping[str, Value]) -> Mapping[str, Value]:
        results = self._net.lower(builder, blobs)
        return {**results, **{name: results[output] for name, output in self.interface.memories.items()}}

    def operators(self) -> Sequence[Written]:
        return self._net.operators()

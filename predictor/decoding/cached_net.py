"""A language model as a net from new tokens to the next one's logits, with its cache in one store."""

import contextlib
import functools
import re
from collections.abc import Mapping, Sequence

import numpy as np

from ...ops.defs.attention import sizes_by_head
from ...ops.defs.key_cache import Shelf
from ...ops.ir.builder import Builder
from ...ops.ir.graph import NodeError, Value, constant
from ...ops.ir.schema import require
from ...ops.ir.types import FLOAT16, FLOAT32, INT64, TensorType
from ...ops.model import Declared, Interface, Net, Written
from ...proto.base.errors import UnsupportedError
from ...proto.base.wording import listing
from ..specializing.lowering import Weights

IDS, LENGTH, STORE = "input_ids", "length of the cache", "store of the cache"
LOGITS, WRITTEN = "logits", "positions in all caches"
BRANCH = "use_cache_branch"

_RANKS = {IDS: 2, "attention_mask": 2, "position_ids": 2, "cache_position": 1, BRANCH: 1}
"""Of the inputs that are made here."""
_PAST = re.compile(r"^past(_key_values)?")
_PRESENT = re.compile(r"^present(_key_values)?")


class CachedNet(Net):
    """Masks and positions are made in the graph. Each past is a ReadCache, and each present goes to a WriteCache."""

    def __init__(self, net: Net, weights: Weights, head_features: int | None) -> None:
        self._net, self.may_optimize, self.metadata = net, net.may_optimize, net.metadata
        self.identity, old = net.identity and (net.identity, "decoder", head_features), net.interface
        self._presents = _paired(old)
        self.shelves: dict[str, Shelf] = {}
        self.block_floats = 0
        probed = functools.cache(lambda: _appended_features(net, weights))
        for past, present in self._presents.items():
            heads, features = _declared_sizes(old, past, present)
            if not heads or not (features := features or head_features or probed().get(past)):
                raise UnsupportedError(f"'{past}' is {old.declared[past].shape_text}, which leaves its heads open.")
            self.shelves[past] = Shelf(self.block_floats, heads, features)
            self.block_floats = self.shelves[past].stop
        self.is_merged = BRANCH in old.inputs
        self.takes_one_token = (old.declared.get(IDS, Declared()).sizes or ())[1:] == (1,)
        declared = {
            IDS: Declared(INT64, (1, 1 if self.takes_one_token else None)),
            LENGTH: Declared(INT64, ()),
            STORE: Declared(FLOAT32, (None, self.block_floats)),
        }
        self.interface = Interface(
            tuple(declared), (LOGITS, WRITTEN), old.defaults, old.state, declared=declared, counts=(LENGTH,)
        )

    def operators(self) -> Sequence[Written]:
        return self._net.operators()

    def lower(self, builder: Builder, blobs: Mapping[str, Value]) -> Mapping[str, Value]:
        b, store, length = builder, blobs[STORE], blobs[LENGTH]
        results = self._net.lower(b, {**blobs, **self._inputs(b, blobs[IDS], store, length)})
        b.origin = None
        logits = results[LOGITS]
        require(logits.type.rank == 3, "the logits must be [batch, position, token]")
        last = b.add("Slice", logits, b.constant([-1], INT64), b.constant([2**63 - 1], INT64), axes=(1,), steps=(1,))
        written = [
            b.add("WriteCache", _wide(b, results[self._presents[past]]), store, length, shelf=shelf)
            for past, shelf in self.shelves.items()
        ]
        return {**results, LOGITS: _wide(b, last), WRITTEN: functools.reduce(functools.partial(b.add, "Add"), written)}

    def _inputs(self, b: Builder, ids: Value, store: Value, length: Value) -> dict[str, Value]:
        one, old = b.constant(1, INT64), self._net.interface
        total = b.add("Add", length, b.add("Gather", b.add("Shape", ids), one))
        mask_shape = b.add("Concat", b.constant([1], INT64), b.add("Unsqueeze", total, axes=(0,)), axis=0)
        positions = b.add("Range", length, total, one)

        def dtype_of(name: str) -> np.dtype | None:
            return old.declared.get(name, Declared()).dtype

        made = {
            IDS: ids,
            "attention_mask": b.add("Expand", b.constant(1, dtype_of("attention_mask") or INT64), mask_shape),
            "position_ids": b.add("Unsqueeze", positions, axes=(0,)),
            "cache_position": positions,
            BRANCH: b.constant([True]),  # an empty past serves a first call
        }
        made |= {past: b.add("ReadCache", store, length, shelf=shelf) for past, shelf in self.shelves.items()}
        for name, x in made.items():
            if (dtype := dtype_of(name)) is not None and dtype != x.type.dtype:
                made[name] = b.add("AsFloat16", x) if dtype == FLOAT16 else b.fold("Cast", x, to=dtype)
        return {name: made[name] for name in old.inputs}


def _wide(b: Builder, x: Value) -> Value:
    """A float16 model is computed in float32, so this rounds nothing."""
    return x if x.type.dtype == FLOAT32 else b.add("Cast", x, to=FLOAT32)


def _paired(interface: Interface) -> dict[str, str]:
    """The present of each past. Any other input must be one that can be made."""
    inputs, outputs = interface.inputs, interface.outputs
    if IDS not in inputs or LOGITS not in outputs:
        raise UnsupportedError(
            f"Decoder runs language models from {IDS} to {LOGITS}, but this model goes from {listing(inputs)} to "
            f"{listing(outputs)}."
        )
    presents = {_PRESENT.sub("", name): name for name in outputs if _PRESENT.match(name)}
    pasts = [name for name in inputs if _PAST.match(name)]
    if others := [name for name in inputs if name not in pasts and name not in _RANKS]:
        raise UnsupportedError(f"the model reads {listing(others)}, which Decoder cannot make from tokens.")
    if not pasts:
        raise UnsupportedError(
            "the model has no key-value cache among its inputs", "Export it with --task text-generation-with-past."
        )
    if lone := [name for name in pasts if _PAST.sub("", name) not in presents]:
        raise UnsupportedError(f"the model has no output that continues {listing(lone)}.")
    for name, rank in _RANKS.items():
        declared = interface.declared.get(name, Declared())
        if name in inputs and declared.shape is not None and len(declared.shape) != rank:
            raise UnsupportedError(f"'{name}' is {declared.shape_text}, but Decoder makes it with {rank} axes.")
    return {name: presents[_PAST.sub("", name)] for name in pasts}


def _declared_sizes(interface: Interface, past: str, present: str) -> tuple[int | None, int | None]:
    """The number of heads, and of features in each."""
    declared = interface.declared.get(past, Declared())
    sizes, later = declared.sizes or (), interface.declared.get(present, Declared()).sizes or ()
    if len(sizes) != 4 or sizes[0] not in (None, 1) or sizes[2] is not None or declared.dtype not in (FLOAT16, FLOAT32):
        raise UnsupportedError(
            f"'{past}' is {declared.dtype}{declared.shape_text}, but Decoder keeps only float32 and float16 caches of "
            "[batch, heads, positions, features] that grow with each token."
        )
    later = later if len(later) == 4 else sizes
    return sizes[1] or later[1], sizes[3] or later[3]


def _appended_features(net: Net, weights: Weights) -> dict[str, int | None]:
    """For each past, the features of what the model appends to it. This takes a lowering, so settings come first."""
    builder, declared = Builder(), net.interface.declared
    inputs = {
        name: Value(name, TensorType(declared[name].dtype or INT64, declared[name].sizes or ()))
        for name in net.interface.inputs
    }
    with contextlib.suppress(NodeError):
        net.lower(builder, {name: constant(held.twin(), name) for name, held in weights.items()} | inputs)
    names, found = {x: name for name, x in inputs.items()}, dict[str, int | None]()
    for node in builder.nodes:
        if node.operands and (name := names.get(node.operands[0])):
            if node.op == "Cast":
                names[node.output] = name
            elif node.op in ("Concat", "ExtendCache") and (new := node.input(1)) and node.output.type.rank == 4:
                features = sizes_by_head(new.type, node.output.type.shape[1])[3]
                found[name] = features if isinstance(features, int) else None
    return found

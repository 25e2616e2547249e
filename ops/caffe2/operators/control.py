"""If and While. Their nets share the workspace, so what goes in and out is whatever blobs those touch."""

import contextlib
import functools
import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ....proto.base.errors import UnsupportedError
from ....proto.tensors import QuantizedArray
from ...ir.builder import Builder
from ...ir.fragments import END
from ...ir.graph import NodeError, Value, constant
from ...ir.schema import require, require_dtype
from ...ir.subgraphs import add_if, add_loop
from ...ir.types import BOOL, INT64, STRING
from ..steps import Scope
from ..table import LazyValue, operator
from .common import calculate, converted, verified

Blobs = Mapping[str, Value]
Subnet = Callable[[Builder, Blobs], Blobs]
"""Adds a net's nodes, and gives the blobs as they are afterwards."""

_MAX_PEELED_ROUNDS = 3


def _is_blank(x: Value) -> bool:
    """A blob that was never written is an empty vector, whose dtype says nothing."""
    return x.type.shape == (0,)


def _fitted(b: Builder, name: str, x: Value, alternatives: Sequence[Value]) -> Value:
    """`x` with a type that the values on other paths share."""
    types = [other.type for other in (x, *alternatives) if not _is_blank(other)] or [x.type]
    if len({type_.quantization for type_ in types}) > 1:
        raise UnsupportedError(f"the scale or the zero point of '{name}' depends on the way that the net takes")
    if _is_blank(x):
        empty, quantization = np.empty(0, types[0].dtype), types[0].quantization
        x = constant(QuantizedArray(empty, *quantization) if quantization else empty)
    rank = max(type_.rank for type_ in types)
    return x if x.type.rank == rank else b.add("AnyRank", x, rank=rank)


def _is_of_another_kind(old: Value, new: Value) -> bool:
    return old.type.dtype.kind != new.type.dtype.kind and STRING not in (old.type.dtype, new.type.dtype)


def _left_as_it_was(b: Builder, name: str, old: Value, written: Sequence[Value]) -> Value:
    """Exporters fill outputs with float zeros, whatever the net writes to them. Only zeros may change their kind."""
    new = next((x for x in written if not _is_blank(x)), old)
    if _is_blank(old) or not _is_of_another_kind(old, new):
        return old
    fact = f"the dtype of '{name}' depends on the way that the net takes"
    return verified(b, converted(b, old, new.type.dtype), calculate(b, "Equal", old, 0), fact)


def _either(b: Builder, before: Blobs, condition: Value, names: Sequence[str], *paths: Callable[[], Blobs]) -> Blobs:
    """The blobs after the first path if the condition holds, and otherwise after the second."""
    require_dtype((BOOL,), condition.type)
    trials = []  # they only tell the types, and nothing reads their nodes
    for path in () if condition.type.content in ((True,), (False,)) else paths:
        with contextlib.suppress(NodeError):  # `add_if` decides whether this path has to fit
            trials.append(path())

    def result(name: str, x: Value) -> Value:
        alternatives = [trial[name] for trial in trials]
        if x is before.get(name):
            x = _left_as_it_was(b, name, x, [other for other in alternatives if other is not x])
        return _fitted(b, name, x, alternatives)

    def branch(path: Callable[[], Blobs]) -> list[Value]:
        after = path()
        return [result(name, after[name]) for name in names]

    return dict(zip(names, add_if(b, condition, *(functools.partial(branch, path) for path in paths)), strict=True))


def _in_order(scope: Scope, results: Blobs) -> list[LazyValue]:
    """Only the wanted ones are asked for."""
    return [functools.partial(results.__getitem__, name) for name in scope.writes]


@operator("If", outputs=math.inf)
def if_(
    b: Builder, condition: Value, *others: Value, scope: Scope, then_net: Subnet, else_net: Subnet
) -> list[LazyValue]:
    before = dict(zip(scope.reads, (condition, *others), strict=True))
    return _in_order(
        scope, _either(b, before, condition, scope.wanted, lambda: then_net(b, before), lambda: else_net(b, before))
    )


def _changes_form(old: Value, new: Value) -> bool:
    if _is_of_another_kind(old, new) or (_is_blank(old) and old.type.dtype != new.type.dtype):
        return True
    return (old.type.rank, old.type.quantization) != (new.type.rank, new.type.quantization)


@operator("While", outputs=math.inf)
def while_(b: Builder, *inputs: Value, scope: Scope, loop_net: Subnet, cond_net: Subnet) -> list[LazyValue]:
    condition, carried = scope.kept[0], list(dict.fromkeys([*scope.kept, *scope.wanted]))

    def one_round(blobs: Blobs) -> Blobs:
        return cond_net(b, loop_net(b, blobs))

    def peeled_round(blobs: Blobs, number: int) -> Blobs:
        with b.in_round(b.constant(number, INT64)):
            return one_round(blobs)

    def repeated(before: Blobs, peeled: int) -> Blobs:
        """A Loop's values keep their form, so a round that changes it, as by first writing a blob, goes before it."""
        trial = one_round(before)
        if changed := [name for name in carried if _changes_form(before[name], trial[name])]:
            require(peeled < _MAX_PEELED_ROUNDS, f"the rank of '{changed[0]}' keeps changing from round to round")
            return _either(
                b,
                before,
                before[condition],
                scope.wanted,
                lambda: repeated(peeled_round(before, peeled), peeled + 1),
                lambda: before,
            )

        def body(_iteration: Value, values: Sequence[Value]) -> list[Value]:
            after = one_round({**before, **dict(zip(carried, values, strict=True))})
            return [after[name] for name in (condition, *carried)]

        initial = [before[name] for name in carried]
        results = add_loop(b, b.constant(END, INT64), before[condition], initial, body, peeled)
        return dict(zip(carried, results, strict=True))

    return _in_order(scope, repeated(cond_net(b, dict(zip(scope.reads, inputs, strict=True))), 0))

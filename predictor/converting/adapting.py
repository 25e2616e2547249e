"""Turn a call's sequences, maps and optionals into tensors, and tensors into such results."""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from itertools import repeat
from operator import setitem
from typing import Any

import numpy as np

from ...ops.adapters import NO_AXIS, Adapter
from ...ops.ir.types import FLOAT32, INT64, STRING, blank
from ...ops.model import Declared, Interface
from ...proto.base.errors import InputError
from .arrays import as_tensor, converted, same_kind
from .feeds import given_names, require_fed


def plain_inputs(interface: Interface, given: Mapping[str, Any]) -> Mapping[str, Any]:
    """The call with tensors in place of its containers. A call that has those tensors already stays as it is."""
    if not interface.input_adapters:
        return given
    plain = {full: given[name] for full, name in given_names(interface, given).items()}
    for name, adapter in interface.input_adapters.items():
        if adapter.tensors(name)[-1] not in plain:
            if not adapter.is_optional:
                require_fed(interface, [name], plain)
            plain.update(input_tensors(interface, name, plain.pop(name, None)))
    return plain


def input_tensors(interface: Interface, name: str, given: Any) -> dict[str, Any]:
    """Those that stand for one input."""
    adapter = interface.input_adapters.get(name, Adapter("tensor"))
    names = adapter.tensors(name)
    declared = [interface.declared.get(x, Declared()) for x in names]
    return dict(zip(names, _to_tensors(name, adapter, given, declared), strict=True))


def adapted_outputs(interface: Interface, tensors: list[np.ndarray]) -> list[Any]:
    """In the order of the model's outputs."""
    if not interface.output_adapters:
        return tensors
    by_name, adapters = dict(zip(interface.outputs, tensors, strict=True)), interface.output_adapters
    return [
        _from_tensors(adapters[name], *map(by_name.__getitem__, adapters[name].tensors(name)))
        if name in adapters
        else by_name[name]
        for name in interface.output_names
    ]


def _to_tensors(name: str, adapter: Adapter, given: Any, declared: Sequence[Declared]) -> list[Any]:
    if adapter.is_optional:
        if given is None:
            return [blank(x.sizes or (), x.dtype) for x in declared]
        return [*_to_tensors(name, Adapter(adapter.form), given, declared), np.array(True)]
    if adapter.form == "sequence":
        return _packed(name, given, declared[0].dtype)
    if adapter.form == "map":
        if isinstance(given, list) and len(given) == 1:  # as converters' examples pass it
            (given,) = given
        if not isinstance(given, Mapping):
            raise InputError(f"input '{name}' is a map, so it must be a dict, not a {type(given).__name__}.")
        return [_typed(name, list(given), declared[0].dtype), _typed(name, list(given.values()), declared[1].dtype)]
    return [given]


def _typed(name: str, given: Any, dtype: np.dtype | None) -> np.ndarray:
    """Python's own numbers have no dtype to hold against the model's, so whole ones may stand for floats."""
    array = as_tensor(name, given)
    if dtype is None or array.dtype == dtype:
        return array
    is_untyped = not isinstance(given, np.ndarray) and (not array.size or array.dtype.kind + dtype.kind in ("if", "bf"))
    if not (is_untyped or same_kind(array.dtype, dtype)):
        have, need = ("strings" if each == STRING else each for each in (array.dtype, dtype))
        raise InputError(f"input '{name}' holds {have}, but the model needs {need}.", blobs=[name])
    return array.astype(dtype) if is_untyped else converted(name, array, dtype)


def _packed(name: str, given: Any, dtype: np.dtype | None) -> list[np.ndarray]:
    if not isinstance(given, list | tuple):
        raise InputError(f"input '{name}' is a sequence, so it must be a list of arrays, not a {type(given).__name__}.")
    arrays = [_typed(name, x, dtype) for x in given]
    ranks = sorted({x.ndim for x in arrays})
    width = max([1, *ranks])
    shapes = np.array([(NO_AXIS,) * (width - x.ndim) + x.shape for x in arrays], INT64).reshape(len(arrays), width)
    elements = np.concatenate([x.reshape(-1) for x in arrays]) if arrays else np.empty(0, dtype or FLOAT32)
    return [elements, shapes, np.array(ranks, INT64)]


def _from_tensors(adapter: Adapter, first: np.ndarray, *others: np.ndarray) -> Any:
    if adapter.is_optional and not others[-1]:
        return None
    if adapter.form == "scores":
        return _labelled(first, adapter.labels)
    if adapter.form == "sequence":
        return _members(first, others[0])
    if adapter.form == "map":
        return dict(zip(_items(first), _items(others[0]), strict=True))
    return first


def _labelled(scores: np.ndarray, labels: Sequence[int | str]) -> list[dict[int | str, float]]:
    """The keys come sorted, as ONNX Runtime has them."""
    rows = list(map(dict.copy, repeat(dict.fromkeys(sorted(labels), 0.0), len(scores))))
    if len(rows) <= len(labels):
        for row, numbers in zip(rows, scores.tolist(), strict=True):
            row.update(zip(labels, numbers, strict=True))
    else:  # twice as fast for many rows, since no Python code runs for any
        for label, column in zip(labels, scores.T.tolist(), strict=True):
            deque(map(setitem, rows, repeat(label), column), maxlen=0)
    return rows


def _members(elements: np.ndarray, shapes: np.ndarray) -> list[np.ndarray]:
    members, end = [], 0
    for row in shapes.tolist():
        shape = [size for size in row if size != NO_AXIS]
        start, end = end, end + math.prod(shape)
        members.append(elements[start:end].reshape(shape))
    return members


def _items(vector: np.ndarray) -> list[Any]:
    return [x.decode(errors="surrogateescape") for x in vector] if vector.dtype == STRING else vector.tolist()

"""What a session tells about its model."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...ops.model import Declared, Heading
from .ports import Ports

__all__ = ["ModelMetadata", "NodeArg"]

Inferred = Callable[[], Mapping[str, Declared]]
_NO_VERSION = 2**63 - 1


class _Axes(NamedTuple):
    sizes: Mapping[Any, int]
    """Those that the options give to named axes."""
    empty: Mapping[str, Collection[int]]


class NodeArg:
    """An input or an output. What the file leaves open may be `inferred`, which is done only once it is asked for."""

    def __init__(self, name: str, declared: Declared, axes: _Axes, inferred: Inferred = dict) -> None:
        self.name, self._declared, self._axes, self._inferred = name, declared, axes, inferred

    @property
    def type(self) -> str:
        declared = self._declared
        return (declared if declared.dtype is not None else self._inferred().get(self.name, declared)).type_text

    @property
    def shape(self) -> list[int | str | None]:
        """A size is a number, a name or None. A scalar, a sequence and a tensor of unknown rank all give []."""
        if self._declared.containers not in ((), ("optional(",)):
            return []
        sizes, empty = self._axes.sizes, self._axes.empty.get(self.name, ())
        shape = self._inferred().get(self.name, self._declared).shape or ()
        return [0 if axis in empty else sizes.get(size, size) for axis, size in enumerate(shape)]

    def __repr__(self) -> str:
        return f"NodeArg(name='{self.name}', type='{self.type}', shape={self.shape})"


def node_args(
    ports: Ports, heading: Heading, axis_sizes: Mapping[str, int], inferred: Inferred
) -> tuple[list[NodeArg], list[NodeArg], list[NodeArg]]:
    """The inputs, the overridable weights and the outputs."""
    axes = _Axes(dict(axis_sizes), heading.empty_axes)
    inputs = {name: NodeArg(name, x, axes) for name, x in ports.inputs.items()}
    weights = [inputs.pop(name) for name in heading.overridable]
    known = {word for x in ports.inputs.values() for size in x.shape or () if size for word in _words(size)}
    outputs = {
        name: NodeArg(name, y, axes, dict if _says_all(y, known) else inferred) for name, y in ports.outputs.items()
    }
    return list(inputs.values()), weights, [outputs[name] for name in heading.outputs]


def _says_all(declared: Declared, known: set[str]) -> bool:
    """Inference takes a parse of the file, and adds nothing to sizes that are given in terms of the inputs' own."""
    if declared.dtype is None or declared.shape is None:
        return False
    return all(size is not None and _words(size) <= known for size in declared.shape)


def _words(size: int | str) -> set[str]:
    return set(re.findall(r"[^\W\d]\w*", str(size)))


@dataclass
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def model_metadata(heading: Heading) -> ModelMetadata:
    version = _NO_VERSION if heading.version is None else heading.version
    return ModelMetadata(
        heading.producer,
        heading.graph_name,
        heading.domain,
        heading.description,
        heading.graph_description,
        version,
        dict(heading.own_keys),
    )

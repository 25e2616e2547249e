"""What a session tells about its model."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from ...ops.model import Declared, Heading

__all__ = ["ModelMetadata", "NodeArg"]

Shape = list[int | str | None]
_NO_VERSION = 2**63 - 1


class NodeArg:
    """An input or an output. What the file leaves open about an output is inferred, but only once it is asked for."""

    def __init__(
        self,
        name: str,
        declared: Declared,
        axis_sizes: Mapping[str, int],
        empty_axes: Collection[int],
        inferred: Callable[[], Mapping[str, Declared]] = dict,
    ) -> None:
        self.name, self._declared, self._inferred = name, declared, inferred
        self._axis_sizes, self._empty_axes = axis_sizes, empty_axes

    @property
    def type(self) -> str:
        declared = self._declared
        return (declared if declared.dtype is not None else self._inferred().get(self.name, declared)).type_text

    @property
    def shape(self) -> Shape:
        """A size is a number, a name or None. A scalar, a sequence and a tensor of unknown rank all give []."""
        declared = self._declared
        if declared.containers not in ((), ("optional(",)):
            return []
        if declared.sizes is None or None in declared.sizes:
            declared = self._inferred().get(self.name, declared)
        shape = [self._axis_sizes.get(size, size) if isinstance(size, str) else size for size in declared.shape or ()]
        return [0 if axis in self._empty_axes else size for axis, size in enumerate(shape)]

    def __repr__(self) -> str:
        return f"NodeArg(name='{self.name}', type='{self.type}', shape={self.shape})"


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

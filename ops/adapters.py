"""Which tensors stand for an input or output that is no tensor. A graph knows only these."""

from typing import Literal, NamedTuple

NO_AXIS = -1
"""Fills a shape up from the front, in a table whose other rows have more axes."""

_PARTS = {"sequence": ("elements", "shapes", "ranks"), "map": ("keys", "values")}


class Adapter(NamedTuple):
    """The tensors of each form:

    tensor: itself.
    scores: a matrix, each of whose rows the caller gets as a dict from the `labels`.
    sequence: its members' elements end to end, a row of sizes for each member, and the ranks that they may have.
    map: a vector of keys and one of values.

    An optional has one more, a boolean scalar. Where that is false, the others mean nothing.
    """

    form: Literal["tensor", "scores", "sequence", "map"]
    is_optional: bool = False
    labels: tuple[int, ...] | tuple[str, ...] = ()

    def tensors(self, name: str) -> list[str]:
        parts = [f"{name} ({part})" for part in _PARTS.get(self.form, ())] or [name]
        return [*parts, f"{name} (is there)"] if self.is_optional else parts

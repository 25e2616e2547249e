"""The values that are no tensors. They exist only while lowering. An optional that is sure to be empty is None."""

import functools
from dataclasses import dataclass, replace
from typing import Any

from ...ir.builder import Builder
from ...ir.graph import Value
from ..operators.common import index
from .packing import Computed, MemberRun, Packed, Piece, pack
from .varying import Varying


@dataclass(eq=False, frozen=True)
class TensorSequence:
    pieces: tuple[Piece, ...] = ()
    """Single members and runs."""
    whole: Packed | None = None
    """All of them, if a loop is about to read them and should not pack them in each round."""

    @property
    def is_unrolled(self) -> bool:
        return not any(isinstance(piece, MemberRun) for piece in self.pieces)

    def count(self, b: Builder) -> Value:
        counts = [piece.count(b) for piece in self.pieces if isinstance(piece, MemberRun)]
        return functools.reduce(functools.partial(b.fold, "Add"), counts, index(len(self.pieces) - len(counts)))

    def packed(self, b: Builder) -> Packed:
        return self.whole or pack(b, self.pieces)


@dataclass(eq=False, frozen=True)
class Maybe:
    """An optional of which only the run tells whether it is empty."""

    is_there: Value
    value: Any


def before_loop(b: Builder, value: Any) -> Any:
    """What the loop makes no use of is dropped with all other dead nodes."""
    if isinstance(value, TensorSequence) and value.pieces and not isinstance(value.pieces[0], MemberRun):
        return replace(value, whole=value.packed(b))
    return value


def checked(b: Builder, value: Any, holds: Value, fact: str) -> Any:
    """The same value, but whatever reads it fails unless the condition holds."""

    def guarded(x: Any) -> Any:
        match x:
            case Value():
                return b.add("Expect", x, holds, fact=fact)
            case Varying():
                return replace(x, padded=guarded(x.padded))
            case Packed():
                return replace(x, ends=guarded(x.ends))
            case Computed():
                return replace(x, length=guarded(x.length))
            case TensorSequence(pieces=(*earlier, last)):
                return TensorSequence((*earlier, guarded(last)))
            case Maybe():
                return replace(x, is_there=guarded(x.is_there))
        return x

    return guarded(value)


def contents(b: Builder, value: Any) -> Any:
    """What an optional holds. Exporters also hand optionals straight to operators that take their contents."""
    return checked(b, value.value, value.is_there, "the optional is empty") if isinstance(value, Maybe) else value

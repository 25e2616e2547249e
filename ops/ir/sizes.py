"""What shape rules compute with. One rule serves numbers, open sizes, and the traced ones of a plan.

About an open `Size` a rule must assume the best, and note what it needs. A traced size acts as a number, so every check
of a rule becomes a guard of the plan.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, TypeGuard, cast

from .polynomials import (
    Applied,
    Dim,
    Size,
    Symbol,
    atom_of,
    collected,
    evaluate,
    grounds_of,
    joint_grounds,
    lower_bound,
    quotient,
    stretched,
    symbols_in,
    terms_of,
    without,
)
from .tracing import least, most, surely

__all__ = ["Dim", "Size", "Symbol", "evaluate", "lower_bound", "quotient", "symbols_in"]

# Arithmetic. Given ints, each of these gives an int.

product = cast(Callable[[Iterable[Dim]], Dim], math.prod)
total = cast(Callable[[Iterable[Dim]], Dim], sum)


def applied(function: Callable[..., int], *operands: Hashable) -> Dim:
    """function(*operands), for a pure function that takes ints in place of Sizes and gives no negative result."""
    return atom_of(function, operands, 0, None) if Size in map(type, operands) else function(*operands)


def is_number(size: "Dim | None") -> TypeGuard[int]:
    return size is not None and not isinstance(size, Size)


def are_same(a: Sequence[Dim], b: Sequence[Dim]) -> bool:
    """Whether two shapes are equal in every call. Unlike `==`, it leaves no guard."""
    return len(a) == len(b) and all(m is n or surely(m == n) for m, n in zip(a, b, strict=True))


def maximum(a: Dim, b: Dim) -> Dim:
    if is_number(a) and is_number(b):
        return most(a, b)
    if lower_bound(a - b) >= 0:
        return a
    if lower_bound(b - a) >= 0:
        return b
    return atom_of(max, (a, b), max(lower_bound(a), lower_bound(b)), grounds_of(a) or grounds_of(b))


def minimum(a: Dim, b: Dim) -> Dim:
    if is_number(a) and is_number(b):
        return least(a, b)
    if lower_bound(a - b) >= 0:
        return b
    if lower_bound(b - a) >= 0:
        return a
    return atom_of(min, (a, b), min(lower_bound(a), lower_bound(b)), joint_grounds((a, b)))


def share(whole: Dim, parts: Dim) -> Dim:
    """whole / parts, for a shape rule that refuses a remainder. No parts have a share of 0."""
    if not (isinstance(whole, Size) or isinstance(parts, Size)):
        return _share(whole, parts)
    exact = quotient(whole, parts)
    return exact if exact is not None and is_positive(parts) else atom_of(_share, (whole, parts), 0, grounds_of(whole))


def _share(whole: int, parts: int) -> int:
    return whole // parts if parts else 0


def broadcast_size(a: Dim, b: Dim) -> "Dim | None":
    """The size to which both stretch, or None if they cannot."""
    if surely(a == 1) or surely(b == 1):  # first, so that a traced size is not asked whether it is 1 as well
        return a if surely(b == 1) else b
    if a == b or b == 1:
        return a
    if a == 1:
        return b
    if not may_equal(a, b, is_strict=False):
        return None
    if not (isinstance(a, Size) and isinstance(b, Size)):
        return b if isinstance(a, Size) else a
    sizes = list(dict.fromkeys([*stretching(a), *stretching(b)]))
    return atom_of(stretched, sizes, max(min(a.low, b.low), 0), joint_grounds(sizes))


def stretching(size: Size) -> Sequence[Size]:
    """The sizes that it is the broadcast of."""
    return atom.operands if isinstance(atom := size.atom, Applied) and atom.function is stretched else [size]


def is_positive(size: Dim) -> bool:
    """Whether it is at least 1 in the call at hand. The inputs' axes on which the answer rests then need a guard."""
    if not isinstance(size, Size):
        return size > 0
    grounds = grounds_of(size)
    for symbol in symbols_in(size) if grounds is None else grounds:
        symbol.needs_guard = symbol.is_empty is not None
    return grounds is not None


# What shape rules require.


class Equation(NamedTuple):
    """Two sizes that a shape rule needs to be equal, though it could not tell whether they are."""

    left: Dim
    right: Dim
    is_strict: bool
    """If not, there is a way round it: one may be 1 and stretch, for instance."""

    def reduced(self) -> tuple[Dim, Dim]:
        """The two sides, without negative terms and without the terms and atoms that they share."""
        terms = terms_of(self.left - self.right)
        common = next(iter(terms), ())
        for term in terms:
            common = tuple(atom for at, atom in enumerate(common) if common[: at + 1].count(atom) <= term.count(atom))
        left, right = (
            collected((without(term, common), sign * factor) for term, factor in terms.items() if sign * factor > 0)
            for sign in (1, -1)
        )
        return left, right


_equations: ContextVar[list[Equation] | None] = ContextVar("equations", default=None)


@contextmanager
def noting_equations() -> Iterator[list[Equation]]:
    """Those of the shape rules that this thread runs meanwhile."""
    equations: list[Equation] = []
    token = _equations.set(equations)
    try:
        yield equations
    finally:
        _equations.reset(token)


def may_equal(a: "Dim | None", b: "Dim | None", *, is_strict: bool = True) -> bool:
    """For a shape rule that needs the two to be equal. None stands for any size."""
    if a == b or a is None or b is None:
        return True
    if not (isinstance(a, Size) or isinstance(b, Size)):
        return False
    if (equations := _equations.get()) is not None:
        equations.append(Equation(a, b, is_strict))
    return True


def agreed(a: Sequence[Dim], b: Sequence["Dim | None"]) -> tuple[Dim, ...]:
    """One shape for two that must be equal: `a`, but for the numbers that only `b` knows."""
    return tuple([n if type(m) is Size and is_number(n) else m for m, n in zip(a, b, strict=True)])


def may_be_size(element: "Dim | None") -> bool:
    """False for a negative number."""
    return element is None or isinstance(element, Size) or element >= 0


def may_be_one_of(size: Dim, *choices: int) -> bool:
    return any(surely(size == n) for n in choices) or may_equal(size, max(choices), is_strict=False) or size in choices


def shapes_may_equal(a: Sequence["Dim | None"], b: Sequence["Dim | None"]) -> bool:
    return len(a) == len(b) and all(map(may_equal, a, b))

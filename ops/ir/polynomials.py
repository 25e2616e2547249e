"""Sizes as expressions, so that two can be proved equal, and any computed, before a call gives them values.

A Size is a polynomial with integer factors in one canonical form, so `==` means "equal in every call", and `!=` only
"not sure to be". What a polynomial cannot express, such as a quotient or a maximum, is one of its atoms.
"""

import itertools
import math
import operator
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias, final
from weakref import WeakValueDictionary

Dim: TypeAlias = "int | Size"
"""A size along one axis, or an element of a vector from which sizes are computed."""

_Term: TypeAlias = "tuple[Atom, ...]"
"""A product of atoms, the oldest first. The empty one is 1."""

_Grounds: TypeAlias = "frozenset[Symbol] | None"
"""The inputs' axes which make a size at least 1 as long as none is empty, or None if there are no such."""

_MAX_TERMS, _MAX_DEGREE = 64, 16
"""A larger product is not multiplied out, since repeated squaring would never end."""

_serials = itertools.count()
_serial_of = operator.attrgetter("serial")


class Atom:
    """Told apart by identity. Each is younger than those that it is computed from."""

    __slots__ = ("__weakref__", "grounds", "low", "serial")

    def __init__(self, low: float, grounds: _Grounds) -> None:
        self.low, self.grounds = low, frozenset() if low >= 1 else grounds
        self.serial = next(_serials)

    @property
    def size(self) -> "Size":
        return Size({(self,): 1})


@final
class Symbol(Atom):
    """A size that follows from no other: that of an input's axis, or one that depends on data.

    is_empty: what the call at hand says about an input's axis. `is_positive` may take that for granted.
    choices: the sizes of which it is one, where a branch decides.
    """

    __slots__ = ("choices", "is_empty", "needs_guard")

    def __init__(self, is_empty: bool | None = None, choices: Sequence[Dim] = ()) -> None:
        if choices:
            super().__init__(max(min(map(lower_bound, choices)), 0), joint_grounds(choices))
        else:
            super().__init__(0, frozenset([self]) if is_empty is False else None)
        self.is_empty, self.choices = is_empty, choices
        self.needs_guard = False
        """Whether a decision rests on `is_empty`, so that other calls must agree in it."""


@final
class Applied(Atom):
    """A pure function of sizes and of anything else that hashes. Equal ones are one object."""

    __slots__ = ("function", "operands")

    def __init__(self, function: Callable[..., int], operands: Sequence[Any], low: float, grounds: _Grounds) -> None:
        super().__init__(low, grounds)
        self.function, self.operands = function, operands


_interned: WeakValueDictionary[Hashable, Applied] = WeakValueDictionary()


@final
class Size:
    """Never a constant, which is an int. It has no order and no truth, so that no decision is taken unseen."""

    __slots__ = ("low", "terms")

    def __init__(self, terms: dict[_Term, int]) -> None:
        self.terms = terms
        self.low: float = 0
        """No call makes it less."""
        for term, factor in terms.items():
            lows = [atom.low for atom in term]
            self.low += -math.inf if term and min(factor, *lows) < 0 else factor * math.prod(lows)

    @property
    def atom(self) -> Atom | None:
        """The atom that it is, if it is no more than that."""
        term, factor = next(iter(self.terms.items()))
        return term[0] if len(self.terms) == len(term) == factor == 1 else None

    def __add__(self, other: Dim) -> Dim:
        return collected([*self.terms.items(), *terms_of(other).items()])

    def __mul__(self, other: Dim) -> Dim:
        if not isinstance(other, Size):
            return self if other == 1 else collected((term, factor * other) for term, factor in self.terms.items())
        degree = max(map(len, self.terms)) + max(map(len, other.terms))
        if len(self.terms) * len(other.terms) > _MAX_TERMS or degree > _MAX_DEGREE:
            low = 0 if min(self.low, other.low) >= 0 else -math.inf
            return atom_of(operator.mul, (self, other), low, joint_grounds((self, other)))
        pairs = itertools.product(self.terms.items(), other.terms.items())
        return collected((tuple(sorted(a + b, key=_serial_of)), m * n) for (a, m), (b, n) in pairs)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: int) -> Dim:
        return -self + other

    def __floordiv__(self, divisor: int) -> Dim:
        """Whole multiples of the divisor stay outside the atom, so that (n - 1) // 2 + 1 == (n + 1) // 2."""
        if divisor < 0:
            return -self // -divisor
        whole = collected((term, factor // divisor) for term, factor in self.terms.items())
        rest = collected((term, factor % divisor) for term, factor in self.terms.items())
        if not isinstance(rest, Size):
            return whole
        low = rest.low // divisor if rest.low >= 0 else -math.inf
        return whole + atom_of(operator.floordiv, (rest, divisor), low, grounds_of(rest, divisor))

    def __mod__(self, divisor: int) -> Dim:
        return self - self // divisor * divisor

    def __eq__(self, other: object) -> bool:
        return self is other or (type(other) is Size and self.terms == other.terms)

    def __hash__(self) -> int:
        return hash(frozenset(self.terms.items()))

    def __bool__(self) -> bool:
        raise TypeError("a Size may or may not be 0")

    def __str__(self) -> str:
        return "?"

    def __repr__(self) -> str:
        terms = self.terms.items()
        return " + ".join("*".join([str(factor), *(f"s{atom.serial}" for atom in term)]) for term, factor in terms)


def terms_of(size: Dim) -> Mapping[_Term, int]:
    return size.terms if isinstance(size, Size) else {(): size} if size else {}


def collected(terms: Iterable[tuple[_Term, int]]) -> Dim:
    sums: dict[_Term, int] = {}
    for term, factor in terms:
        sums[term] = sums.get(term, 0) + factor
    sums = {term: factor for term, factor in sums.items() if factor}
    return Size(sums) if any(sums) else sums.get((), 0)


def stretched(*sizes: int) -> int:
    return next((size for size in sizes if size != 1), 1)


def atom_of(function: Callable[..., int], operands: Sequence[Any], low: float, grounds: _Grounds) -> Size:
    key = function, frozenset(operands) if function in (min, max, stretched) else tuple(operands)
    return _interned.setdefault(key, Applied(function, operands, low, grounds)).size


def quotient(a: Dim, b: Dim) -> "Dim | None":
    """The polynomial that gives `a` when multiplied by `b`, if there is one."""

    def leading(size: Dim) -> tuple[_Term, int]:
        return max(terms_of(size).items(), key=lambda item: (len(item[0]), [atom.serial for atom in item[0]]))

    if b == 0:
        return None
    result: Dim = 0
    below, divisor = leading(b)
    for _ in range(_MAX_TERMS):
        if a == 0:
            return result
        above, factor = leading(a)
        if factor % divisor or any(above.count(atom) < below.count(atom) for atom in below):
            break
        step = collected([(without(above, below), factor // divisor)])
        result, a = result + step, a - step * b
    return None


def without(term: _Term, factors: _Term) -> _Term:
    atoms = list(term)
    for atom in factors:
        atoms.remove(atom)
    return tuple(atoms)


def lower_bound(size: Dim) -> float:
    return size.low if isinstance(size, Size) else size


def grounds_of(size: Dim, least: int = 1) -> _Grounds:
    if lower_bound(size) >= least:
        return frozenset()
    if not isinstance(size, Size) or size.low == -math.inf:
        return None
    reached, grounds = size.terms.get((), 0), frozenset[Symbol]()
    for term, factor in size.terms.items():
        if term and all(atom.grounds is not None for atom in term):
            reached, grounds = reached + factor, grounds.union(*(atom.grounds or () for atom in term))
            if reached >= least:
                return grounds
    return None


def joint_grounds(sizes: Iterable[Dim]) -> _Grounds:
    each = [grounds_of(size) for size in sizes]
    return None if None in each else frozenset[Symbol]().union(*filter(None, each))


def _atoms_in(size: Dim) -> list[Atom]:
    """At every depth, in an order in which they can be computed."""
    found: set[Atom] = set()
    pending = [size]
    while pending:
        for atom in {atom for term in terms_of(pending.pop()) for atom in term} - found:
            found.add(atom)
            if isinstance(atom, Applied):
                pending += (operand for operand in atom.operands if isinstance(operand, Size))
    return sorted(found, key=_serial_of)


def symbols_in(size: Dim) -> list[Symbol]:
    return [atom for atom in _atoms_in(size) if isinstance(atom, Symbol)]


def evaluate(size: Dim, values: Mapping[Symbol, int]) -> int:
    """`values` must hold each of its symbols."""
    known: dict[Atom, int] = {}

    def value(x: Any) -> Any:
        if not isinstance(x, Size):
            return x
        return sum(factor * math.prod(map(known.__getitem__, term)) for term, factor in x.terms.items())

    for atom in _atoms_in(size):
        is_applied = isinstance(atom, Applied)
        known[atom] = atom.function(*map(value, atom.operands)) if is_applied else values[atom]  # type: ignore
    return value(size)

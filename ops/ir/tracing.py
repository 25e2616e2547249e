"""Plan once for every size: run ordinary code on traced sizes, and keep the arithmetic that it does.

A traced size acts as an int, and is annotated as one. It knows its value in the call at hand, its *hint*, so code can
branch on it. Each branch leaves a *guard*, and a call that fails one gets another plan. Any use that needs a real int,
such as `range`, numpy, a float or a hash, *pins* the size: it guards that very value. So no code can be wrong on traced
sizes. It can only need more plans than it should, and the functions at the end of this file avoid that.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, cast, final

import numpy as np

from . import size_program
from .polynomials import Atom, Dim, Size, quotient
from .size_program import ADD, DIVIDE, EQUAL, LEAST, LESS, LIMIT, MOST, MULTIPLY, READ, SUBTRACT, Number, Word

LARGEST = LIMIT // 2
"""A hint beyond this is pinned, so a size program never refuses the sizes that it was traced on."""

_PLAIN: dict[int, Callable[[Any, Any], Any]] = {
    ADD: operator.add,
    SUBTRACT: operator.sub,
    MULTIPLY: operator.mul,
    DIVIDE: operator.floordiv,
    LEAST: min,
    MOST: max,
    LESS: operator.lt,
    EQUAL: operator.eq,
}
_ALWAYS = -math.inf, math.inf


class Trace:
    """The sizes of one plan. Equal polynomials are one size, so a model's repeated layers add nothing."""

    def __init__(self) -> None:
        self.sizes: list[Traced] = []
        self.symbols: list[Traced] = []
        self._results: dict[tuple[int, Any, Any], Any] = {}
        self.by_form: dict[Size, Traced] = {}

    def symbol(self, hint: int, low: int = -LARGEST, high: int = LARGEST) -> int:
        """A number that the caller gives. One that is not within the bounds is pinned."""
        if not low <= hint <= high:
            low = high = hint
        size = Traced(self, READ, 0, 0, hint, low, high)
        size.is_kept = True
        self.symbols.append(size)
        return cast(int, size.simplest)

    def result(self, operation: int, a: Any, b: Any) -> Any:
        """For operands that are at their simplest, and of which one is traced."""
        key = operation, a.name if type(a) is Traced else a, b.name if type(b) is Traced else b
        result = self._results.get(key)
        if result is None:
            result = self._results[key] = self._computed(operation, a, b)
        return result.simplest if type(result) is Traced else result

    def _computed(self, operation: int, a: Any, b: Any) -> Any:
        hint = _PLAIN[operation](hint_of(a), hint_of(b))
        low, high = _bounds(operation, *_range(a), *_range(b))
        if low == high:
            return hint
        largest_operand = 2**63 - 1 if operation in (LEAST, MOST, LESS, EQUAL) else LARGEST
        if abs(hint) > LARGEST or max(abs(hint_of(a)), abs(hint_of(b))) > largest_operand:
            return _PLAIN[operation](int(a), int(b))
        form = _form(operation, a, b)
        if form is None:
            return Traced(self, operation, a, b, int(hint), low, high)
        if not isinstance(form, Size):
            return form
        size = self.by_form.get(form)
        if size is None:
            return Traced(self, operation, a, b, hint, max(low, form.low), high, form)
        size.low, size.high = max(size.low, low), min(size.high, high)
        return size

    def program(self) -> size_program.SizeProgram:
        """It computes each guard, and each size that `word` has been asked for."""
        numbers, constants = [0] * (1 + len(self.sizes)), {0: 0}

        def position(x: Any) -> int:
            if type(x) is Traced:
                x.is_kept = True
                return x.name.at
            if x not in constants:
                constants[x] = len(numbers)
                numbers.append(x)
            return constants[x]

        code = []
        for size in reversed(self.sizes):
            if size.is_kept and size.operation == READ:
                code.append((READ, size.name.at, size.name.at, 0, size.low, size.high))
            elif size.is_kept:
                limits = max(size.low, -LIMIT), min(size.high, LIMIT)
                code.append((size.operation, size.name.at, position(size.a), position(size.b), *limits))
        symbols = [size.name.at for size in self.symbols]
        return size_program.SizeProgram(*(np.array(x, np.int64).ravel() for x in (numbers, code[::-1], symbols)))

    def evaluated(self, symbols: Sequence[int]) -> Callable[[Any], Any]:
        """What each size is in a call that passes the guards. Anything but a traced size stays as it is."""
        known = {size.name: number for size, number in zip(self.symbols, symbols, strict=True)}

        def value(x: Any) -> Any:
            return known[x.name] if type(x) is Traced else x

        for size in self.sizes:
            if size.operation != READ:
                is_undefined = size.operation == DIVIDE and value(size.b) == 0
                known[size.name] = 0 if is_undefined else int(_PLAIN[size.operation](value(size.a), value(size.b)))
        return value

    def finish(self) -> None:
        """Let go of what only further arithmetic would need."""
        self._results.clear()
        self.by_form.clear()
        for size in self.sizes:
            size.known_form = None


def _range(x: Any) -> tuple[float, float]:
    return (x.low, x.high) if type(x) is Traced else (x, x)


def _bounds(operation: int, a_low: float, a_high: float, b_low: float, b_high: float) -> tuple[float, float]:
    if operation == ADD:
        return a_low + b_low, a_high + b_high
    if operation == SUBTRACT:
        return a_low - b_high, a_high - b_low
    if operation == LESS:
        return a_high < b_low, a_low < b_high
    if operation == EQUAL:
        return False, a_low <= b_high and b_low <= a_high
    if math.inf in map(abs, (a_low, a_high, b_low, b_high)) and operation in (MULTIPLY, DIVIDE):
        if min(a_low, b_low) < 0:
            return _ALWAYS
        return (a_low * b_low, math.inf) if operation == MULTIPLY else (0, a_high)
    if operation == DIVIDE and b_low <= 0 <= b_high:
        return _ALWAYS
    corners = [_PLAIN[operation](a, b) for a in (a_low, a_high) for b in (b_low, b_high)]
    low, high = min(corners), max(corners)
    return (low if low > -(2**200) else -math.inf), (high if high < 2**200 else math.inf)


def _form(operation: int, a: Any, b: Any) -> "Dim | None":
    """The result as a polynomial, or None if it is an atom of its own."""
    if operation > DIVIDE:
        return None
    a_form, b_form = (x.form if type(x) is Traced else x for x in (a, b))
    if operation == DIVIDE and type(b) is Traced:
        return quotient(a_form, b_form)
    return _PLAIN[operation](a_form, b_form)


def _operator(function: Callable[[Any, Any], Any], reflected: bool = False) -> Any:
    def method(self: "Traced", other: Any) -> Any:
        if type(other) is Traced:
            other = other.simplest
        elif isinstance(other, np.integer | bool):
            other = int(other)
        elif isinstance(other, float | np.floating):
            return function(other, int(self)) if reflected else function(int(self), other)
        elif type(other) is not int:
            return NotImplemented
        return function(other, self.simplest) if reflected else function(self.simplest, other)

    return method


def _applied(operation: int, a: Any, b: Any) -> Any:
    if type(a) is Traced:
        return a.trace.result(operation, a, b)
    return b.trace.result(operation, a, b) if type(b) is Traced else _PLAIN[operation](a, b)


def _divided(a: Any, b: Any) -> Any:
    if not b:
        raise ZeroDivisionError("integer division by zero")
    return _applied(DIVIDE, simplest(a), simplest(b))


def _less(a: Any, b: Any) -> Any:
    """Two traced sizes are compared by their difference, in which what they share cancels."""
    if type(a) is Traced and type(b) is Traced:
        a, b = a - b, 0
    return _applied(LESS, a, b)


def _equal(a: Any, b: Any) -> Any:
    if type(a) is not Traced or type(b) is not Traced:
        return _applied(EQUAL, a, b) if type(a) is Traced else _applied(EQUAL, b, a)
    older, younger = (a, b) if a.name < b.name else (b, a)
    is_equal = _applied(EQUAL, younger - older, 0)
    if type(is_equal) is Traced:
        is_equal.joins = older, younger
    return is_equal


def _negated(condition: Any) -> Any:
    return 1 - condition if type(condition) is Traced else not condition


def _at_most(a: Any, b: Any) -> Any:
    if type(a) is int or type(b) is int:
        return _less(a - 1, b) if type(a) is int else _less(a, b + 1)
    return _less(a - b, 1) if type(a) is type(b) is Traced else a <= b


@final
class Traced:
    """A comparison gives one as well, of 0 or 1, unless its answer is the same in every call."""

    __slots__ = (
        "a",
        "b",
        "high",
        "hint",
        "is_kept",
        "joins",
        "known_form",
        "low",
        "name",
        "operation",
        "trace",
        "twin",
    )

    def __init__(
        self, trace: Trace, operation: int, a: Any, b: Any, hint: int, low: float, high: float, form: Size | None = None
    ) -> None:
        self.trace, self.operation, self.a, self.b, self.hint = trace, operation, a, b, hint
        self.low, self.high = low, high
        """What it lies within in every call. A guard narrows these, and the size program checks them."""
        self.is_kept = False
        self.twin: Traced | None = None
        """An older size that a guard has made it equal to."""
        self.joins: tuple[Traced, Traced] | None = None
        """For a test of two traced sizes for equality: the older and the younger."""
        self.known_form = form
        trace.sizes.append(self)
        self.name = Number(len(trace.sizes))
        if form is not None:
            trace.by_form[form] = self

    @property
    def simplest(self) -> Any:
        """An int or an older size in its place, where guards allow that."""
        if self.low == self.high:
            return self.hint
        return self if self.twin is None else self.twin.simplest

    @property
    def form(self) -> Size:
        if self.known_form is None:
            self.known_form = Atom(self.low, None).size
            self.trace.by_form[self.known_form] = self
        return self.known_form

    def confine(self, low: float, high: float) -> None:
        """Guard that it stays within bounds that its hint is in."""
        if low > self.low or high < self.high:
            self.low, self.high, self.is_kept = max(self.low, low), min(self.high, high), True

    def __bool__(self) -> bool:
        size = self.simplest
        if type(size) is not Traced:
            return bool(size)
        if size.low > 0 or size.high < 0:
            return True
        if size.operation == SUBTRACT and type(size.a) is int and (size.a, size.low, size.high) == (1, 0, 1):
            return not size.b
        if size.operation not in (LESS, EQUAL):
            return not size == 0  # noqa: SIM201 (`!=` would come back here)
        size._guard_comparison()
        return bool(size.hint)

    def _guard_comparison(self) -> None:
        """Where it can, this narrows the size that was compared, so that later questions about that need no guard."""
        a, b, is_true = self.a, self.b, self.hint
        if self.operation == LESS and type(a) is Traced:
            a.confine(*((-math.inf, b - 1) if is_true else (b, math.inf)))
        elif self.operation == LESS:
            b.confine(*((a + 1, math.inf) if is_true else (-math.inf, a)))
        elif is_true:
            a.confine(b, b)
        elif b in (a.low, a.high):
            a.confine(*((b + 1, math.inf) if b == a.low else (-math.inf, b - 1)))
        else:
            self.is_kept = True
        self.low = self.high = is_true
        if is_true and self.joins:
            older, younger = self.joins
            older.low, older.high = max(older.low, younger.low), min(older.high, younger.high)
            younger.twin = older

    def __index__(self) -> int:
        size = self.simplest
        if type(size) is Traced:
            size.confine(size.hint, size.hint)
        return self.hint

    __int__ = __index__

    def __float__(self) -> float:
        return float(int(self))

    def __hash__(self) -> int:
        return hash(int(self))

    def __format__(self, spec: str) -> str:
        """Text is only for people, so it pins nothing."""
        return format(self.hint, spec)

    def __repr__(self) -> str:
        return repr(self.hint)

    def __neg__(self) -> Any:
        return 0 - self

    def __abs__(self) -> Any:
        return most(cast(int, self), -self)

    __add__ = __radd__ = _operator(lambda a, b: _applied(ADD, a, b))
    __mul__ = __rmul__ = _operator(lambda a, b: _applied(MULTIPLY, a, b))
    __sub__, __rsub__ = (_operator(lambda a, b: _applied(SUBTRACT, a, b), reflected) for reflected in (False, True))
    __floordiv__, __rfloordiv__ = _operator(_divided), _operator(_divided, True)
    __mod__, __rmod__ = (_operator(lambda a, b: a - a // b * b, reflected) for reflected in (False, True))
    __truediv__, __rtruediv__ = (_operator(lambda a, b: pinned(a) / pinned(b), side) for side in (False, True))
    __lt__, __gt__ = _operator(_less), _operator(_less, True)
    __le__, __ge__ = _operator(_at_most), _operator(_at_most, True)
    __eq__, __ne__ = _operator(_equal), _operator(lambda a, b: _negated(_equal(a, b)))


# What planning code uses to stay general. On ints, each does what its name says.


def simplest(x: Any) -> Any:
    return x.simplest if type(x) is Traced else x


def pinned(x: Any) -> Any:
    return int(x) if type(x) is Traced else x


def is_traced(x: object) -> bool:
    return type(x) is Traced


def hint_of(x: Any) -> int:
    """Its value in the call at hand, without a guard. Nothing that changes a result may follow from it."""
    return x.hint if type(x) is Traced else x


def word(x: int) -> Word:
    """What an executable holds in place of a size."""
    size = simplest(x)
    if type(size) is not Traced:
        return int(size)
    size.is_kept = True
    return size.name


def surely(condition: Any) -> bool:
    """Whether it is true in every call. For what may be done where that is so, but need not be."""
    return type(condition) is not Traced and bool(condition)


def least(a: int, *others: int) -> int:
    for b in others:
        a = _extreme(LEAST, simplest(a), simplest(b))
    return a


def most(a: int, *others: int) -> int:
    for b in others:
        a = _extreme(MOST, simplest(a), simplest(b))
    return a


def _extreme(operation: int, a: Any, b: Any) -> int:
    if type(a) is not Traced and type(b) is not Traced:
        return _PLAIN[operation](a, b)
    (a_low, a_high), (b_low, b_high) = _range(a), _range(b)
    if a_high > b_low and b_high > a_low and type(a) is type(b):
        (a_low, a_high), b_low, b_high = _range(a - b), 0, 0
    if a_high <= b_low or b_high <= a_low:
        return a if (a_high <= b_low) == (operation == LEAST) else b
    return _applied(operation, a, b)


def pick(condition: Any, a: int, b: int) -> int:
    """`a if condition else b`, without a guard."""
    condition = simplest(condition)
    if type(condition) is not Traced:
        return a if condition else b
    chosen = b + condition * (a - b)
    if type(chosen) is Traced:
        (a_low, a_high), (b_low, b_high) = _range(a), _range(b)
        chosen.low, chosen.high = max(chosen.low, min(a_low, b_low)), min(chosen.high, max(a_high, b_high))
    return cast(int, chosen)


def is_roughly_above(x: int, threshold: int, slack: int = 8) -> bool:
    """For a choice that changes only the speed. It is made again once `x` is far on the other side."""
    if hint_of(x) > threshold:
        return bool(x > threshold // slack)
    return not x <= threshold * slack


def magnitude(x: Any) -> tuple[int, int]:
    """A key that sorts sizes without a guard. Of two that are equal now, the younger is taken to be a multiple."""
    return (x.hint, x.name.at) if type(x) is Traced else (x, 0)

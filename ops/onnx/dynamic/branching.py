"""Lower each of several cases, of which a run takes one, and join their results."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from ...ir.builder import Builder
from ...ir.graph import NodeError, Value
from ...ir.schema import DTypeError, OpError, UndeterminedError, require
from ...ir.subgraphs import close_if
from ...ir.types import TensorType
from ..operators.common import index, size, with_sizes
from .forms import ByCase, Form, flattened, form_of
from .values import checked
from .varying import RANK_SPREAD, Varying, is_case

Build = Callable[[int], Sequence[Any]]
"""Adds the nodes of one case, and gives its results."""


class Cases:
    """A case that does not fit its inputs is an error only in the runs that take it."""

    def __init__(self, b: Builder, key: Value, numbers: Iterable[int], build: Build) -> None:
        """Their nodes stay in the builder until they are `joined`, so any one case may also be taken as it is."""
        self._builder, self._key, self._start = b, key, len(b.nodes)
        self.results: dict[int, Sequence[Any]] = {}
        self.errors: dict[int, NodeError] = {}
        origin = b.origin
        for number in numbers:
            try:
                self.results[number] = build(number)
            except OpError as error:
                self.errors[number] = NodeError(error, b.origin, ())
            except NodeError as error:
                self.errors[number] = error
            b.origin = origin
        if error_of_dtype := self._first_error(DTypeError):
            raise error_of_dtype
        require(len(set(map(len, self.results.values()))) <= 1, "the branches give different numbers of outputs")

    @property
    def are_alike(self) -> bool:
        """Whether all fit, and give tensors of the same ranks."""
        ranks = {tuple(isinstance(y, Value) and y.type.rank + 1 for y in results) for results in self.results.values()}
        return not self.errors and len(ranks) == 1

    def taken(self, number: int) -> Sequence[Any]:
        if number in self.errors:
            raise self.errors[number]
        return self.results[number]

    def joined(self, keeps_numbers_apart: bool = False) -> list[Any]:
        """keeps_numbers_apart: shapes and other short integers that differ stay known for each case."""
        b, error = self._builder, self._first_error(UndeterminedError) or self._first_error(OpError)
        if error and (isinstance(error.cause, UndeterminedError) or not self.results):
            error.inputs.append(self._key)  # knowing that may rule the case out
            raise error
        nodes = b.nodes[self._start :]
        del b.nodes[self._start :]
        tests = {number: is_case(b, self._key, number) for number in self.results}
        if error:  # before all else, which might fail in some other way
            fact = error.fact if error.origin == b.origin else str(error)
            fits = functools.reduce(functools.partial(b.add, "Or"), tests.values())
            fits = b.add("Expect", fits, fits, fact=fact)
        start = len(b.nodes)
        b.nodes += nodes
        results = self._merged(start, tests, keeps_numbers_apart)
        if not error:
            return results
        guarded = [checked(b, y, fits, fact) for y in results]
        if any(y is old for y, old in zip(guarded, results, strict=True)):
            b.unchecked.append(error)
        return guarded

    def _first_error(self, kind: type[OpError]) -> NodeError | None:
        return next((error for error in self.errors.values() if isinstance(error.cause, kind)), None)

    def _merged(self, start: int, tests: Mapping[int, Value], keeps_numbers_apart: bool) -> list[Any]:
        *earlier, last = self.results
        if not earlier:
            return list(self.results[last])
        b, alternatives = self._builder, zip(*self.results.values(), strict=True)
        forms = [self._form(values, keeps_numbers_apart) for values in alternatives]
        tensors: Sequence[Value] = flattened(b, forms, self.results[last])
        for number in reversed(earlier):
            tensors = close_if(b, start, tests[number], flattened(b, forms, self.results[number]), tensors)
        del b.nodes[start:-1]
        rest = iter(tensors)
        return [form.rebuilt(rest) for form in forms]

    def _form(self, values: Sequence[Any], keeps_numbers_apart: bool) -> Form:
        if all(isinstance(x, Value) for x in values):
            types = [TensorType(x.type.dtype, x.type.shape, x.type.content) for x in values]
            are_numbers = all(x.dtype.kind in "ib" and x.rank <= 1 and x.is_sized for x in types)
            if len({x.rank for x in types}) > 1 or (keeps_numbers_apart and are_numbers and len(set(types)) > 1):
                return ByCase(self._key, dict(zip(self.results, types, strict=True)))
        return form_of(values)


def either(b: Builder, condition: Value, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    if condition.type.content in ((True,), (False,)):
        return then() if condition.type.content == (True,) else otherwise()
    return Cases(b, condition, (1, 0), lambda holds: [then() if holds else otherwise()]).joined()[0]


def for_each_case(b: Builder, x: Value | Varying, apply: Callable[[Value], Any]) -> Any:
    if isinstance(x, Value):
        return apply(x)
    b.repeated.add(b.origin)
    return Cases(b, x.key, x.types, lambda number: [apply(x.case(b, number))]).joined()[0]


def for_each_length(b: Builder, shape: Value, apply: Callable[[Value], Value]) -> Any:
    """For a vector whose length decides the rank of the result."""
    if shape.type.rank != 1 or shape.type.is_sized:
        return apply(shape)

    def of_length(length: int) -> list[Value]:
        require(length <= RANK_SPREAD, f"a shape of computed length may have {RANK_SPREAD} sizes at most")
        b.repeated.add(b.origin)
        return [apply(with_sizes(b, shape, (length,)))]

    length = b.add("Min", size(b, shape, 0), index(RANK_SPREAD + 1))
    return Cases(b, length, reversed(range(RANK_SPREAD + 2)), of_length).joined()[0]

"""How much a model may ask for. Those limits that are in bytes follow the machine, and a variable changes each."""

import contextlib
import contextvars
import os
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from .errors import InputError, ModelError, TooLargeError
from .resources import usable_memory

_caps: contextvars.ContextVar[tuple[Mapping["Limit", int], str] | None] = contextvars.ContextVar("caps", default=None)


class Limit(NamedTuple):
    variable: str
    default: int
    unit: str

    @property
    def value(self) -> int:
        text = os.environ.get(self.variable)
        if not text:
            return self.default
        if not text.strip().isdecimal():
            raise InputError(f"{self.variable} must be a whole number of {self.unit}, not {text!r}.")
        return int(text)

    def refusal(self, amount: int) -> str | None:
        """The end of a sentence such as "it takes...", if `amount` is too much."""
        value, setting = self.value, self.variable
        if (caps := _caps.get()) and caps[0].get(self, value) < value:
            value, setting = caps[0][self], caps[1]
        if amount <= value:
            return None
        return f"{self._shown(int(amount))}; the limit is {self._shown(value)} ({setting} changes it)"

    def check(self, amount: int, start: str) -> None:
        if refusal := self.refusal(amount):
            raise ModelError(f"{start} {refusal}")

    def _shown(self, amount: int) -> str:
        if self.unit == "bytes" and amount >= 2**30:
            return f"{amount / 2**30:.1f} GiB" if amount < 2**37 else f"{amount >> 30:,} GiB"
        return f"{amount:,} {self.unit}"


MEMORY_BYTES = usable_memory()
TENSOR_BYTES = Limit("RECAFFE_MAX_TENSOR_BYTES", MEMORY_BYTES, "bytes")
ARENA_BYTES = Limit("RECAFFE_MAX_ARENA_BYTES", MEMORY_BYTES, "bytes")
OPERATOR_COUNT = Limit("RECAFFE_MAX_OPERATORS", 1_000_000, "operators")
NESTING = Limit("RECAFFE_MAX_NESTING", 24, "levels")
LIMITS = TENSOR_BYTES, ARENA_BYTES, OPERATOR_COUNT, NESTING
MAX_RANK = 32
"""Not adjustable, since parts of numpy take no more."""


@contextlib.contextmanager
def capped(amounts: Mapping[Limit, int], setting: str) -> Iterator[None]:
    """Lower some limits for this thread's calls within the block. A refusal names the `setting`."""
    token = _caps.set((amounts, setting))
    try:
        yield
    finally:
        _caps.reset(token)


def require_arena(nbytes: int, what: str = "model's tensors together take") -> None:
    if refusal := ARENA_BYTES.refusal(nbytes):
        raise TooLargeError(f"for inputs of these sizes, the {what} {refusal}.")

"""How much a model may ask for. Each limit lies far above what real models need, and a variable changes it."""

import os
from typing import NamedTuple

from .errors import InputError, ModelError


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
        if amount <= self.value:
            return None
        return f"{self._shown(int(amount))}; the limit is {self._shown(self.value)} ({self.variable} changes it)"

    def check(self, amount: int, start: str) -> None:
        if refusal := self.refusal(amount):
            raise ModelError(f"{start} {refusal}")

    def _shown(self, amount: int) -> str:
        return f"{amount >> 30:,} GiB" if self.unit == "bytes" and amount >= 2**34 else f"{amount:,} {self.unit}"


TENSOR_BYTES = Limit("RECAFFE_MAX_TENSOR_BYTES", 2**35, "bytes")
ARENA_BYTES = Limit("RECAFFE_MAX_ARENA_BYTES", 2**36, "bytes")
OPERATOR_COUNT = Limit("RECAFFE_MAX_OPERATORS", 1_000_000, "operators")
NESTING = Limit("RECAFFE_MAX_NESTING", 24, "levels")
MAX_RANK = 32
"""Not adjustable, since parts of numpy take no more."""

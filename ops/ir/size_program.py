"""The arithmetic that leads from the sizes of a call to every word of a plan that depends on them.

`holds` is plain Python that numba compiles as well, so a model that runs on numpy alone compiles nothing.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

READ, ADD, SUBTRACT, MULTIPLY, DIVIDE, LEAST, MOST, LESS, EQUAL = range(9)
INSTRUCTION_WORDS = 6
"""The operation, the positions of its result and its two operands, and the lowest and highest result allowed."""
LIMIT = 2**61
"""No result may be further from zero, so that no sum wraps round."""


class Number(NamedTuple):
    """A position among the numbers that a size program computes."""

    at: int


Word: TypeAlias = int | Number


class SizeProgram(NamedTuple):
    numbers: np.ndarray
    """As they are before it runs. The first is 0."""
    code: np.ndarray
    symbols: np.ndarray
    """The positions of the numbers that the caller gives."""


def holds(code: Any, length: int, numbers: Any) -> bool:
    """Compute the numbers, or return False at the first that leaves its range. Those ranges are the plan's guards."""
    for at in range(0, length, INSTRUCTION_WORDS):
        operation, a, b = code[at], numbers[code[at + 2]], numbers[code[at + 3]]
        if operation == ADD:
            a += b
        elif operation == SUBTRACT:
            a -= b
        elif operation == MULTIPLY:
            if abs(float(a) * float(b)) > 2.0 * LIMIT:
                return False
            a *= b
        elif operation == DIVIDE:
            if b == 0:
                return False
            a //= b
        elif operation == LEAST:
            a = min(a, b)
        elif operation == MOST:
            a = max(a, b)
        elif operation == LESS:
            a = 1 if a < b else 0
        elif operation == EQUAL:
            a = 1 if a == b else 0
        if not code[at + 4] <= a <= code[at + 5]:
            return False
        numbers[code[at + 1]] = a
    return True

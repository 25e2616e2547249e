"""A column's cells as the numbers that an input takes."""

import decimal
import re

import numpy as np
import pyarrow as pa  # type: ignore[import-untyped]
import pyarrow.compute as pc  # type: ignore[import-untyped]

from ....proto.base.errors import InputError
from ....proto.base.remedies import GiveOption
from ...converting.arrays import converted

WITH_DECIMAL_COMMA = r"^\s*[-+]?[\d.]*\d,\d+([eE][-+]?\d+)?\s*$"
GIVE_DECIMAL_COMMA = GiveOption("decimal_comma", "if commas stand for decimal points", True)

_NOTHING = ["", "NA", "N/A", "n/a", "#N/A", "NULL", "null"]
_TRUTHS = {"true": "1", "false": "0"}
_INT64 = np.iinfo(np.int64)


def is_string_type(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def parse_numbers(cells: pa.Array, dtype: np.dtype, decimal_comma: bool) -> tuple[pa.Array, dict[int, InputError]]:
    """The numbers, with null for an empty cell or a faulty one, and the faults by their places."""
    kind = pa.float64() if dtype.kind == "f" else pa.int64()
    plain = cells = cells.cast(pa.string())
    if decimal_comma:  # the two trade places, so that a point between thousands is refused
        plain = pc.replace_substring(pc.replace_substring(cells, ".", "_"), ",", ".")
    if (numbers := _cast(plain, kind)) is not None:
        return numbers, {}
    plain = pc.utf8_trim_whitespace(plain)
    plain = pc.if_else(pc.is_in(plain, pa.array(_NOTHING)), None, plain)
    if (numbers := _cast(plain, kind)) is not None:
        return numbers, {}
    values, faults = [], {}
    for place, text in enumerate(plain.to_pylist()):
        values.append(value := None if text is None else _number(text, dtype.kind != "f"))
        if value is None and text is not None:
            faults[place] = _fault(cells[place].as_py(), dtype, decimal_comma)
    return pa.array(values, kind), faults


def as_dtype(name: str, array: np.ndarray, dtype: np.dtype | None) -> np.ndarray:
    """Numbers of any kind for an input that takes numbers. Only floats may be rounded."""
    if dtype is None or dtype == array.dtype or "O" in (dtype.kind, array.dtype.kind):
        return array
    if array.dtype.kind == "f" and dtype.kind != "f":
        is_exact = np.abs(array) < 2.0 ** (np.finfo(array.dtype).nmant + 1)
        if not is_exact.all():
            raise InputError(f"input '{name}' holds the float {array[~is_exact][0]}, which is no exact {dtype}.")
    with np.errstate(invalid="ignore"):
        return converted(name, array, dtype)


def _cast(cells: pa.Array, kind: pa.DataType) -> pa.Array | None:
    try:
        return cells.cast(kind)
    except pa.ArrowInvalid:
        return None


def _number(text: str, is_whole: bool) -> float | int | None:
    """Beyond Arrow's own forms, this reads true and false, and a whole number as 12.0."""
    if "_" in text:  # Python would overlook it
        return None
    try:
        number = decimal.Decimal(_TRUTHS.get(text.lower(), text))
        if not is_whole:
            return float(number)
        return int(number) if _INT64.min <= number <= _INT64.max and number == int(number) else None
    except (decimal.InvalidOperation, ValueError):
        return None


def _fault(text: str, dtype: np.dtype, decimal_comma: bool) -> InputError:
    fact = f"{text[:60]!r} is not a {'' if dtype.kind == 'f' else 'whole '}number"
    if decimal_comma and "." in text:
        return InputError(f"{fact} with a decimal comma", "Save numbers without marks between thousands.")
    return InputError(fact, *[GIVE_DECIMAL_COMMA] * bool(not decimal_comma and re.match(WITH_DECIMAL_COMMA, text)))

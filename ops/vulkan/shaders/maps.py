"""The elementwise ops that shaders have, as functions named map_Add and so on."""

from collections.abc import Iterable
from typing import Any

from ...defs.epilogue import ACTIVATIONS

_ARITHMETIC = "Add Sub Mul Div Max Min Pow Abs Neg Sign Ceil Floor Round Reciprocal"
_FUNCTIONS = "Exp Expm1 Log Log1p Sqrt Erf Softplus Softsign Elu"
_TRIGONOMETRY = "Sin Cos Tan Asin Acos Atan Sinh Cosh Asinh Acosh Atanh"
_LOGIC = "Equal Less LessOrEqual Greater GreaterOrEqual Not And Or Xor Where"

MAPS = [*sorted(ACTIVATIONS), *_ARITHMETIC.split(), *_FUNCTIONS.split(), *_LOGIC.split(), *_TRIGONOMETRY.split()]


def attr_pair(attrs: Iterable[tuple[str, Any]]) -> tuple[float, float]:
    """An op's numeric attributes as shaders take them: ordered by name."""
    first, second, *_ = *(float(value) for _, value in sorted(attrs) if not isinstance(value, str)), 0.0, 0.0
    return first, second

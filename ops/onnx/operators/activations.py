"""Activations that an attribute names, in recurrent and fused layers. Some were once operators of their own."""

from ....proto.base.errors import UnsupportedError
from ...ir.builder import Builder
from ...ir.graph import Value
from ..table import operator
from .common import like

PARAMETERS: dict[str, dict[str, float]] = {
    "Relu": {},
    "Tanh": {},
    "Sigmoid": {},
    "Softsign": {},
    "Softplus": {},
    "HardSwish": {},
    "LeakyRelu": {"alpha": 0.01},
    "Elu": {"alpha": 1.0},
    "Selu": {"alpha": 1.6732632, "gamma": 1.050701},
    "ThresholdedRelu": {"alpha": 1.0},
    "HardSigmoid": {"alpha": 0.2, "beta": 0.5},
    "Affine": {"alpha": 1.0, "beta": 0.0},
    "ScaledTanh": {"alpha": 1.0, "beta": 1.0},
    "ParametricSoftplus": {"alpha": 1.0, "beta": 1.0},
}
"""With their defaults."""


def known_activation(name: str) -> str:
    """As `PARAMETERS` spells it."""
    for known in PARAMETERS:
        if known.lower() == name.lower():
            return known
    raise UnsupportedError(f"recaffe has no activation {name}")


def activate(b: Builder, name: str, given: dict[str, float | None], x: Value) -> Value:
    parameters = {key: default if (n := given.get(key)) is None else n for key, default in PARAMETERS[name].items()}
    alpha, beta = (like(x, parameters.get(key, 0)) for key in ("alpha", "beta"))
    match name:
        case "Affine":
            return b.add("Add", b.add("Mul", x, alpha), beta)
        case "ScaledTanh" | "ParametricSoftplus":
            return b.add("Mul", b.add("Tanh" if name == "ScaledTanh" else "Softplus", b.add("Mul", x, beta)), alpha)
        case "ThresholdedRelu":
            return b.add("Where", b.add("Greater", x, alpha), x, like(x, 0))
    return b.add("Elu" if name == "Selu" else name, x, **parameters)


@operator("Affine", "ScaledTanh", "ParametricSoftplus", "ThresholdedRelu", widens=True, predates_standard=True)
def named_activation(
    b: Builder, x: Value, *, operator: str, alpha: float | None = None, beta: float | None = None
) -> Value:
    return activate(b, operator, {"alpha": alpha, "beta": beta}, x)

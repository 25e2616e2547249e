"""Made-up inputs, for tools that need shapes and not meaning."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
from numpy.typing import DTypeLike

from ...ops.adapters import Adapter
from ...ops.ir.schema import OpError, require_room
from ...ops.ir.types import FLOAT32, STRING, TensorType
from ...ops.model import Declared, full_name
from ...proto.base.errors import InputError
from ...proto.base.remedies import GiveExample
from ...proto.base.wording import listing
from ..config import PredictorConfig
from ..converting.adapting import input_tensors

OPEN_SIZE = 64
"""Stands for a size that the model leaves open, except on the first axis, which is taken for a batch of one."""


class UnknownShapeError(InputError):
    """An input cannot be made up."""


def example_inputs(
    config: PredictorConfig,
    shapes: Mapping[str, Sequence[int]] | None = None,
    dtypes: Mapping[str, DTypeLike] | None = None,
    *,
    without: Collection[str] = (),
) -> dict[str, np.ndarray]:
    """An array for each input but those in `without`: seeded noise from 0 to 1 for floats, and ones for the rest.

    A shape or dtype that is not given is the declared one. A dtype that is not declared either is float32. An axis
    that is declared under the same name as one in `shapes` gets its size. A sequence gets one member and a map
    none, and both come as their plain tensors.
    """
    interface = config.net.interface
    names = interface.input_names
    shapes = {full_name(name, names): shape for name, shape in (shapes or {}).items()}
    dtypes = {full_name(name, names): dtype for name, dtype in (dtypes or {}).items()}
    if unknown := [name for name in (*shapes, *dtypes) if name not in names]:
        raise InputError(f"the model has no input named {unknown[0]!r}. Its inputs are: {listing(names)}.")
    forms = {name: interface.input_adapters.get(name, Adapter("tensor")) for name in names}
    given = {full_name(name, names) for name in without}
    wanted = {
        name: config.declared.get(name, Declared())
        for name in names
        if given.isdisjoint([name, *forms[name].tensors(name)])
    }
    if missing := [
        name
        for name, declared in wanted.items()
        if name not in shapes and declared.shape is None and forms[name].form != "map"
    ]:
        raise UnknownShapeError(f"the model does not declare the shape of {listing(missing)}", GiveExample(missing[0]))
    random, named, arrays = np.random.default_rng(0), _named_sizes(config.declared, shapes), {}
    for name, declared in wanted.items():
        dtype = np.dtype(dtypes.get(name, FLOAT32 if declared.dtype is None else declared.dtype))
        array = _filled(shapes[name] if name in shapes else _closed(declared, named), dtype, random)
        arrays.update(input_tensors(interface, name, {"sequence": [array], "map": {}}.get(forms[name].form, array)))
    return arrays


def _named_sizes(declared: Mapping[str, Declared], shapes: Mapping[str, Sequence[int]]) -> dict[str | None, int]:
    """If axes of one name are given different sizes, the first counts."""
    sizes: dict[str | None, int] = {}
    for name, shape in shapes.items():
        for word, size in zip(declared.get(name, Declared()).shape or (), shape, strict=False):
            if isinstance(word, str):
                sizes.setdefault(word, size)
    return sizes


def _closed(declared: Declared, named: Mapping[str | None, int]) -> list[int]:
    return [
        size if isinstance(size, int) else named.get(size, OPEN_SIZE if axis else 1)
        for axis, size in enumerate(declared.shape or ())
    ]


def _filled(shape: Sequence[int], dtype: np.dtype, random: np.random.Generator) -> np.ndarray:
    try:
        require_room(TensorType(dtype, tuple(shape)), "a made-up input")
    except OpError as error:
        raise InputError(error.fact) from None
    if dtype.kind == "f":
        return random.random(tuple(shape), np.float32).astype(dtype)
    return np.full(shape, b"1" if dtype == STRING else 1, dtype)

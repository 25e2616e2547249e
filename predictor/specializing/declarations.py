"""The shapes that a model declares for its inputs: replace them, and hold a call to them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ...ops.ir.sizes import shapes_may_equal
from ...ops.ir.types import TensorType
from ...ops.model import Declared, Interface, Net, full_name, with_examples
from ...proto.base.errors import InputError
from ...proto.base.remedies import OpenShape
from ...proto.base.wording import listing

_OPTION = "input_shapes"


def declare_shapes(net: Net, shapes: Mapping[str, Sequence[int | str | None] | None]) -> None:
    if not isinstance(shapes, Mapping):
        raise InputError(f"must be a dict from input name to shape, not {shapes!r}.", option=_OPTION)
    interface = net.interface
    declared, known = dict(interface.declared), (*interface.inputs, *interface.defaults, *interface.unused)
    for given, shape in shapes.items():
        name = full_name(given, known)
        if name not in known:
            raise InputError(
                f"names {given!r}, but the model's inputs are: {listing(interface.inputs)}.", option=_OPTION
            )
        if not isinstance(shape, list | tuple | None) or not all(map(_is_size, shape or ())):
            raise InputError(
                f"must give '{name}' a list of sizes, with None for an open one, not {shape!r}.", option=_OPTION
            )
        sizes = [
            size if isinstance(size, str) else None if size is None or size < 0 else int(size) for size in shape or ()
        ]
        declared[name] = declared.get(name, Declared())._replace(shape=None if shape is None else tuple(sizes))
    replaced = {name: old.sizes for name, old in interface.declared.items() if old != declared[name]}
    redeclared = tuple(full_name(given, known) for given in shapes)
    net.interface = with_examples(replace(interface, declared=declared, redeclared=redeclared), replaced)


def _is_size(size: object) -> bool:
    return isinstance(size, str | None) or (isinstance(size, int | np.integer) and int(size) >= -1)


def check_declared_shapes(interface: Interface, feeds: Mapping[str, np.ndarray]) -> None:
    for name, array in feeds.items():
        declared = interface.declared.get(name)
        if declared and (sizes := declared.sizes) is not None and not shapes_may_equal(array.shape, sizes):
            raise InputError(
                f"input '{name}' is {TensorType(array.dtype, array.shape)}, but the model declares the shape "
                f"{declared.shape_text}",
                OpenShape(name),
                blobs=[name],
            )

"""Printing a run's results."""

from collections.abc import Mapping, Sequence

import numpy as np

from ...ops.ir.types import quantization_of
from ..tools.classes import are_probabilities, best_classes
from .console import plain, stdout
from .names import folded

_ITEMS_SHOWN = 8


def print_shapes(outputs: Mapping[str, np.ndarray]) -> None:
    rows = [(plain(name, "bold"), text) for name, text in folded((y, _described(x)) for y, x in outputs.items())]
    width = max((name.cell_len for name, _ in rows), default=0)
    for name, text in rows:
        name.align("left", width)
        stdout.print(name, plain(f" {text}"))


def _described(array: np.ndarray) -> str:
    type_ = f"{'string' if array.dtype == object else array.dtype.name}{list(array.shape)}"
    if meaning := quantization_of(array):
        return f"{type_}, scale {meaning.scale:.9g}, zero point {meaning.zero_point}"
    if array.size != 1:
        return type_
    value = array.reshape(-1)[0]
    return f"{type_}  {value.decode(errors='replace') if isinstance(value, bytes) else value!s:.60}"


def print_top_classes(name: str, scores: np.ndarray, labels: Sequence[str] | None, count: int) -> None:
    """The best classes of each item in `scores`, which is [items, classes]."""
    score_format = "8.2%" if are_probabilities(scores) else "10.4g"
    index_width = len(str(scores.shape[1] - 1))
    for item, row in enumerate(scores[:_ITEMS_SHOWN]):
        stdout.print()
        stdout.print("Top classes of", plain(name if len(scores) == 1 else f"{name}[{item}]", "bold"))
        for index in best_classes(row, count):
            label = f"  {labels[index]}" if labels else ""
            stdout.print(plain(f"{float(row[index]):{score_format}}  class {index:{index_width}}{label}"))
    if len(scores) > _ITEMS_SHOWN:
        stdout.print(f"\n... and {len(scores) - _ITEMS_SHOWN} more in the batch", style="dim")

"""Printing a run's results."""

from collections.abc import Mapping, Sequence

import numpy as np

from ...ops.ir.types import quantization_of
from ..tools.classes import are_probabilities, best_classes
from .console import plain, stdout

_ITEMS_SHOWN = 8


def print_shapes(outputs: Mapping[str, np.ndarray]) -> None:
    names = [plain(name, "bold") for name in outputs]
    width = max((name.cell_len for name in names), default=0)
    for name, array in zip(names, outputs.values(), strict=True):
        name.align("left", width)
        dtype = "string" if array.dtype == object else array.dtype.name
        meaning = quantization_of(array)
        scaling = f", scale {meaning.scale:.9g}, zero point {meaning.zero_point}" if meaning else ""
        stdout.print(name, f" {dtype}{list(array.shape)}{scaling}")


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

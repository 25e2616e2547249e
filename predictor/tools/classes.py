"""Reading outputs as class scores."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ...ops.model import Declared
from ...proto.base.errors import InputError
from ...proto.base.wording import listing

_UNDECODED = re.compile("[\0\udc80-\udcff]")


def read_labels(path: Path) -> list[str]:
    """One label a line. A blank line before the last label still counts as a class."""
    from ...proto.text import decode_text  # it imports protobuf, which a warm start does without

    try:
        text = decode_text(path.read_bytes())
    except OSError as error:
        raise InputError(f"{error.strerror}", place=str(path)) from None
    if not text.strip():
        raise InputError(f"{path} is empty; it should hold one label a line")
    labels = [line.strip() for line in text.rstrip().split("\n")]
    for number, label in enumerate(labels, 1):
        if _UNDECODED.search(label):
            raise InputError(f"{path}, line {number}: {label!a} is not UTF-8 text", "Save the file as UTF-8.")
    return labels


def class_scores(
    outputs: Mapping[str, np.ndarray], labels: Sequence[str] | None, declared: Mapping[str, Declared] = {}
) -> dict[str, np.ndarray]:
    """The outputs that look like a classifier's, each as [items, classes]."""
    rows = {name: _as_rows(array) for name, array in outputs.items() if _has_class_axis(array)}
    if labels is None:
        return {
            name: scores
            for name, scores in rows.items()
            if are_probabilities(scores)
            or (len(outputs) == 1 and _has_fixed_classes(outputs[name], declared.get(name)))
        }
    labelled = {name: scores for name, scores in rows.items() if scores.shape[1] == len(labels)}
    if not labelled:
        shapes = listing(f"{name} {list(array.shape)}" for name, array in outputs.items())
        blank = f", counting {labels.count('')} blank lines" if "" in labels else ""
        raise InputError(f"there are {len(labels)} labels{blank}, but no output has that many classes: {shapes}")
    return labelled


def are_probabilities(scores: np.ndarray) -> bool:
    return bool((scores >= 0).all() and np.allclose(scores.sum(axis=1, dtype=np.float64), 1, atol=1e-2))


def best_classes(scores: np.ndarray, count: int) -> np.ndarray:
    """The highest scores' classes along the last axis, best first. Ties keep their order and NaN comes last."""
    return np.argsort(-scores, kind="stable")[..., :count]


def _has_class_axis(array: np.ndarray) -> bool:
    """True for [classes], [items, classes], and such shapes padded with ones, as pooling leaves them."""
    sizes = array.shape[1:] or array.shape
    return array.dtype.kind == "f" and array.size > 0 and math.prod(sizes) == max(sizes, default=0) > 1


def _has_fixed_classes(array: np.ndarray, declared: Declared | None) -> bool:
    """An axis that the model leaves open holds samples or tokens."""
    stated = declared.sizes if declared else None
    return not stated or _as_rows(array).shape[1] in stated or len(stated) != array.ndim


def _as_rows(array: np.ndarray) -> np.ndarray:
    return array.reshape(len(array) if array.ndim > 1 else 1, -1)

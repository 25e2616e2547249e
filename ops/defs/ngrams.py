"""How often each of some n-grams occurs in each row, with up to `most_skips` words left out between any two, evenly.

A word's id is below `words`, or -1 if it is unknown. The prefixes of the n-grams are numbered from 1. For each, the
rising `steps` hold the number of the one before times `words` plus its last id, and `columns` where it counts, or -1.
"""

from itertools import chain
from typing import Any

import numpy as np

from ..ir.schema import op, require
from ..ir.types import FLOAT32, INT64, STRING, TensorType
from .text import Pattern, Vocabulary, tokens_of


def _counts_type(x: TensorType, *_: TensorType, width: int, **__: Any) -> TensorType:
    is_text = x.dtype == STRING
    require(x.rank == 2 - is_text, f"{{0}} must be a {'vector' if is_text else 'matrix'}", x)
    return TensorType(FLOAT32, (x.dims[0], width))


def _counts(
    ids: np.ndarray,
    lengths: np.ndarray,
    steps: np.ndarray,
    columns: np.ndarray,
    *,
    words: int,
    longest: int,
    most_skips: int,
    width: int,
) -> np.ndarray:
    """The rows of `ids` lie end to end."""
    counts, most = np.zeros(len(lengths) * width, FLOAT32), lengths.max(initial=0)
    row_starts, stops = (np.arange(len(lengths)) * width).repeat(lengths), lengths.cumsum().repeat(lengths)
    for distance in range(1, 1 + (min(most_skips + 1, most) if longest > 1 else 1)):
        at, prefixes = np.arange(len(ids)), np.zeros(len(ids), INT64)
        for size in range(min(longest, most) if len(steps) else 0):
            if size:
                goes_on = at + distance < stops[at]
                at, prefixes = at[goes_on] + distance, prefixes[goes_on]
            last = ids[at]
            wanted = prefixes * words + last
            found = np.minimum(steps.searchsorted(wanted), len(steps) - 1)
            is_known = (steps[found] == wanted) & (last >= 0)
            at, prefixes = at[is_known], found[is_known] + 1
            if size or distance == 1:
                targets = columns[prefixes - 1]
                np.add.at(counts, (row_starts[at] + targets)[targets >= 0], np.float32(1))
    return counts.reshape(len(lengths), width)


@op("CountNgrams", infer=_counts_type, dtypes=(INT64,))
def count_ngrams(ids: np.ndarray, steps: np.ndarray, columns: np.ndarray, **sizes: int) -> np.ndarray:
    return _counts(ids.ravel(), np.full(len(ids), ids.shape[1]), steps, columns, **sizes)


@op("CountTokens", infer=_counts_type, dtypes=(STRING,), data_inputs=slice(1))
def count_tokens(
    x: np.ndarray,
    steps: np.ndarray,
    columns: np.ndarray,
    *,
    token: Pattern,
    separators: tuple[Pattern, ...],
    shortest: int,
    vocabulary: Vocabulary,
    **sizes: int,
) -> np.ndarray:
    """Tokenize, FindWords and CountNgrams in one, which fills up no row and whose size is known beforehand."""
    rows = tokens_of(x, token, separators, shortest)
    lengths = np.fromiter(map(len, rows), INT64, len(rows))
    return _counts(vocabulary.find(chain.from_iterable(rows)), lengths, steps, columns, **sizes)

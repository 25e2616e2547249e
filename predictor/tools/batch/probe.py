"""Find out what a model does with a batch, by trying a few rows alone and together."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ....proto.errors import InputError
from ..graphs import as_written
from .rows import Chunk, Rows, Skipped
from .scorer import Batching, Scorer, with_outputs

_ROWS_LOOKED_AT, _ROWS_COMPARED = 100, 8

Arrays = Mapping[str, np.ndarray]


class _Trial(NamedTuple):
    """A row, and its results when it is alone."""

    row: Rows
    outputs: Arrays


def probe(scorer: Scorer, chunks: Iterable[Chunk]) -> Batching:
    trials = _trials(scorer, chunks)
    (row, outputs), fixed_size = trials[0], scorer.fixed_size
    graph, types = as_written(scorer.config, scorer.padded(row.arrays))
    first_sizes = [types.get(y, y.type).shape[:1] for y in graph.outputs]
    by_row = frozenset(name for name, size in zip(outputs, first_sizes, strict=False) if size == (fixed_size or 1,))
    schema = with_outputs(row, outputs, by_row).schema
    if scorer.reading.batch_size == 1 or scorer.config.net.interface.state:
        return Batching(False, by_row, schema)
    if len(trials) == 1:
        trials += _made_up_companion(scorer, row)
    is_mixing = by_row != set(outputs) or not _same_together(scorer, trials) or _nans_spread(scorer, trials[0])
    if is_mixing and fixed_size:
        raise InputError(f"the model takes {fixed_size} rows at once, and does not keep their results apart")
    return Batching(len(trials) > 1 and not is_mixing, by_row, schema)


def _trials(scorer: Scorer, chunks: Iterable[Chunk]) -> list[_Trial]:
    """Different rows that fit in one batch. If no row will do, the fault is the job's and not the rows'."""
    items = itertools.chain.from_iterable(chunk.read(scorer.reading) for chunk in chunks)
    trials: list[_Trial] = []
    unreadable, refused, looked_at = None, None, 0
    for item in items:
        if isinstance(item, Skipped):
            unreadable = unreadable or item
            continue
        for row in item.singles():
            looked_at += 1
            if all(_is_companion(row, trial.row) for trial in trials):
                try:
                    trials.append(_Trial(row, scorer.call(row.arrays)))
                except InputError as error:
                    refused = refused or row.skipped(error)
            if len(trials) == min(_ROWS_COMPARED, scorer.reading.batch_size):
                return trials
        if looked_at >= _ROWS_LOOKED_AT:
            break
    if trials:
        return trials
    if fault := refused or unreadable:
        raise InputError(f"no row that was tried can be scored. {fault.file}: {fault.reason}")
    raise InputError("the data set has no rows.")


def _is_companion(a: Rows, b: Rows) -> bool:
    """Equal rows would hide a mean or a maximum over the batch."""
    pairs = list(zip(a.arrays.values(), b.arrays.values(), strict=True))
    is_alike = all((x.shape, x.dtype) == (y.shape, y.dtype) for x, y in pairs)
    return is_alike and not all(np.array_equal(x, y, equal_nan=x.dtype.kind == "f") for x, y in pairs)


def _made_up_companion(scorer: Scorer, row: Rows) -> list[_Trial]:
    """Only floats are changed, since other numbers may be indices or sizes."""
    other = Rows(row.keys, {name: x / 2 + 0.25 if x.dtype.kind == "f" else x for name, x in row.arrays.items()})
    with suppress(InputError):
        if _is_companion(row, other):
            return [_Trial(other, scorer.call(other.arrays))]
    return []


def _same_together(scorer: Scorer, trials: Sequence[_Trial]) -> bool:
    batch = {name: np.concatenate([trial.row.arrays[name] for trial in trials]) for name in trials[0].row.arrays}
    try:
        together = scorer.call(batch)
    except InputError:
        return False
    return all(
        y.shape[:1] == (len(trials),) and _agree(trial.outputs[name], y[index : index + 1])
        for name, y in together.items()
        for index, trial in enumerate(trials)
    )


def _nans_spread(scorer: Scorer, trial: _Trial) -> bool:
    """NaN gets through what may hide the other rows' values, such as a ReLU or a maximum."""
    arrays = trial.row.arrays
    spoiled = {name: np.full_like(x, np.nan) if x.dtype.kind == "f" else x for name, x in arrays.items()}
    for position, rows in enumerate([(arrays, spoiled), (spoiled, arrays)]):
        with suppress(InputError):
            together = scorer.call({name: np.concatenate([row[name] for row in rows]) for name in arrays})
            if not all(_agree(trial.outputs[name], y[position : position + 1]) for name, y in together.items()):
                return True
    return False


def _agree(a: np.ndarray, b: np.ndarray) -> bool:
    if a.dtype.kind != "f" or a.shape != b.shape:
        return np.array_equal(a, b)
    return np.allclose(a, b, rtol=0, atol=1e-4 * float(np.abs(a[np.isfinite(a)]).max(initial=0)), equal_nan=True)

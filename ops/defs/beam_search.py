"""The likeliest label sequences under connectionist temporal classification. Label 0 is the blank."""

from collections import defaultdict

import numpy as np

from ..ir.schema import op, require
from ..ir.sizes import may_equal
from ..ir.types import FLOAT32, INT32, TensorType
from .segments import check_lengths

Labels = tuple[int, ...]


def _search(steps: np.ndarray, width: int, threshold: float) -> list[tuple[Labels, float]]:
    """The prefixes that were weighed at the last step, likeliest first."""
    # The probability of each prefix over the paths that end in a blank, and over those that end in a label.
    blank: dict[Labels, float] = defaultdict(float, {(): 1.0})
    labelled: dict[Labels, float] = defaultdict(float)
    ranking: list[tuple[Labels, float]] = [((), 1.0)]
    for step in steps:
        beam, chances = {prefix for prefix, _ in ranking[:width]}, step.tolist()
        likely = np.flatnonzero(step > threshold).tolist() or range(len(step))
        blank_before, labelled_before = blank, labelled
        blank, labelled = defaultdict(float), defaultdict(float)
        for prefix in beam:
            either = blank_before[prefix] + labelled_before[prefix]
            for label in likely:
                chance, longer = chances[label], (*prefix, label)
                if label == 0:
                    blank[prefix] += chance * either
                    continue
                if prefix[-1:] == (label,):
                    labelled[longer] += chance * blank_before[prefix]
                    labelled[prefix] += chance * labelled_before[prefix]
                else:
                    labelled[longer] += chance * either
                if longer not in beam:  # it may just have fallen out
                    blank[longer] += chances[0] * (blank_before[longer] + labelled_before[longer])
                    labelled[longer] += chance * labelled_before[longer]
        totals = [(prefix, blank[prefix] + labelled[prefix]) for prefix in sorted({*blank, *labelled})]
        ranking = sorted(totals, key=lambda entry: -entry[1])
    return ranking if len(steps) else []


def _search_type(x: TensorType, lengths: TensorType, *, candidates: int, **_: object) -> list[TensorType]:
    check_lengths(lengths)
    fits = x.rank == 3 and may_equal(x.dims[1], lengths.dims[0])
    require(fits, "{0} must be [step, sequence, label], with a sequence for each of {1}", x, lengths)
    count = x.dims[1] * candidates
    return [TensorType(INT32, (count,)), TensorType(INT32, (None,)), TensorType(FLOAT32, (count,))]


@op("BeamSearch", infer=_search_type, dtypes=(FLOAT32,), data_inputs=slice(1))
def beam_search(
    x: np.ndarray, lengths: np.ndarray, *, width: int, candidates: int, threshold: float
) -> list[np.ndarray]:
    """The lengths, joined labels and probabilities of each sequence's best `candidates`. Missing ones are empty."""
    require(np.all((lengths >= 0) & (lengths <= len(x))), f"the lengths must be from 0 to {len(x)}")
    found: list[tuple[Labels, float]] = []
    for sequence, length in enumerate(lengths):
        found += (_search(x[:length, sequence], width, threshold) + [((), 0.0)] * candidates)[:candidates]
    return [
        np.array([len(labels) for labels, _ in found], INT32),
        np.array([label for labels, _ in found for label in labels], INT32),
        np.array([probability for _, probability in found], FLOAT32),
    ]

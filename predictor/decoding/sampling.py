"""Choose the next token from logits."""

import math
from numbers import Real
from typing import Any

import numpy as np

from ...proto.base.errors import InputError, ModelError


def is_whole(number: object) -> bool:
    return isinstance(number, int | np.integer) and not isinstance(number, bool)


def check_count(option: str, count: Any, least: int) -> None:
    """None passes."""
    if count is not None and not (is_whole(count) and count >= least):
        raise InputError(f"must be a whole number from {least} on, not {count!r}.", option=option)


class Sampler:
    """The temperature applies first, then `top_k`, and then `top_p` to what is left."""

    def __init__(self, temperature: Any, top_k: int | None, top_p: Any, seed: int | None) -> None:
        if not (isinstance(temperature, Real) and 0 <= float(temperature) < math.inf):
            raise InputError(f"must be a number from 0 on, not {temperature!r}.", option="temperature")
        if not (isinstance(top_p, Real) and 0 < float(top_p) <= 1):
            raise InputError(f"must be above 0 and at most 1, not {top_p!r}.", option="top_p")
        check_count("top_k", top_k, 1)
        check_count("seed", seed, 0)
        self._temperature, self._top_k, self._top_p = float(temperature), top_k, float(top_p)
        self._random = np.random.default_rng(seed)

    def __call__(self, logits: np.ndarray) -> int:
        best = int(logits.argmax())
        if not math.isfinite(logits[best]):
            raise ModelError(f"the model gave token {best} a logit of {logits[best]}, so none can be chosen.")
        if self._temperature < np.finfo(np.float32).tiny:
            return best
        tokens = _highest(logits, self._top_k) if self._top_k and self._top_k < len(logits) else None
        with np.errstate(over="ignore", under="ignore"):
            weights = np.exp(((logits if tokens is None else logits[tokens]) - logits[best]) / self._temperature)
        if self._top_p < 1:
            kept = _nucleus(weights, self._top_p)
            tokens, weights = kept if tokens is None else tokens[kept], weights[kept]
        sums = weights.cumsum(dtype=np.float64)
        drawn = sums.searchsorted(self._random.random() * sums[-1], "right")
        return int(drawn if tokens is None else tokens[drawn])


def _highest(scores: np.ndarray, count: int) -> np.ndarray:
    """Their positions. Of equal scores, the first are taken."""
    bar = np.partition(scores, -count)[-count]
    above = np.flatnonzero(scores > bar)
    return np.concatenate([above, np.flatnonzero(scores == bar)[: count - len(above)]])


def _nucleus(weights: np.ndarray, share: float) -> np.ndarray:
    """The positions of the fewest weights that make up `share` of the sum."""
    total = float(weights.sum())
    # Those below this bar cannot fill the rest of the sum even together, so they need not be sorted.
    likely = np.flatnonzero(weights >= min((1 - share) * total / len(weights), 1))
    sums = np.sort(weights[likely])[::-1].cumsum(dtype=np.float64)
    return likely[_highest(weights[likely], min(int(sums.searchsorted(share * total)) + 1, len(likely)))]

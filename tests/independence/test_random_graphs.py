"""Whatever the proof accepts gives in a batch what it gives row by row."""

import os
import random

import numpy as np
import pytest
from independence.row_nets import config_of, random_body

from recaffe.predictor import Predictor, RecaffeError
from recaffe.predictor.independence import Prover

NETS = int(os.environ.get("RECAFFE_ROW_NETS", 400))
FULL = [] if "RECAFFE_ROW_NETS" in os.environ else [pytest.mark.slow]
WAYS = [pytest.param(level, is_fixed, NETS, marks=FULL) for level in (0, 1, 2) for is_fixed in (False, True)]


def cases(level, is_fixed, nets):
    """Each random model that runs, with a batch for it."""
    for seed in range(level * nets, (level + 1) * nets):
        chance = random.Random(seed)
        shape = chance.choice([2, 3, 4]), *(chance.choice([1, 2, 3, 4, 6]) for _ in range(chance.randint(0, 3)))
        fixed = {"batch_size": shape[0], "rank": len(shape)} if is_fixed else {}
        predictor = Predictor(config_of(random_body(seed, shape), optimization=level, **fixed))
        prover = Prover(predictor)
        for count in [shape[0]] if is_fixed else [shape[0], chance.choice([2, 3, 4, 5, 6])]:
            x = np.random.default_rng(seed).normal(size=(count, *shape[1:])).astype(np.float32)
            try:
                (y,) = predictor(x)
            except RecaffeError:
                continue
            yield seed, predictor, prover.doubt({"x": x}), x, y


@pytest.mark.parametrize(("level", "is_fixed", "nets"), [(2, False, 50), *WAYS])
def test_proved_batches_equal_their_rows(level, is_fixed, nets):
    proved = doubted = 0
    for seed, predictor, doubt, x, y in cases(level, is_fixed, nets):
        if doubt:
            doubted += 1
            continue
        proved += 1
        alone = [predictor(np.stack([row] * (len(x) if is_fixed else 1)))[0] for row in x]
        expected = np.concatenate([result[:1] if is_fixed else result for result in alone])
        np.testing.assert_allclose(y, expected, rtol=1e-4, atol=1e-4, strict=True, err_msg=f"seed {seed}")
    assert min(proved, doubted) > nets / 5

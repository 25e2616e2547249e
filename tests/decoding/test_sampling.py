import numpy as np
import pytest

from recaffe.predictor import InputError, ModelError
from recaffe.predictor.decoding.sampling import Sampler

LOGITS = np.float32([*np.log([0.1, 0.4, 0.2, 0.3]), -np.inf, -200])


@pytest.mark.parametrize(
    ("temperature", "top_k", "top_p", "odds"),
    [
        (0, None, 1, [0, 1, 0, 0]),
        (1e-30, None, 1, [0, 1, 0, 0]),
        (1, None, 1, [1, 4, 2, 3]),
        (0.5, 99, 1, [1, 16, 4, 9]),
        (1, 2, 1, [0, 4, 0, 3]),
        (1, None, 0.75, [0, 4, 2, 3]),
        (1, 3, 0.75, [0, 4, 0, 3]),
        (1, None, 1e-9, [0, 1, 0, 0]),
    ],
)
def test_tokens_are_drawn_as_often_as_they_should_be(temperature, top_k, top_p, odds):
    choose = Sampler(temperature, top_k, top_p, 0)
    shares = np.bincount([choose(LOGITS) for _ in range(2000)], minlength=4) / 2000
    np.testing.assert_allclose(shares, np.divide(odds, sum(odds)), atol=0.04)
    assert (shares > 0).tolist() == [n > 0 for n in odds]


@pytest.mark.parametrize(("top_k", "top_p"), [(2, 1), (None, 0.5)])
def test_ties_do_not_widen_the_choice(top_k, top_p):
    choose = Sampler(1, top_k, top_p, 0)
    assert {choose(np.zeros(4, np.float32)) for _ in range(50)} == {0, 1}


@pytest.mark.parametrize(
    ("option", "wrong"), [("temperature", -1), ("temperature", np.nan), ("top_k", 0), ("top_p", 0), ("seed", 1.5)]
)
def test_wrong_options_are_named(option, wrong):
    with pytest.raises(InputError, match=f"^{option} must"):
        Sampler(**{"temperature": 1, "top_k": None, "top_p": 1, "seed": None, option: wrong})


def test_nan_is_not_taken_for_the_best():
    with pytest.raises(ModelError, match="nan"):
        Sampler(0, None, 1, None)(np.float32([1, np.nan]))

"""Storage that an Alias shares outlives the net that made it."""

import numpy as np
import pytest
from nets import init_net, net, operator

from recaffe.predictor import UnsupportedError, load
from recaffe.predictor.classic import workspace

X, ZERO = np.ones(1, np.float32), np.zeros(1, np.float32)
ALIAS = operator("Alias", "total", "view")
COUNTING = [operator("Add", ["total", "x"], "total"), operator("Copy", "view", "y")]


def predict(*operators):
    return net(*operators, inputs=["x", "total", "view"], outputs="y")


def classic_results(init, model):
    with workspace.WorkspaceGuard("aliases"):
        predictor = workspace.Predictor(init, model)
        return [predictor.run([X])[0].item() for _ in range(3)]


def test_an_alias_from_the_init_net_shows_in_place_writes():
    init = net(*init_net(total=ZERO).op, ALIAS)
    predictor = load(init, predict(*COUNTING))
    assert [predictor(X)[0].item() for _ in range(3)] == classic_results(init, predict(*COUNTING)) == [1, 2, 3]


def test_an_alias_from_the_call_before_is_followed_or_refused():
    init, model = init_net(total=ZERO, view=ZERO), predict(*COUNTING, ALIAS)
    assert classic_results(init, model) == [0, 2, 3]
    with pytest.raises(UnsupportedError, match="Alias"):
        load(init, model)


def test_an_alias_that_each_call_makes_again_before_use_is_no_obstacle():
    predictor = load(init_net(total=ZERO, view=ZERO), predict(COUNTING[0], ALIAS, COUNTING[1]))
    assert [predictor(X)[0].item() for _ in range(3)] == [1, 2, 3]

import asyncio
import pickle
from concurrent.futures import CancelledError, Future

import numpy as np
import pytest
from nets import init_net, net, operator

from recaffe.predictor import InputError, load


@pytest.fixture
def total():
    """Adds each input to its state, and gives minus the sum."""
    predict = net(operator("Add", ["sum", "x"], "sum"), operator("Negative", "sum", "y"), outputs="y")
    return load(init_net(sum=np.zeros(1, np.float32)), predict, optimization=0)


def test_submitted_calls_keep_their_order_and_their_inputs(total):
    x, futures = np.zeros(1, np.float32), []
    for value in 1, 10, 100:
        x[0] = value
        futures.append(total.submit({"x": x}))
    assert isinstance(futures[0], Future)
    assert [future.result()["y"].item() for future in futures] == [-1, -11, -111]
    assert pickle.loads(pickle.dumps(total)).submit(x).result()[0].item() == -211


class Tensor:
    """Lends numpy its memory, as those of torch do."""

    def __init__(self, memory):
        self.memory = memory

    def __array__(self, dtype=None, copy=None):
        return self.memory


@pytest.mark.parametrize("kind", [Tensor, memoryview])
def test_what_only_converts_to_an_array_is_copied_too(total, kind):
    x = np.ones(1, np.float32)
    call = total.start({"x": kind(x)})
    x[0] = 5
    assert call.result()["y"].item() == -1


def test_asyncio_awaits_results_and_errors(total):
    async def main():
        with pytest.raises(InputError, match="no input named"):
            await total.submit({"wrong": 1})
        return await total.submit(np.ones(1, np.float32))

    assert asyncio.run(main())[0].item() == -1


def test_a_call_runs_a_slice_at_a_time(convnet):
    predictor = load(*convnet[0], optimization=0)
    count = len(predictor.plan(convnet[1]).steps)
    call = predictor.start(convnet[1])
    assert (call.advance(), call.steps_done) == (False, 1)
    assert (call.advance(0), call.steps_done) == (False, 2)
    expected = predictor(convnet[1])
    predictor({"x": -convnet[1]["x"]})
    assert call.advance(steps=count - 2)
    np.testing.assert_array_equal(call.result()["prob"], expected["prob"])


def test_a_cancelled_or_dropped_call_leaves_no_trace(total):
    x = np.ones(1, np.float32)
    with total.start(x) as call:
        call.advance()
    with pytest.raises(CancelledError):
        call.result()
    total.start(x).advance()
    assert total.start(x).result()[0].item() == -1


def test_a_stepped_call_raises_at_its_result(total):
    call = total.start({"wrong": 1})
    assert call.advance(1)
    with pytest.raises(InputError):
        call.result()

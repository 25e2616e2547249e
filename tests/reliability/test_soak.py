"""Memory stays flat over many calls and shapes. RECAFFE_SOAK_SHAPES=1000 makes the long run of 100,000 calls."""

import gc
import os
import random
import sys
from pathlib import Path

import numpy as np
import pytest
from graphs import noise
from nets import init_net, net, operator

from recaffe.predictor import load

SHAPES = int(os.environ.get("RECAFFE_SOAK_SHAPES", "100"))
ROUNDS, CALLS_IN_A_ROW = 5, 20
WARM_UP_ROUNDS = 2
STATM = Path("/proc/self/statm")


def memory_in_use():
    """Resident bytes, and Python's objects."""
    gc.collect()
    return int(STATM.read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE"), sys.getallocatedblocks()


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's count of resident pages")
def test_memory_is_flat_after_warm_up():
    weights = init_net(w1=noise(16, 3, 3, 3), w2=noise(16, 16, 3, 3) / 12, w3=noise(6, 32), b=noise(6))
    predict = net(
        operator("Conv", ["x", "w1"], "a", kernel=3, pad=1),
        operator("Conv", ["a", "w2"], "c", kernel=3, pad=1),
        operator("Relu", "c", "c"),
        operator("Concat", ["a", "c"], ["d", "sizes"]),
        operator("AveragePool", "d", "e", global_pooling=1),
        operator("FC", ["e", "w3", "b"], "y"),
    )
    predictor = load(weights, predict, device="cpu", threads=2)
    pixels, order = noise(3, 3, 24, 24), random.Random(0)
    shapes = order.sample([(n, h, w) for n in (1, 2, 3) for h in range(1, 25) for w in range(1, 25)], SHAPES)
    first_answers, readings = {}, []
    for _ in range(ROUNDS):
        order.shuffle(shapes)
        for n, h, w in shapes:
            for _ in range(CALLS_IN_A_ROW):
                (y,) = predictor(pixels[:n, :, :h, :w])
                assert np.array_equal(y, first_answers.setdefault((n, h, w), y))
        readings.append(memory_in_use())
    (bytes_before, objects_before), (bytes_after, objects_after) = readings[WARM_UP_ROUNDS - 1], readings[-1]
    print(f"{ROUNDS * SHAPES * CALLS_IN_A_ROW} calls; (bytes, objects) after each round: {readings}")
    # Which plans are cached at the end of a round varies, and so do their sizes.
    assert bytes_after - bytes_before < 4 * 2**20
    assert objects_after - objects_before < 2000

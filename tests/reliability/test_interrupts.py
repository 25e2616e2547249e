"""Wherever Ctrl-C strikes in a first call, the next call gives the right answer."""

import itertools
import os
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest
from graphs import noise
from nets import init_net, net, operator
from text_models import parsed

from recaffe.predictor import Predictor, make_predictor_config

STRIDES = [499, pytest.param(37, marks=pytest.mark.slow)]
if long_mode := os.environ.get("RECAFFE_INTERRUPT_STRIDE"):
    STRIDES = [int(long_mode)]
INTERRUPTED_IMPORT = """
import signal, sys, warnings
import numpy as np
from recaffe.predictor import FallbackWarning, load

class Interrupter:
    countdown = 20
    def find_spec(self, name, *_):
        self.countdown -= name.startswith(sys.argv[1] + ".")
        if self.countdown == 0:
            sys.meta_path.remove(self)
            signal.raise_signal(signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
warnings.simplefilter("error", FallbackWarning)
sys.meta_path.insert(0, Interrupter())
for _ in range(2):
    try:
        print(load(sys.argv[2], device=sys.argv[3])(np.ones(2, "f4"))[0])
    except KeyboardInterrupt:
        print("interrupted")
"""


@pytest.mark.parametrize(
    ("package", "device"),
    [("networkx", "reference"), ("onnx", "reference"), pytest.param("numba", "cpu", marks=pytest.mark.slow)],
)
def test_ctrl_c_during_a_lazy_import(package, device, tmp_path):
    onnx.save(parsed("g (float[2] x) => (int16[2] y) {y = Cast<to = 5>(x)}"), model := tmp_path / "model.onnx")
    command = [sys.executable, "-c", INTERRUPTED_IMPORT, package, model, device]
    environment = os.environ | {"RECAFFE_CACHE_DIR": str(tmp_path)}
    ended = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert ended.stdout == "interrupted\n[1 1]\n", ended.stderr


def is_interrupted(call, functions):
    """Send Ctrl-C as `call` enters or leaves its so-manieth function. False if it has fewer."""
    events = itertools.count()

    def watch(frame, event, argument):
        if event in ("call", "c_return") and next(events) == functions:
            sys.setprofile(None)
            signal.raise_signal(signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        sys.setprofile(watch)
        call()
    except KeyboardInterrupt:
        pass
    finally:
        sys.setprofile(None)
        assert signal.signal(signal.SIGINT, previous) is signal.default_int_handler
    return next(events) > functions


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # it may strike a finalizer
@pytest.mark.parametrize("stride", STRIDES)
def test_ctrl_c_at_any_point_of_a_first_call(stride):
    weights = init_net(w=noise(16, 3, 3, 3), s=noise(16))
    layers = net(
        operator("Conv", ["x", "w"], "y", kernel=3, pad=1),
        operator("Mul", ["y", "s"], "y", broadcast=1, axis=1),
        operator("Relu", "y", "y"),
    )
    config, x = make_predictor_config(weights, layers, device="cpu", threads=2), noise(2, 3, 24, 24)
    (expected,) = Predictor(replace(config))(x)
    for functions in itertools.count(0, stride):
        predictor = Predictor(replace(config))  # which shares no graph or plan
        if not is_interrupted(lambda: predictor(x), functions):  # noqa: B023
            break
        np.testing.assert_array_equal(predictor.submit(x).result(120)[0], expected)  # a lock left held would show
    assert functions > 1000

"""An executable holds no graph objects and no addresses, so it runs in another process."""

import io
import pickle
import subprocess
import sys

import numpy as np
from graphs import noise
from nets import init_net, net, operator

from recaffe.ops.backend import Step
from recaffe.ops.ir.graph import Graph, Node, Value
from recaffe.ops.ir.tracing import Traced
from recaffe.predictor import load
from recaffe.predictor.planning import Course

RUN = """
import pickle, sys
from recaffe.predictor.runtime import Arena, Machine
register_map, executable, x = pickle.load(sys.stdin.buffer)
machine = Machine(register_map, Arena())
machine.feed([x])
machine.run(0, machine.serving(0, [executable]))
pickle.dump(machine.results(), sys.stdout.buffer)
"""


class WithoutGraphs(pickle.Pickler):
    def persistent_id(self, held):
        assert not isinstance(held, Graph | Node | Value | Step | Traced)


def test_an_executable_runs_in_another_process_at_another_size():
    weights = init_net(w=noise(32, 32, 3, 3), b=noise(32), d=noise(32, 1, 3, 3))
    layers = net(
        operator("Conv", ["x", "w", "b"], "wide", kernel=3),
        operator("Conv", ["wide", "d"], "deep", kernel=3, group=32),
        operator("Sin", "deep", "wave"),
        operator("Mul", ["wave", "deep"], "product"),
        operator("Cast", "product", "y", to=4),
    )
    predictor, x = load(weights, layers, device="cpu"), noise(2, 32, 20, 20)
    plan, saved = predictor.plan(x), io.BytesIO()
    assert {step.device for step in plan.steps} == {"cpu", "reference"}
    x = noise(3, 32, 17, 23)
    WithoutGraphs(saved).dump((Course(predictor.graph(x)).register_map, plan.executable, x))
    ran = subprocess.run([sys.executable, "-c", RUN], input=saved.getvalue(), capture_output=True, check=True)
    np.testing.assert_array_equal(pickle.loads(ran.stdout), predictor(x))

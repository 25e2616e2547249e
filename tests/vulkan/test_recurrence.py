import numpy as np
import pytest
from graphs import fixed, graph_of, noise, on_reference

from recaffe.ops.defs.recurrence import GATES
from recaffe.ops.ir.graph import Graph
from recaffe.ops.vulkan.gains import is_large


def layer(cell, steps, batch, units, backwards):
    sides, width = len(backwards), GATES[cell] * units
    weights, bias = fixed(noise(sides, width, units) / (2 * units**0.5)), fixed(noise(sides, width))

    def body(b, x, h, c, lengths=None):
        inputs = x, weights, bias, h, c if cell == "lstm" else None, lengths
        return b.node("Recurrence", *inputs, cell=cell, units=units, backwards=backwards).outputs

    return body, noise(steps, batch, sides * width), *noise(2, sides, batch, units)


@pytest.mark.parametrize("cell", GATES)
def test_cells(agree, cell):
    agree(*layer(cell, 6, 4, 13, (False, True)), np.int32([4, 0, 6, 9]))


def test_a_long_sequence_takes_several_dispatches(agree_on, native):
    agree_on(native, *layer("gru", 300, 1, 130, (True,)))


def test_few_sequences_cannot_fill_a_gpu_and_stay_on_the_cpu():
    def gains(batch):
        body, *arrays = layer("lstm", 30, batch, 512, (False,))
        plan = on_reference(graph_of(body, *arrays)).plan(arrays)
        return is_large(Graph(plan.inputs, plan.outputs, plan.nodes), cores=1)

    assert (gains(1), gains(64)) == (False, True)


def test_half_precision(agree_on, native):
    agree_on(native, *layer("lstm", 5, 2, 8, (False,)), precision="float16", tolerance=3e-3)

"""The differential test can fail: it finds each of these faults, planted one at a time."""

import contextlib

import numpy as np
import pytest
from reliability.differential import compare, random_case
from reliability.plan_checker import BadPlanError

from recaffe.ops.cpu import work
from recaffe.ops.cpu.launch import NOWHERE
from recaffe.ops.cpu.nodes import attention, layers, pipelines, quantized_layers, winograd
from recaffe.opt.passes import epilogues, noops, symbols, weights
from recaffe.predictor.planning import layout, plan


def forget_readers(set_fences, steps, *rest):
    set_fences(steps, *rest)
    for step in steps:
        step.reuse_fence = -1


def forget_writers(set_fences, steps, *rest):
    set_fences(steps, *rest)
    for step in steps:
        step.read_fence -= 1


def free_early(set_lifetimes, self, *rest):
    set_lifetimes(self, *rest)
    for buffer in {place.buffer for place in self.places.values()}:
        buffer.last -= 1


def overwrite_what_is_needed(may_overwrite, self, value, node, time):
    with contextlib.suppress(KeyError):
        self._busy_until[self.places[value].buffer] = time
    return may_overwrite(self, value, node, time)


def drop_the_pitch(inside, self, part):
    place = inside(self, part)
    return place and place._replace(pitch=None)


def drop_a_task(split, self, *sizes):
    per_task, tasks = split(self, *sizes)
    return per_task, max(tasks - 1, 1)


# Each fault is a function of what it replaces and of that function's arguments.
IN_PASSES = {
    "a bias is lost in folding": (weights, "_constant_bias", lambda f, layer: np.zeros(layer.output_channels)),
    "a Pad is taken for a no-op": (noops, "_does_nothing", lambda f, node: node.op == "Pad" or f(node)),
    "sizes that broadcast are taken to be equal": (symbols.Symbols, "_broadcast", lambda f, self, x, *_: f(self, x)),
    "a size is taken not to be 0": (symbols.Symbols, "_are_nonzero", lambda f, self, sizes: True),
    "an activation replaces another": (epilogues, "_takes_no_more", lambda f, layer: None),
}
IN_KERNELS = {
    "Winograd's filters are 1% off": (winograd, "filter_transform", lambda f, *sizes: f(*sizes) * 1.005),
    "a pipeline skips a row": (pipelines, "_turns", lambda f, *rest: f(*rest)[1:]),
    "a layer swaps the bounds of Clip": (layers, "attr_values", lambda f, attrs: f(attrs)[::-1]),
    "attention loses its scale": (attention, "Attention", lambda f, **fields: f(**fields)._replace(scale=1.0)),
    "bytes are padded with zeros": (quantized_layers, "with_margins", lambda f, *rest: f(*rest[:-1], NOWHERE)),
    "threads leave out a task": (work.Work, "split", drop_a_task),
}
IN_THE_PLANNER = {
    "no fence before reuse": (plan, "set_fences", forget_readers),
    "a read fence is a step early": (plan, "set_fences", forget_writers),
    "buffers are freed a step early": (layout.Layout, "_set_lifetimes", free_early),
    "a live input is overwritten": (layout.Layout, "_may_overwrite", overwrite_what_is_needed),
    "a part has no pitch": (layout.Layout, "_inside", drop_the_pitch),
}
FAULTS = IN_PASSES | IN_KERNELS | IN_THE_PLANNER


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_found(name, monkeypatch):
    owner, attribute, fault = FAULTS[name]
    original = getattr(owner, attribute)
    with monkeypatch.context() as planted:
        planted.setattr(owner, attribute, lambda *args, **options: fault(original, *args, **options))
        with pytest.raises(BadPlanError if name in IN_THE_PLANNER else AssertionError):
            for seed in range(400):
                compare(case := random_case(seed, is_varied=False))
    compare(case)

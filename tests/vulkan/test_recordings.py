"""What is recorded and submitted: barriers, the order of copies, and work that is too long for one submission."""

from dataclasses import replace

import numpy as np
import pytest
from graphs import fixed, graph_of, noise, on_reference

from recaffe.ops.defs.window import Window
from recaffe.ops.reference import ReferenceBackend
from recaffe.ops.vulkan import recording
from recaffe.ops.vulkan.backend import VulkanBackend
from recaffe.ops.vulkan.driver import Commands, Device, Limits
from recaffe.ops.vulkan.driver.api import vk
from recaffe.predictor import FallbackWarning
from recaffe.predictor.executing.executor import Executor
from recaffe.predictor.executing.planner import Planner

X = noise(2, 8)
ONE_LONG_STEP = {
    "product": lambda b, x: b.add("MatMul", x, x),
    "pool": lambda b, x: b.add("MaxPool", x, kernel=(5,), window=Window((1,), (1,), (0, 0))),
    "softmax": lambda b, x: b.add("Softmax", x),
    "transpose": lambda b, x: b.add("Transpose", x, perm=(0, 2, 1)),
    "gather": lambda b, x: b.add("Gather", x, fixed([2, 0, 1])),
}


@pytest.fixture
def submissions(monkeypatch):
    """Grows with each submission, once work is cut as finely as can be."""
    submit, made = vk.QueueSubmit, []
    monkeypatch.setattr(vk, "QueueSubmit", lambda *xs: made.append(xs) or submit(*xs))
    monkeypatch.setattr(recording, "TURNS_PER_SUBMISSION", 1)
    return made


def test_independent_steps_have_no_barrier_between_them(on_vulkan, native, monkeypatch):
    def body(b, x):
        x = b.add("Reshape", x, fixed([64]))  # at other sizes, the parts' bindings would overlap
        return b.add("Concat", *(b.add(op, x) for op in ("Abs", "Neg", "Relu")), axis=0)

    recorded = []
    for name in "barrier", "dispatch":
        method = getattr(Commands, name)
        monkeypatch.setattr(Commands, name, lambda *xs, n=name, m=method: recorded.append(n) or m(*xs))
    on_vulkan(graph_of(body, noise(64)), native)([noise(64)])
    assert recorded[-6:-1] == ["barrier", "dispatch", "dispatch", "dispatch", "barrier"]


def test_validation_notices_a_missing_barrier(on_vulkan, native, monkeypatch, messages):
    monkeypatch.setattr(Commands, "barrier", lambda self: None)
    on_vulkan(graph_of(lambda b, x: b.add("Relu", x), X), native)([X])
    assert "SYNC-HAZARD" in messages[0] or "hazard" in messages[0]
    messages.clear()


@pytest.mark.parametrize("step", ONE_LONG_STEP)
def test_one_long_step_is_cut_into_submissions(on_vulkan, adapter, submissions, step):
    x = noise(3, 40, 40)
    graph = graph_of(ONE_LONG_STEP[step], x)
    executor = on_vulkan(graph, Device(replace(adapter, kind="software")))
    executor([-x])
    submissions.clear()
    np.testing.assert_allclose(executor([x])[0], on_reference(graph)([x])[0], atol=1e-4)
    assert len(submissions) > 1


def test_ctrl_c_does_not_wait_for_the_rest_of_a_long_call(on_vulkan, adapter, submissions, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    x = noise(10_000)
    executor = on_vulkan(graph_of(lambda b, x: b.add("Neg", x), x), Device(replace(adapter, kind="software")))
    executor([x])
    submissions.clear()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(vk, "WaitForFences", interrupt)
        executor([x])
    assert len(submissions) == 2
    np.testing.assert_array_equal(executor([-x])[0], x)


def test_an_upload_sees_the_download_just_before_it(adapter):
    def body(b, x):
        too_large = b.add("Concat", b.add("Abs", x), b.add("Neg", x), axis=0)
        return b.add("Neg", b.add("Slice", too_large, fixed([100]), fixed([800]), axes=(0,), steps=(1,)))

    x, small = noise(700), Device(replace(adapter, limits=Limits(binding_bytes=2**12)))
    graph = graph_of(body, x)
    executor = Executor(graph, Planner([VulkanBackend(small), ReferenceBackend()]))
    with pytest.warns(FallbackWarning):
        assert "Download Upload" in " ".join(step.op for step in executor.plan([x]).steps)
    np.testing.assert_array_equal(executor([x])[0], on_reference(graph)([x])[0])

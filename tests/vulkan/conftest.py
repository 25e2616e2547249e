"""Every test here runs under the validation layer, with its synchronization checks on, and fails on any message."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from graphs import graph_of, on_reference

from recaffe.ops.vulkan import Speed, driver
from recaffe.ops.vulkan.backend import VulkanBackend
from recaffe.ops.vulkan.driver import Device, Instance, Limits, Range
from recaffe.predictor import DeviceError
from recaffe.predictor.devices.backends import ThisCpu
from recaffe.predictor.executing.executor import Executor
from recaffe.predictor.executing.planner import Planner

_messages = []


class DirtyBackend(VulkanBackend):
    """A software driver's memory begins as zeros, and a GPU's need not. These bytes are NaN, or -1."""

    def allocate(self, nbytes):
        arena = super().allocate(nbytes)
        whole = Range(arena.allocation, 0, arena.allocation.nbytes)
        driver.write(self.device, whole, np.full(whole.nbytes, 255, np.uint8))
        return arena


@pytest.fixture(scope="session")
def adapter(missing):
    try:
        return Instance(on_message=_messages.append).choose(None)
    except DeviceError as error:
        missing(f"Vulkan with its validation layer is needed: {error}")


@pytest.fixture(autouse=True)
def messages():
    yield _messages
    reported, _messages[:] = _messages[:], []
    assert not reported


@pytest.fixture(scope="session")
def native(adapter):
    return Device(adapter)


@pytest.fixture(scope="session")
def minimal(adapter):
    """Only what Vulkan guarantees, with staged weights, and planned for like a graphics card."""
    return Device(replace(adapter, limits=Limits(), kind="discrete", keeps_nans=False, matrices=None))


@pytest.fixture(params=["native", pytest.param("minimal", marks=pytest.mark.slow)])
def device(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def use_device(adapter, monkeypatch):
    """Give predictors a validated device of their own, with some of its adapter's fields replaced."""

    def use(**changes):
        device = Device(replace(adapter, **changes))
        instance = SimpleNamespace(ranked=[device.adapter], choose=lambda index: device.adapter)
        monkeypatch.setattr(driver, "shared_device", lambda index: device)
        monkeypatch.setattr(driver, "shared_instance", lambda: instance)
        return device

    return use


@pytest.fixture
def slow_cpu(monkeypatch, tmp_path):
    """One core, beside which any device is a hundred times as fast."""
    cpu, gpu = Speed(2e10, 1e10, 1e-6), Speed(2e12, 1e12, 1e-5, 1e10, 1e10, 1e-4)
    monkeypatch.setenv("RECAFFE_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(ThisCpu, "cores", 1)
    monkeypatch.setattr(ThisCpu, "measure", lambda self, device: gpu if device else cpu)


@pytest.fixture
def on_vulkan():
    return lambda graph, device, precision="float32": Executor(graph, Planner([DirtyBackend(device, precision)]))


@pytest.fixture
def agree_on(on_vulkan):
    """Shaders alone give the reference's answer, twice over."""

    def check(device, body, *arrays, tolerance=1e-5, precision="float32"):
        graph = graph_of(body, *arrays)
        executor = on_vulkan(graph, device, precision)
        for got, again, want in zip(executor(arrays), executor(arrays), on_reference(graph)(arrays), strict=True):
            assert (got.dtype, got.shape) == (want.dtype, want.shape)
            if want.dtype.kind == "f":
                peak = np.abs(want[np.isfinite(want)]).max(initial=0)
                np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance * peak)
            else:
                np.testing.assert_array_equal(got, want)
            np.testing.assert_array_equal(got, again)
        return executor.plan(arrays)

    return check


@pytest.fixture
def agree(agree_on, device):
    return lambda *arguments, **options: agree_on(device, *arguments, **options)

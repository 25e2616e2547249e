"""What becomes of a device that fails its self-test, what the cache remembers, and the speeds that "auto" goes by."""

import itertools
import math
import os
import shutil
import subprocess
import sys
import textwrap
import warnings
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from graphs import noise
from nets import init_net, net, operator

from recaffe.ops.cpu.backend import CpuBackend
from recaffe.ops.vulkan import Speed, driver
from recaffe.ops.vulkan.driver import Device
from recaffe.ops.vulkan.driver.api import VK, vk
from recaffe.ops.vulkan.record import Record
from recaffe.predictor import DeviceError, FallbackWarning, load
from recaffe.predictor.cli import main
from recaffe.predictor.devices.backends import ThisCpu
from recaffe.predictor.devices.speeds import measure_speed

W, X, PICTURE = noise(32, 32, 5, 5), noise(2, 8), noise(1, 32, 64, 64)
SMALL = init_net(), net(operator("Scale", "x", "y", scale=2.0))
HEAVY = init_net(w=W, b=np.ones(32, "f4")), net(operator("Conv", ["x", "w", "b"], "y", kernel=5))
CPU, FAST = Speed(2e10, 1e10, 1e-6), Speed(2e12, 1e12, 1e-5, 1e10, 1e10, 1e-4)


class Machine:
    """GPUs that are the test's device under other names, with a cache and speeds of their own."""

    def __init__(self, adapter, monkeypatch, folder):
        self.adapter, self.patch, self.devices = adapter, monkeypatch, []
        self.speed, self.measured, self.submissions = FAST, [], 0
        self.caches = (folder / f"cache{number}" for number in itertools.count())
        self.use_cache(next(self.caches))
        submit = vk.QueueSubmit

        def counted(*arguments):
            self.submissions += 1
            return submit(*arguments)

        def measure(_, gpu):
            self.measured.append(gpu.id if gpu else "cpu")
            return self.speed if gpu else CPU

        monkeypatch.setattr(vk, "QueueSubmit", counted)
        monkeypatch.setattr(ThisCpu, "cores", 1)
        monkeypatch.setattr(ThisCpu, "measure", measure)
        monkeypatch.setattr(driver, "shared_device", self.open)
        monkeypatch.setattr(driver, "shared_instance", self.instance)

    def add(self, drops_constants=False, **changes):
        index = len(self.devices)
        device = Device(replace(self.adapter, index=index, name=f"GPU {index}", kind="integrated", **changes))
        if drops_constants:  # all but the size of a workgroup
            compile_ = device.pipeline
            device.pipeline = lambda code, constants, full: compile_(code, constants[:1], full)
        self.devices.append(device)

    def open(self, index):
        if self.devices[index].is_lost:
            self.devices[index] = Device(self.devices[index].adapter)
        return self.devices[index]

    def instance(self):
        adapters = [device.adapter for device in self.devices]
        return SimpleNamespace(adapters=adapters, ranked=adapters, choose=lambda index: adapters[index or 0])

    def use_cache(self, folder):
        self.cache = folder
        self.patch.setenv("RECAFFE_CACHE_DIR", str(folder))

    def restart(self):
        """Nothing is known of a cache in another place but what its files say."""
        self.use_cache(shutil.copytree(self.cache, next(self.caches)))
        self.measured, self.submissions = [], 0


@pytest.fixture
def machine(adapter, monkeypatch, tmp_path):
    return Machine(adapter, monkeypatch, tmp_path)


def memories_under_auto(**options):
    with warnings.catch_warnings(action="error"):
        return {step.backend.memory for step in load(*HEAVY, **options).plan([PICTURE]).steps}


def doubled():
    return load(*SMALL, device=["vulkan"])([X])[0]


def listing(capsys, *options):
    with pytest.raises(SystemExit, match="0"):
        main(["devices", *options])
    return " ".join(capsys.readouterr().out.split())


def test_a_driver_that_drops_constants_is_a_missing_device(machine):
    machine.add(drops_constants=True)
    with pytest.warns(FallbackWarning, match=r"GPU 0 failed its self-test: Mul \(chain.float32\) gave"):
        np.testing.assert_array_equal(load(*SMALL, device="vulkan")([X])[0], 2 * X)
    machine.restart()
    with pytest.raises(DeviceError, match="GPU 0 failed its self-test: Mul"):
        load(*HEAVY, device=["vulkan"])
    assert machine.submissions == 0


@pytest.mark.slow
def test_auto_passes_over_a_device_that_fails(machine):
    machine.add(drops_constants=True)
    with warnings.catch_warnings(action="error"):
        np.testing.assert_array_equal(load(*HEAVY)([PICTURE]), load(*HEAVY, device="cpu")([PICTURE]))


@pytest.mark.slow
def test_auto_goes_on_to_the_next_gpu(machine, capsys):
    machine.add(drops_constants=True)
    machine.add()
    assert memories_under_auto() == {"vulkan:1"}
    machine.restart()
    printed = listing(capsys)
    assert "unavailable: GPU 0 failed its self-test:" in printed
    assert "passed every self-test so far; about 2,000.0 GFLOP/s" in printed
    assert '"vulkan" means vulkan:0, which is unavailable. "auto" uses vulkan:1 where that is faster.' in printed


@pytest.mark.slow
@pytest.mark.parametrize("mend", ["a new driver", "--retest"])
def test_a_failure_lasts_until(machine, capsys, mend):
    machine.add(drops_constants=True)
    assert memories_under_auto() == {"host"}
    machine.devices.clear()
    machine.add()
    assert memories_under_auto() == {"host"}
    if mend == "--retest":
        assert '"auto" uses it' in listing(capsys, "--retest")
    else:
        machine.devices.clear()
        machine.add(fingerprint="newer")
    assert memories_under_auto() == {"vulkan:0"}


def test_passes_and_speeds_are_remembered_and_threads_move_no_node(machine):
    machine.add()
    assert memories_under_auto(threads=1) == {"vulkan:0"}
    assert machine.measured == ["vulkan", "cpu"]
    machine.restart()
    machine.speed = CPU
    assert memories_under_auto(threads=1000) == {"vulkan:0"}
    assert machine.measured == []


@pytest.mark.parametrize("slow", [{"flops": 2.5e10}, {"copied_bytes": 1e7}, {"round_trip_seconds": 0.1}], ids=str)
def test_a_gpu_that_measures_slow_is_not_used(machine, slow):
    machine.add()
    machine.speed = FAST._replace(**slow)
    assert memories_under_auto() == {"host"}


def test_without_a_real_gpu_nothing_is_tested_or_measured(machine, monkeypatch):
    machine.devices.append(SimpleNamespace(adapter=replace(machine.adapter, kind="software")))
    monkeypatch.delattr(driver, "shared_device")
    assert memories_under_auto() == {"host"}
    assert not (machine.cache / "devices").exists()


@pytest.mark.slow
@pytest.mark.parametrize("damage", [b"", b"\xff\x00junk", b"0\n{", "swapped"])
def test_a_damaged_cache_costs_only_time(machine, damage):
    machine.add()
    memories_under_auto()
    machine.restart()
    files = sorted(machine.cache.glob("devices/*/*"))
    contents = [file.read_bytes() for file in files[1:] + files[:1]] if damage == "swapped" else [damage] * len(files)
    for file, content in zip(files, contents, strict=True):
        file.write_bytes(content)
    (files[0].parent / "failure.txt").write_bytes(contents[0])
    assert memories_under_auto() == {"vulkan:0"}
    assert machine.measured == ["vulkan", "cpu"]


@pytest.mark.parametrize("drops_constants", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_without_a_cache_a_process_tests_once(machine, drops_constants):
    machine.cache.write_text("a file, in which no folder can be made")
    machine.add(drops_constants)
    expected = {"host" if drops_constants else "vulkan:0"}
    assert memories_under_auto() == expected
    machine.submissions = 0
    assert memories_under_auto() == expected
    assert (machine.submissions, machine.measured) == (0, ["vulkan", "cpu"])


@pytest.mark.parametrize("trouble", ["the device is full", "the host is full", "Ctrl-C"])
def test_passing_trouble_is_not_held_against_a_device(machine, monkeypatch, trouble):
    def allocate(*_):
        if trouble == "the device is full":
            return VK.ERROR_OUT_OF_DEVICE_MEMORY
        raise KeyboardInterrupt if trouble == "Ctrl-C" else MemoryError

    machine.add()
    for _ in range(3):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt if trouble == "Ctrl-C" else DeviceError):
            patch.setattr(vk, "AllocateMemory", allocate)
            load(*SMALL, device=["vulkan"])([X])
        machine.restart()
    np.testing.assert_array_equal(doubled(), 2 * X)


@pytest.mark.parametrize("losses", [1, 2])
def test_a_device_that_is_lost_in_its_self_test_gets_one_more_chance(machine, monkeypatch, losses):
    machine.add()
    for _ in range(losses):
        with monkeypatch.context() as patch, pytest.raises(DeviceError, match="self-test"):
            patch.setattr(vk, "QueueSubmit", lambda *_: VK.ERROR_DEVICE_LOST)
            doubled()
        machine.restart()
    if losses == 1:
        np.testing.assert_array_equal(doubled(), 2 * X)
    else:
        with pytest.raises(DeviceError, match="lost the device, 2 times"):
            doubled()


def start_process(cache, when_compiling):
    script = f"""
        import os, sys
        import numpy as np
        from nets import init_net, net, operator
        from recaffe.ops.vulkan.driver.api import vk
        from recaffe.predictor import load

        create = vk.CreateComputePipelines
        vk.CreateComputePipelines = lambda *xs: ({when_compiling}, create(*xs))[-1]
        predictor = load(init_net(), net(operator("Negative", "x", "y")), device=["vulkan", "reference"])
        print("planning", flush=True)
        print(predictor.plan([np.ones(4, "f4")]).steps[0].device)
    """
    environment = os.environ | {"RECAFFE_CACHE_DIR": str(cache), "PYTHONPATH": os.pathsep.join(sys.path)}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([sys.executable, "-c", textwrap.dedent(script)], env=environment, text=True, **pipes)


@pytest.mark.slow
def test_a_self_test_that_ends_the_process_is_tried_twice(adapter, tmp_path, monkeypatch, capsys):
    for _ in range(2):
        crashing = start_process(tmp_path / "a", "os._exit(11)")
        crashing.communicate(timeout=120)
        assert crashing.returncode == 11
    monkeypatch.setenv("RECAFFE_CACHE_DIR", str(shutil.copytree(tmp_path / "a", tmp_path / "b")))
    monkeypatch.setattr(ThisCpu, "measure", lambda *_: FAST)
    reason = "failed its self-test: Neg (chain.float32) ended the process"
    assert reason in listing(capsys)
    printed, warned = start_process(tmp_path / "a", "os._exit(11)").communicate(timeout=120)
    assert printed.split() == ["planning", "reference"]
    assert reason in warned


@pytest.mark.slow
def test_a_self_test_under_way_in_another_process_is_not_taken_for_a_crash(adapter, tmp_path):
    first = start_process(tmp_path, "print('testing', flush=True), sys.stdin.readline()")
    assert [first.stdout.readline() for _ in range(2)] == ["planning\n", "testing\n"]
    others = [start_process(tmp_path, "sys.stdin.readline()") for _ in range(2)]
    assert [other.stdout.readline() for other in others] == ["planning\n"] * 2
    assert [process.communicate(timeout=120)[0] for process in (first, *others)] == ["vulkan\n"] * 3


def test_an_attempt_is_on_record_only_while_it_runs(tmp_path, monkeypatch):
    """Needs no driver, and so tries the lock on every system."""

    def entries():
        return b"".join(file.read_bytes() for file in tmp_path.glob("devices/key/*.txt"))

    def refused():
        during.append(entries())
        raise DeviceError("more than the user's limit on an arena")

    monkeypatch.setenv("RECAFFE_CACHE_DIR", str(tmp_path))
    during = []
    for _ in range(3):
        with pytest.raises(DeviceError, match="too little memory to test GPU"):
            Record("GPU", tmp_path, "key").once("step", refused, risk="a step")
    assert [b'"attempts": 1' in entry for entry in during] == [True] * 3
    assert b"attempts" not in entries()


def test_the_cpus_speeds_are_measured_coarsely():
    speed = measure_speed(CpuBackend(1))
    assert all(math.log2(number).is_integer() for number in (speed.flops, speed.bytes, speed.step_seconds))
    assert (speed.copied_bytes, speed.round_trip_seconds) == (math.inf, 0)

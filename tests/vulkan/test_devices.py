"""Choosing a device, sharing work with the CPU, and going on when a device fails."""

import os
import pickle
import platform
import re
import subprocess
import sys
import textwrap
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from graphs import noise
from nets import init_net, net, operator

from recaffe.ops.vulkan.driver import Limits
from recaffe.ops.vulkan.driver.api import VK, vk
from recaffe.predictor import DeviceError, FallbackWarning, InputError, UnsupportedError, load
from recaffe.predictor.cli import main

W, X = noise(8, 8), noise(2, 8)
LAYER = init_net(w=W, b=np.zeros(8, "f4")), net(operator("FC", ["x", "w", "b"], "fc"), operator("Relu", "fc", "y"))
HEAVY = init_net(w=noise(64, 64, 5, 5), b=np.ones(64, "f4")), net(operator("Conv", ["x", "w", "b"], "y", kernel=5))
PICTURE = np.zeros((1, 64, 64, 64), "f4")
MIXED = (
    init_net(),
    net(
        operator("Relu", "x", "a"),
        operator("Cast", "a", "b", to=13),
        operator("Add", ["b", "b"], "c"),
        operator("Cast", "c", "d", to=1),
        operator("Negative", "d", "y"),
    ),
)


def assert_right(predictor, x=X):
    np.testing.assert_allclose(predictor([x])[0], np.maximum(x @ W.T, 0), rtol=1e-5, atol=1e-5)


def devices_of(predictor, x=X):
    return {step.device for step in predictor.plan([x]).steps}


def test_a_declined_node_runs_on_the_cpu_with_one_warning(use_device):
    use_device()
    with pytest.warns(FallbackWarning) as caught:
        for _ in range(2):
            predictor = load(*MIXED, device="vulkan")
            np.testing.assert_allclose(predictor([X])[0], -2 * np.maximum(X, 0))
    [message] = [str(warning.message) for warning in caught if "Add" in str(warning.message)]
    assert "Add 'c'" in message
    assert "the input is float64" in message
    ops = [step.op for step in predictor.plan([X]).steps]
    assert ops == ["Upload", "Relu", "Download", "Cast", "Add", "Cast", "Upload", "Neg", "Download"]


def test_an_exact_list_names_every_node_that_it_cannot_run(use_device):
    use_device()
    with pytest.raises(UnsupportedError, match=r"(?s)Cast 'b'.*Add 'c'.*float64.*Add \"cpu\""):
        load(*MIXED, device=["vulkan"])([X])


def test_a_device_is_chosen_by_its_number(adapter):
    assert_right(load(*LAYER, device=[f"vulkan:{adapter.index}"]))
    with pytest.raises(DeviceError, match="there is no device vulkan:99, only vulkan:0"):
        load(*LAYER, device=["vulkan:99"])
    with pytest.warns(FallbackWarning, match="vulkan:99"):
        assert_right(load(*LAYER, device="vulkan:99"))
    with pytest.raises(InputError, match="vulkan:x"):
        load(*LAYER, device="vulkan:x")


@pytest.mark.parametrize(("room", "rows"), [(2**10, 2), (2**16, 4096)], ids=["for weights", "for the arena"])
def test_too_little_memory_falls_back(use_device, room, rows):
    device, x = use_device(limits=Limits(allocation_bytes=room)), noise(rows, 8)
    with pytest.raises(DeviceError, match="too little memory"):
        load(*LAYER, device=["vulkan"])([x])
    predictor = load(*LAYER, device="vulkan")
    with pytest.warns(FallbackWarning, match="too little memory"):
        assert_right(predictor, x)
    assert_right(predictor, x)
    assert devices_of(predictor, x) == {"cpu"}
    assert device.live["Memory"] <= 1


def test_without_float16_storage_the_model_runs_in_float32(use_device):
    use_device(has_float16=False, matrices=None)
    with pytest.warns(FallbackWarning, match="cannot store float16"):
        assert_right(load(*LAYER, device="vulkan", precision="float16"))


def test_auto_takes_only_a_real_gpu_and_only_where_it_gains(use_device, slow_cpu):
    use_device(kind="discrete")
    assert devices_of(load(*HEAVY, threads=1), PICTURE) == {"vulkan"}
    assert devices_of(load(*LAYER, threads=1)) == {"cpu"}
    assert devices_of(load(init_net(), net(operator("Relu", "x", "y"))), np.zeros(2**24, "f4")) == {"cpu"}
    use_device(kind="discrete", limits=Limits(allocation_bytes=1))
    assert devices_of(load(*HEAVY, threads=1), PICTURE) == {"cpu"}
    use_device(kind="discrete", keeps_nans=False)
    assert devices_of(load(*HEAVY, threads=1), PICTURE) == {"cpu"}
    use_device(kind="software")
    assert devices_of(load(*HEAVY, threads=1), PICTURE) == {"cpu"}


@pytest.mark.parametrize("is_told", [True, False], ids=["the driver says so", "the wait succeeds"])
def test_a_lost_device_raises_and_leaves_the_process_usable(adapter, monkeypatch, is_told):
    predictor, exact = load(*LAYER, device="vulkan"), load(*LAYER, device=["vulkan"])
    assert_right(predictor)
    assert_right(exact)
    with monkeypatch.context() as patch:
        patch.setattr(vk, "QueueSubmit", lambda *_: VK.SUCCESS)
        patch.setattr(vk, "WaitForFences", lambda *_: VK.ERROR_DEVICE_LOST if is_told else VK.SUCCESS)
        with pytest.raises(DeviceError, match="was lost while"):
            predictor([X])
    with pytest.warns(FallbackWarning, match="was lost earlier"):
        assert_right(predictor, -X)
    with pytest.raises(DeviceError, match="was lost earlier"):
        exact([X])
    assert_right(load(*LAYER, device=["vulkan"]))


def test_auto_stays_on_the_cpu_once_the_device_was_lost(use_device, slow_cpu, monkeypatch):
    use_device(kind="discrete")
    predictor = load(*HEAVY, threads=1)
    with monkeypatch.context() as patch, warnings.catch_warnings(action="error"):
        assert devices_of(predictor, PICTURE) == {"vulkan"}
        patch.setattr(vk, "QueueSubmit", lambda *_: VK.ERROR_DEVICE_LOST)
        with pytest.raises(DeviceError, match="was lost while"):
            predictor([PICTURE])
        np.testing.assert_allclose(predictor([PICTURE])[0], 1)
    use_device(kind="discrete")
    assert devices_of(predictor, np.tile(PICTURE, (2, 1, 1, 1))) == {"cpu"}


def test_an_interrupted_call_leaves_the_predictor_usable(use_device, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    use_device()
    predictor = load(*LAYER, device=["vulkan"])
    predictor.plan([X])
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(vk, "WaitForFences", interrupt)
        predictor([-X])
    assert_right(predictor)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")
def test_in_a_forked_child_the_device_is_missing(adapter):
    predictor, exact = load(*LAYER, device=["vulkan", "reference"]), load(*LAYER, device=["vulkan"])
    assert_right(predictor)
    if (child := os.fork()) == 0:
        status = 1
        try:
            with pytest.warns(FallbackWarning, match="fork"):
                assert_right(predictor)
            with pytest.raises(DeviceError, match="fork"):
                exact([X])
            predictor.close()
            status = 0
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    assert_right(predictor)
    assert_right(pickle.loads(pickle.dumps(exact)))


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_a_forked_child_exits_without_the_handlers_that_drivers_left(adapter):
    script = """
        import atexit, ctypes, os, sys
        from recaffe.ops.vulkan.driver import shared_instance

        shared_instance()
        libc = ctypes.CDLL(None)
        libc.__cxa_atexit(libc.abort, None, None)
        if (child := os.fork()) == 0:
            atexit.register(print, "Python's handlers ran")
            sys.exit(3)
        os._exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    ended = subprocess.run([sys.executable, "-c", textwrap.dedent(script)], capture_output=True, text=True, timeout=60)
    assert (ended.returncode, ended.stdout) == (3, "Python's handlers ran\n")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_that_is_forked_while_vulkan_starts_does_not_enter_the_loader(adapter):
    script = """
        import os
        from recaffe.ops.vulkan.driver import shared_instance
        from recaffe.ops.vulkan.driver.api import vk
        from recaffe.predictor import DeviceError

        def forking(*arguments, create=vk.CreateInstance):
            if (child := os.fork()) == 0:
                vk.CreateInstance = lambda *_: os._exit(1)
                try:
                    shared_instance()
                except DeviceError as error:
                    print(error, flush=True)
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
            return create(*arguments)

        vk.CreateInstance = forking
        shared_instance()
    """
    ended = subprocess.run([sys.executable, "-c", textwrap.dedent(script)], capture_output=True, text=True, timeout=60)
    assert ended.returncode == 0, ended.stderr
    assert "fork" in ended.stdout


def test_threads_call_one_predictor_at_once(use_device):
    use_device()
    predictor = load(*LAYER, device=["vulkan"])
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda x: assert_right(predictor, x), [noise(1 + n % 2, 8) for n in range(80)]))


def test_plans_share_weights_and_memory_goes_with_the_predictor(use_device):
    def held():
        return {kind for kind, count in device.live.items() if count}

    device = use_device()
    with load(*LAYER, device=["vulkan"]) as predictor:
        weights = [predictor.plan([noise(rows, 8)]).steps[1].work[0].bindings[1].home.range for rows in (1, 2)]
        assert weights[0] == weights[1]
        del weights
        assert_right(predictor)
        assert "Memory" in held()
    lasting = {"DescriptorSetLayout", "PipelineLayout", "Pipeline"}
    assert held() == lasting
    assert_right(predictor)
    del predictor
    assert held() == lasting


def test_observers_get_device_times_and_device_values(use_device):
    def observer(step, run, storage):
        seen[step.op] = run(), storage.array(step.node.outputs[0])

    device, seen = use_device(), {}
    load(*LAYER, device=["vulkan"], optimization=0).observe([X], observer)
    np.testing.assert_allclose(seen["Dense"][1], X @ W.T, rtol=1e-5, atol=1e-5)
    np.testing.assert_array_equal(seen["Relu"][1], seen["Download"][1])
    assert (seen["Dense"][0] > 0) if device.adapter.clock_bits else seen["Dense"][0] is None


@pytest.mark.slow
def test_the_devices_command_lists_what_was_found(adapter, capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["devices"])
    printed = capsys.readouterr().out
    assert f"vulkan:{adapter.index}  {adapter.name}: {adapter.kind}" in printed
    assert re.search(r"passed every self-test so far; about [\d,.]+ GFLOP/s", printed)


def test_without_a_driver_the_reason_is_given(tmp_path):
    nowhere = dict.fromkeys(("VK_DRIVER_FILES", "VK_ICD_FILENAMES"), str(tmp_path / "none.json"))
    command = [sys.executable, "-m", "recaffe.predictor.cli", "devices"]
    printed = subprocess.run(command, env=os.environ | nowhere, capture_output=True, text=True, check=True).stdout
    assert re.search("unavailable: (no Vulkan|starting Vulkan failed with Vk)", printed)  # Wine's loader always starts


def test_small_models_load_no_driver_and_auto_never_warns(monkeypatch):
    from recaffe.ops.vulkan import driver

    monkeypatch.delattr(driver, "shared_instance")
    with warnings.catch_warnings(action="error"):
        assert_right(load(*LAYER))

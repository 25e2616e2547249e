"""Predictors among threads, forks, signals and assignments."""

import contextlib
import multiprocessing
import os
import pickle
import random
import signal
import subprocess
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from graphs import noise
from nets import init_net, net, operator

from recaffe.ops.cpu.kernels import scheduler
from recaffe.ops.cpu.kernels.blocking import Blocking, Side
from recaffe.ops.cpu.kernels.movement import Copy, copy_strided
from recaffe.ops.cpu.launch import Address, Launch
from recaffe.ops.cpu.launch_table import NativeSegment, StepLaunches
from recaffe.ops.cpu.operands import ONE
from recaffe.ops.cpu.threads import native
from recaffe.predictor import InputError, Predictor, load, make_predictor_config
from recaffe.predictor.extend import register_pass
from recaffe.proto.base.resources import usable_cores

pytestmark = pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="needs a fork that is safe among threads")
PATIENCE = 120
ONE_FORK = threading.Lock()
X = noise(256, 64)
WEIGHTS = {"w": noise(64, 64) / 8, "b": noise(64)}
DENSE = init_net(**WEIGHTS), net(operator("FC", ["x", "w", "b"], "y"))
WANT = X @ WEIGHTS["w"].T + WEIGHTS["b"]


@pytest.fixture
def model_folder(tmp_path):
    for name, message in zip(("init.pb", "predict.pb"), DENSE, strict=True):
        (tmp_path / name).write_bytes(message.SerializeToString())
    return tmp_path


def is_right(predictor, rows=256):
    return np.allclose(predictor(X[:rows])[0], WANT[:rows], atol=1e-4)


def succeeds_in_fork(check):
    """Without multiprocessing, whose children fail at exit if a pool's thread forked them."""
    # Once a batch job has used filelock, its audit hook refuses two forks at once.
    is_audited = sys.version_info >= (3, 12) and "filelock" in sys.modules
    with ONE_FORK if is_audited else contextlib.nullcontext():
        child = os.fork()
    if child:
        return os.waitpid(child, 0)[1] == 0
    try:
        signal.alarm(PATIENCE)
        os._exit(0 if check() else 1)
    finally:
        traceback.print_exc()
        os._exit(1)


def press_ctrl_c():
    if sys.platform == "win32":  # its console, too, runs the C handler on another thread
        signal.raise_signal(signal.SIGINT)
    else:
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


def interrupt(call, seconds):
    timer = threading.Timer(seconds, press_ctrl_c)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            while True:
                call()
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)


def counter(device="reference"):
    """Adds one to its state `i` until that reaches the input `n`."""
    body, test = net(operator("Add", ["i", "one"], "i")), net(operator("LT", ["i", "n"], "c"))
    loop = net(operator("While", "c", [], loop_net=body, cond_net=test), operator("Copy", "i", "y"), outputs="y")
    return load(init_net(i=np.array(0), one=np.array(1)), loop, device=device)


@pytest.mark.parametrize("count", [1, 4])
def test_eight_threads_on_predictors_that_share_a_parent(count):
    parent = make_predictor_config(*DENSE).workspace
    predictors = [load(DENSE[1], parent=parent, run_init=False, device="cpu", threads=2) for _ in range(count)]
    with ThreadPoolExecutor(8) as pool:  # more sizes than there are plans kept
        assert all(pool.map(lambda index: is_right(predictors[index // 80 % count], 1 + index % 80 * 3), range(640)))


def test_calls_see_all_or_none_of_an_assignment():
    model = net(operator("Add", ["x", "a"], "y"), operator("Sub", ["y", "b"], "y"), operator("Copy", "a", "z"))
    predictor = load(init_net(a=np.zeros(1, "f4"), b=np.zeros(1, "f4")), model, device="reference")
    x = np.zeros(1, "f4")

    def call_or_assign(index):
        if index % 5 == 0:
            predictor.config.workspace.update(a=x + index, b=x + index)
        return predictor(x)[0].item()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            assert not any(pool.map(call_or_assign, range(500)))
    finally:
        sys.setswitchinterval(interval)
    with pytest.raises(InputError):
        predictor.config.workspace.update(a=x - 1, b=[1j])
    assert predictor(x)[0] == 0


def test_a_call_that_waited_for_its_turn_does_not_undo_an_assignment_to_the_state():
    predictor = counter()
    with ThreadPoolExecutor(1) as pool, predictor.start([np.array(2)]) as paused:
        paused.advance()
        waiting = pool.submit(predictor, [np.array(0)])
        time.sleep(0.05)
        predictor.config.workspace["i"] = np.array(10)
        assert paused.result()[0] == 2
        assert waiting.result(PATIENCE)[0] == 10
    assert predictor([np.array(0)])[0] == 10


@needs_fork
def test_fork_before_and_after_first_use_and_during_calls():
    predictor = load(*DENSE, device="cpu", threads=2)
    assert succeeds_in_fork(lambda: is_right(predictor))
    with ThreadPoolExecutor(2) as pool:
        calls = pool.map(lambda index: is_right(predictor, 256 - index % 70), range(300))
        assert all(succeeds_in_fork(lambda: is_right(predictor) and is_right(predictor, 7)) for _ in range(3))
        assert all(calls)


@needs_fork
def test_fork_waits_for_a_thread_that_imports_or_compiles(registries):
    foreign_lock, is_held = threading.Lock(), threading.Event()

    def slowly(graph, context):
        with foreign_lock:
            is_held.set()
            time.sleep(0.2)
        return graph

    register_pass("slowly", slowly)
    predictor = load(*DENSE, device="reference")
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(is_right, predictor)
        is_held.wait()
        assert succeeds_in_fork(lambda: not foreign_lock.locked() and is_right(predictor))
        assert first.result()


@pytest.mark.slow
def test_all_of_it_at_once():
    parent = make_predictor_config(*DENSE).workspace
    shared = [
        load(DENSE[1], parent=parent, run_init=False, device=device, threads=2) for device in ("cpu", "reference")
    ]
    disturbances = [
        lambda predictor: parent.update(WEIGHTS),
        lambda predictor: predictor.close(),
        lambda predictor: is_right(pickle.loads(pickle.dumps(predictor))),
        lambda predictor: is_right(lambda x: predictor.submit(x).result()),
        lambda predictor: is_right(lambda x: predictor.start(x).result()),
    ]
    if sys.platform == "linux":
        disturbances.insert(2, lambda predictor: succeeds_in_fork(lambda: all(map(is_right, shared))))

    def act(seed):
        dice = random.Random(seed)
        predictor = dice.choice(shared)
        went_well = seed % 5 or dice.choice(disturbances)(predictor) is not False
        return went_well and is_right(predictor, dice.randint(1, 256))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(act, range(400)))


FORKING = """
import os, sys, threading
import numpy as np
from recaffe.predictor import load
predictor, x = load(sys.argv[1], device="reference"), np.ones((4096, 64), "f4")
def serve():
    while not done.is_set():
        predictor(x)
done, server = threading.Event(), threading.Thread(target=serve)
server.start()
for _ in range(100):
    os.waitpid(os.fork() or os._exit(0), 0)
done.set()
"""


@pytest.mark.slow
@needs_fork
def test_fork_does_not_hang_while_numpy_multiplies(model_folder):
    subprocess.run([sys.executable, "-W", "ignore", "-c", FORKING, model_folder], check=True, timeout=PATIENCE)


def test_a_spawned_worker_gets_a_used_predictor():
    predictor = load(*DENSE, device="cpu")
    (here,) = predictor(X)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(predictor, [X]).get(PATIENCE)[0], here)


@pytest.mark.parametrize("call", [Predictor.__call__, lambda predictor, inputs: predictor.start(inputs).result()])
@pytest.mark.parametrize("device", ["reference", "cpu"])
def test_ctrl_c_ends_an_endless_loop_and_leaves_no_trace(call, device):
    predictor = counter(device)
    assert predictor([np.array(2)])[0] == 2
    interrupt(lambda: call(predictor, [np.array(2**62)]), 0.2)
    assert predictor.submit([np.array(3)]).result(PATIENCE)[0] == 3


def test_a_long_table_comes_back_to_python_between_its_portions():
    x, y = np.arange(8, dtype="f4"), np.zeros((3, 8), "f4")
    source, cut = Side(Address(x), ONE, 8, 1), Blocking(1, 8, 1, 8, 1, 1)
    copies = [Launch(copy_strided, Copy(source, Side(Address(row), ONE, 8, 1), cut), 1) for row in y]
    table = NativeSegment([StepLaunches([copy], cost=scheduler.PORTION + 1) for copy in copies], threads=1).load()
    assert native(scheduler.run_table, scheduler.TableHeader)(table.address, 0, None) == 1
    assert y.any(axis=1).tolist() == [True, False, False]
    table()
    assert (y == x).all()


def test_ctrl_c_within_a_long_run_of_kernels_leaves_no_trace():
    layers = net(*[operator("FC", ["x", "w", "b"], "x")] * 20, outputs="x")
    predictor = load(DENSE[0], layers, device="cpu", threads=2, optimization=0)
    (want,) = predictor(X)
    for _ in range(20):
        interrupt(lambda: predictor(X), 0.01)
        np.testing.assert_array_equal(predictor(X)[0], want)


@needs_fork
def test_one_core_serves_any_number_of_threads():
    def pinned():
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        predictor = load(*DENSE, device="cpu", threads=8)
        return make_predictor_config(*DENSE).thread_count == 1 and all(is_right(predictor) for _ in range(20))

    assert succeeds_in_fork(pinned)


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/pod/job", {"pod/cpu.max": "10000 100000", "pod/job/cpu.max": "400000 100000"}, 1),
        ("2:cpu,cpuacct:/host/id", {"cpu,cpuacct/cpu.cfs_quota_us": "300", "cpu,cpuacct/cpu.cfs_period_us": "100"}, 3),
        ("2:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, 64),
        ("0::/", {}, 64),
    ],
)
def test_the_default_thread_count_keeps_to_a_containers_quota(membership, files, expected, tmp_path, monkeypatch):
    groups = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": membership, **groups}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert usable_cores(tmp_path) == expected
    assert make_predictor_config(*DENSE).thread_count == usable_cores()


@needs_fork
def test_an_idle_predictor_sleeps():
    def idles():
        predictor = load(*DENSE, device="cpu", threads=3)
        predictor(X)
        workers = [thread for thread in threading.enumerate() if thread.name.startswith("recaffe-")]
        for _ in range(PATIENCE * 10):
            before = time.process_time() - time.thread_time()
            time.sleep(0.1)
            if time.process_time() - time.thread_time() - before < 1e-4:
                return len(workers) >= 2 and is_right(predictor)
        return False

    assert succeeds_in_fork(idles)


EXITING = """
import atexit, sys, threading
import numpy as np
atexit.register(lambda: print(sum(t.name.startswith("recaffe") for t in threading.enumerate()), predictor(x)[0].shape))
from recaffe.predictor import load
predictor, x = load(sys.argv[1], device="cpu", threads=3), np.ones((256, 64), "f4")
predictor(x)
def serve():
    while True:
        predictor(x)
threading.Thread(target=serve, daemon=True).start()
"""


def test_the_exit_is_clean_while_a_daemon_thread_calls(model_folder):
    command = [sys.executable, "-c", EXITING, model_folder]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, "0 (256, 64)\n", "")


def test_strings_in_a_list_arrive_as_they_are():
    predictor = load(net(operator("Copy", "x", "y")), device="reference")
    assert predictor({"x": [b"a\0", "é"]})["y"].tolist() == [b"a\0", "é".encode()]
    for wrong in ["a", 1], ["\ud800"]:
        with pytest.raises(InputError, match="holds"):
            predictor({"x": wrong})

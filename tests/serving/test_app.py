"""The app on a server of one's own, where a test decides when each call ends."""

import asyncio
import contextlib
import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from nets import init_net, net, operator
from serving.servers import answer_of, eventually, first_output, message

from recaffe.ops.process.postponing import postpone_if_hurried
from recaffe.ops.reference import ReferenceBackend
from recaffe.predictor import InputError, Session, UnsupportedError, load
from recaffe.predictor.devices.choice import ADDED_BACKENDS
from recaffe.predictor.runtime import Arena
from recaffe.predictor.specializing import diagnosis

ROW = np.ones((1, 3), np.float32)


@pytest.fixture
def serving(models):
    from recaffe.predictor import serving

    return serving


@pytest.fixture
def serve(serving, own_server, predictor):
    def start(name, options=None, limits=None, **keywords):
        models = {name: predictor(name, **options or {})}
        return own_server(serving.make_app(models, limits=serving.Limits(**limits or {}), **keywords))

    return start


@pytest.fixture
def gate(serving, monkeypatch):
    """While it is closed, calls wait at their start, and no spare thread stands in."""
    gate, call = threading.Event(), Session.tensors
    gate.set()
    monkeypatch.setattr(serving.scheduler, "BRIEF_SECONDS", 0)
    monkeypatch.setattr(serving.scheduler, "LONG_SECONDS", 1000)
    monkeypatch.setattr(serving.scheduler, "usable_cores", lambda: 1)
    monkeypatch.setattr(Session, "tensors", lambda self, feeds: gate.wait() and call(self, feeds))
    yield gate
    gate.set()


def at_once(client, gate, model, messages):
    gate.clear()
    connections = [client.start(model, body) for body in messages]
    eventually(lambda: client.metric("recaffe_queued_requests", model=model) == len(messages))
    gate.set()
    return list(map(answer_of, connections))


def shared_calls(client, model):
    calls = client.metric("recaffe_batch_requests_count", model=model)
    return calls - client.metric("recaffe_batch_requests_bucket", model=model, le="1.0")


@pytest.mark.parametrize("rows", [1, 3])
def test_batched_requests_get_their_own_answers_and_a_bad_one_fails_no_other(serve, gate, rows):
    client, random = serve("lookup"), np.random.default_rng(0)

    def has_batched():
        indices = random.integers(4, size=(17, rows))
        indices[(bad := random.integers(17)), -1] = 4
        for at, (status, answer) in enumerate(at_once(client, gate, "lookup", [message(i=i) for i in indices])):
            assert status == 400 if at == bad else first_output(answer).tolist() == (indices[at] + 10).tolist()
        return shared_calls(client, "lookup") > 10

    eventually(has_batched)


def test_rows_that_see_each_other_never_share_a_call(serve, gate):
    client = serve("centre")
    for _ in range(5):
        answers = at_once(client, gate, "centre", [message(x=[[float(x)]]) for x in range(9)])
        assert [first_output(answer).item() for _, answer in answers] == [0] * 9
    assert shared_calls(client, "centre") == 0


def test_a_diagnosis_holds_up_no_good_request_and_is_cut_short_for_those_that_wait(serve, monkeypatch):
    client = serve("dense", examples={"dense": {"x": ROW}}, limits={"max_queue": 4})
    started, may_end, refusal = threading.Event(), threading.Event(), diagnosis.refusal_of
    monkeypatch.setattr(diagnosis, "refusal_of", lambda *x: started.set() or (may_end.wait() and refusal(*x)))
    first = client.start("dense", message(x=ROW.T))
    started.wait()
    others = [client.start("dense", message(x=np.ones((1, width)))) for width in (4, 5, 6)]
    eventually(lambda: client.metric("recaffe_requests_total", model="dense", status=503) == 1)
    assert first_output(client.infer("dense", message(x=ROW))[1]) == 6
    may_end.set()
    status, answer = answer_of(first)
    assert status == 400 and "MatMul" in answer["error"] and "transposed" not in answer["error"]
    assert sorted(answer_of(connection)[0] for connection in others) == [400, 400, 503]


def test_sequences_are_bounded_in_number_and_idle_time(serve):
    options, limits = {"memories": {"before": "after"}}, {"max_sequences": 2}
    starts = [message({"sequence_id": name, "sequence_start": True}, x=[1.0]) for name in "abc"]
    client = serve("total", options, limits)
    assert [client.infer("total", body)[0] for body in starts] == [200, 200, 503]
    client = serve("total", options, {"sequence_timeout": 0.05})
    assert client.infer("total", starts[0])[0] == 200
    eventually(lambda: client.metric("recaffe_sequences", model="total") == 0)
    assert client.infer("total", message({"sequence_id": "a"}, x=[1.0]))[0] == 400


def test_sequences_are_bounded_in_bytes_and_a_refusal_leaves_them_as_they_were(serve):
    client = serve("growing", {"memories": {"before": "after"}}, {"max_state": 4 * 10})

    def length_after(name, count, **parameters):
        first = {"before": np.ones(1, np.float32)} if "sequence_start" in parameters else {}
        body = message({"sequence_id": name, **parameters}, x=np.ones(count, np.float32), **first)
        status, answer = client.infer("growing", body)
        return first_output(answer).size if status == 200 else (status, "max_state" in answer["error"])

    assert [length_after(name, 3, sequence_start=True) for name in "abc"] == [4, 4, (503, True)]
    assert [length_after("a", count) for count in (3, 2)] == [(503, True), 6]
    assert length_after("b", 9, sequence_end=True) == 13
    assert length_after("a", 4) == 10


def test_a_sequence_keeps_its_order_and_a_request_that_timed_out_leaves_no_trace(serve, gate):
    client = serve("total", {"memories": {"before": "after"}})
    client.infer("total", message({"sequence_id": 1, "sequence_start": True}, x=[1.0]))
    gate.clear()
    assert client.infer("total", message({"sequence_id": 1, "timeout": 20_000}, x=[100.0]))[0] == 504
    connections = []
    for x in 2.0, 4.0, 8.0:
        connections.append(client.start("total", message({"sequence_id": 1}, x=[x])))
        eventually(lambda: client.metric("recaffe_queued_requests", model="total") == len(connections))
    gate.set()
    assert [first_output(answer_of(connection)[1]).item() for connection in connections] == [3, 7, 15]


def test_a_mounted_app_is_live_at_once_and_ready_after_its_warm_up(serving, own_server, predictor, gate):
    from starlette.applications import Starlette
    from starlette.routing import Mount

    gate.clear()
    client = own_server(Starlette(routes=[Mount("/ml", serving.make_app({"double": predictor("double")}))]))
    assert client.get("/ml/v2/health/live")[0] == 200
    assert client.get("/ml/v2/health/ready") == (503, {"ready": False})
    assert client.get("/ml/v2/models/double/ready") == (503, {"name": "double", "ready": False})
    early = client.send("/ml/v2/models/double/infer", message(x=ROW))
    gate.set()
    assert answer_of(early)[0] == 200
    eventually(lambda: client.get("/ml/v2/health/ready") == (200, {"ready": True}))


def test_early_requests_that_fill_the_queue_do_not_fail_the_warm_up(serving, own_server, predictor, monkeypatch):
    may_warm_up, has_begun, may_plan = (threading.Event() for _ in range(3))
    warm_up, call = serving.endpoint.Endpoint.warm_up, Session.tensors

    async def after_another_model(self):
        await asyncio.to_thread(may_warm_up.wait)
        asyncio.get_running_loop().call_soon(has_begun.set)
        await warm_up(self)

    monkeypatch.setattr(serving.endpoint.Endpoint, "warm_up", after_another_model)
    monkeypatch.setattr(serving.scheduler, "DIAGNOSIS_SECONDS", 1000)
    monkeypatch.setattr(Session, "tensors", lambda *x: postpone_if_hurried() or (may_plan.wait() and call(*x)))
    client = own_server(
        serving.make_app({"m": predictor("double")}, limits=serving.Limits(max_queue=4)), lifespan="off"
    )
    early = [client.start("m", message(x=ROW)) for _ in range(4)]
    eventually(lambda: client.metric("recaffe_requests_total", model="m", status=503))
    may_warm_up.set()
    has_begun.wait()
    assert client.get("/v2/health/ready")[0] == 503
    may_plan.set()
    assert {answer_of(connection)[0] for connection in early} == {200, 503}
    eventually(lambda: client.get("/v2/health/ready")[0] == 200)


def test_made_up_inputs_are_fitted_to_the_weights(serve, caplog):
    assert serve("dense").infer("dense", message(x=ROW))[0] == 200
    assert "no example to warm up on" not in caplog.text


def test_a_model_that_refuses_made_up_inputs_is_served(serving, own_server, caplog):
    model = load(net(operator("Reshape", "x", ["y", "old"], shape=[-1, 3])), input_shapes={"x": [1, None]})
    assert own_server(serving.make_app({"m": model})).infer("m", message(x=ROW))[0] == 200
    assert "no example to warm up on" in caplog.text


@pytest.mark.parametrize("device", ["reference", "own"])
def test_idle_arenas_are_given_back_and_plans_are_kept(serving, own_server, predictor, monkeypatch, device):
    def arena_count():
        return sum(type(x) is Arena and x.words[1] > 2**21 for x in gc.get_objects())

    monkeypatch.setitem(ADDED_BACKENDS, "own", lambda threads, precision: ReferenceBackend())
    model, body = predictor("table", device=device), message(x=np.arange(1000, dtype=np.float32))
    gc.collect()
    before = arena_count()
    model({"x": np.ones(1000, np.float32)})
    assert arena_count() == before + 1
    client = own_server(serving.make_app({"table": model}, limits=serving.Limits(shrink_after=0.05)))
    plans = model.plans_made
    assert first_output(client.infer("table", body)[1]) == 999
    eventually(lambda: arena_count() == before)
    assert first_output(client.infer("table", body)[1]) == 999 and model.plans_made == plans


def test_a_fault_of_the_server_shows_only_in_its_log(serve, monkeypatch, caplog):
    client = serve("double")
    monkeypatch.setattr(Session, "tensors", lambda *_: {}["/a/secret/path"])
    assert client.infer("double", message(x=ROW)) == (500, {"error": "the server failed. Its log says why."})
    assert "/a/secret/path" in caplog.text


def test_a_body_that_stalls_times_out(serve):
    assert serve("double", limits={"timeout": 0.05}).infer("double", b"{", {"Content-Length": 2})[0] == 408


def test_large_bodies_share_a_budget_that_small_ones_need_not(serve):
    client, large = serve("double", limits={"max_body": 2**17}), message(x=np.zeros((1, 20_000), np.float32))
    with contextlib.ExitStack() as stack:

        def is_refused():
            stack.callback(client.start("double", bytes(2**17 - 1), {"Content-Length": 2**17}).close)
            return client.infer("double", large)[0] == 503

        eventually(is_refused)
        assert client.infer("double", message(x=ROW))[0] == 200
    eventually(lambda: client.infer("double", large)[0] == 200)


def test_a_body_counts_as_its_tensors_and_a_full_queue_leaves_room_for_answers(serve, gate):
    client = serve("lookup", limits={"max_body": 2**16, "max_batch": 1})
    body = message({"binary_data_output": True}, i=np.zeros(10_000, np.int64))  # 30 kB of JSON, and 80 kB in memory
    gate.clear()
    connections = [client.start("lookup", body) for _ in range(5)]
    eventually(lambda: client.metric("recaffe_requests_total", model="lookup", status=503) == 2)
    gate.set()
    for connection in connections:
        with contextlib.closing(connection):
            connection.getresponse().read()
    assert client.metric("recaffe_requests_total", model="lookup", status=200) == 3


def test_max_memory_does_not_count_weights(serving, own_server):
    weights = init_net(w=np.ones((300, 300), np.float32))
    steps = net(operator("Transpose", "w", "t"), operator("MatMul", ["x", "t"], "y"))
    app = serving.make_app({"m": load(weights, steps, device="reference")}, limits=serving.Limits(max_memory=10**5))
    client = own_server(app)
    assert first_output(client.infer("m", message(x=np.ones((1, 300), np.float32)))[1]).min() == 300
    assert "max_memory" in client.infer("m", message(x=np.ones((100, 300), np.float32)))[1]["error"]


def test_a_client_that_does_not_read_holds_its_large_answer_only_until_the_timeout(serving, own_server, predictor):
    models = {"table": predictor("table", outputs=["t"]), "double": predictor("double")}
    client = own_server(serving.make_app(models, limits=serving.Limits(max_body=2**17, timeout=1)))
    large = message(x=np.zeros((1, 20_000), np.float32))
    with contextlib.ExitStack() as stack:

        def is_refused():
            stack.callback(client.start("table", message({"binary_data_output": True}, x=np.ones(3000))).close)
            return client.infer("double", large)[0] == 503

        eventually(is_refused)
        eventually(lambda: client.infer("double", large)[0] == 200)


def test_hosts_and_origins_can_be_allowed(serve):
    client = serve("double", allowed_hosts=["Models.example"], allowed_origins=["https://app.example"])
    assert client.get("/v2", {"Host": "models.example:443", "Origin": "https://app.example"})[0] == 200
    assert client.get("/v2", {"Host": "models.example:443", "Origin": "https://app.example.org"})[0] == 403


def test_many_clients_on_the_cpu(serve):
    client, x = serve("double", {"device": "cpu"}), np.arange(600, dtype=np.float32).reshape(200, 1, 3)
    with ThreadPoolExecutor(16) as pool:
        answers = pool.map(lambda row: first_output(client.infer("double", message(x=row))[1]), x)
        np.testing.assert_array_equal(list(answers), 2 * x)
    status, answer = serve("table", {"device": "cpu"}, {"max_memory": 2**24}).infer("table", message(x=np.ones(10**4)))
    assert status == 400 and "max_memory" in answer["error"]


def test_what_cannot_be_served_is_refused_by_name(serving, predictor):
    with pytest.raises(UnsupportedError, match="model 'a': output 'y' is a sequence"):
        serving.make_app({"a": predictor("listed")})
    with pytest.raises(InputError, match="unlike 'a/b'"):
        serving.make_app({"a/b": predictor("double")})
    with pytest.raises(InputError, match="one word"):
        serving.make_app({"a": predictor("double")}, token="")
    with pytest.raises(InputError, match="max_queue must be a whole number above 0"):
        serving.Limits(max_queue=0)

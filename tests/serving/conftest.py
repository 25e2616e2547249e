import contextlib
import socket
import threading

import pytest
from serving.servers import Client, eventually, serving
from text_models import parsed

GRAPHS = {
    "double": "(float[N, M] x) => (float[N, M] y, float[N, M] minus) {y = Add(x, x) minus = Neg(x)}",
    "half": "(float16[N] x) => (float16[N] y) {y = Add(x, x)}",
    "words": "(string[N] x) => (string[M] y) {y = Concat<axis = 0>(x, x)}",
    "same": "(bool[N] a, uint64[N] b, int8[N] c) => (bool[N] x, uint64[N] y, int8[N] z) "
    "{x = Identity(a) y = Identity(b) z = Identity(c)}",
    "total": "(float[1] x, float[1] before) => (float[1] y, float[1] after) {y = Add(x, before) after = Identity(y)}",
    "growing": "(float[N] x, float[M] before) => (float[K] y, float[K] after) "
    "{y = Concat<axis = 0>(before, x) after = Identity(y)}",
    "lookup": "(int64[N] i) => (float[N] y) <float[4] table = {10, 11, 12, 13}> {y = Gather(table, i)}",
    "centre": "(float[N, 1] x) => (float[N, 1] y) {m = ReduceMean<axes = [0]>(x) y = Sub(x, m)}",
    "dense": "(float[N, M] x) => (float[N, 1] y) <float[3, 1] w = {1, 2, 3}> {y = MatMul(x, w)}",
    "table": "(float[N] x) => (float y) <int64[1] one = {1}> "
    "{c = Unsqueeze(x, one) t = Sub(c, x) y = ReduceMax<keepdims = 0>(t)}",
    "count": "(int64 n) => (float y) <float zero = {0}, float one = {1}> "
    "{y = Loop<body = b (int64 i, bool c, float v) => (bool d, float w) {d = Identity(c) w = Add(v, one)}>"
    '(n, "", zero)}',
    "zipped": "(float[N, 2] x) => (seq(map(string, float)) y) "
    '{y = ai.onnx.ml.ZipMap<classlabels_strings = ["no", "yes"]>(x)}',
    "listed": "(float[N] x) => (seq(float[N]) y) {y = SequenceConstruct(x, x)}",
}


@pytest.fixture(scope="session")
def models(tmp_path_factory, need):
    """The folder that holds them."""
    need("recaffe.predictor.serving.server")
    folder = tmp_path_factory.mktemp("served")
    for name, graph in GRAPHS.items():
        (folder / f"{name}.onnx").write_bytes(parsed(f"g {graph}", 17).SerializeToString())
    (folder / "labels.txt").write_text("red\ngreen\nblue\n")
    return folder


@pytest.fixture(scope="session")
def server(models):
    """Its kernels are numpy's, so that nothing has to be compiled."""
    files = " ".join(f"{name}.onnx" for name in GRAPHS if name not in ("listed", "growing"))
    options = "--device reference --memory total:before=after --labels double:labels.txt --shape dense:x=1,3"
    with serving(models, f"{files} {options} --max-body 1M --max-memory 100M --max-queue 16") as client:
        yield client


@pytest.fixture(scope="session")
def triton(need):
    return need("tritonclient.http")


@pytest.fixture
def predictor(models):
    from recaffe import load

    return lambda name, **options: load(models / f"{name}.onnx", **{"device": "reference", **options})


@pytest.fixture
def own_server(models):
    """Runs an ASGI app on a plain uvicorn in this process, where a test can hold its calls up."""
    import uvicorn

    with contextlib.ExitStack() as stack:

        def start(app, **options):
            bound = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1, **options))
            thread = threading.Thread(target=server.run, args=([bound],), daemon=True)
            client = Client(bound.getsockname()[1])
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, server, "should_exit", True)
            eventually(lambda: server.started or not thread.is_alive())
            return client

        yield start

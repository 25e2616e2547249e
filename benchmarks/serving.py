"""`recaffe serve` beside a plain Starlette app on ONNX Runtime, and then at ten times its capacity.

    python benchmarks/serving.py MINILM.onnx [--seconds 3] [--threads N] [--only WORD]

MINILM.onnx is all-MiniLM-L6-v2. All servers speak the same protocol, on uvicorn with uvloop and httptools. The plain
app is measured both ways that people write it: with the call on the event loop, and in Starlette's thread pool. The
clients share the machine's cores with the server, so they send prepared bytes and parse next to nothing. Linux only.
"""

import argparse
import asyncio
import contextlib
import itertools
import json
import os
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

CLIENTS = 1, 8, 64
OVERLOAD, OVERLOAD_CONNECTIONS = 10, 900
JSON_LENGTH = "inference-header-content-length"
DTYPES = {"FP32": np.float32, "INT64": np.int64}
DATATYPES = {np.dtype(dtype): name for name, dtype in DTYPES.items()}

Feeds = dict[str, np.ndarray]


class Case(NamedTuple):
    title: str
    model: Path
    feeds: Sequence[Feeds]
    is_binary: bool

    def requests(self) -> Iterator[bytes]:
        return itertools.cycle([request_bytes(feeds, self.is_binary) for feeds in self.feeds])


def plain_server(model: str, threads: int, has_pool: bool, port: int) -> None:
    import onnxruntime
    import uvicorn
    from starlette.applications import Starlette
    from starlette.concurrency import run_in_threadpool
    from starlette.responses import JSONResponse, Response
    from starlette.routing import Route

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    names = [y.name for y in session.get_outputs()]

    async def infer(request: Any) -> Response:
        body, feeds = await request.body(), {}
        end = int(request.headers.get(JSON_LENGTH, len(body)))
        is_binary = end < len(body)
        for x in json.loads(body[:end])["inputs"]:
            if is_binary:
                start, end = end, end + x["parameters"]["binary_data_size"]
                feeds[x["name"]] = np.frombuffer(body[start:end], DTYPES[x["datatype"]]).reshape(x["shape"])
            else:
                feeds[x["name"]] = np.array(x["data"], DTYPES[x["datatype"]]).reshape(x["shape"])
        results = await run_in_threadpool(session.run, names, feeds) if has_pool else session.run(names, feeds)
        answer = {"model_name": "m", "outputs": entries(dict(zip(names, results, strict=True)), is_binary)}
        if not is_binary:
            return JSONResponse(answer)
        head = json.dumps(answer).encode()
        return Response(b"".join([head, *(y.tobytes() for y in results)]), headers={JSON_LENGTH: str(len(head))})

    routes = [Route("/v2/models/m/infer", infer, methods=["POST"]), Route("/v2/health/ready", lambda _: Response())]
    uvicorn.run(Starlette(routes=routes), port=port, log_level="error", access_log=False)


def entries(arrays: Feeds, is_binary: bool) -> list[dict[str, Any]]:
    return [
        {"name": name, "shape": x.shape, "datatype": DATATYPES[x.dtype]}
        | ({"parameters": {"binary_data_size": x.nbytes}} if is_binary else {"data": x.ravel().tolist()})
        for name, x in arrays.items()
    ]


def request_bytes(feeds: Feeds, is_binary: bool) -> bytes:
    body = json.dumps({"inputs": entries(feeds, is_binary), "parameters": {"binary_data_output": is_binary}}).encode()
    head = "POST /v2/models/m/infer HTTP/1.1\r\nhost: localhost\r\n" + f"{JSON_LENGTH}: {len(body)}\r\n" * is_binary
    body += b"".join(x.tobytes() for x in feeds.values() if is_binary)
    return f"{head}content-length: {len(body)}\r\n\r\n".encode() + body


class Connection(asyncio.Protocol):
    """Tells `on_answer` the status and the seconds of each request."""

    def __init__(self, on_answer: Callable[["Connection", int, float], None]) -> None:
        self._on_answer = on_answer

    def connection_made(self, transport: Any) -> None:
        self.transport = transport

    def ask(self, request: bytes) -> None:
        self._start, self._head, self._left = time.perf_counter(), b"", None
        self.transport.write(request)

    def data_received(self, data: bytes) -> None:
        if self._left is None:
            self._head += data
            if (end := self._head.find(b"\r\n\r\n")) < 0:
                return
            self._left = end + 4 + int(re.search(rb"\ncontent-length: (\d+)", self._head)[1])
            data = self._head
        self._left -= len(data)
        if not self._left:
            self._on_answer(self, int(self._head[9:12]), time.perf_counter() - self._start)


@contextlib.asynccontextmanager
async def connected(port: int, count: int, on_answer: Callable[[Connection, int, float], None]) -> Any:
    connect = asyncio.get_running_loop().create_connection
    connections = [(await connect(lambda: Connection(on_answer), "127.0.0.1", port))[1] for _ in range(count)]
    yield connections
    for connection in connections:
        connection.transport.close()


async def closed_loop(port: int, requests: Iterator[bytes], clients: int, seconds: float) -> tuple[float, list[float]]:
    """Each client asks again as soon as it has its answer. The first third is left out."""
    times, statuses = [], set()

    def on_answer(connection: Connection, status: int, taken: float) -> None:
        times.append(taken)
        statuses.add(status)
        connection.ask(next(requests))

    async with connected(port, clients, on_answer) as connections:
        for connection in connections:
            connection.ask(next(requests))
        await asyncio.sleep(seconds / 2)
        times.clear()
        start = time.perf_counter()
        await asyncio.sleep(seconds)
        rate = len(times) / (time.perf_counter() - start)
    assert statuses == {200}, statuses
    return rate, times


async def open_loop(port: int, requests: Iterator[bytes], capacity: float, seconds: float, pid: int) -> None:
    """Requests come at a fixed rate, whatever the answers."""
    times: dict[int, list[float]] = {}

    def on_answer(connection: Connection, status: int, taken: float) -> None:
        times.setdefault(status, []).append(taken)
        idle.append(connection)

    async with connected(port, OVERLOAD_CONNECTIONS, on_answer) as connections:
        idle, sent, memory, start = list(connections), 0, [resident_megabytes(pid)], time.perf_counter()
        while (elapsed := time.perf_counter() - start) < seconds:
            while idle and sent < OVERLOAD * capacity * elapsed:
                idle.pop().ask(next(requests))
                sent += 1
            if elapsed > len(memory) * seconds / 5:
                memory.append(resident_megabytes(pid))
            await asyncio.sleep(0.002)
        memory.append(resident_megabytes(pid))
    print(f"  sent: {sent / elapsed:,.0f} a second, which is {sent / elapsed / capacity:.1f} times as many")
    for status, taken in sorted(times.items()):
        print(f"  {status}: {len(taken) / elapsed:,.0f} a second, 99% within {1e3 * np.percentile(taken, 99):.1f} ms")
    print(f"  resident MB, every {seconds / 5:g} s: {', '.join(map(str, memory))}")


def resident_megabytes(pid: int) -> int:
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) >> 10


@contextlib.contextmanager
def started(kind: str, model: Path, threads: int) -> Iterator[tuple[int, int]]:
    """The port and the process id of a server that is ready."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    ours = ["-m", "recaffe.predictor.cli", "serve", f"m={model}", "--device", "cpu"]
    command = ours if kind == "recaffe" else [__file__, str(model), "--plain", kind]
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1"}
    command = [sys.executable, *command, "--port", str(port), "--threads", str(threads)]
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
        try:
            while not is_ready(port):
                assert process.poll() is None, "the server has ended"
                time.sleep(0.1)
            yield port, process.pid
        finally:
            process.kill()


def is_ready(port: int) -> bool:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with contextlib.suppress(urllib.error.URLError), opener.open(f"http://127.0.0.1:{port}/v2/health/ready"):
        return True
    return False


def bare_seconds(case: Case, threads: int) -> float:
    """The median of recaffe's calls without a server."""
    from recaffe import load

    predictor, times = load(case.model, device="cpu", threads=threads), []
    for feeds in itertools.islice(itertools.cycle(case.feeds), 400):
        start = time.perf_counter()
        predictor(feeds)
        times.append(time.perf_counter() - start)
    return statistics.median(times[100:])


def cases(minilm: Path, folder: Path) -> list[Case]:
    """The last, for the overload, is slow enough for clients on these cores to send ten times as many."""
    import onnx

    random = np.random.default_rng(0)
    mlp = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17]> g (float[N, 32] x) => (float[N, 10] y) {
        a = MatMul(x, w0) b = Relu(a) c = MatMul(b, w1) d = Relu(c) e = MatMul(d, w2) y = Softmax(e)}""")
    for at, shape in enumerate([(32, 128), (128, 128), (128, 10)]):
        mlp.graph.initializer.append(onnx.numpy_helper.from_array(random.normal(0, 0.1, shape).astype("f4"), f"w{at}"))
    onnx.save(mlp, folder / "mlp.onnx")

    def query(length: int) -> Feeds:
        ids = random.integers(1000, 20_000, (1, length))
        return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}

    return [
        Case("MLP, JSON", folder / "mlp.onnx", [{"x": random.random((1, 32), np.float32)} for _ in range(100)], False),
        Case("MiniLM, 4 to 32 tokens, binary", minilm, [query(n) for n in random.integers(4, 33, 100)], True),
        Case("MiniLM, 16 tokens, binary", minilm, [query(16) for _ in range(100)], True),
        Case("Overload of MiniLM, 128 tokens, binary", minilm, [query(128) for _ in range(100)], True),
    ]


def compare(case: Case, threads: int, seconds: float) -> None:
    import uvloop

    requests = case.requests()
    print(f"\n{case.title}: requests a second, and the 99th percentile in ms")
    print(f"{'clients':<14}" + "".join(f"{count:>18}" for count in CLIENTS))
    bare = bare_seconds(case, threads)
    for kind in "plain", "plain, pool", "recaffe":
        with started(kind, case.model, threads) as (port, _):
            results = [uvloop.run(closed_loop(port, requests, count, seconds)) for count in CLIENTS]
            cells = [f"{rate:>10,.0f}{1e3 * np.percentile(times, 99):>8.2f}" for rate, times in results]
            print(f"{kind:<14}{''.join(cells)}", flush=True)
            if kind == "recaffe":
                added = statistics.median(results[0][1]) - bare
                print(f"For one client, serving adds {1e3 * added:.2f} ms to a call of {1e3 * bare:.2f} ms (medians).")


def overload(case: Case, threads: int, seconds: float) -> None:
    import uvloop

    with started("recaffe", case.model, threads) as (port, pid):
        capacity, _ = uvloop.run(closed_loop(port, case.requests(), max(CLIENTS), seconds))
        print(f"\n{case.title}: the capacity is {capacity:,.0f} requests a second")
        uvloop.run(open_loop(port, case.requests(), capacity, 7 * seconds, pid))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--only", default="", help="a word of the titles to run")
    parser.add_argument("--plain", help=argparse.SUPPRESS)
    parser.add_argument("--port", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.plain:
        plain_server(str(options.model), options.threads, "pool" in options.plain, options.port)
        return
    with tempfile.TemporaryDirectory() as folder:
        every = cases(options.model, Path(folder))
        for case in every:
            if options.only in case.title:
                (overload if case is every[-1] else compare)(case, options.threads, options.seconds)


if __name__ == "__main__":
    main()

"""Time three kinds of loop beside ONNX Runtime, on one thread."""

import os
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from recaffe.predictor import load

GROWING = """g (int64 n, float[1,16] x) => (float[N,16] y) <bool yes = {1}> {
    y = Loop(n, yes, x) <body = b (int64 i, bool c, float[N,16] seen) => (bool more, float[M,16] longer) {
        more = Identity(c)  longer = Concat<axis = 0>(seen, x) }> }"""
SCAN = """g (float[4] first, float[T,4] xs) => (float[4] last, float[T,4] ys) {
    last, ys = Scan(first, xs) <num_scan_inputs = 1, body = b (float[4] h, float[4] x) => (float[4] next, float[4] y) {
        sum = Add(h, x)  next = Tanh(sum)  y = Identity(next) }> }"""
CARRYING = """g (int64 n, float[1,512] x) => (float[1,512] y) <bool yes = {1}> {
    y, same = Loop(n, yes, x, w) <body = b (int64 i, bool c, float[1,512] h, float[512,512] own)
        => (bool more, float[1,512] next, float[512,512] kept) {
        more = Identity(c)  kept = Identity(own)  product = MatMul(h, own)  next = Tanh(product) }> }"""


def model(text: str, **weights: np.ndarray) -> bytes:
    parsed = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {text}')
    parsed.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items())
    return parsed.SerializeToString()


def cases() -> Iterator[tuple[str, bytes, dict[str, np.ndarray]]]:
    def noise(*shape: int) -> np.ndarray:
        return np.random.default_rng(0).standard_normal(shape, np.float32)

    yield "a value that grows for 2,000 rounds", model(GROWING), {"n": np.array(2000), "x": noise(1, 16)}
    yield "a Scan of 100,000 small steps", model(SCAN), {"first": noise(4), "xs": noise(100_000, 4)}
    yield (
        "weights carried for 500 rounds",
        model(CARRYING, w=noise(512, 512) / 40),
        {"n": np.array(500), "x": noise(1, 512)},
    )


def milliseconds(run: Callable[..., Any], *arguments: object) -> float:
    start = time.perf_counter()
    run(*arguments)
    return 1e3 * (time.perf_counter() - start)


def main() -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    for name, saved, feed in cases():
        ours, peer = load(saved, device="cpu", threads=1), onnxruntime.InferenceSession(saved, options)
        for got, want in zip(ours(feed).values(), peer.run(None, feed), strict=True):
            np.testing.assert_allclose(got, want, atol=1e-4)
        turns = [(milliseconds(ours, feed), milliseconds(peer.run, None, feed)) for _ in range(9)]
        own, other = map(statistics.median, zip(*turns, strict=True))
        print(f"{name:38} recaffe {own:7.2f} ms  onnxruntime {other:7.2f} ms  speed-up {other / own:.2f}")


if __name__ == "__main__":
    main()

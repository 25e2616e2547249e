"""Time ONNX's NonMaxSuppression beside ONNX Runtime, by default at the size of an SSD detector's last step."""

import argparse
import itertools
import os
import statistics
import time
from collections.abc import Callable

import numpy as np
import onnx

from recaffe.predictor import load


def model(limit: int, min_score: float) -> bytes:
    text = f"""<ir_version: 8, opset_import: ["": 17]>
        suppression (float[1,N,4] boxes, float[1,C,N] scores) => (int64[K,3] chosen)
        <int64 limit = {{{limit}}}, float max_overlap = {{0.5}}, float min_score = {{{min_score}}}>
        {{ chosen = NonMaxSuppression(boxes, scores, limit, max_overlap, min_score) }}"""
    return onnx.parser.parse_model(text).SerializeToString()


def candidates(boxes: int, classes: int) -> dict[str, np.ndarray]:
    """As a detector gives them: boxes of many sizes, and scores of which few are high."""
    random = np.random.default_rng(0)
    centres, sizes = random.random((1, boxes, 2)), random.uniform(0.05, 0.5, (1, boxes, 2))
    corners = np.concatenate([centres - sizes / 2, centres + sizes / 2], axis=-1)
    scores = 1 / (1 + np.exp(-random.normal(-4, 1.5, (1, classes, boxes))))
    return {"boxes": corners.astype(np.float32), "scores": scores.astype(np.float32)}


def milliseconds(run: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    run(*arguments)
    return 1e3 * (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--boxes", type=int, default=1917)
    parser.add_argument("--classes", type=int, default=90)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=11)
    args = parser.parse_args()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = args.threads
    feed = candidates(args.boxes, args.classes)
    for limit, min_score in itertools.product((10, 100, args.boxes), (0.0, 0.05, 0.5)):
        ours = load(model(limit, min_score), device="cpu", threads=args.threads)
        peer = onnxruntime.InferenceSession(model(limit, min_score), options, ["CPUExecutionProvider"])
        chosen = ours(feed)["chosen"]
        np.testing.assert_array_equal(chosen, peer.run(None, feed)[0], strict=True)
        # The two take turns, so that a machine whose speed drifts treats them alike.
        rounds = [(milliseconds(ours, feed), milliseconds(peer.run, None, feed)) for _ in range(args.rounds)]
        our_ms, peer_ms = map(statistics.median, zip(*rounds, strict=True))
        print(
            f"up to {limit} a class, scores above {min_score}: {len(chosen)} boxes in {our_ms:.2f} ms, "
            f"ONNX Runtime {peer_ms:.2f}, speed-up {peer_ms / our_ms:.2f}"
        )


if __name__ == "__main__":
    main()

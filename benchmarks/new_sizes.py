"""What a size that was never seen costs a real model, in time and in memory.

python benchmarks/new_sizes.py FOLDER, where FOLDER holds NAME/model.onnx for the models below.
"""

import argparse
import multiprocessing
import os
import resource
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from recaffe.predictor import Predictor, load

Feed = dict[str, np.ndarray]


def tokens(batch: int, length: int) -> Feed:
    return dict.fromkeys(("input_ids", "attention_mask", "token_type_ids"), np.ones((batch, length), np.int64))


def phonemes(length: int, pace: int) -> Feed:
    ids = np.random.default_rng(pace).integers(10, 60, (1, length))
    return {"input": ids, "input_lengths": np.array([length]), "scales": np.array([0, 0.5 + pace / 50, 0], np.float32)}


def picture(*shape: int) -> Feed:
    return {"x": np.ones(shape, np.float32)}


MODELS: dict[str, tuple[Callable[[int, int], Feed], range, range]] = {
    "minilm": (tokens, range(1, 9), range(4, 129)),
    "text_detector": (lambda height, width: picture(1, 3, height, width), range(224, 832, 32), range(224, 832, 32)),
    "text_reader": (lambda batch, width: picture(batch, 3, 48, width), range(1, 3), range(160, 660)),
    "piper": (phonemes, range(20, 60), range(25)),
}
"""What makes a call's inputs, and the ranges of its two arguments."""


def seconds(predictor: Predictor, feed: Feed) -> float:
    start = time.perf_counter()
    predictor(feed)
    return time.perf_counter() - start


def measure(path: Path, name: str, count: int, timed: int) -> tuple[float, list[tuple[float, float]]]:
    """The peak in MiB, and the seconds of each size's first and second call. A count of 0 runs the largest alone."""
    make, firsts, others = MODELS[name]
    sizes = [(a, b) for a in firsts for b in others]
    predictor, pairs = load(path, device="cpu", threads=1), []
    for turn, at in enumerate(np.random.default_rng(0).permutation(len(sizes) - 1)[:count]):
        new = seconds(predictor, feed := make(*sizes[at]))
        if 0 < turn <= timed:
            pairs.append((new, seconds(predictor, feed)))
    for _ in range(2):
        predictor(make(*sizes[-1]))
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10, pairs


def in_new_process(*arguments: object) -> tuple[float, list[tuple[float, float]]]:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(measure, arguments)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", default=list(MODELS), choices=list(MODELS))
    parser.add_argument("--sizes", type=int, default=1000)
    parser.add_argument("--timed", type=int, default=100, help="how many of them are also repeated")
    parser.add_argument("--rounds", type=int, default=3, help="processes that time them; each call's best time counts")
    options = parser.parse_args()
    # Or a process would find the plans of those before it, and be spared the time and memory of planning.
    os.environ["RECAFFE_MODEL_CACHE"] = "off"
    for name in options.only:
        model = options.folder / name / "model.onnx", name
        alone = [in_new_process(*model, 0, 0)[0] for _ in range(2)][-1]  # the first process may have to compile
        counts = [options.sizes] + [options.timed + 1] * (options.rounds - 1)
        peaks, pairs = zip(*(in_new_process(*model, count, options.timed) for count in counts), strict=True)
        new, repeat = 1e3 * np.min(pairs, axis=0).T
        share = np.percentile((new - repeat) / np.maximum(0.05 * repeat, 0.3), 95)
        print(
            f"{name}: the largest size alone peaks at {alone:.0f} MiB, and all at {peaks[0]:.0f}. A new one costs "
            f"{np.median(new - repeat):.2f} ms more than a repeat, and at the 95th percentile {share:.2f} times "
            "(5% or 0.3 ms)"
        )


if __name__ == "__main__":
    main()

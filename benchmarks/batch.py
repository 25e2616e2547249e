"""Time a batch job on many small rows, from and to each format, with the start of the process left out.

python benchmarks/batch.py [ROWS]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import pandas as pd

from recaffe.predictor import make_predictor_config
from recaffe.predictor.tools.batch import score

FEATURES, HIDDEN, CLASSES = 16, 64, 4
JOBS = [
    ("rows.npy", "folder"),
    ("rows.parquet", "out.parquet"),
    ("rows.csv", "out.csv"),
    ("rows.jsonl", "out.jsonl"),
]


def small_classifier(random: np.random.Generator) -> onnx.ModelProto:
    model = onnx.parser.parse_model(
        f"""<ir_version: 8, opset_import: ["": 17]> g (float[n,{FEATURES}] x) => (float[n,{CLASSES}] y) {{
            h = MatMul(x, w)  r = Relu(h)  s = MatMul(r, v)  y = Softmax(s) }}"""
    )
    for name, shape in ("w", (FEATURES, HIDDEN)), ("v", (HIDDEN, CLASSES)):
        model.graph.initializer.append(onnx.numpy_helper.from_array(random.standard_normal(shape, np.float32), name))
    return model


def main(rows: int, folder: Path) -> None:
    random = np.random.default_rng(0)
    config = make_predictor_config(small_classifier(random))
    x = random.standard_normal((rows, FEATURES), np.float32)
    frame = pd.DataFrame(x, columns=[f"f{index}" for index in range(FEATURES)])
    np.save(folder / "rows.npy", x)
    np.save(folder / "few.npy", x[:5000])
    frame.to_parquet(folder / "rows.parquet")
    frame.to_csv(folder / "rows.csv", index=False)
    frame.to_json(folder / "rows.jsonl", orient="records", lines=True)
    score(config, folder / "few.npy", folder / "warm")
    for data, output in JOBS:
        start, busy = time.perf_counter(), time.process_time()
        score(config, folder / data, folder / output)
        print(
            f"{data:13} to {output:12}{time.perf_counter() - start:6.1f} s,{time.process_time() - busy:6.1f} s of CPU"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000, Path(scratch))

"""Time from the start of a process to its first result, and its peak memory, beside ONNX Runtime.

python benchmarks/start_up.py FOLDER, where FOLDER holds model.metanet.pb, model.onnx and case.npz.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time

SCRIPT = """
import os, resource, sys
import numpy as np
os.chdir(sys.argv[1])
case = np.load("case.npz")
feed = {{key[3:]: case[key] for key in case.files if key.startswith("in/")}}
{run}
resident = int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10, resident / 2**20, flush=True)
"""
OURS = "from recaffe.predictor import load; p = load('model.metanet.pb', {}); p(feed)"
RUNS = {
    "onnxruntime": "import onnxruntime; p = onnxruntime.InferenceSession('model.onnx'); p.run(None, feed)",
    "recaffe": OURS.format(""),
    "recaffe, weights in memory": OURS.format("release_weights=False"),
}


def measure(run: str, folder: str, cache: str) -> list[float]:
    """Seconds, peak MiB, and MiB at the end."""
    environment = {**os.environ, "ORT_DISABLE_TELEMETRY": "1", "RECAFFE_CACHE_DIR": cache}
    command = [sys.executable, "-c", SCRIPT.format(run=run), folder]
    start = time.perf_counter()
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        memory = process.stdout.readline().split()
        return [time.perf_counter() - start, *map(float, memory)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        results = {"recaffe, empty cache": [measure(RUNS["recaffe"], args.folder, cache)]}
        for _ in range(args.rounds):
            for name, run in RUNS.items():
                results.setdefault(name, []).append(measure(run, args.folder, cache))
    for name, rounds in results.items():
        seconds, peak, resident = map(statistics.median, zip(*rounds, strict=True))
        print(f"{name:26} {seconds:6.2f} s  peak {peak:4.0f} MiB  afterwards {resident:4.0f} MiB")


if __name__ == "__main__":
    main()

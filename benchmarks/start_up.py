"""Time from the start of a process to its first result, and its memory, beside ONNX Runtime. It needs Linux.

python benchmarks/start_up.py FOLDER, where FOLDER holds model.metanet.pb, model.onnx and case.npz.
"""

import argparse
import contextlib
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

SCRIPT = """
import os, sys
import numpy as np
os.chdir(sys.argv[1])
case = np.load("case.npz")
feed = {{key[3:]: case[key] for key in case.files if key.startswith("in/")}}
{run}
print(flush=True)
sys.stdin.read()
"""
OURS = "import recaffe; p = recaffe.load('model.metanet.pb'); p(feed)"
THEIRS = "import onnxruntime; p = onnxruntime.InferenceSession('model.onnx'); p.run(None, feed)"
WORKERS = 4


@contextlib.contextmanager
def started(run: str, folder: str, **variables: str) -> Iterator[Path]:
    """The folder in /proc of a process that has given its first result."""
    command = [sys.executable, "-c", SCRIPT.format(run=run), folder]
    environment = {**os.environ, "ORT_DISABLE_TELEMETRY": "1", **variables}
    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None and process.stdout.readline()
        yield Path(f"/proc/{process.pid}")


def mebibytes(file: Path, field: str) -> float:
    return int(re.findall(rf"\n{field}:\s*(\d+)", file.read_text())[0]) / 2**10


def measure(run: str, folder: str, **variables: str) -> tuple[float, float]:
    """Seconds, and peak MiB."""
    start = time.perf_counter()
    with started(run, folder, **variables) as process:
        return time.perf_counter() - start, mebibytes(process / "status", "VmHWM")


def pool_mebibytes(run: str, folder: str, **variables: str) -> float:
    """Of several processes together, with shared pages counted once."""
    with contextlib.ExitStack() as running:
        processes = [running.enter_context(started(run, folder, **variables)) for _ in range(WORKERS)]
        return sum(mebibytes(process / "smaps_rollup", "Pss") for process in processes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    results: dict[str, list[tuple[float, float]]] = {}
    for round_ in range(args.rounds):
        with tempfile.TemporaryDirectory() as cache:
            ways = {
                "onnxruntime": (THEIRS, {}),
                "recaffe, empty cache": (OURS, {"RECAFFE_CACHE_DIR": cache}),
                "recaffe": (OURS, {"RECAFFE_CACHE_DIR": cache}),
                "recaffe, cache off": (OURS, {"RECAFFE_CACHE_DIR": cache, "RECAFFE_MODEL_CACHE": "off"}),
            }
            for name, (run, variables) in ways.items():
                results.setdefault(name, []).append(measure(run, args.folder, **variables))
            if round_ == 0:
                pools = {name: pool_mebibytes(run, args.folder, **own) for name, (run, own) in ways.items()}
    for name, rounds in results.items():
        seconds, peak = map(statistics.median, zip(*rounds, strict=True))
        pool = f"  {WORKERS} workers {pools[name]:5.0f} MiB" * ("empty" not in name)
        print(f"{name:22} {seconds:6.2f} s  peak {peak:4.0f} MiB{pool}")


if __name__ == "__main__":
    main()

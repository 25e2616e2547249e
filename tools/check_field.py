"""Check real models on requests of changing sizes, without timing them: `check_field.py SHARED_FOLDER [JOB ...]`.

A job fails if its answers are not ONNX Runtime's, if a step runs in numpy, or if a request after the first plans.
Missing models are downloaded into $XDG_CACHE_HOME/recaffe-field. None of them needs an exporter.
"""

import argparse
import importlib
import math
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime

from recaffe.predictor import load

JOBS = "embed", "find_text", "read_text", "hear_voice", "speak", "embed_int8"

Arrays = dict[str, np.ndarray]


class Watched:
    """A predictor that notes which ops its plans leave to numpy."""

    def __init__(self, path: Path) -> None:
        self.predictor = load(path, device="cpu")
        self.in_numpy: set[str] = set()

    def __call__(self, feed: Arrays) -> Arrays:
        before = self.predictor.plans_made
        outputs = self.predictor(feed)
        if before == 0 or self.predictor.plans_made > before:
            self.in_numpy.update(step.op for step in self.predictor.plan(feed).steps if step.device != "cpu")
        return outputs


def with_onnxruntime(path: Path) -> Callable[[Arrays], Arrays]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.add_session_config_entry("session.x64quantprecision", "1")  # or its sums of bytes may saturate
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda feed: dict(zip(names, session.run(None, feed), strict=True))


def answers(job: Any, model: Callable[[Arrays], Arrays]) -> Iterator[np.ndarray]:
    return job.traffic(lambda: model, np.random.default_rng(0))


def check(job: Any, path: Path) -> tuple[bool, str]:
    ours, plans, squared_error, squared_norm = Watched(path), [], 0.0, 0.0
    for got, wanted in zip(answers(job, ours), answers(job, with_onnxruntime(path)), strict=True):
        squared_error += np.square(got - wanted, dtype=np.float64).sum() if got.shape == wanted.shape else math.inf
        squared_norm += np.square(wanted, dtype=np.float64).sum()
        plans.append(ours.predictor.plans_made)
    error, later_plans = math.sqrt(squared_error / squared_norm), plans[-1] - plans[0]
    verdict = (
        f"{len(plans)} requests, error {error:.1e} of {job.tolerance:g} allowed, "
        f"{later_plans} plans after the first request, in numpy: {', '.join(sorted(ours.in_numpy)) or 'nothing'}"
    )
    return error <= job.tolerance and not later_plans and not ours.in_numpy, verdict


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path, help="the folder that holds field/")
    parser.add_argument("jobs", nargs="*", default=JOBS, metavar="JOB", help=f"by default {', '.join(JOBS)}")
    parser.add_argument(
        "--recipes-python",
        default=sys.executable,
        help="makes what is missing, and needs onnxruntime, scipy and transformers for that",
    )
    options = parser.parse_args()
    if unknown := set(options.jobs) - set(JOBS):
        parser.error(f"{', '.join(sorted(unknown))}: the jobs are {', '.join(JOBS)}")
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(options.shared.resolve() / "field"))
    models: Any = importlib.import_module("models")
    models.tools = lambda: options.recipes_python  # in place of the exporters' environment, which takes gigabytes
    models.MODELS.mkdir(parents=True, exist_ok=True)
    if "hear_voice" in options.jobs:
        models.need("piper")  # first, or the recipe for that job's audio would build the environment to get it

    failures = 0
    for name in options.jobs:
        job = importlib.import_module("jobs").JOBS[name]
        is_good, verdict = check(job, models.need(job.model) / "model.onnx")
        print(f"{'ok  ' if is_good else 'FAIL'} {name}: {verdict}", flush=True)
        failures += not is_good
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())

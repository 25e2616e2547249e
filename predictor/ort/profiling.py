"""The file of `enable_profiling`: each step of each call, as events for chrome://tracing."""

import json
import os
import threading
import time
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...ops.backend import Run, Step, Storage
from ..converting.adapting import adapted_outputs
from ..predictor import Predictor
from .devices import CPU_PROVIDER


class Profiler:
    def __init__(self, prefix: str) -> None:
        self.start_ns = time.time_ns()
        self._path = f"{prefix}_{time.strftime('%Y-%m-%d_%H-%M-%S')}_{self.start_ns // 10**6 % 1000:03}.json"
        self._events: list[dict[str, Any]] = []
        self._write = weakref.finalize(self, _write, Path(self._path).absolute(), self._events)  # if nobody ends it

    def call(self, predictor: Predictor, feeds: Mapping[str, Any]) -> dict[str, Any]:
        start = time.time_ns()
        results = adapted_outputs(predictor.config.net.interface, predictor.observe(feeds, self._time_step))
        self._record("Session", "model_run", start)
        return dict(zip(predictor.output_names, results, strict=True))

    def write(self) -> str:
        self._write()
        return self._path

    def _time_step(self, step: Step, run: Run, storage: Storage) -> None:
        start = time.time_ns()
        run()
        self._record("Node", f"{step.node.outputs[0].name}_kernel_time", start, op_name=step.op, provider=CPU_PROVIDER)

    def _record(self, category: str, name: str, start: int, **facts: str) -> None:
        times = {"ts": (start - self.start_ns) // 1000, "dur": (time.time_ns() - start) // 1000}
        place = {"pid": os.getpid(), "tid": threading.get_native_id()}
        self._events.append({"cat": category, "name": name, "ph": "X", "args": facts} | times | place)


def _write(path: Path, events: list[dict[str, Any]]) -> None:
    path.write_text("[\n" + ",\n".join(map(json.dumps, events)) + "\n]\n")

"""Time each step, and set it against the device's limits."""

import statistics
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple

from ...ops.backend import Run, Step, Storage
from ...ops.buffers import HOST
from ...ops.ir.costs import flops, traffic
from ...ops.ir.graph import Node
from ...proto.base.errors import InputError
from ..predictor import Predictor
from ..session import Inputs
from .new_sizes import NewSizes, time_new_sizes
from .peaks import Peak, measure_peak
from .step_details import as_run, details, stand_in, step_keys
from .timing import time_calls


@dataclass(frozen=True)
class StepProfile:
    """One step's share of a call. In a loop, that is the sum over its `count` turns."""

    index: int
    op: str
    details: str
    name: str
    operators: list[str]
    """Those of the model whose work it does. A step that the optimizer has added has none."""
    device: str
    input: str
    output: str
    count: int
    seconds: float
    flops: int
    bytes: int
    limit_seconds: float
    """What the step would take at the device's peak FLOP/s or bandwidth, whichever binds."""
    bound: str
    """Which one does: "compute" or "memory"."""

    @property
    def lost_seconds(self) -> float:
        return max(self.seconds - self.limit_seconds, 0.0)


@dataclass(frozen=True)
class Span:
    """One run of `steps[step]`, in seconds from the start of the call."""

    step: int
    start: float
    seconds: float
    device_seconds: float | None


@dataclass(frozen=True)
class Profile:
    steps: list[StepProfile]
    call_seconds: float
    """An ordinary call, in which steps overlap and no Python runs between them."""
    threads: int
    peaks: dict[str, Peak]
    timeline: list[Span]
    """Of the last call."""
    new_sizes: NewSizes | None

    def chrome_trace(self) -> dict[str, Any]:
        """The timeline for Perfetto or chrome://tracing. A device's own durations get a track below the host's."""
        events = [
            {"ph": "M", "name": "thread_name", "pid": 0, "tid": track, "args": {"name": name}}
            for track, name in enumerate(("host", "GPU timestamps"))
        ]
        for span in self.timeline:
            step = self.steps[span.step]
            facts = {"details": step.details, "device": step.device, "input": step.input, "output": step.output}
            event = {"ph": "X", "name": f"{step.op} {step.name}", "cat": step.op, "pid": 0, "args": facts}
            for track, seconds in enumerate((span.seconds, span.device_seconds)):
                if seconds is not None:
                    events.append(event | {"tid": track, "ts": span.start * 1e6, "dur": seconds * 1e6})
        return {"traceEvents": events, "displayTimeUnit": "ms"}


class _Timing(NamedTuple):
    step: Step
    node: Node
    start: float
    seconds: float
    device_seconds: float | None


def profile(predictor: Predictor, inputs: Inputs, *, runs: int = 20, new_sizes: bool = True) -> Profile:
    """Each time is the median of `runs` calls, after others that warm up.

    new_sizes: also time the first calls at a few sizes near that of `inputs`.
    """
    if runs < 1:
        raise InputError(f"runs must be at least 1, not {runs}.")
    predictor = stand_in(predictor)
    threads = predictor.config.thread_count
    _time_steps(predictor, inputs)
    calls = [_time_steps(predictor, inputs) for _ in range(runs)]
    call_seconds = statistics.median(time_calls(predictor, inputs, 1 + runs)[1:])

    last, samples = _by_step(calls[-1]), defaultdict(list)
    for call in calls:
        for step, turns in _by_step(call).items():
            samples[step].append(sum(turn.device_seconds or turn.seconds for turn in turns))
    peaks = {
        device: measure_peak(device, threads) for device in dict.fromkeys(_hardware(turn.step) for turn in calls[-1])
    }
    indices = {step: index for index, step in enumerate(last)}
    steps = [
        _summary(indices[step], turns, statistics.median(samples[step]), peaks[_hardware(turns[0].step)])
        for step, turns in last.items()
    ]
    spans = [Span(indices[step], x.start, x.seconds, x.device_seconds) for step, turns in last.items() for x in turns]
    timeline = sorted(spans, key=lambda span: span.start)
    costs = time_new_sizes(predictor, inputs) if new_sizes else None
    return Profile(steps, call_seconds, threads, peaks, timeline, costs)


def _time_steps(predictor: Predictor, inputs: Inputs) -> list[_Timing]:
    timings: list[_Timing] = []
    call_start = time.perf_counter()

    def observer(step: Step, run: Run, storage: Storage) -> None:
        start = time.perf_counter()
        on_device = run()
        seconds = time.perf_counter() - start
        node = as_run(step, storage)
        timings.append(_Timing(step, node, start - call_start, seconds, on_device))

    predictor.observe(inputs, observer)
    return timings


def _by_step(timings: Sequence[_Timing]) -> dict[object, list[_Timing]]:
    turns = defaultdict(list)
    for key, timing in zip(step_keys(timing.step for timing in timings), timings, strict=True):
        turns[key].append(timing)
    return turns


def _hardware(step: Step) -> str:
    return "cpu" if step.backend.memory == HOST else step.backend.memory


def _summary(index: int, turns: Sequence[_Timing], seconds: float, peak: Peak) -> StepProfile:
    step, node = turns[0].step, turns[0].node
    work, moved = sum(flops(turn.node) for turn in turns), sum(traffic(turn.node) for turn in turns)
    limits = {"memory": moved / peak.bytes_per_second, "compute": work / peak.flops_per_second}
    bound = max(limits, key=limits.__getitem__)
    return StepProfile(
        index=index,
        op=step.op,
        details=details(node),
        name=node.outputs[0].name,
        operators=[str(origin) for origin in sorted(node.operators, key=attrgetter("position"))],
        device=step.device,
        input=str(node.operands[0].type) if node.operands else "",
        output=str(node.outputs[0].type),
        count=len(turns),
        seconds=seconds,
        flops=work,
        bytes=moved,
        limit_seconds=limits[bound],
        bound=bound,
    )

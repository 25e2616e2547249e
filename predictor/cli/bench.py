"""`recaffe bench`: how long a call takes."""

import re
from typing import Annotated, Literal

import typer

from .. import tools
from . import options
from .console import stdout
from .groups import ExampleOptions, ModelOptions
from .progress import compile_progress
from .tables import milliseconds, print_json, print_table

_SPARE = ("ran on", "p90", "new plans", "calls", "min")


class NumberList(tuple[int, ...]):
    """A list with commas."""


def _parse_numbers(text: str) -> NumberList:
    if not re.fullmatch(r"\d+(,\d+)*", text):
        raise typer.BadParameter(f"{text!r} is not a list such as 1,2")
    return NumberList(map(int, text.split(",")))


Levels = Annotated[NumberList | None, typer.Option(parser=_parse_numbers, metavar="0,1,2", help="Time each level.")]
Devices = Annotated[str | None, typer.Option(metavar="cpu,vulkan", help="Time each device.")]
ThreadCounts = Annotated[
    NumberList | None,
    typer.Option(parser=_parse_numbers, metavar="1,2,4", help="Time each count. By default, 1 and all cores."),
]
Seconds = Annotated[float, typer.Option(min=0, metavar="S", help="How long to time each combination.")]
Against = Annotated[
    Literal["onnxruntime"] | None, typer.Option(help="Also time the real ONNX Runtime, on the same inputs.")
]


def bench(
    model: ModelOptions,
    example: ExampleOptions,
    levels: Levels = None,
    devices: Devices = None,
    thread_counts: ThreadCounts = None,
    seconds: Seconds = 1.0,
    against: Against = None,
    as_json: options.Json = False,
) -> None:
    """Measure latency percentiles for each level, device and thread count, at one size or over a range of them."""
    with compile_progress():
        config = model.config()
        results = tools.bench(
            config,
            example.series(config) if example.has_ranges else example.arrays(config),
            levels=levels or (),
            devices=devices.split(",") if devices else (),
            threads=thread_counts or (),
            seconds=seconds,
            onnxruntime=against and model.model,
        )
    if as_json:
        print_json(results)
        return
    headers = ">level", "device", "ran on", ">threads", ">calls", ">new plans", ">first", ">min", ">p50", ">p90", ">p99"
    rows = [
        (
            "" if r.level is None else r.level,
            r.device,
            ",".join(r.ran_on),
            r.threads,
            r.runs,
            r.plans,
            *map(milliseconds, (r.first_call, r.least, r.p50, r.p90, r.p99)),
        )
        for r in results
    ]
    print_table(
        "Milliseconds per call" + ", with sizes drawn for each" * example.has_ranges, headers, rows, spare=_SPARE
    )
    for theirs in [r for r in results if r.level is None]:
        ratio = theirs.p50 / min(r.p50 for r in results if r.level is not None and r.threads == theirs.threads)
        threads = f"{theirs.threads} thread{'s' * (theirs.threads != 1)}"
        stdout.print(f"On {threads}, recaffe's best median is {ratio:.2f} times as fast as ONNX Runtime's.")

"""`recaffe profile`: where a call's time goes, and how much of it is lost."""

import json
import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from ...proto.base.destinations import FileKind, check_destination, marked_by
from ...proto.base.wording import listing
from .. import tools
from ..tools.new_sizes import NewSizes
from ..tools.profiling import Profile, StepProfile
from . import options
from .console import say, stdout
from .groups import ExampleOptions, ModelOptions
from .names import folded
from .outputs import save_text
from .progress import compile_progress
from .tables import milliseconds, print_json, print_table, scaled

_TRACE = FileKind("a Chrome trace", (".json",), marked_by(b'{"traceEvents"'))
_FIGURES = (">ms", ">lost ms", ">FLOPs", ">bytes", ">GFLOP/s", ">GB/s", ">of limit")
_SPARE = ("operators", "shapes", "bytes", "FLOPs", "limit", "GB/s", "GFLOP/s", "device")


class SortKey(StrEnum):
    LOSS = "loss"
    TIME = "time"
    STEP = "step"


Sort = Annotated[SortKey, typer.Option("--sort", help="By time lost against the limit, by time, or in running order.")]
Top = Annotated[int, typer.Option("--top", min=0, metavar="K", help="How many steps to list. 0 lists all.")]
Runs = Annotated[int, typer.Option("--runs", min=1, metavar="N", help="Times are the medians of this many calls.")]
TracePath = Annotated[
    Path | None, typer.Option("--trace", "-o", metavar="TRACE.json", help="Write a trace for Perfetto or Chrome.")
]


def profile(
    model: ModelOptions,
    example: ExampleOptions,
    sort: Sort = SortKey.LOSS,
    top: Top = 25,
    runs: Runs = 20,
    trace: TracePath = None,
    as_json: options.Json = False,
) -> None:
    """Time each step, and set it against the machine's peak FLOP/s or memory bandwidth. Time a new size too."""
    if trace:
        check_destination(trace, _TRACE)
    with compile_progress():
        predictor = model.predictor()
        result = tools.profile(predictor, example.arrays(predictor.config), runs=runs)
    if trace:
        save_text(trace, json.dumps(result.chrome_trace()))
    if as_json:
        print_json(result)
        return
    _print_steps(result.steps, sort, top or len(result.steps))
    _print_kinds(result.steps)
    _print_totals(result)
    if result.new_sizes:
        _print_new_sizes(result.new_sizes)


def _print_steps(steps: Sequence[StepProfile], order: SortKey, count: int) -> None:
    keys = {
        SortKey.LOSS: lambda s: -s.lost_seconds,
        SortKey.TIME: lambda s: -s.seconds,
        SortKey.STEP: lambda s: s.index,
    }
    shown = sorted(steps, key=keys[order])[:count]
    rows = [(s.index, _kind(s), s.name, s.device, _shapes(s), *_figures([s]), s.bound, _operators(s)) for s in shown]
    headers = ">step", "op", "result", "device", "shapes", *_FIGURES, "limit", "operators"
    print_table(f"{len(shown)} of {len(steps)} steps, by {order}", headers, rows, names=["result"], spare=_SPARE)


def _kind(step: StepProfile) -> str:
    return " ".join(
        filter(None, (step.op.replace("+", " +"), step.details, f"({step.count} rounds)" * (step.count > 1)))
    )


def _operators(step: StepProfile) -> str:
    counts = Counter(operator.partition(" ")[0] for operator in step.operators)
    return " ".join(f"{kind}*{count}" if count > 1 else kind for kind, count in counts.items())


def _shapes(step: StepProfile) -> str:
    return f"{step.input} > {step.output}".replace("float32", "")


def _print_kinds(steps: Sequence[StepProfile]) -> None:
    kinds = defaultdict(list)
    for step in steps:
        kernel = step.details.split()[0].rstrip(",") if step.details[:1].isdigit() else ""
        kinds[f"{step.op} {kernel}", step.device].append(step)
    ranked = sorted(kinds.items(), key=lambda kind: -sum(step.lost_seconds for step in kind[1]))
    rows = [(*kind, len(members), *_figures(members)) for kind, members in [*ranked, (("all", ""), steps)] if members]
    print_table("Summed by kind", ("op", "device", ">steps", *_FIGURES), rows, spare=_SPARE)


def _figures(steps: Sequence[StepProfile]) -> tuple[str, ...]:
    seconds = max(sum(step.seconds for step in steps), 1e-9)
    flops, moved = sum(step.flops for step in steps), sum(step.bytes for step in steps)
    return (
        milliseconds(seconds),
        milliseconds(sum(step.lost_seconds for step in steps)),
        scaled(flops),
        scaled(moved),
        f"{flops / seconds / 1e9:.1f}",
        f"{moved / seconds / 1e9:.1f}",
        f"{sum(step.limit_seconds for step in steps) / seconds:.0%}",
    )


def _print_totals(result: Profile) -> None:
    stdout.print(f"\nAn ordinary call takes {milliseconds(result.call_seconds)} ms with threads={result.threads}.")
    for device, peak in result.peaks.items():
        speeds = f"{peak.flops_per_second / 1e9:.1f} GFLOP/s and {peak.bytes_per_second / 1e9:.1f} GB/s"
        stdout.print(f"The limits of {device}, as just measured, are {speeds}.")
    say("A step passes 100% by saving arithmetic, by computing in bytes, or by finding its data in cache.")


def _print_new_sizes(found: NewSizes) -> None:
    rows = [
        (
            ", ".join(
                map(" ".join, folded((x, str(list(shape)).replace(" ", "")) for x, shape in call.shapes.items()))
            ),
            *map(milliseconds, (call.first_seconds, call.repeat_seconds, call.extra_seconds)),
            call.plans,
        )
        for call in found.calls
    ]
    print_table("Sizes never seen before", ("inputs", ">first ms", ">repeat ms", ">extra ms", ">new plans"), rows)
    stdout.print()
    say(_verdict(found))


def _verdict(found: NewSizes) -> str:
    if found.is_fixed:
        return "The model takes only one size, so there is no new size to time."
    if not found.calls:
        return "The model took none of the nearby sizes that were tried, so no new size was timed."
    extra = statistics.median(call.extra_seconds for call in found.calls)
    cost = f"A new size takes {f'{milliseconds(extra)} ms' if extra > 0 else 'no'} longer than a repeat of it."
    if found.replanning_devices:
        return f"{cost} Each size is planned anew on {listing(found.replanning_devices)}."
    planned = sum(call.plans > 0 for call in found.calls)
    return f"{cost} {f'{planned} of {len(found.calls)}' if planned else 'None'} needed a new plan."

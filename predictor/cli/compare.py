"""`recaffe compare`: the first blob on which two ways of running a model disagree."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from ...proto.base.errors import InputError
from .. import Predictor, tools
from ..tools.comparison import Comparison, Difference
from ..tools.peer import PEER
from . import options
from .console import FOUND_FAULTS, say, stdout
from .groups import ExampleOptions, ModelOptions
from .progress import compile_progress
from .tables import print_json, print_table

_BASELINE = "Baseline"
_ROWS_SHOWN = 10
_OUTPUTS_SHOWN = 5
_EXCUSES = {
    "random": "The model draws random numbers by then, so no two runs agree. --each-step checks all other steps.",
    "rounding": "The model rounds to integers by then. A value between two may round either way, and later layers "
    "magnify that. --each-step checks each step without inherited errors.",
}

Against = Annotated[
    str | None,
    typer.Option(
        metavar="MODEL",
        help='Another model, such as the one before quantizing, or "onnxruntime" for the real ONNX Runtime.',
        rich_help_panel=_BASELINE,
    ),
]
Level = Annotated[int, typer.Option(min=0, max=2, metavar="LEVEL", help="As for -O.", rich_help_panel=_BASELINE)]
Device = Annotated[str, typer.Option(metavar="DEVICE", help="As for --device.", rich_help_panel=_BASELINE)]
Precision = Annotated[str, typer.Option(metavar="TYPE", help="As for --precision.", rich_help_panel=_BASELINE)]
EachStep = Annotated[
    bool, typer.Option("--each-step", help="Check each step alone on the reference's inputs, and use no baseline.")
]
Tolerance = Annotated[
    float | None,
    typer.Option(min=0, metavar="T", help="As a share of a blob's magnitude. 0.001 by default, more for 16 bits."),
]
ShowAll = Annotated[bool, typer.Option("--all", help="List every blob.")]


def compare(
    model: ModelOptions,
    example: ExampleOptions,
    against: Against = None,
    against_level: Level = 0,
    against_device: Device = "reference",
    against_precision: Precision = "float32",
    each_step: EachStep = False,
    tolerance: Tolerance = None,
    show_all: ShowAll = False,
    as_json: options.Json = False,
) -> None:
    """Run a model two ways, and name the first blob that differs. The baseline is the unoptimized numpy reference."""
    if against and each_step:
        raise InputError("--each-step uses no baseline, so it cannot go with --against")
    with compile_progress():
        predictor = model.predictor()
        inputs = example.arrays(predictor.config)
        if each_step:
            result = tools.check_steps(predictor, inputs, tolerance=tolerance)
        elif against == PEER:
            result = tools.compare_with_onnxruntime(predictor, inputs, model.model, tolerance=tolerance)
        else:
            device = options.device_choice(against_device)
            config = replace(model, model=Path(against), predict_net=None).config() if against else predictor.config
            baseline = replace(config, optimization=against_level, device=device, precision=against_precision)
            result = tools.compare(predictor, inputs, Predictor(baseline), tolerance=tolerance)
    if as_json:
        print_json(result)
    else:
        _print(result, show_all, with_outputs=against is not None)
    if result.first:
        raise typer.Exit(FOUND_FAULTS)


def _print(result: Comparison, show_all: bool, *, with_outputs: bool) -> None:
    differing = [blob for blob in result.blobs if blob.error > result.tolerance]
    if show_all:
        title, shown = "All blobs", result.blobs
    elif differing:
        title, shown = "The first blobs that differ", differing[:_ROWS_SHOWN]
    else:
        title, shown = "The largest errors", sorted(result.blobs, key=lambda blob: -blob.error)[:_ROWS_SHOWN]
    if with_outputs or differing:
        outputs = [blob for blob in result.blobs if blob.step is None and blob not in shown]
        shown = [*shown, *sorted(outputs, key=lambda blob: -blob.error)[:_OUTPUTS_SHOWN]]
    rows = [("" if b.step is None else b.step, b.op, b.blob, b.type, b.device, f"{b.error:.1e}") for b in shown]
    print_table(
        title, (">step", "op", "blob", "type", "device", ">error"), rows, names=["blob"], spare=("type", "device")
    )
    counts = (
        f"{len(differing)} of {len(result.blobs)} blobs differ" if differing else f"All {len(result.blobs)} blobs agree"
    )
    skipped = f" {result.skipped} more had nothing to be compared with." if result.skipped else ""
    stdout.print()
    say(f"{counts}, at a tolerance of {result.tolerance:g}.{skipped}")
    if result.first:
        say(f"The first is {_place(result.first)}.", "bold red")
    if result.excuse:
        say(_EXCUSES[result.excuse])
    elif differing and all(blob.step is not None for blob in differing):
        say("The outputs agree, so this may be rounding that a step magnifies. --each-step checks each step alone.")


def _place(blob: Difference) -> str:
    if blob.step is None:
        return f"the output '{blob.blob}'"
    origin = f", for {blob.origin}" if blob.origin else ""
    return f"'{blob.blob}', from step {blob.step}, {blob.op} on {blob.device}{origin}"

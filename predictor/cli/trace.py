"""`recaffe trace`: what each step computes."""

from .. import tools
from ..tools.tracing import FirstSighting, Summary, TracedCall
from . import options
from .console import say, stdout
from .groups import ExampleOptions, ModelOptions
from .names import folded
from .progress import compile_progress
from .tables import print_json, print_table


def trace(model: ModelOptions, example: ExampleOptions, as_json: options.Json = False) -> None:
    """Show each step's shapes and value ranges, and the first NaN or infinity. -O 0 shows each operator apart."""
    with compile_progress():
        predictor = model.predictor()
        result = tools.trace(predictor, example.arrays(predictor.config))
    if as_json:
        print_json(result)
    else:
        _print(result)
    if result.error:
        raise result.error


def _print(result: TracedCall) -> None:
    inputs = folded((x.name, _cells(x)[1:]) for x in result.inputs)
    rows: list[tuple[object, ...]] = [("", "input", "", name, *cells) for name, cells in inputs]
    rows += [
        (s.index, f"{s.op.replace('+', ' +')} {s.details}".strip(), s.device, *_cells(y))
        for s in result.steps
        for y in s.outputs
    ]
    headers = ">step", "op", "device", "blob", "type", ">min", ">max", ">mean", ">NaN", ">inf"
    print_table("Steps", headers, rows, names=["blob"], spare=("mean", "device"))
    stdout.print()
    for kind, source in ("NaN", result.first_nan), ("infinity", result.first_infinity):
        say(_verdict(result, kind, source), "bold red" if source else "")


def _cells(blob: Summary) -> tuple[object, ...]:
    type_ = blob.type.removeprefix("float32") if stdout.is_terminal else blob.type
    numbers = map(_figure, (blob.least, blob.greatest, blob.mean))
    return blob.name, type_, *numbers, blob.nans or "", blob.infinities or ""


def _figure(number: float | None) -> str:
    """Ids and rates keep all their digits."""
    return "" if number is None else f"{number:.0f}" if 1e3 <= abs(number) < 1e8 else f"{number:.4g}"


def _verdict(result: TracedCall, kind: str, source: FirstSighting | None) -> str:
    if source is None:
        return f"No step gives {kind}."
    step = result.steps[source.step]
    cause = f"It was in '{source.inherited_from}' already." if source.inherited_from else "Its operands had none."
    return f"The first {kind} is in '{source.blob}', from step {step.index}: {step.origin or step.op}. {cause}"

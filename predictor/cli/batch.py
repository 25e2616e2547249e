"""`recaffe batch`: score a data set."""

import signal
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich import progress
from typer.core import TyperCommand

from ...ops.model import full_name
from ...proto.base.errors import InputError
from ...proto.base.extras import needing_extra
from . import console, options
from .groups import ModelOptions, PictureOptions
from .progress import compile_progress
from .run import Labels
from .tables import print_json
from .terms import worded

if TYPE_CHECKING:
    from ..tools.batch import Progress

_SKIPS_SHOWN = 10

Data = Annotated[
    Path,
    typer.Option(
        "--input", "-i", metavar="DATA", help="Pictures, .npy, Parquet, CSV or JSON Lines: a file, or a folder of them."
    ),
]
Destination = Annotated[
    Path,
    typer.Option(
        "--output",
        "-o",
        metavar="OUT",
        help="A new .parquet, .csv, .tsv or .jsonl file, or a folder for Parquet files.",
    ),
]
BatchSize = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Rows in one call. By default, as many as suit the model.")
]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="INPUT=COLUMN",
        help="The column for an input of another name. Several, as a,b,c or a..c, lie side by side.",
    ),
]
Keys = Annotated[
    list[str] | None,
    typer.Option("--key", metavar="COLUMN", help="A column to carry over to the results. May be repeated."),
]
Missing = Annotated[
    float | None,
    typer.Option(metavar="NUMBER", help="What an empty cell stands for, such as nan. Else its row is skipped."),
]
Top = Annotated[
    int | None, typer.Option(min=1, metavar="K", help="Give a classifier's best classes in place of all its scores.")
]
Encoding = Annotated[
    str | None, typer.Option(metavar="NAME", help="That of text files, such as cp1252. By default Unicode.")
]
Separator = Annotated[
    str | None,
    typer.Option(metavar="CHARACTER", help="What lies between a CSV file's cells. By default as in its header."),
]
HeaderLine = Annotated[
    int | None, typer.Option(min=0, metavar="LINE", help="The line that names a CSV file's columns, or 0 for none.")
]
DecimalComma = Annotated[bool, typer.Option("--decimal-comma", help="Numbers are written as 1,5.")]
Ray = Annotated[
    str | None,
    typer.Option(
        "--ray", metavar="[ADDRESS]", help="Run on the Ray cluster at ADDRESS, or else on a new one on this machine."
    ),
]


class Command(TyperCommand):
    """typer has no option whose value may be left out."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        followed = zip(args, [*args[1:], "-"], strict=False)
        filled = ["--ray=local" if word == "--ray" and after.startswith("-") else word for word, after in followed]
        return super().parse_args(ctx, filled)


def batch(
    model: ModelOptions,
    pictures: PictureOptions,
    data: Data,
    output: Destination,
    batch_size: BatchSize = None,
    columns: Columns = None,
    keys: Keys = None,
    missing: Missing = None,
    labels_file: Labels = None,
    top: Top = None,
    encoding: Encoding = None,
    separator: Separator = None,
    header: HeaderLine = None,
    decimal_comma: DecimalComma = False,
    ray: Ray = None,
    as_json: options.Json = False,
) -> None:
    """Score a data set. Rows that cannot be read are listed. The same command resumes a job that was cut short."""
    with needing_extra("batch", "a batch job"):
        from ..tools.batch import TextFormat, score
        from ..tools.batch.output import output_at
        from ..tools.classes import read_labels
    separator = "\t" if separator in (r"\t", "tab") else separator
    text = TextFormat(encoding=encoding, separator=separator, header=header, decimal_comma=decimal_comma)
    labels = read_labels(labels_file) if labels_file else None
    bar = progress.Progress(
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=console.stderr,
        disable=not console.stderr.is_terminal,
    )
    task, skips_seen, has_explained = bar.add_task("", total=None), 0, False

    def show(state: "Progress") -> None:
        nonlocal skips_seen, has_explained
        if state.part.one_at_a_time and not has_explained:
            console.warn(f"scoring one row at a time, because {state.part.one_at_a_time}")
            has_explained = True
        for row in state.part.skipped[: max(_SKIPS_SHOWN - skips_seen, 0)]:
            console.warn(f"skipped {row.file}{'' if row.row is None else f', row {row.row}'}: {worded(row.error)}")
        skips_seen += len(state.part.skipped)
        bar.update(task, completed=state.done, total=state.total)

    with _ending_on_sigterm(), bar, compile_progress():
        config = model.config()
        outcome = score(
            config,
            data,
            output,
            batch_size=batch_size,
            pictures=pictures.format(),
            columns=_parse_columns(columns or (), config.net.interface.inputs),
            text=text,
            key=keys,
            missing=missing,
            labels=labels,
            top=top,
            ray=ray,
            on_progress=show,
            on_note=lambda note: console.stderr.print(console.notice("note", note)),
        )
    if as_json:
        print_json(outcome)
    else:
        skipped = f" Skipped {outcome.skipped:,}, which {output_at(output).skips} lists." if outcome.skipped else ""
        console.stdout.print(console.plain(f"Scored {outcome.scored:,} rows into {output}.{skipped}"))
    if outcome.skipped:
        raise typer.Exit(console.FOUND_FAULTS)


@contextmanager
def _ending_on_sigterm() -> Iterator[None]:
    """By an exception, so that drafts are removed. A second signal ends the process at once."""

    def end(number: int, frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        raise SystemExit(128 + number)

    before = signal.signal(signal.SIGTERM, end)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def _parse_columns(specs: Iterable[str], inputs: tuple[str, ...]) -> dict[str, list[str]]:
    chosen: dict[str, list[str]] = {}
    for spec in specs:
        name, _, columns = spec.rpartition("=")
        if not name and len(inputs) != 1:
            raise InputError(f"say which input --column {spec} is for, as INPUT={spec}")
        chosen.setdefault(full_name(name or inputs[0], inputs), []).extend(columns.split(","))
    return chosen

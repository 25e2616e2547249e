"""`recaffe batch`: score a data set."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich import progress
from typer.core import TyperCommand

from ...proto.base.errors import InputError, UnsupportedError
from . import console, options
from .groups import ModelOptions, PictureOptions
from .progress import compile_progress
from .tables import print_json
from .terms import worded

if TYPE_CHECKING:
    from ..tools.batch import Progress

_SKIPS_SHOWN = 10

Data = Annotated[
    Path, typer.Option("--input", "-i", metavar="DATA", help="Pictures, .npy or Parquet: a file, or a folder of them.")
]
Folder = Annotated[
    Path, typer.Option("--output", "-o", metavar="DIR", help="A new or empty folder for the results, in Parquet.")
]
BatchSize = Annotated[int, typer.Option(min=1, metavar="N", help="Rows in one call of the model.")]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="INPUT=COLUMN",
        help="The Parquet column for an input of another name. Several, with commas, lie side by side.",
    ),
]
Key = Annotated[str | None, typer.Option(metavar="COLUMN", help="A Parquet column to carry over to the results.")]
Ray = Annotated[
    str | None,
    typer.Option(
        "--ray", metavar="[ADDRESS]", help="Run on the Ray cluster at ADDRESS, or else on a new one on this machine."
    ),
]


class BatchCommand(TyperCommand):
    """typer has no option whose value may be left out."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        followed = zip(args, [*args[1:], "-"], strict=False)
        filled = ["--ray=local" if word == "--ray" and after.startswith("-") else word for word, after in followed]
        return super().parse_args(ctx, filled)


def batch(
    model: ModelOptions,
    pictures: PictureOptions,
    data: Data,
    folder: Folder,
    batch_size: BatchSize = 32,
    columns: Columns = None,
    key: Key = None,
    ray: Ray = None,
    as_json: options.Json = False,
) -> None:
    """Score a data set in batches. A row that cannot be read is reported, and the rest are scored."""
    try:
        from ..tools.batch.job import SKIPPED_FILE, score
    except ModuleNotFoundError as error:
        raise UnsupportedError(f"batch jobs need {error.name}", 'Run: pip install "recaffe[batch]"') from None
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

    with bar, compile_progress():
        config = model.config()
        outcome = score(
            config,
            data,
            folder,
            batch_size=batch_size,
            pictures=pictures.format(),
            columns=dict(_parse_column(spec, config.net.interface.inputs) for spec in columns or ()),
            key=key,
            ray=ray,
            on_progress=show,
        )
    if as_json:
        print_json(outcome)
    else:
        skipped = f" Skipped {outcome.skipped:,}, which {folder / SKIPPED_FILE} lists." if outcome.skipped else ""
        console.stdout.print(console.plain(f"Scored {outcome.scored:,} rows into {folder}.{skipped}"))
    if outcome.skipped:
        raise typer.Exit(console.FOUND_FAULTS)


def _parse_column(spec: str, inputs: tuple[str, ...]) -> tuple[str, list[str]]:
    name, _, columns = spec.rpartition("=")
    if not name and len(inputs) != 1:
        raise InputError(f"say which input --column {spec} is for, as INPUT={spec}")
    return name or inputs[0], columns.split(",")

"""A batch job from its arguments to its last file."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ....ops.model import full_name
from ....proto.base.destinations import check_destination_folder
from ....proto.base.drafts import remove_drafts, writing
from ....proto.base.errors import InputError
from ....proto.base.wording import listing
from ...config import PredictorConfig
from ...independence import fixed_batch_size
from ..pictures import PictureFormat
from .chunks import find_chunks
from .first_row import find_layout
from .rows import Reading
from .scorer import ScoredChunk, Scorer

SKIPPED_FILE, UNFINISHED_FILE, SUCCESS_FILE = "_skipped.jsonl", "_UNFINISHED", "_SUCCESS"


class Progress(NamedTuple):
    done: int
    total: int
    part: ScoredChunk
    """The one that has just been written."""


@dataclass
class Outcome:
    scored: int = 0
    skipped: int = 0


def score(
    config: PredictorConfig,
    data: str | Path,
    output: str | Path,
    *,
    batch_size: int = 32,
    pictures: PictureFormat | None = None,
    columns: Mapping[str, Sequence[str]] | None = None,
    key: str | None = None,
    ray: str | None = None,
    on_progress: Callable[[Progress], None] = lambda progress: None,
) -> Outcome:
    """Write the model's outputs for each row of `data` to Parquet files in `output`, a new or empty folder.

    data: pictures, .npy or Parquet files: one, or a folder of them.
    columns: for some inputs, the Parquet columns that they come from.
    key: a Parquet column to carry over to the results.
    ray: the address of a Ray cluster, or "local" to start one.
    """
    folder, names = Path(output).absolute(), config.net.interface.input_names
    columns = {full_name(name, names): chosen for name, chosen in (columns or {}).items()}
    _check_arguments(names, batch_size, columns)
    _check_folder(folder)
    inputs = {name: config.declared.get(name) for name in names}
    batch_size = fixed_batch_size(config.net.interface) or batch_size
    reading = Reading(inputs, batch_size, pictures or PictureFormat(), columns, key)
    chunks = find_chunks(Path(data).absolute(), reading)
    scorer = Scorer(config, reading)
    layout = find_layout(scorer, chunks)
    if ray is None:
        parts = (scorer.write_part(number, chunk, layout, folder) for number, chunk in enumerate(chunks))
    else:
        from .on_ray import write_parts

        parts = write_parts(ray, config, reading, chunks, layout, folder)
    with _claimed(folder), closing(parts):
        return _collect(parts, sum(map(len, chunks)), folder, on_progress)


def _check_arguments(inputs: Sequence[str], batch_size: int, columns: Iterable[str]) -> None:
    if not inputs:
        raise InputError("the model has no inputs, so there is nothing to feed the rows to.")
    if batch_size < 1:
        raise InputError(f"the batch size must be at least 1, not {batch_size}.")
    if unknown := [name for name in columns if name not in inputs]:
        raise InputError(f"the model has no input named {unknown[0]!r}. Its inputs are: {listing(inputs)}.")


def _check_folder(folder: Path) -> None:
    with writing(folder):
        if (folder / UNFINISHED_FILE).exists():
            raise InputError(f"{folder} holds a job that is running or was cut short", "Remove it, or choose another.")
    check_destination_folder(folder)


@contextmanager
def _claimed(folder: Path) -> Iterator[None]:
    """Of jobs that start together, only one gets the folder."""
    mark = folder / UNFINISHED_FILE
    _check_folder(folder)
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        mark.touch(exist_ok=False)
    try:
        yield
    except BaseException:
        if list(folder.iterdir()) == [mark]:  # nothing was written, so the job can simply be started again
            mark.unlink()
        raise
    with writing(folder):
        remove_drafts(folder)
        mark.rename(folder / SUCCESS_FILE)


def _collect(
    parts: Iterable[ScoredChunk], total: int, folder: Path, on_progress: Callable[[Progress], None]
) -> Outcome:
    outcome = Outcome()
    for part in parts:
        outcome.scored += part.scored
        outcome.skipped += len(part.skipped)
        if part.skipped:
            with writing(folder / SKIPPED_FILE), (folder / SKIPPED_FILE).open("a", encoding="utf-8") as log:
                log.writelines(
                    json.dumps({"file": x.file, "row": x.row, "reason": x.reason}) + "\n" for x in part.skipped
                )
        on_progress(Progress(outcome.scored + outcome.skipped, total, part))
    return outcome

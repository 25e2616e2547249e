"""A batch job from its arguments to its last file."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

from ....ops.model import Declared, Interface, full_name
from ....proto.base.errors import DeviceError, InputError, UnsupportedError
from ....proto.base.wording import listing
from ...config import PredictorConfig
from ..pictures import PictureFormat
from .files import find_files
from .first_row import find_columns, find_first_row
from .identity import identify
from .output import Outcome, output_at
from .parts import Part
from .rows import Chunk, Reading, cut
from .scorer import ScoredChunk, Scorer, Scoring
from .sources import find_sources
from .tables import TableRows
from .text_format import TextFormat

_CHUNK_BATCHES, _CHUNK_ROWS, _MANY_CHUNKS = 64, 4096, 256


class Progress(NamedTuple):
    done: int
    total: int
    part: ScoredChunk
    """The one that has just been written."""


def score(
    config: PredictorConfig,
    data: str | Path,
    output: str | Path,
    *,
    batch_size: int | None = None,
    pictures: PictureFormat | None = None,
    text: TextFormat | None = None,
    columns: Mapping[str, Sequence[str]] | None = None,
    key: str | Sequence[str] | None = None,
    missing: float | None = None,
    labels: Sequence[str] | None = None,
    top: int | None = None,
    ray: str | None = None,
    on_progress: Callable[[Progress], None] = lambda progress: None,
    on_note: Callable[[str], None] = lambda note: None,
) -> Outcome:
    """Write the model's outputs for each row of `data`. The same call resumes a job that was cut short.

    data: pictures, .npy, Parquet, CSV or JSON Lines files: one, or a folder of them.
    output: a .parquet, .csv, .tsv or .jsonl file, or a folder for Parquet files.
    batch_size: by default, one that suits the model.
    columns: for some inputs, the columns that they come from.
    key: one or more columns to carry over to the results.
    missing: the number that an empty cell stands for. Without it, the row is skipped.
    labels, top: the names of a classifier's classes, and how many of the best to give in place of all scores.
    ray: the address of a Ray cluster, or "local" to start one.
    on_note: is told which columns were taken for features, and what had been done before.
    """
    names = config.net.interface.input_names
    columns = {full_name(name, names): list(chosen) for name, chosen in (columns or {}).items()}
    _check_arguments(config.net.interface, columns, batch_size=batch_size, top=top)
    inputs = {name: config.declared.get(name, Declared()) for name in names}
    keys = list(dict.fromkeys([key] if isinstance(key, str) else key or ()))
    reading = Reading(inputs, pictures or PictureFormat(), text or TextFormat(), columns, keys, missing)
    options: dict[str, object] = {
        "batch_size": batch_size,
        "column": sorted(columns.items()),
        "key": keys,
        "missing": missing,
    }
    options |= {"labels": labels and list(labels), "top": top, **asdict(reading.pictures), **asdict(reading.text)}
    data, destination = Path(data).absolute(), output_at(Path(output).absolute())
    if data.is_file() and data.resolve() in destination.paths:
        raise InputError(f"{data} is the input, so it is not replaced", "Choose another name for the output.")

    with destination.claimed(), closing(Scorer(config)) as scorer:
        files = find_files(data, without=destination.paths)
        job = identify(config, files, options)
        if outcome := destination.begin(job):
            on_note("this job had finished already")
            return outcome
        sources = find_sources(files, reading)
        scoring, chunks = _plan(scorer, sources, reading, batch_size, labels, top)
        for note in _assumptions(sources):
            on_note(note)
        work = {Part(destination.folder, number): chunk for number, chunk in enumerate(chunks)}
        left = {part: chunk for part, chunk in work.items() if part.counts(len(chunk)) is None}
        total = sum(map(len, chunks))
        if done := total - sum(map(len, left.values())):
            on_note(f"resuming, with {done:,} of {total:,} rows done")
        if ray is None or not left:
            scored = (scorer.write_part(part, chunk, scoring) for part, chunk in left.items())
        else:
            from .on_ray import write_parts

            scored = write_parts(ray, config, scoring, left)
        with closing(scored):
            for result in scored:
                done += result.scored + len(result.skipped)
                on_progress(Progress(done, total, result))
        outcome = _count(work)
        destination.finish(job, list(work), outcome)
    return outcome


def _check_arguments(interface: Interface, columns: Iterable[str], **counts: int | None) -> None:
    for name, adapter in interface.input_adapters.items():
        if adapter.form != "tensor":
            raise UnsupportedError(f"input {name!r} is a {adapter.form}, and a batch job feeds only tensors.")
    if not (inputs := interface.input_names):
        raise InputError("the model has no inputs, so there is nothing to feed the rows to.")
    if unknown := [name for name in columns if name not in inputs]:
        raise InputError(f"the model has no input named {unknown[0]!r}. Its inputs are: {listing(inputs)}.")
    for option, count in counts.items():
        if count is not None and count < 1:
            raise InputError(f"must be at least 1, not {count}.", option=option)


def _plan(
    scorer: Scorer,
    sources: Sequence[Chunk],
    reading: Reading,
    batch_size: int | None,
    labels: Sequence[str] | None,
    top: int | None,
) -> tuple[Scoring, list[Chunk]]:
    """It follows from the job's identity alone, so a resumed job has the same chunks and batches, and the same bits."""
    first = find_first_row(scorer, sources, reading)
    suited, given = first.suited_batch_size(), scorer.fixed_size or batch_size
    size, most_elements = given or suited, None if given else 2 * suited * first.row.elements_of_one
    scoring = Scoring(first.reading._replace(batch_size=size), find_columns(scorer, first, labels, top), most_elements)
    # A chunk is what a kill can cost, and also one file.
    rows = min(_CHUNK_BATCHES * suited, max(_CHUNK_ROWS, sum(map(len, sources)) // _MANY_CHUNKS))
    return scoring, list(cut(sources, max(rows // size, 1) * size))


def _assumptions(sources: Iterable[Chunk]) -> Iterable[str]:
    choices = (source.choice for source in sources if isinstance(source, TableRows) and source.choice.is_assumed)
    return dict.fromkeys(
        f"input {name!r} takes these columns, in this order: {listing(columns)}"
        for choice in choices
        for name, columns in choice.inputs.items()
        if len(columns) > 1
    )


def _count(work: Mapping[Part, Chunk]) -> Outcome:
    """By the files, whoever has written them and whenever."""
    outcome = Outcome()
    for part, chunk in work.items():
        if (counts := part.counts(len(chunk))) is None:
            raise DeviceError(f"{part.results} is missing or damaged", "Run the same job again to mend that.")
        outcome.scored += counts[0]
        outcome.skipped += counts[1]
    return outcome

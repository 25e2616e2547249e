"""A job's output, from the claim on it to the last file. A job may be killed between any two steps here.

Parts gather in a work folder, beside a record of the job. A folder of results is its own work folder, so it may be all
that a cluster's nodes share. One file of results is joined in a folder beside it, and moved into place.

A finished job keeps its record in the cache, since some readers take every file in a folder for data. Where that is
lost, the results count as another job's.
"""

import contextlib
import hashlib
import json
import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import filelock

from ....proto.base.cache import read_entry, write_entry
from ....proto.base.drafts import drafted, is_draft, remove_drafts, writing
from ....proto.base.errors import InputError
from ....proto.base.wording import listing
from .identity import Identity
from .joining import Join, joiner
from .names import LOCK, OBSTACLE, RECORD, RESULTS_PATTERN, SKIPPED, SKIPS_PATTERN, SUCCESS, UNFINISHED
from .parts import Part

_EXPLANATION = "This job has not finished. Run the same `recaffe batch` command again to resume it.\n"


@dataclass
class Outcome:
    scored: int = 0
    skipped: int = 0


@dataclass
class _Record:
    job: Identity
    outcome: Outcome | None = None
    result: str | None = None
    """The stamp of the files of results."""

    def encoded(self) -> bytes:
        return json.dumps(asdict(self), indent=1).encode()

    @classmethod
    def decoded(cls, content: bytes | None) -> "_Record | None":
        try:
            fields: dict[str, Any] = json.loads(content or b"")
            return cls(dict(fields["job"]), fields["outcome"] and Outcome(**fields["outcome"]), fields["result"])
        except (ValueError, LookupError, TypeError):
            return None


class Output(ABC):
    def __init__(self, path: Path, folder: Path, skips: Path) -> None:
        self.path, self.folder, self.skips = path, folder, skips
        self._entry = f"jobs/{hashlib.sha256(os.fsencode(path)).hexdigest()[:32]}.json"
        self._has_published = False

    @property
    def paths(self) -> tuple[Path, ...]:
        return self.path, self.folder, self.skips

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Of jobs that run at once, only one gets the output. The system frees the lock of one that is killed."""
        with writing(self.path):
            is_at_rest = self._is_at_rest()
        if is_at_rest:
            yield
            return
        with writing(self.path):
            is_new = not self.folder.exists()
            (self.folder / LOCK).mkdir(parents=True, exist_ok=True)
            lock = filelock.FileLock(self.folder / LOCK / "lock", blocking=False)
            try:
                lock.acquire()
            except filelock.Timeout:
                raise InputError(f"another job is writing {self.path}", "Wait for it, or stop it.") from None
        is_over = False
        try:
            with writing(self.path):
                remove_drafts(self.folder)
                if self._finished() is None:
                    (self.folder / OBSTACLE).write_text(_EXPLANATION)
                    (self.folder / UNFINISHED).touch()
            yield
        finally:
            try:
                with writing(self.path):
                    is_over = self._tidy()
            finally:
                lock.release()
            if is_over:
                shutil.rmtree(self.folder / LOCK, ignore_errors=True)
                with contextlib.suppress(OSError):  # it holds the results
                    if is_new or self.folder != self.path:
                        self.folder.rmdir()

    def begin(self, job: Identity) -> Outcome | None:
        """The outcome, if this job has finished before."""
        with writing(self.path):
            finished = self._finished()
            earlier = finished or (self._record() if self._has_parts() else None)
            if earlier is None:  # no row has been scored, so any job may take over
                self._remove(SKIPS_PATTERN)
                self._write(_Record(job))
            elif changed := [name for name in job if job[name] != earlier.job.get(name)]:
                state = "finished" if finished else "unfinished"
                raise InputError(
                    f"{self.path if finished else self.folder} holds another job's {state} results. "
                    f"What differs: {listing(changed)}",
                    "Choose another output, or remove this one to start afresh.",
                )
        return finished.outcome if finished else None

    def finish(self, job: Identity, parts: Sequence[Part], outcome: Outcome) -> None:
        with writing(self.path):
            self._publish(job, parts, outcome)
        self._has_published = True

    def _finished(self) -> _Record | None:
        """The record of the job whose results are in place. Anything else in that place is refused."""
        stamp = _stamp(self._results())
        for record in self._record(), _Record.decoded(read_entry(self._entry)):
            if record and record.result == stamp:
                return record
        if self._is_taken():
            raise InputError(f"{self.path} exists, and is not replaced", "Choose another name, or remove it.")
        return None

    def _is_at_rest(self) -> bool:
        """Whether a job has finished and left nothing to clear away. Refuses what is not a job's to write in."""
        is_finished = self._finished() is not None
        if is_finished and self.folder == self.path:
            return not (self.folder / LOCK).exists()
        self._check_folder()
        return is_finished and not self.folder.exists()

    def _check_folder(self) -> None:
        if not self.folder.exists() or self._record():
            return
        marks = (LOCK, OBSTACLE, UNFINISHED)
        if not self.folder.is_dir() or any(x.name not in marks and not is_draft(x) for x in self.folder.iterdir()):
            raise InputError(f"{self.folder} exists and is not an empty folder", "Results go into a new or empty one.")

    def _tidy(self) -> bool:
        """False if there is something to resume."""
        remove_drafts(self.folder)
        if record := self._published():
            write_entry(self._entry, record.encoded())
            self._wind_up()
        elif self._has_parts():
            return False
        else:
            self._remove(SKIPS_PATTERN, RECORD, UNFINISHED, OBSTACLE)
        return True

    def _published(self) -> _Record | None:
        try:
            return self._record() if self._has_published else self._finished()
        except InputError:  # somebody else's file has taken the place
            return None

    def _has_parts(self) -> bool:
        return any(self.folder.glob(RESULTS_PATTERN))

    def _record(self) -> _Record | None:
        path = self.folder / RECORD
        return _Record.decoded(path.read_bytes()) if path.is_file() else None

    def _write(self, record: _Record) -> None:
        with drafted(self.folder / RECORD) as draft:
            draft.write_bytes(record.encoded())

    def _remove(self, *patterns: str) -> None:
        for pattern in patterns:
            for path in list(self.folder.glob(pattern)):
                path.unlink()

    def _seal(self, record: _Record, parts: Sequence[Part]) -> None:
        """List the skipped rows, and note the outcome."""
        if any(part.skips.exists() for part in parts):
            with drafted(self.skips, within=self.folder) as draft, draft.open("wb") as log:
                log.writelines(part.skip_lines() for part in parts)
        else:
            self.skips.unlink(missing_ok=True)  # that of a result which has been removed
        self._write(record)

    @abstractmethod
    def _results(self) -> list[Path]:
        """The files that lie where the results belong."""

    @abstractmethod
    def _is_taken(self) -> bool:
        """Whether something finished lies there, whoever has made it."""

    @abstractmethod
    def _publish(self, job: Identity, parts: Sequence[Part], outcome: Outcome) -> None:
        """Its last step makes the job a finished one."""

    @abstractmethod
    def _wind_up(self) -> None:
        """Clear away what a finished job no longer needs, and its record last."""


class _Folder(Output):
    def __init__(self, path: Path) -> None:
        super().__init__(path, path, path / SKIPPED)

    def _results(self) -> list[Path]:
        return sorted(self.folder.glob(RESULTS_PATTERN))

    def _is_taken(self) -> bool:
        return (self.folder / SUCCESS).exists()

    def _publish(self, job: Identity, parts: Sequence[Part], outcome: Outcome) -> None:
        self._seal(_Record(job, outcome, _stamp(self._results())), parts)

    def _wind_up(self) -> None:
        self._remove(SKIPS_PATTERN, OBSTACLE)
        if (self.folder / UNFINISHED).exists():
            (self.folder / UNFINISHED).replace(self.folder / SUCCESS)
        self._remove(RECORD)


class _File(Output):
    def __init__(self, path: Path, name: str, join: Join) -> None:
        super().__init__(path, Path(f"{path}.unfinished"), Path(f"{path}.skipped.jsonl"))
        self._name, self._join = name, join

    def _results(self) -> list[Path]:
        return [self.path] if self.path.is_file() else []

    def _is_taken(self) -> bool:
        return self.path.exists() and not (self.path.is_file() and self.path.stat().st_size == 0)

    def _publish(self, job: Identity, parts: Sequence[Part], outcome: Outcome) -> None:
        with drafted(self.path, within=self.folder) as draft:
            self._join(parts, named := draft.with_name(self._name))
            named.replace(draft)
            self._finished()  # refuses a file that has come to be there while the job ran
            self._seal(_Record(job, outcome, _stamp([draft])), parts)

    def _wind_up(self) -> None:
        self._remove(RESULTS_PATTERN, SKIPS_PATTERN, UNFINISHED, OBSTACLE, RECORD)


def _stamp(results: Sequence[Path]) -> str:
    return hashlib.sha256(repr([(x.st_size, x.st_mtime_ns) for x in map(Path.stat, results)]).encode()).hexdigest()


def output_at(path: Path) -> Output:
    """A file or a folder, by its name."""
    join, real = joiner(path), Path(os.path.realpath(path))
    return _Folder(real) if join is None else _File(real, path.name, join)

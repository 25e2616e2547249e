"""Tell the start-up cache what a model is made from. Whatever looks at a file for a model says so here first."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

WHOLE = -1


class Sighting(NamedTuple):
    path: str
    """Absolute. It may be a folder, whose names then count, or nothing at all."""
    nbytes: int = WHOLE
    """How much of the file counts."""


Witness = Callable[[Sighting | None], None]
"""None stands for something that no file decides."""

_witness: contextvars.ContextVar[Witness | None] = contextvars.ContextVar("witness", default=None)


@contextlib.contextmanager
def witnessed_by(witness: Witness) -> Iterator[None]:
    token = _witness.set(witness)
    try:
        yield
    finally:
        _witness.reset(token)


def note_file(path: Path, nbytes: int = WHOLE) -> None:
    if witness := _witness.get():
        witness(Sighting(str(path.absolute()), nbytes))


def note_chance() -> None:
    """The next load may give another result, as after an unseeded draw."""
    if witness := _witness.get():
        witness(None)

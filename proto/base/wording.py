"""Pieces that the readers' error messages share."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from .errors import ModelError, UnsupportedError

FETCH_AGAIN = "Download or copy it again."


def listing(names: Iterable[str], limit: int = 12) -> str:
    """Names joined by commas, with a count in place of a long tail."""
    every = list(names)
    shown = ", ".join(map(str, every[:limit])) or "none"
    return shown if len(every) <= limit else f"{shown} and {len(every) - limit} more"


def check_text(names: Iterable[str | bytes]) -> None:
    for name in names:
        if isinstance(name, bytes):  # how protobuf hands over invalid UTF-8
            raise ModelError(f"the model is damaged: the name {name!r} is not text", FETCH_AGAIN)


@contextmanager
def located(place: str) -> Iterator[None]:
    """Add `place` to a fault of the model. The caller's own mistakes do not lie there."""
    try:
        yield
    except (ModelError, UnsupportedError) as error:
        raise error.amended(within=[place]) from None

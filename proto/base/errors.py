"""The errors and the one warning that recaffe gives."""

import copy
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Self

from .remedies import Remedy


class RecaffeError(Exception):
    """The base of every error that recaffe raises on purpose. Its message is made from its fields, and never read.

    place: where the fault lies, from the outside in, such as a file and then an operator.
    option: the option that is at fault, which is the subject that `fact` leaves out.
    blobs: the model's names for the tensors that `fact` speaks of.
    """

    def __init__(
        self,
        fact: str,
        *remedies: Remedy | str,
        place: str | Iterable[str] = (),
        option: str | None = None,
        blobs: Iterable[str] = (),
    ) -> None:
        self.place = (place,) if isinstance(place, str) else tuple(place)
        self.fact, self.remedies, self.option, self.blobs = fact, remedies, option, tuple(blobs)
        super().__init__(self.worded())

    def worded(self, remedy_words: Callable[[Remedy], str] = str, option_words: Callable[[str], str] = str) -> str:
        """The message, by default in Python's terms. A remedy that is worded as "" is left out."""
        text = ": ".join([*self.place, f"{option_words(self.option)} {self.fact}" if self.option else self.fact])
        gap = "\n" if "\n" in self.fact else " "  # a list of faults ends with its last line
        for remedy in self.remedies:
            stop = "." * (gap == " " and not text.endswith((".", "?")))
            words = remedy if isinstance(remedy, str) else remedy_words(remedy)
            has_own_line = isinstance(remedy, Remedy) and remedy.has_own_line
            text, gap = text + stop + (words and ("\n  " if has_own_line else gap) + words), " "
        return text

    @classmethod
    def like(cls, error: "RecaffeError") -> Self:
        """An error of this class with the fields of `error`, and without the frames that its traceback keeps alive."""
        return cls(error.fact, *error.remedies, place=error.place, option=error.option, blobs=error.blobs)

    def amended(self, *remedies: Remedy | str, within: Iterable[str] = ()) -> Self:
        """A copy with further remedies, or with outer places."""
        error = copy.copy(self)
        error.place, error.remedies = (*within, *self.place), (*self.remedies, *remedies)
        error.args = (error.worded(),)
        return error


class ModelError(RecaffeError):
    """The model is damaged, incomplete or inconsistent."""


class InputError(RecaffeError):
    """The caller's mistake: the arrays, names or options of a call do not fit the model."""


class UnsupportedError(RecaffeError):
    """The model is valid, but recaffe does not run it."""


class DeviceError(RecaffeError):
    """A requested device is missing, full or lost."""


class TooLargeError(DeviceError):
    """A call would take more memory than a limit allows. None of it has been allocated."""


class FallbackWarning(UserWarning):
    """The run goes on with the right answer, in a slower way than was asked for."""


def out_of_memory(error: MemoryError) -> DeviceError:
    return DeviceError(f"the model or its inputs need more memory than is available. {error}".rstrip())


@contextmanager
def within_memory() -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        raise out_of_memory(error) from None


_warned: dict[str, object] = {}


def forget_warnings() -> None:
    """Let every cause warn once more."""
    _warned.clear()


def warn_once(cause: str, message: str) -> None:
    """Give a FallbackWarning, unless this process has already given one for `cause`."""
    ticket = object()
    if _warned.setdefault(cause, ticket) is ticket:  # atomic, so racing threads warn once
        warnings.warn(message, FallbackWarning, stacklevel=2)

"""The errors and the one warning that recaffe gives."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager


class RecaffeError(Exception):
    """The base of every error that recaffe raises on purpose."""


class ModelError(RecaffeError):
    """The model is damaged, incomplete or inconsistent."""


class InputError(RecaffeError):
    """The arrays, names or options of a call do not fit the model."""


class UnsupportedError(RecaffeError):
    """The model is valid, but recaffe does not run it."""


class DeviceError(RecaffeError):
    """A requested device is missing, full or lost."""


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

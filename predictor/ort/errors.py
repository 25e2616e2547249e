"""ONNX Runtime's exceptions. What the stand-in raises is one of them and one of recaffe's at once."""

import functools
from typing import Any

from ...proto.base.errors import InputError, RecaffeError, UnsupportedError
from ...proto.base.remedies import ChooseOutputs, OpenShape

__all__ = [
    "DeviceReset",
    "EPFail",
    "EngineError",
    "Fail",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "ModelLoadCanceled",
    "ModelLoaded",
    "ModelRequiresCompilation",
    "NoModel",
    "NoSuchFile",
    "NotFound",
    "NotImplemented",
    "RuntimeException",
]

_Classes = tuple[Any, ...]
"""One of recaffe's exception classes, and then others."""


class DeviceReset(Exception): ...


class EPFail(Exception): ...


class EngineError(Exception): ...


class Fail(Exception): ...


class InvalidArgument(Exception): ...


class InvalidGraph(Exception): ...


class InvalidProtobuf(Exception): ...


class ModelLoadCanceled(Exception): ...


class ModelLoaded(Exception): ...


class ModelRequiresCompilation(Exception): ...


class NoModel(Exception): ...


class NoSuchFile(Exception): ...


class NotFound(Exception): ...


class NotImplemented(Exception): ...


class RuntimeException(Exception): ...


def also(error: RecaffeError, *theirs: type[Exception]) -> RecaffeError:
    """`error` as an instance of `theirs` too. It takes the first one's name, and drops advice about `load`'s options.

    There are several where ONNX Runtime's choice depends on the operator that fails.
    """
    remedies = [remedy for remedy in error.remedies if not isinstance(remedy, ChooseOutputs | OpenShape)]
    ours, *earlier = getattr(error, "_classes", (type(error),))
    classes: _Classes = (ours, *dict.fromkeys([*theirs, *earlier]))
    return _joined(classes)(error.fact, *remedies, place=error.place, option=error.option, blobs=error.blobs)


def invalid(fact: str, *theirs: type[Exception]) -> RecaffeError:
    """The caller's mistake."""
    return also(InputError(fact), *theirs, InvalidArgument)


def refusal(what: str, *remedies: str) -> RecaffeError:
    """For a part of the API that would change results, and that recaffe lacks."""
    error = UnsupportedError(f"recaffe's stand-in for onnxruntime does not support {what}", *remedies)
    return also(error, NotImplemented, Fail, RuntimeError)


@functools.cache
def _joined(classes: _Classes) -> type[RecaffeError]:
    return type(classes[1].__name__, classes, {"_classes": classes, "__reduce__": _pickled, "__module__": __name__})


def _pickled(error: Any) -> tuple[Any, ...]:
    """Process pools send errors back, and a joined class cannot be found by its name."""
    return _unpickled, (error._classes, error.args), vars(error)


def _unpickled(classes: _Classes, args: tuple[str]) -> RecaffeError:
    return _joined(classes)(*args)

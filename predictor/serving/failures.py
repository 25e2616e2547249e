"""Errors in the protocol's terms: a status, and a message that tells a client only what concerns its request."""

import logging
from collections.abc import Mapping

import numpy as np
from starlette.exceptions import HTTPException

from ...ops.ir.types import STRING
from ...proto.base import remedies
from ...proto.base.errors import InputError, ModelError, RecaffeError, TooLargeError, UnsupportedError
from .responses import Response, json_response
from .tensors import datatype_of

CLIENT_LEFT = 499
"""No one receives it. The metrics count it, under the number that nginx has made usual."""
_LONGEST_MESSAGE = 4000

log = logging.getLogger("recaffe.serving")


def too_busy(reason: str) -> HTTPException:
    return HTTPException(503, f"{reason}. Try again later.", {"retry-after": "1"})


def failure(error: Exception) -> Response:
    """What is not the client's doing goes to the log."""
    status, message, headers = _described(error)
    error.__traceback__ = None  # its frames hold the request's tensors, in a cycle with the future that carried it
    return json_response({"error": message[:_LONGEST_MESSAGE]}, status, headers)


def _described(error: Exception) -> tuple[int, str, Mapping[str, str]]:
    if isinstance(error, HTTPException):
        return error.status_code, error.detail, error.headers or {}
    if isinstance(error, InputError | TooLargeError | UnsupportedError):
        return 400, error.worded(_remedy), {}
    if isinstance(error, RecaffeError):
        log.error("a request failed: %s", error)
    else:
        log.error("a request failed", exc_info=error)
    return 500, error.worded(_remedy) if isinstance(error, ModelError) else "the server failed. Its log says why.", {}


def _remedy(remedy: remedies.Remedy) -> str:
    match remedy:
        case remedies.Convert(dtype):
            words = f"Send it as {datatype_of(STRING if dtype == 'string' else np.dtype(dtype))}{remedy.ending}"
        case remedies.Rearrange():
            words = f"{remedy.opening}. Send the tensor x as {remedy.expression}."
        case remedies.AddBatchAxes():
            words = "The inputs look like one example: begin each shape with a 1."
        case remedies.ResizePicture():
            words = str(remedy)
        case _:  # the others name options, which are not the client's to set
            words = ""
    return words

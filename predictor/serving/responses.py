"""Write the bodies of responses."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson

from ...ops.ir.types import STRING
from ...proto.base.errors import InputError
from ...proto.tensors import QuantizedArray
from ..tools.classes import best_classes
from .requests import JSON_LENGTH, Request
from .tensors import datatype_of, to_bytes, to_json

VERSION = "1"
"""Of every model. Clients written for Triton often name one."""
_JSON = b"content-type", b"application/json"
_TEXT_BYTES = 24
"""About the most that a number takes in JSON."""


class Response(NamedTuple):
    status: int
    headers: list[tuple[bytes, bytes]]
    parts: Sequence[bytes | memoryview]


def json_response(content: Any, status: int = 200, headers: Mapping[str, str] = {}) -> Response:
    """Unlike orjson, this writes any string that an error may quote from a request."""
    further = [(name.lower().encode(), value.encode()) for name, value in headers.items()]
    return Response(status, [_JSON, *further], [json.dumps(content).encode()])


def estimated_bytes(request: Request, outputs: Mapping[str, np.ndarray]) -> int:
    nbytes = 0
    for _, blob, is_binary, classes in request.outputs:
        y = outputs[blob]
        nbytes += y.nbytes if is_binary and not classes else y.size * _TEXT_BYTES
        if y.dtype.kind == "O":  # many of them may be one long string
            nbytes += sum(map(len, y.flat))
    return nbytes


def inference_response(
    model: str, request: Request, outputs: Mapping[str, np.ndarray], labels: Sequence[str]
) -> Response:
    head = {"model_name": model, "model_version": VERSION}
    if request.id is not None:
        head["id"] = request.id
    text, binary = [orjson.dumps(head)[:-1], b',"outputs":['], list[bytes | memoryview]()
    for at, (name, blob, is_binary, classes) in enumerate(request.outputs):
        y = _top_classes(name, outputs[blob], classes, labels) if classes else outputs[blob]
        parameters = {"scale": y.scale, "zero_point": y.zero_point} if isinstance(y, QuantizedArray) else {}
        if is_binary:
            binary.append(to_bytes(y))
            parameters["binary_data_size"] = len(binary[-1])
        entry: dict[str, Any] = {"name": name, "datatype": datatype_of(y.dtype), "shape": y.shape}
        if parameters:
            entry["parameters"] = parameters
        text.append(b"," * (at > 0) + orjson.dumps(entry)[:-1])
        text += [b"}"] if is_binary else [b',"data":', *to_json(name, y), b"}"]
    text.append(b"]}")
    if not binary:
        return Response(200, [_JSON], text)
    headers = [(b"content-type", b"application/octet-stream"), (JSON_LENGTH.encode(), b"%d" % sum(map(len, text)))]
    return Response(200, headers, [*text, *binary])


def _top_classes(name: str, y: np.ndarray, count: int, labels: Sequence[str]) -> np.ndarray:
    """Triton's classification extension: "score:index" or "score:index:label", for each row and the best first."""
    if y.dtype.kind not in "fiu" or not y.size:
        raise InputError(f"output '{name}' holds no scores, so it has no classes.")
    rows = np.asarray(y).reshape(len(y) if y.ndim > 1 else 1, -1)
    best = best_classes(rows.astype(np.float64), count)
    is_labelled = len(labels) == rows.shape[1]
    strings = [
        [f"{row[at]!s}:{at}{f':{labels[at]}' if is_labelled else ''}".encode() for at in indices]
        for row, indices in zip(rows, best.tolist(), strict=True)
    ]
    return np.array(strings if y.ndim > 1 else strings[0], STRING)

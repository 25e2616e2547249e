"""Read the body of an inference request."""

import json
import math
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import orjson

from ...ops.model import Interface, full_name
from ...proto.base.errors import InputError
from ...proto.base.limits import MAX_RANK
from ...proto.base.wording import listing
from .tensors import DTYPES, MAX_STRINGS, from_bytes, from_json

JSON_LENGTH = "inference-header-content-length"
_LONGEST_ID = 256
_MAX_ELEMENTS = 2**32
"""For the other axes of an empty tensor, which no body has to fill."""
_TYPE_NAMES = {dict: "an object", list: "a list", str: "a string", int: "a whole number", bool: "true or false"}
_NONE: dict[str, Any] = {}


class Wanted(NamedTuple):
    """An output, and how it is to be sent."""

    name: str
    blob: str
    """The model's spelling of the name."""
    is_binary: bool
    classes: int = 0


class Turn(NamedTuple):
    """A request's place in a sequence."""

    sequence: int | str
    starts: bool
    ends: bool


class Request(NamedTuple):
    id: str | None
    feeds: dict[str, np.ndarray]
    outputs: list[Wanted]
    turn: Turn | None
    timeout: float | None


class RequestReader:
    """The requests of one model. Fields and parameters that it does not know are ignored."""

    def __init__(self, interface: Interface) -> None:
        self._inputs, self._outputs = interface.inputs, interface.outputs
        # A call from Python may replace any weight, and each choice of them would be planned and packed anew.
        settings = [
            x for x in interface.defaults if x in interface.declared and interface.declared[x].shape in ((), (1,))
        ]
        self._accepted = {*interface.inputs, *interface.unused, *interface.memories, *settings}
        self._all_outputs = [[Wanted(y, y, is_binary) for y in interface.outputs] for is_binary in (False, True)]

    def read(self, body: bytes, json_length: int | None) -> Request:
        if json_length is not None and json_length > len(body):
            raise InputError(f"the header {JSON_LENGTH} says {json_length:,} bytes, but the body has {len(body):,}.")
        message = _parsed(body[:json_length])
        parameters = _field(message, "parameters", dict, _NONE)
        is_binary = _field(parameters, "binary_data_output", bool, False)
        wanted = _field(message, "outputs", list, None)
        microseconds = _field(parameters, "timeout", int, 0)
        return Request(
            _checked_id("id", _field(message, "id", str, None)),
            self._feeds(
                _field(message, "inputs", list), memoryview(b"" if json_length is None else body)[json_length:]
            ),
            self._wanted(wanted, is_binary) if wanted else self._all_outputs[is_binary],
            _turn(parameters) if parameters else None,
            microseconds / 1e6 if 0 < microseconds < 2**64 else None,
        )

    def _feeds(self, inputs: list[Any], binary: memoryview) -> dict[str, np.ndarray]:
        feeds: dict[str, np.ndarray] = {}
        for entry in inputs:
            name = _blob("input", _field(entry, "name", str), self._accepted, self._inputs, feeds)
            shape, dtype = _type(name, entry)
            nbytes = _field(_parameters(entry), "binary_data_size", int, None)
            if nbytes is None:
                feeds[name] = from_json(name, _field(entry, "data", list), shape, dtype)
            elif 0 <= nbytes <= len(binary):
                feeds[name], binary = from_bytes(name, binary[:nbytes], shape, dtype), binary[nbytes:]
            else:
                raise InputError(
                    f"input '{name}' has a binary_data_size of {nbytes:,}, but {len(binary):,} bytes are left",
                    f"They follow the JSON, whose length is in the header {JSON_LENGTH}.",
                )
        if len(binary):
            raise InputError(f"the last {len(binary):,} bytes of the body belong to no input.")
        return dict(sorted(feeds.items())) if len(feeds) > 1 else feeds  # so that their order keeps no requests apart

    def _wanted(self, outputs: list[Any], is_binary: bool) -> list[Wanted]:
        wanted: dict[str, Wanted] = {}
        for entry in outputs:
            name, parameters = _field(entry, "name", str), _parameters(entry)
            blob = _blob("output", name, self._outputs, self._outputs, wanted)
            if (classes := _field(parameters, "classification", int, 0)) < 0:
                raise InputError(f"output '{name}' cannot have {classes} classes.")
            wanted[blob] = Wanted(name, blob, _field(parameters, "binary_data", bool, is_binary), classes)
        return list(wanted.values())


def _parsed(text: bytes) -> Any:
    try:
        return orjson.loads(text)
    except ValueError:
        pass
    try:  # this one also reads the NaN and Infinity that tritonclient writes, and files that Windows has saved
        return json.loads(text)
    except RecursionError:
        raise InputError("the body is nested too deeply.") from None
    except ValueError as error:
        raise InputError(f"the body is not JSON: {error}.") from None


def _field(entry: Any, key: str, kind: type, default: Any = ...) -> Any:
    if type(entry) is not dict:
        raise InputError(f'the request must have an object where its "{key}" is looked for.')
    value = entry.get(key)
    if type(value) is kind:
        return value
    if value is None and default is not ...:
        return default
    owner = f" of {name!r}" if type(name := entry.get("name")) is str else ""
    raise InputError(f'the field "{key}"{owner} {"is missing: it " * (value is None)}must be {_TYPE_NAMES[kind]}.')


def _parameters(entry: dict[str, Any]) -> dict[str, Any]:
    parameters = _field(entry, "parameters", dict, _NONE)
    if "shared_memory_region" in parameters:
        raise InputError("this server uses no shared memory", "Send the tensors in the body.")
    return parameters


def _blob(role: str, name: str, accepted: Collection[str], usual: Collection[str], taken: Collection[str]) -> str:
    blob = full_name(name, accepted)
    if blob not in accepted:
        raise InputError(f"the model has no {role} named {name!r}. Its {role}s are: {listing(usual)}.")
    if blob in taken:
        raise InputError(f"{role} '{blob}' is given twice.")
    return blob


def _type(name: str, entry: dict[str, Any]) -> tuple[list[int], np.dtype]:
    shape, datatype = _field(entry, "shape", list), _field(entry, "datatype", str)
    if (dtype := DTYPES.get(datatype)) is None:
        raise InputError(f"input '{name}' has the datatype {datatype!r}, which is none of {', '.join(DTYPES)}.")
    if len(shape) > MAX_RANK or not all([type(size) is int and size >= 0 for size in shape]):  # noqa: C419 (faster)
        raise InputError(
            f"the shape of input '{name}' must be at most {MAX_RANK} whole numbers, none of them negative."
        )
    if math.prod(filter(None, shape)) > (most := MAX_STRINGS if datatype == "BYTES" else _MAX_ELEMENTS):
        raise InputError(
            f"input '{name}' has the shape {shape}, but a tensor of {datatype} has at most {most:,} elements."
        )
    return shape, dtype


def _turn(parameters: dict[str, Any]) -> Turn | None:
    sequence = parameters.get("sequence_id")
    starts, ends = _field(parameters, "sequence_start", bool, False), _field(parameters, "sequence_end", bool, False)
    if type(sequence) is str:
        _checked_id("sequence_id", sequence)
    elif sequence is not None and not (type(sequence) is int and 0 <= sequence < 2**64):
        raise InputError('the field "sequence_id" must be a string, or a whole number below 2**64.')
    if not sequence and (starts or ends):
        raise InputError("a request that starts or ends a sequence needs a sequence_id other than 0.")
    return Turn(sequence, starts, ends) if sequence else None


def _checked_id(key: str, text: str | None) -> str | None:
    if text and (len(text) > _LONGEST_ID or not text.isprintable()):
        raise InputError(f'the field "{key}" must be at most {_LONGEST_ID} printable characters.')
    return text

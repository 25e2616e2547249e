"""One argument of `read_model`, be it a message, bytes or a file, identified by its content."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from google.protobuf.message import Message

from .base.errors import InputError, ModelError
from .base.sightings import WHOLE, note_file
from .base.wording import FETCH_AGAIN, located
from .binary import check_complete, is_onnx, may_be_binary_model, parse_binary
from .caffe2_pb2 import MetaNetDef, NetDef
from .foreign import describe_foreign
from .minidb import MiniDb, is_minidb
from .text import is_text, may_be_text_model, parse_text

ModelArgument = Message | bytes | bytearray | memoryview | str | os.PathLike[str]
HEAD_SIZE = 4096


@dataclass(frozen=True)
class OnnxBytes:
    data: bytes


Content = NetDef | MetaNetDef | MiniDb | OnnxBytes


@dataclass(frozen=True)
class Source:
    content: Content
    label: str
    path: Path | None = None  # absolute, so that a later change of directory does no harm


def read_source(argument: ModelArgument) -> Source:
    if isinstance(argument, Message):
        return _from_message(argument)
    if isinstance(argument, bytes | bytearray | memoryview):
        label = "the given bytes"
        with located(label):
            return Source(identify(bytes(argument)), label)
    if isinstance(argument, str | os.PathLike):
        path = Path(argument)
        with located(str(path)):
            return Source(identify(read_file(path)), str(path), path.absolute())
    raise InputError(
        f"a model is a NetDef, MetaNetDef or ModelProto message, bytes, or the path of a file or folder; "
        f"got {type(argument).__name__}"
    )


def read_file(path: Path, size: int = WHOLE) -> bytes:
    note_file(path, size)
    try:
        with path.open("rb") as file:
            return file.read(size)
    except FileNotFoundError:
        raise ModelError("the file was not found: there is no such file or folder") from None
    except (OSError, ValueError) as error:
        raise ModelError(f"the file cannot be read: {getattr(error, 'strerror', error)}") from None


def identify(data: bytes) -> Content:
    """Parse `data` as whatever it is."""
    head = data[:HEAD_SIZE]
    if not data:
        raise ModelError("it is empty (0 bytes)", FETCH_AGAIN)
    if is_minidb(head):
        return MiniDb(data)
    if description := describe_foreign(head):
        raise ModelError(*description)
    if is_onnx(data):
        check_complete(data)
        return OnnxBytes(data)
    if not is_text(head):
        return parse_binary(data)
    if head.startswith(b"\n"):  # a binary net that holds little but its name can do without control bytes
        with suppress(ModelError):
            return parse_binary(data)
    return parse_text(data)


def may_be_model(head: bytes) -> bool:
    """False if a file's first bytes show that it is not worth reading."""
    if is_minidb(head):
        return True
    if not head or describe_foreign(head):
        return False
    return may_be_text_model(head) if is_text(head) else may_be_binary_model(head)


def _from_message(message: Message) -> Source:
    """Messages go by the name of their type, so those of the real Caffe2 and of onnx work without an import."""
    kind = message.DESCRIPTOR.name
    if kind == "ModelProto":
        return Source(OnnxBytes(message.SerializePartialToString()), "the given ONNX model")
    if kind == "MetaNetDef":
        meta = message if isinstance(message, MetaNetDef) else MetaNetDef.FromString(message.SerializePartialToString())
        return Source(meta, "the given MetaNetDef")
    if kind == "NetDef":
        net = message if isinstance(message, NetDef) else NetDef.FromString(message.SerializePartialToString())
        return Source(net, f"net {net.name!r}" if net.name else "the given NetDef")
    raise InputError(f"a model is a NetDef, a MetaNetDef or an ONNX ModelProto; got a {kind} message")

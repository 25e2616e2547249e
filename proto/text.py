"""Nets in protobuf's text format."""

import codecs
import re
import textwrap

from google.protobuf import text_format

from .base.errors import ModelError
from .caffe2_pb2 import MetaNetDef, NetDef
from .foreign import CAFFE1, SAVED_AS_TEXT, describe_foreign

_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_FIRST_WORD = re.compile(r"(?:\s|#[^\n]*)*+(\w*)")
_CAFFE1_FIELD = re.compile(r"^\s*(layers?\s*:?\s*\{|input_dim\s*:|input_shape\s*:?\s*\{)", re.MULTILINE)
_FIELDS = {*NetDef.DESCRIPTOR.fields_by_name, *MetaNetDef.DESCRIPTOR.fields_by_name}
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def is_text(head: bytes) -> bool:
    """Most binary predict nets are valid UTF-8 too, but an operator's tag is a control byte."""
    return head.startswith(_UTF16_MARKS) or not _CONTROL_BYTE.search(head)


def decode_text(data: bytes) -> str:
    """The text, whichever mark an editor has put before it. Bytes that are not UTF-8 do no harm in a comment."""
    encoding, errors = ("utf-16", "replace") if data.startswith(_UTF16_MARKS) else ("utf-8-sig", "surrogateescape")
    # Line ends become "\n", the only one that ends a comment for protobuf.
    return re.sub(r"\r{1,2}\n|\r", "\n", data.decode(encoding, errors))


def may_be_text_model(head: bytes) -> bool:
    """False if the start of a text shows that it is no model."""
    word = _first_word(decode_text(head))
    return not word or word in _FIELDS


def parse_text(data: bytes) -> NetDef | MetaNetDef:
    text = decode_text(data)
    message = MetaNetDef() if _first_word(text) in MetaNetDef.DESCRIPTOR.fields_by_name else NetDef()
    try:
        text_format.Parse(text, message)
    except (text_format.ParseError, UnicodeError, RecursionError) as error:
        if _CAFFE1_FIELD.search(text):
            raise ModelError(*CAFFE1) from None
        if description := describe_foreign(text.encode(errors="replace")):  # a byte order mark has hidden its start
            raise ModelError(*description) from None
        if _CONTROL_BYTE.search(text.encode(errors="replace")) and text.startswith(("\n", "\x12")):
            raise ModelError(*SAVED_AS_TEXT) from None
        verdict = "a truncated or damaged text net" if _first_word(text) in _FIELDS else "text, but no Caffe2 net"
        detail = str(error).encode("unicode_escape").decode()
        raise ModelError(f"it is {verdict}: {textwrap.shorten(detail, 200)}") from None
    if not message.ListFields():
        raise ModelError("it is empty but for spaces and comments")
    return message


def _first_word(text: str) -> str:
    match = _FIRST_WORD.match(text)
    return match[1] if match else ""

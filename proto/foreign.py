"""Files that people mistake for a Caffe2 model, known by their first bytes."""

import re

from .base.wording import FETCH_AGAIN

_UNPACK = "Unpack it and pass the model inside."
_EXPORT = "Export the model to Caffe2 or ONNX."
_INPUT = "It may be an input for one."

# A pattern for the start of the file, what such a file is, and what to do about it.
_SIGNATURES: list[tuple[bytes, str, str]] = [
    # These begin with a length or an offset, which can look like the mark of any other kind.
    (rb'(?s)....\x00{4}\{\s*"', "a safetensors file", "It holds weights but no graph. Export the model to ONNX."),
    (rb"(?s)....ORTM", "a model in ONNX Runtime's own .ort format", "Pass the .onnx file that it was made from."),
    (rb"(?s)....TFL3", "a TensorFlow Lite model", _EXPORT),
    (rb"version https://git-lfs", "a Git LFS pointer", "Run `git lfs pull`, or download the file itself."),
    (rb"[./]*(\.git/)?annex/objects/", "a git-annex pointer", "Run `git annex get`."),
    (rb"(?i)\s*<(!doctype html|html|head|body|!--)", "an HTML page", "Download the raw file, not the page about it."),
    (rb"\s*<(\?xml|Error>)", "an XML document", "If it is a server's error message, download the model again."),
    (rb"[45]\d\d\b|Not Found|Entry not found", "a server's error message", FETCH_AGAIN),
    (rb"[\w./-]*/[\w.-]+\Z", "only the path of another file", "Git leaves that in place of a link. Pass that file."),
    (rb"\x1f\x8b", "a gzip archive", _UNPACK),
    (rb"BZh[1-9]", "a bzip2 archive", _UNPACK),
    (rb"\xfd7zXZ\x00", "an xz archive", _UNPACK),
    (rb"\x28\xb5\x2f\xfd", "a zstd archive", _UNPACK),
    (rb"7z\xbc\xaf", "a 7z archive", _UNPACK),
    (rb"Rar!", "a RAR archive", _UNPACK),
    (rb"(?s).{257}ustar(\x00|  \x00)", "a tar archive", _UNPACK),
    (rb"(?s)PK\x03\x04.{26}[^\x00]*?/(data\.pkl|version)", "a PyTorch zip archive", _EXPORT),
    (rb"PK\x03\x04|PK\x05\x06", "a zip archive", _UNPACK),
    (
        rb"\x80[\x02-\x05]|\(dp\d+\r?\n|\}q[\x00\x01][(UX]|ccopy_reg\r?\n",
        "a Python pickle",
        f"It holds no net, and recaffe does not open pickles because that runs code. {_EXPORT}",
    ),
    (rb"\x93NUMPY", "a numpy .npy array", _INPUT),
    (rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|(?s:RIFF....WEBP)", "a picture", _INPUT),
    (rb"(?s)RIFF....WAVE|fLaC|OggS|ID3[\x02-\x04]", "a sound file", _INPUT),
    (rb"PAR1", "a Parquet table", _INPUT),
    (rb"\x89HDF", "an HDF5 file", _EXPORT),
    (rb"GGUF", "a GGUF model", _EXPORT),
    (rb"(?s).{16}\xde\xc0\xef\xbe", "an LMDB database", "Save the model with db_type minidb."),
    (rb'\s*\{\s*"', "a JSON document", "Pass the model's .onnx, .pb, .pbtxt or minidb files."),
    (
        rb"\xff\xfe\x00\x00|\x00\x00\xfe\xff|\x00?([\t-~]\x00){8}",
        "text in UTF-32, or in UTF-16 without a byte order mark",
        "If it is a net, save it as UTF-8.",
    ),
    (rb"\x00\x05\x16\x07", "macOS's notes about another file", 'Pass the file without "._" before its name.'),
    (rb"\x00{64}", "filled with zeros", "A download that never finished looks like this. Download it again."),
]

# ONNX's forms of text, by the names under which `onnx.load` knows them.
_ONNX_TEXTS = {
    "onnxtxt": rb"<\s*(ir_version|opset_import)\s*:",
    "textproto": rb"(ir_version|producer_name)\s*:|opset_import\s*:?\s*\{",
    "json": rb'\{\s*"(ir_version|irVersion)"',
}

CAFFE1 = (
    "it is a model for the original Caffe, not for Caffe2",
    "Convert it with Caffe2's caffe_translator or to ONNX.",
)
SAVED_AS_TEXT = (
    "it is a binary file that was saved as text, which changed its line ends or its encoding",
    "Download or copy it again in binary mode; in Git, mark it as `binary` in .gitattributes.",
)


def describe_foreign(head: bytes) -> tuple[str, str] | None:
    """What a file that starts with `head` is and what to do about it, if it is a known kind that is no model."""
    for form, pattern in _ONNX_TEXTS.items():
        if re.match(rb"(?:\s|#[^\n]*)*+(?:%s)" % pattern, head):
            advice = f'Convert it in Python: onnx.save(onnx.load(FILE, format="{form}"), "model.onnx")'
            return "it is an ONNX model as text, and recaffe reads the binary form", advice
    found = _signature(head)
    return found and (f"it is {found[0]}, not a Caffe2 or ONNX model", found[1])


def foreign_kind(head: bytes) -> str | None:
    """As in "a gzip archive"."""
    found = _signature(head)
    return found and found[0]


def _signature(head: bytes) -> tuple[str, str] | None:
    return next(((kind, advice) for pattern, kind, advice in _SIGNATURES if re.match(pattern, head)), None)

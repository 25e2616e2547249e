"""Free-threaded Python has only protobuf's pure-Python parser, which fails in ways of its own."""

import os
import subprocess
import sys

import pytest

from recaffe.proto import BlobProto

LOAD_EACH = """
import sys
from google.protobuf.internal import api_implementation
from recaffe.predictor import ModelError, load
assert api_implementation.Type() == "python"
for file in sys.argv[1:]:
    try:
        load(file)
    except ModelError as error:
        print("damaged" in str(error) or error)
"""


def test_a_string_that_is_not_utf8_is_called_damage(meta, minidb, exported_records, tmp_path):
    parser = pytest.importorskip("onnx.parser")
    model = parser.parse_model('<ir_version: 9, opset_import: ["": 18]> g (float x) => (float y) {y = Relu(x)}')
    named_weight = exported_records | {"b#%0": BlobProto(name="mark", type="Tensor")}
    damaged = [
        meta.SerializeToString().replace(b"predict", b"pr\xffdict"),
        minidb(exported_records).replace(b"predict", b"pr\xffdict"),
        minidb(named_weight).replace(b"mark", b"m\xffrk"),
        model.SerializeToString().replace(b"Relu", b"R\xfflu"),
    ]
    files = [tmp_path / str(number) for number in range(len(damaged))]
    for file, content in zip(files, damaged, strict=True):
        file.write_bytes(content)
    environment = os.environ | {"PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION": "python"}
    ended = subprocess.run([sys.executable, "-c", LOAD_EACH, *files], env=environment, capture_output=True, text=True)
    assert ended.stdout.splitlines() == ["True"] * len(files), ended.stderr

import gzip
import io
import lzma
import pickle
import random
import tarfile
import zipfile
from contextlib import suppress

import numpy as np
import pytest

from recaffe.proto.base.errors import ModelError, RecaffeError
from recaffe.proto.saved import read_model


def written(write):
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def write_tar(file):
    with tarfile.open(fileobj=file, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("model.pb"))


def write_zip(file, member="model.pb"):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(member, b"model")


CAUSES = {
    r"empty \(0 bytes": b"",
    "empty but for": b"\n# nothing\n",
    "LFS": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 3\n",
    "HTML": b"\n\n<!DOCTYPE html>\n<html></html>",
    "gzip": gzip.compress(b"model", mtime=0),
    "xz": lzma.compress(b"model"),
    "tar archive": written(write_tar),
    "a zip archive": written(write_zip),
    "PyTorch": written(lambda file: write_zip(file, "archive/data.pkl")),
    "Python pickle": pickle.dumps({"blobs": {}}, 2),
    "pickle": pickle.dumps({"blobs": {}}, 0),
    "numpy": written(lambda file: np.save(file, np.zeros(3))),
    "JSON": b'{"error": "not found"}',
    "zeros": bytes(1000),
    "original Caffe": b'name: "LeNet"\nlayer {\n  type: "Convolution"\n}\n',
    "caffe_translator": b"\x0a\x05LeNet\xa2\x06\x07\x0a\x05conv1",
    "no Caffe2 net": b"Dear user,",
    "server's error": b"404: Not Found",
    "LFS pointer": "version https://git-lfs.github.com/spec/v1\r\n".encode("utf-16"),
    "HTML page": "<html></html>".encode("utf-8-sig"),
    "path of another file": b"../models/init_net.pb",
    "UTF-32": 'name: "init"'.encode("utf-32"),
    "without a byte order mark": 'name: "init"'.encode("utf-16-be"),
    "truncated or damaged text net: 2": b'op {\n  input: "x',
    "not a Caffe2 model": b"\x7fELF\x02\x01\x01\x00",
}


@pytest.mark.parametrize(("cause", "content"), CAUSES.items(), ids=CAUSES)
def test_the_error_names_the_file_and_the_cause(cause, content, predict_net, tmp_path):
    (path := tmp_path / "init_net.pb").write_bytes(content)
    with pytest.raises(ModelError, match=rf"init_net\.pb: .*{cause}"):
        read_model(path, predict_net)


@pytest.mark.parametrize("name", ["absent.pb", "x" * 5000, "a\0b"], ids=["absent", "too long", "null byte"])
def test_a_path_that_does_not_open(name, tmp_path):
    with pytest.raises(ModelError, match=r"not found|cannot be read"):
        read_model(tmp_path / name)


def test_a_cut_anywhere_in_an_operator_is_called_truncated(init_net, predict_net):
    data = init_net.SerializeToString()
    for lost in range(1, init_net.op[-1].ByteSize() + 2):
        with pytest.raises(ModelError, match="truncated"):
            read_model(data[:-lost], predict_net)


@pytest.mark.parametrize(
    "change",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.decode(errors="replace").encode(),
        lambda data: data.decode("latin-1").encode("utf-8-sig"),
        lambda data: data.decode("latin-1").encode("utf-16"),
    ],
    ids=["CRLF", "UTF-8", "UTF-8 with a mark", "UTF-16"],
)
def test_a_binary_net_that_was_saved_as_text_is_called_that(init_net, predict_net, change):
    with pytest.raises(ModelError, match="saved as text"):
        read_model(change(init_net.SerializeToString()), predict_net)


@pytest.mark.parametrize("end", [b"\n", b"\r\n"])
def test_a_line_end_after_a_binary_model_does_no_harm(init_net, predict_net, meta, end):
    for files in (init_net, predict_net), (meta,):
        model = read_model(*(message.SerializeToString() + end for message in files))
        assert (model.init_nets, model.predict_net) == ([init_net], predict_net)


def test_no_cut_of_a_minidb_goes_unnoticed(minidb, exported_records):
    data = minidb(exported_records)
    for size in range(9, len(data)):
        with pytest.raises(ModelError, match="truncated"):
            read_model(data[:size])


def test_random_damage_raises_only_our_errors(meta, minidb, exported_records):
    rng = random.Random(0)
    for original in (meta.SerializeToString(), str(meta).encode(), minidb(exported_records)):
        for _ in range(500):
            data = bytearray(original)
            data[rng.randrange(len(data))] = rng.randrange(256)
            with suppress(RecaffeError):
                model = read_model(data)
                for op in (op for net in model.init_nets for op in net.op if op.type == "Load"):
                    model.load(op)

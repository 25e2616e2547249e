"""Inputs as people save them work like their clean twins, or get a message that names the cause."""

import contextlib
import decimal
import io
import random
import warnings
import zipfile

import numpy as np
import pytest
from nets import init_net, net, operator
from PIL import ExifTags, Image, ImageOps

from recaffe.ops.model import Interface
from recaffe.predictor import InputError, load
from recaffe.predictor.cli.inputs import InputFile, read_inputs
from recaffe.predictor.tools.classes import read_labels
from recaffe.predictor.tools.pictures import PictureFormat

X = np.arange(6, dtype="f4").reshape(2, 3)
PIXELS = np.arange(0, 240, 10, dtype="u1").reshape(2, 4, 3)


@pytest.fixture(scope="module")
def doubling():
    return load(
        init_net(two=np.full(3, 2, "f4")), net(operator("Mul", ["x", "two"], "y", broadcast=1)), device="reference"
    )


@pytest.fixture
def read(tmp_path):
    def from_bytes(data):
        (path := tmp_path / "Input (1).DAT").write_bytes(data)
        return read_inputs([InputFile(None, path)], Interface(("x",), (), ()), PictureFormat()).arrays["x"]

    return from_bytes


def saved(save, *arguments, **options):
    save(file := io.BytesIO(), *arguments, **options)
    return file.getvalue()


def zipped_on_a_mac(file, x):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("x.npy", saved(np.save, x))
        archive.writestr("__MACOSX/._x.npy", b"\0\5\26\7")


@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed, zipped_on_a_mac])
@pytest.mark.parametrize("twin", [X, np.asfortranarray(X), X.astype(">f4"), X.astype("f8"), X.astype("f2")])
def test_arrays_work_like_their_clean_twins(save, twin, read, doubling):
    np.testing.assert_array_equal(doubling(read(saved(save, twin)))[0], 2 * X, strict=True)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (saved(np.save, {"x": X}), "not made of plain arrays"),
        (saved(np.save, X)[:-4], "truncated"),
        (saved(np.save, X).replace(b"\n", b"\r\n"), "longer than its header says"),
        (saved(np.save, X) * 2, "longer than its header says"),
        (saved(np.save, X.astype(int)), "astype"),
        (saved(np.save, X.astype(complex)), "complex"),
        (saved(np.save, np.rec.fromarrays(X)), "a tensor holds real numbers"),
        (saved(np.savetxt, X), "it is text"),
        (b"", "it is empty"),
        (saved(Image.fromarray(X / 5).save, "tiff"), "32-bit"),
        (saved(Image.fromarray(X.astype("i4")).save, "tiff"), "32-bit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_get_a_message(data, words, read, doubling):
    with pytest.raises(InputError, match=words):
        doubling(read(data))


def turned(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif


@pytest.mark.parametrize("form", ["png", "tiff", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_exif_orientation_is_undone(form, orientation, read):
    stored = Image.fromarray(PIXELS)
    stored.info["exif"] = turned({6: 8, 8: 6}.get(orientation, orientation)).tobytes()
    data = saved(ImageOps.exif_transpose(stored).save, form, exif=turned(orientation), lossless=True)
    np.testing.assert_array_equal(read(data)[0], PIXELS.transpose(2, 0, 1))


@pytest.mark.parametrize("form", ["npy", "npz", "png", "jpeg", "gif", "tiff", "bmp", "webp"])
def test_damaged_bytes_give_only_our_errors(form, read, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10**5)  # or a damaged size takes seconds to decode
    savers = {"npy": np.save, "npz": np.savez_compressed}
    data = saved(savers[form], X) if form in savers else saved(Image.fromarray(PIXELS).save, form, exif=turned(6))
    dice, refused = random.Random(0), 0
    for _ in range(150):
        damaged = bytearray(data)
        damaged[dice.randrange(len(data))] ^= 1 << dice.randrange(8)
        refused += 1
        with contextlib.suppress(InputError), warnings.catch_warnings(action="ignore"):
            read(damaged)
            refused -= 1
    assert refused


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", " \t\n"])
def test_labels_work_like_their_clean_twins(encoding, end, tmp_path):
    (tmp_path / "labels").write_bytes(end.join(["café", "a, b", "", ""]).encode(encoding))
    assert read_labels(tmp_path / "labels") == ["café", "a, b"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le"])
def test_labels_in_an_unmarked_encoding_are_refused(encoding, tmp_path):
    (tmp_path / "labels").write_bytes("tea\ncafé\n".encode(encoding))
    with pytest.raises(InputError, match="UTF-8"):
        read_labels(tmp_path / "labels")


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_comment_in_a_text_net_ends_with_its_line(end):
    text = f"op {{ {operator('Sqr', 'x', 'x')} }} # and then\nop {{ {operator('Negative', 'x', 'y')} }}"
    np.testing.assert_array_equal(load(text.replace("\n", end).encode(), device="reference")(X)[0], -X * X)


def parquet_twins(pa):
    rows, reals = X.tolist(), pa.float32()
    tensors = pa.fixed_shape_tensor(reals, [3])
    yield pa.table({"x": pa.array(rows, pa.list_(reals))})
    yield pa.table({"features": pa.array(rows, pa.large_list(pa.float64()))})
    yield pa.table({"x": pa.array(rows, pa.list_(reals, 3)), "note": [None, "b"]})
    yield pa.table({"x": pa.FixedShapeTensorArray.from_numpy_ndarray(X)})
    yield pa.table({"features": rows, "__index_level_0__": [7, 9]})  # pandas, after a filter
    yield pa.table({"x": [[decimal.Decimal(value) for value in row] for row in rows]})  # a database
    yield pa.table({"features": rows, "id": ["a", "b"]}, metadata={"pandas": '{"index_columns": ["id"]}'})
    yield pa.table({"x": pa.array(rows, pa.list_view(reals))})
    yield pa.table({"x": pa.array([rows[0], [1, None, 2], rows[1]], pa.list_(reals, 3)).cast(tensors)})
    yield pa.table({"x": [rows[0], None, [], [1.0, None, 2.0], rows[1]]})


def test_parquet_works_like_its_clean_twin(doubling, tmp_path):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    from recaffe.predictor.tools.batch import score

    for index, table in enumerate(parquet_twins(pa)):
        (data := tmp_path / f"data{index}").mkdir()
        pq.write_table(table, data / "part-0.PQ", compression=("gzip", "zstd", "none")[index % 3])
        pq.write_table(table[:0], data / "part-1.PQ")
        pq.write_table(pa.table({}), data / "part-2.PQ")
        outcome = score(doubling.config, data, tmp_path / f"out{index}")
        assert pq.read_table(tmp_path / f"out{index}")["y"].to_pylist() == (2 * X).tolist()
        assert outcome.skipped == len(table) - 2
    pq.write_table(pa.table([X.tolist()] * 2, names=["x", "x"]), tmp_path / "joined")
    with pytest.raises(InputError, match="more than one column named 'x'"):
        score(doubling.config, tmp_path / "joined", tmp_path / "out")

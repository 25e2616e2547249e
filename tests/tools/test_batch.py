import os
import tracemalloc

import numpy as np
import pytest
from nets import init_net, net, operator
from PIL import Image
from systems import needs_named_pipes

from recaffe.predictor import InputError, Predictor, make_predictor_config


def negation(**options):
    return make_predictor_config(net(operator("Negative", "x", "y")), **options)


@pytest.mark.parametrize("batch_axis", [None, 1, 4])
def test_each_row_of_an_array_keeps_its_number(score, tmp_path, batch_axis):
    x = np.arange(22, dtype=np.float32).reshape(11, 2)
    np.save(tmp_path / "data/x.npy", x)
    rows, _ = score(negation(input_shapes={"x": [batch_axis, 2]}), batch_size=3)
    assert rows == [{"file": "x.npy", "row": index, "y": list(-row)} for index, row in enumerate(x)]


def test_pictures_of_several_sizes_and_a_broken_one(score, tmp_path):
    (tmp_path / "data/more").mkdir()
    for name, size, grey in ("a.png", 2, 10), ("c.png", 3, 20), ("more/a.png", 3, 30):
        Image.new("L", (size, size), grey).save(tmp_path / "data" / name)
    (tmp_path / "data/b.png").write_bytes(b"\x89PNG half")
    rows, skipped = score(make_predictor_config(net(operator("MaxPool", "x", "y", global_pooling=1))))
    assert {row["file"]: row["y"][0] for row in rows} == {"a.png": [[10]], "c.png": [[20]], "more/a.png": [[30]]}
    assert [row["file"] for row in skipped] == ["b.png"]


def test_parquet_rows_that_are_null_or_refused_and_a_damaged_file(score, save, tmp_path):
    table = np.arange(4, dtype=np.float32) * 10
    config = make_predictor_config(init_net(table=table), net(operator("Gather", ["table", "ids"], "row")))
    save("a.parquet", 3, name=list("abcdef"), ids=[[0], None, [1, 2], [3], [99], [2]])
    (tmp_path / "data/b.parquet").write_bytes(b"PAR1 cut short")
    rows, skipped = score(config, key="name")
    expected = [(0, "a", [0]), (2, "c", [10, 20]), (3, "d", [30]), (5, "f", [20])]
    assert [(row["row"], row["name"], row["row_"]) for row in rows] == expected
    assert [(row["file"], row["row"]) for row in skipped] == [("a.parquet", 1), ("a.parquet", 4), ("b.parquet", None)]


def test_a_damaged_row_group_costs_only_its_rows(score, save, pq, tmp_path):
    save("a.parquet", 2, x=np.arange(6, dtype="f4"))
    start = pq.read_metadata(file := tmp_path / "data/a.parquet").row_group(1).column(0).data_page_offset
    with file.open("r+b") as stream:
        stream.seek(start)
        stream.write(b"\xff" * 8)
    rows, skipped = score(negation(device="reference"))
    assert ([row["y"] for row in rows], [row["row"] for row in skipped]) == ([0, -1, -4, -5], [2, 3])


def test_columns_side_by_side(score, save):
    save("a.parquet", 2, a=[1.0, 2.0], b=[3.0, 4.0])
    save("b.parquet", 2, b=[7.0], a=[5.0])
    notes = []
    assert [row["y"] for row in score(negation(), on_note=notes.append)[0]] == [[-1, -3], [-2, -4], [-5, -7]]
    assert notes == ["input 'x' takes these columns, in this order: a, b"]
    assert [row["y"] for row in score(negation(), "ba", columns={"x": ["b", "a"]})[0]] == [[-3, -1], [-4, -2], [-7, -5]]
    with pytest.raises(InputError, match="no column 'c'"):
        score(negation(), "ac", columns={"x": ["a", "c"]})


@pytest.mark.parametrize(
    ("predict", "expected"),
    [
        (operator("ReduceFrontSum", "x", "y"), [[1, 2], [3, 4], [5, 6]]),
        (operator("Softmax", "x", "y", axis=0), [pytest.approx([0.26894, 0.73106], abs=1e-4)] * 3),
    ],
)
def test_a_model_that_mixes_rows_gets_them_one_at_a_time(score, tmp_path, predict, expected):
    np.save(tmp_path / "data/x.npy", np.arange(1, 7, dtype=np.float32).reshape(3, 2))
    assert [row["y"] for row in score(make_predictor_config(net(predict)))[0]] == expected


@pytest.mark.parametrize(
    "rows", [[[9, 9], [1, 2], [3, 4]], [[0, 0]] * 150 + [[1, 2], [3, 4]]], ids=["the first is largest", "equal rows"]
)
@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_rows_are_kept_apart_though_the_first_ones_would_not_show_the_need(score, tmp_path, rows, dtype):
    np.save(tmp_path / "data/x.npy", np.array(rows, dtype))
    below_peak = net(
        operator("Cast", "x", "real", to=1),
        operator("ReduceFrontMax", "real", "peak"),
        operator("Sub", ["real", "peak"], "y", broadcast=1),
    )
    scored, _ = score(make_predictor_config(below_peak, device="reference"))
    assert [row["y"] for row in scored] == [[0, 0]] * len(rows)


def test_rows_are_kept_apart_though_a_relu_hides_the_first_ones(score, tmp_path):
    np.save(tmp_path / "data/x.npy", np.arange(-20, 4, dtype="f4").reshape(12, 2))
    steps = operator("Relu", "x", "r"), operator("ReduceFrontMax", "r", "peak")
    below_peak = net(*steps, operator("Sub", ["r", "peak"], "y", broadcast=1))
    assert [row["y"] for row in score(make_predictor_config(below_peak, device="reference"))[0]] == [[0, 0]] * 12


@pytest.mark.parametrize("x", [np.ones((40, 2), "f4"), np.arange(80, dtype="i4").reshape(40, 2)])
def test_a_model_that_keeps_rows_apart_gets_whole_batches(score, tmp_path, monkeypatch, x):
    np.save(tmp_path / "data/x.npy", x)
    sizes, call = [], Predictor.tensors
    monkeypatch.setattr(Predictor, "tensors", lambda self, feeds: sizes.append(len(feeds["x"])) or call(self, feeds))
    score(negation(device="reference"))
    score(negation(device="reference"), "given", batch_size=32)
    assert sizes == [1, 40, 1, 32, 8]


def test_batches_suit_the_models_tensors_and_shrink_for_longer_rows(score, tmp_path, monkeypatch):
    np.save(tmp_path / "data/a.npy", np.ones((20, 2), "f4"))
    np.save(tmp_path / "data/b.npy", np.ones((5, 16), "f4"))
    wide = net(operator("Tile", "x", "wide", tiles=2**18, axis=1), operator("ReduceBackMax", "wide", "y"))
    sizes, call = [], Predictor.tensors
    monkeypatch.setattr(Predictor, "tensors", lambda self, feeds: sizes.append(len(feeds["x"])) or call(self, feeds))
    score(make_predictor_config(wide, device="reference"))
    assert sizes == [1, 8, 8, 4, 2, 2, 1]


def test_files_of_other_types_do_not_spoil_the_table(score, save):
    save("a.parquet", 9, x=np.float32([1]), id=[None])
    save("b.parquet", 9, x=np.float32([2]), id=["007"])
    save("c.parquet", 9, x=[1e300], id=["c"])
    save("d.parquet", 9, x=[{"bytes": b""}], id=["d"])
    rows, skipped = score(negation(device="reference"), key="id")
    assert [(row["id"], row["y"]) for row in rows] == [(None, -1), ("007", -2)]
    assert "is double, but that of the first row is float" in skipped[0]["reason"]
    assert "holds struct" in skipped[1]["reason"]
    save("e.parquet", 9, x=np.float32([3]), id=[7])
    with pytest.raises(InputError, match=r"string in d\.parquet, int64 in e\.parquet"):
        score(negation(device="reference"), "other", key="id")


def test_a_folder_as_people_keep_it(score, tmp_path):
    data = tmp_path / "data"
    for name in "_DSC1.PNG", "cats/a.jpg", "._DSC1.PNG", ".thumbnails/a.png", "Thumbs.db", "_temporary/0/a.png":
        (data / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (1, 1)).save(data / name, "png")
    (data / "empty.png").touch()
    (data / "labels.csv").write_text("file,label\ncats/a.jpg,cat\n")
    rows, skipped = score(negation(device="reference"))
    assert [row["file"] for row in rows] == ["_DSC1.PNG", "cats/a.jpg"]
    assert ["0 bytes" in row["reason"] for row in skipped] == [True, False]


@needs_named_pipes
def test_a_folder_with_a_loop_and_a_pipe(score, tmp_path):
    (cats := tmp_path / "data/cats").mkdir()
    Image.new("L", (1, 1)).save(cats / "a.png")
    (cats / "up").symlink_to("..")
    os.mkfifo(tmp_path / "data/pipe")
    rows, skipped = score(negation(device="reference"))
    assert [row["file"] for row in rows] == ["cats/a.png"]
    assert ["a pipe" in row["reason"] for row in skipped] == [True]


def test_a_job_that_cannot_work_stops_before_writing(score, convnet, tmp_path):
    with pytest.raises(InputError, match="no rows"):
        score(negation())
    np.save(tmp_path / "data/x.npy", np.ones((5, 2), np.float32))
    with pytest.raises(InputError, match="no row that was tried"):
        score(make_predictor_config(*convnet[0]))
    assert not (tmp_path / "out").exists()
    with pytest.raises(InputError, match="not an empty folder"):
        score(negation(), output="data")


def test_memory_does_not_grow_with_the_rows(pq, need, tmp_path):
    batch, config, peaks = need("recaffe.predictor.tools.batch"), negation(device="reference"), []
    for count in 10_000, 10_000, 100_000, 100_000:  # the first warms up
        np.save(tmp_path / "x.npy", np.ones((count, 32), np.float32))
        tracemalloc.start()
        batch.score(config, tmp_path / "x.npy", tmp_path / f"out{len(peaks)}", batch_size=512)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    # Any one run may catch Python rebuilding its table of interned strings, which takes megabytes.
    assert min(peaks[2:]) < 1.5 * peaks[1]

import pytest
from nets import operator
from systems import symlink

from recaffe.proto import BlobProto, NetDef, QTensorProto, TensorProto
from recaffe.proto.base.errors import ModelError, UnsupportedError
from recaffe.proto.saved import read_model


def chunk(begin, end, dims=(2, 3)):
    return TensorProto(dims=dims, float_data=range(begin, end), segment={"begin": begin, "end": end})


def values(blobs):
    return {name: array.tolist() for name, array in blobs.items()}


@pytest.fixture
def folder(tmp_path, minidb):
    (folder := tmp_path / "model").mkdir()
    (folder / "one.db").write_bytes(minidb({"gpu_0/w#%0": [1], "b": [2], "lock": BlobProto(type="std::mutex")}))
    (folder / "two.db").write_bytes(minidb({"c#%0": [3], "b": [4]}))
    return folder


@pytest.fixture
def save(folder, predict_net):
    def save_and_read(*init_ops):
        (folder / "init.pb").write_bytes(NetDef(op=init_ops).SerializeToString())
        return read_model(folder / "init.pb", predict_net)

    return save_and_read


@pytest.fixture
def load(save):
    def run(outputs, inputs=(), **arguments):
        op = operator("Load", inputs, outputs, **{"db": "one.db", "db_type": "minidb", **arguments})
        return save(op).load(op)

    return run


@pytest.mark.parametrize(
    ("outputs", "arguments", "expected"),
    [
        (["b"], {"db_type": "MiniDB"}, {"b": [2]}),
        (["w"], {"source_blob_names": ["gpu_0/w"]}, {"w": [1]}),
        (["w", "b"], {"strip_prefix": "0/"}, {"w": [1], "b": [2]}),
        (["new/w"], {"strip_prefix": "/", "add_prefix": "new/"}, {"new/w": [1]}),
        ([], {"load_all": 1}, {"gpu_0/w": [1], "b": [2]}),
        (["b", "absent"], {"allow_incomplete": 1}, {"b": [2]}),
        (["gpu_0/w", "c"], {"dbs": ["one.db", "two.db"]}, {"gpu_0/w": [1], "c": [3]}),
        (["b"], {"db": "/training/run7/two.db", "absolute_path": 1}, {"b": [4]}),
        (["b"], {"db": "C:\\training\\two.db"}, {"b": [4]}),
    ],
)
def test_options(outputs, arguments, expected, load):
    assert values(load(outputs, **arguments)) == expected


@pytest.mark.parametrize(
    ("outputs", "arguments", "error", "words"),
    [
        (["w"], {}, ModelError, "Blob not found: w.*one.db.*gpu_0/w, b"),
        (["b"], {"db": "three.db"}, ModelError, "three.db"),
        (["b"], {"db": "init.pb"}, ModelError, "expects a minidb"),
        (["b"], {"dbs": ["one.db", "two.db"]}, ModelError, "'b' more than once"),
        (["b"], {"source_blob_names": ["b", "c"]}, ModelError, "1 outputs but 2"),
        (["b"], {"inputs": ["!!PREDICTOR_DBREADER"]}, ModelError, "Blob not found: !!PREDICTOR_DBREADER"),
        (["b"], {"db_type": "lmdb"}, UnsupportedError, "lmdb"),
        (["lock"], {}, UnsupportedError, "std::mutex"),
    ],
)
def test_refusals(outputs, arguments, error, words, load):
    with pytest.raises(error, match=words):
        load(outputs, **arguments)


def test_a_reader_means_the_latest_create_db(save):
    first, second = operator("Load", "reader", ["b"]), operator("Load", "reader", ["c"])
    one, two = (operator("CreateDB", [], ["reader"], db=name, db_type="minidb") for name in ("one.db", "two.db"))
    model = save(one, first, two, second)
    assert model.reader_blobs == {"reader", "!!PREDICTOR_DBREADER"}
    assert values(model.load(first) | model.load(second)) == {"b": [2], "c": [3]}


@pytest.mark.parametrize("path", ["../outside.db", "{}", "link.db"])
def test_nothing_is_read_outside_the_folder(load, folder, minidb, path):
    (outside := folder.parent / "outside.db").write_bytes(minidb({"b": [9]}))
    if path == "link.db":
        symlink(folder / path, outside)
    with pytest.raises(ModelError, match="outside its own folder"):
        load(["b"], db=path.format(outside), absolute_path=1)


def test_a_folder_of_links_into_a_cache_works(save, folder, predict_net):
    save(op := operator("Load", [], ["b"], db="one.db"))
    (snapshot := folder.parent / "snapshot").mkdir()
    for name in ("init.pb", "one.db"):
        symlink(snapshot / name, folder / name)
    assert values(read_model(snapshot / "init.pb", predict_net).load(op)) == {"b": [2]}


def test_a_message_loads_from_the_current_directory(folder, predict_net, monkeypatch):
    monkeypatch.chdir(folder)
    op = operator("Load", [], ["c"], db="two.db", db_type="minidb")
    assert values(read_model(NetDef(op=[op]), predict_net).load(op)) == {"c": [3]}


def test_an_exported_model_loads_from_itself(minidb, exported_records):
    model = read_model(minidb(exported_records) + b"\r\n")
    assert values(model.load(model.init_nets[0].op[0])) == {"w": [[1, 2], [3, 4]], "b": [5, 6]}


def test_an_exported_model_must_hold_its_parameters_and_nets(minidb, exported_records):
    del exported_records["w#%0"]
    with pytest.raises(ModelError, match=r"^Blob not found: w\."):
        read_model(minidb(exported_records))
    assert read_model(minidb(exported_records), run_init=False).inputs == ["x"]
    del exported_records["!!META_NET_DEF"]
    with pytest.raises(ModelError, match="weights but no net"):
        read_model(minidb(exported_records))


def test_chunks_come_in_any_order(load, folder, minidb):
    (folder / "one.db").write_bytes(minidb({"w#%2": chunk(4, 6), "w#%0": chunk(0, 2), "b": [0], "w#%1": chunk(2, 4)}))
    assert values(load(["w"])) == {"w": [[0, 1, 2], [3, 4, 5]]}


@pytest.mark.parametrize(
    ("chunks", "words"),
    [
        ([chunk(0, 2), chunk(4, 6)], "lacks the chunk with values 2 to 4"),
        ([chunk(0, 4)], "lacks the chunk with values 4 to 6"),
        ([chunk(0, 4), chunk(2, 6)], "stored twice"),
        ([chunk(0, 8)], "positions 0 to 8"),
        ([chunk(0, 3), chunk(3, 6, dims=[6])], "disagree"),
        ([chunk(0, 2, dims=[2**30, 2**30])], "only .* bytes"),
    ],
)
def test_chunks_must_cover_the_tensor_once(chunks, words, load, folder, minidb):
    (folder / "one.db").write_bytes(minidb({f"w#%{index}": part for index, part in enumerate(chunks)}))
    with pytest.raises(ModelError, match=f"one.db: .*'w'.*{words}"):
        load(["w"])


def test_quantized_records(load, folder, minidb):
    tensor = QTensorProto(dims=[2], data=[-7, 7], scale=0.25, bias=1, precision=8, is_signed=False)
    (folder / "one.db").write_bytes(minidb({"q": BlobProto(type="Int8TensorCPU", qtensor=tensor)}))
    array = load(["q"])["q"]
    assert (array.dtype.name, array.tolist(), array.scale, array.zero_point) == ("int32", [-7, 7], 0.25, 1)

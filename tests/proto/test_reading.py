import pickle

import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from recaffe.proto import MetaNetDef, NetDef, TensorProto
from recaffe.proto.base.errors import InputError, ModelError
from recaffe.proto.saved import OnnxSource, read_model

# ir_version 8, a producer, a graph with a name, and opset 13.
ONNX = b"\x08\x08\x12\x02me\x3a\x03\x12\x01g\x42\x02\x10\x0d"

ENCODINGS = {
    "binary": lambda message: message.SerializeToString(),
    "text": lambda message: str(message).encode(),
    "crlf": lambda message: str(message).replace("\n", "\r\n").encode(),
    "bom": lambda message: str(message).encode("utf-8-sig"),
    "utf-16": lambda message: str(message).encode("utf-16"),
    "latin-1 comment": lambda message: f"\n# modèle }}\n{message}".encode("latin-1"),
}


@pytest.mark.parametrize("encode", ENCODINGS.values(), ids=ENCODINGS)
def test_a_pair_reads_in_either_order_whatever_its_names(encode, init_net, predict_net, tmp_path):
    (init_file := tmp_path / "predict.pbtxt").write_bytes(encode(init_net))
    (predict_file := tmp_path / "init.pb").write_bytes(encode(predict_net))
    for files in [(init_file, str(predict_file)), (predict_file, init_file)]:
        model = read_model(*files)
        assert (model.init_nets, model.predict_net) == ([init_net], predict_net)
        assert (model.inputs, model.outputs, model.folder) == (None, None, tmp_path)


@pytest.mark.parametrize("encode", ENCODINGS.values(), ids=ENCODINGS)
def test_a_metanet_reads(encode, meta, init_net, predict_net):
    model = read_model(memoryview(encode(meta)))
    assert (model.init_nets, model.predict_net) == ([init_net], predict_net)
    assert (model.inputs, model.outputs, model.folder) == (["x"], ["y"], None)


@pytest.mark.parametrize("empty", [NetDef(), b"\x0a\x04init", b"\x0a\x0aempty_init", b'name: "init"'])
def test_an_init_net_may_have_no_operators(empty, predict_net):
    for pair in [(empty, predict_net), (predict_net, empty)]:
        assert read_model(*pair).predict_net == predict_net


def test_the_given_order_wins_when_content_cannot_tell(init_net):
    constant = NetDef(name="constant")
    constant.op.add(type="ConstantFill", output=["c"])
    assert read_model(init_net, constant).predict_net == constant
    assert read_model(constant, init_net).predict_net == init_net


def test_an_init_net_may_read_a_parent_workspace(init_net, predict_net):
    init_net.op.add(type="Copy", input=["shared"], output=["b"])
    assert read_model(init_net, predict_net).predict_net == predict_net
    assert read_model(predict_net, init_net).predict_net == predict_net


def test_lone_nets(init_net, predict_net):
    assert read_model(predict_net).init_nets == []
    with pytest.raises(ModelError, match=r"is an init net.*predict net"):
        read_model(init_net)


def test_the_global_init_net_runs_first(meta, init_net):
    meta.nets.insert(0, type(meta.nets[0])(key="PREDICT_INIT_NET_TYPE", value=NetDef(name="second")))
    meta.nets.add(key="GLOBAL_INIT_NET_TYPE", value=NetDef(name="shadowed"))
    before = meta.SerializeToString()
    assert [net.name for net in read_model(meta).init_nets] == [init_net.name, "second"]
    assert meta.SerializeToString() == before


def test_keys_may_end_in_the_models_name(meta, init_net, predict_net):
    for entry in [*meta.nets, *meta.blobs]:
        entry.key += "_ranker"
    model = read_model(meta.SerializeToString())
    assert (model.init_nets, model.predict_net, model.inputs) == ([init_net], predict_net, ["x"])
    meta.nets.add(key="PREDICT_NET_TYPE_other", value=predict_net)
    with pytest.raises(ModelError, match="several models: PREDICT_NET_TYPE_ranker, PREDICT_NET_TYPE_other"):
        read_model(meta)


@pytest.mark.parametrize(("index", "lost", "kept"), [(0, "PREDICT", "GLOBAL_INIT"), (1, "GLOBAL_INIT", "PREDICT")])
def test_a_missing_net_is_named_with_what_there_is(index, lost, kept, meta):
    del meta.nets[index]
    with pytest.raises(ModelError, match=f"^Net not found: {lost}_NET_TYPE.*{kept}_NET_TYPE.*INPUTS_BLOB_TYPE"):
        read_model(meta.SerializeToString())


def test_the_global_init_net_is_not_needed_if_it_does_not_run(meta):
    del meta.nets[1]
    assert read_model(meta, run_init=False).init_nets == []


def test_blob_lists_are_needed_only_if_the_net_tells_nothing(meta):
    del meta.blobs[:2]
    assert read_model(meta).inputs is None
    meta.nets[0].value.Clear()
    with pytest.raises(ModelError, match=r"^Blob not found: INPUTS_BLOB_TYPE.*PARAMETERS_BLOB_TYPE"):
        read_model(meta)


def test_messages_of_another_package_are_accepted(predict_net):
    schema = descriptor_pb2.FileDescriptorProto()
    NetDef.DESCRIPTOR.file.CopyToProto(schema)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(schema)
    their_class = message_factory.GetMessageClass(pool.FindMessageTypeByName(NetDef.DESCRIPTOR.full_name))
    assert read_model(their_class.FromString(predict_net.SerializeToString())).predict_net == predict_net


def test_onnx_is_recognised(tmp_path):
    (path := tmp_path / "model.pb").write_bytes(ONNX)
    assert read_model(path) == read_model(tmp_path) == OnnxSource(ONNX, tmp_path, str(path))
    with pytest.raises(ModelError, match="truncated"):
        read_model(ONNX[:9])


def test_a_model_pickles(minidb, exported_records):
    model = pickle.loads(pickle.dumps(read_model(minidb(exported_records))))
    assert model.load(model.init_nets[0].op[0])["b"].tolist() == [5, 6]


def test_wrong_arguments(meta, predict_net):
    with pytest.raises(InputError, match="got int"):
        read_model(3)
    with pytest.raises(InputError, match="got a TensorProto"):
        read_model(TensorProto())
    with pytest.raises(ModelError, match="MetaNetDef, not a single net"):
        read_model(meta, predict_net)
    with pytest.raises(ModelError, match="Net not found: PREDICT_NET_TYPE"):
        read_model(MetaNetDef())


class TestFolders:
    @pytest.fixture
    def folder(self, tmp_path, init_net, predict_net, minidb):
        (tmp_path / "a").write_bytes(predict_net.SerializeToString())
        (tmp_path / "a.pbtxt").write_text(str(predict_net))
        (tmp_path / "b.pb").write_bytes(init_net.SerializeToString())
        (tmp_path / "weights.db").write_bytes(minidb({"w": [1]}))
        (tmp_path / "twin.onnx").write_bytes(ONNX)
        (tmp_path / "README.md").write_text("# A model\nIt is small.\n")
        (tmp_path / "about.yaml").write_text('name: "small"\n')
        (tmp_path / "empty").touch()
        (tmp_path / "pictures").mkdir()
        return tmp_path

    def test_a_pair_is_found_among_other_files(self, folder, init_net, predict_net):
        model = read_model(folder)
        assert (model.init_nets, model.predict_net, model.folder) == ([init_net], predict_net, folder)

    def test_the_same_model_may_be_there_as_a_metanet_too(self, folder, meta):
        (folder / "whole.pb").write_bytes(meta.SerializeToString())
        assert read_model(folder).inputs == ["x"]
        meta.nets[0].value.op.add(type="Relu", input=["y"], output=["y"])
        (folder / "whole.pb").write_bytes(meta.SerializeToString())
        with pytest.raises(ModelError, match=r"more than one model: whole\.pb, b\.pb, a\."):
            read_model(folder)

    def test_two_sets_of_weights_are_ambiguous(self, folder, init_net):
        init_net.op[0].arg[1].floats[0] = 9
        (folder / "c.pb").write_bytes(init_net.SerializeToString())
        with pytest.raises(ModelError, match=r"more than one model: b\.pb, c\.pb"):
            read_model(folder)

    def test_a_damaged_init_net_is_reported(self, folder, init_net):
        (folder / "twin.onnx").unlink()
        (folder / "b.pb").write_bytes(init_net.SerializeToString()[:-3])
        with pytest.raises(ModelError, match=r"b\.pb: it is truncated"):
            read_model(folder)

    def test_a_folder_without_a_model_lists_its_files(self, tmp_path):
        (tmp_path / "inner").mkdir()
        with pytest.raises(ModelError, match=r"no complete model.*inner/"):
            read_model(tmp_path)

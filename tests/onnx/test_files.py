import os
import random
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from systems import symlink

from recaffe.predictor import ModelError, RecaffeError, UnsupportedError, load

X = np.float32([[1, -2]])


@pytest.fixture
def layer(model):
    return model(
        "g (float[N,2] x) => (float[N,2] y) { p = Gemm<transB=1>(x, w) y = Relu(p) }", w=np.float32([[1, 0], [3, 1]])
    )


@pytest.fixture
def external(layer, tmp_path):
    (tmp_path / "model").mkdir()
    path = tmp_path / "model" / "model.onnx"
    onnx.save(layer, path, save_as_external_data=True, location="weights", size_threshold=0)
    return path


def test_external_data_is_read_from_the_folder(external):
    assert load(external)(X)[0].tolist() == [[1, 1]]
    with pytest.raises(ModelError, match=r"in the file 'weights'. Pass the model's path"):
        load(external.read_bytes())


def test_external_data_in_a_cache_of_links(external, tmp_path):
    (tmp_path / "snapshot").mkdir()
    for name in "model.onnx", "weights":
        symlink(tmp_path / "snapshot" / name, external.parent / name)
    assert load(tmp_path / "snapshot" / "model.onnx")(X)[0].tolist() == [[1, 1]]


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_external_data_outside_the_folder_is_refused(external, tmp_path, way):
    outside = (external.parent / "weights").rename(tmp_path / "weights")
    if way == "link":
        symlink(external.parent / way, outside)
    saved = onnx.load(external, load_external_data=False)
    saved.graph.initializer[0].external_data[0].value = {"relative": "../weights", "absolute": str(outside)}.get(
        way, way
    )
    external.write_bytes(saved.SerializeToString())
    with pytest.raises(ModelError, match="outside the model's folder"):
        load(external)


def test_external_data_that_is_short_or_missing(external):
    (external.parent / "weights").write_bytes(b"1234")
    with pytest.raises(ModelError, match=r"tensor 'w'.*'weights', which is truncated at 4"):
        load(external)
    (external.parent / "weights").unlink()
    with pytest.raises(ModelError, match="'weights' was not found"):
        load(external)


def test_sparse_and_narrow_weights(model):
    net = model(
        "g (float[N,2] x) => (float[N,2] y) { w = DequantizeLinear(q, s) p = Mul(x, w) y = Add(p, c) }",
        21,
        s=np.float32(2),
    )
    net.graph.initializer.append(helper.make_tensor("q", onnx.TensorProto.INT4, [2], [-8, 7]))
    values, indices = numpy_helper.from_array(np.float32([5]), "c"), numpy_helper.from_array(np.int64([1]))
    net.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2]))
    assert load(net)(X)[0].tolist() == [[-16, -23]]


def test_local_functions_and_unsorted_nodes():
    net = onnx.parser.parse_model(
        """<ir_version: 10, opset_import: ["": 18, "mine": 1]>
        g (float[N,2] x) => (float[N,2] y) { y = Neg(l)  l = mine.Leak<slope=0.5>(x) }
        <domain: "mine", opset_import: ["": 18]> Leak<slope>(a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }"""
    )
    assert load(net)(X)[0].tolist() == [[-1, 1]]


def test_unknown_operators_are_listed_together_and_can_be_cut_off(model):
    net = model(
        """g (float[N,2] x, bool c) => (float[N,2] y) { r = Relu(x)  a = Sofmax(r)  b = Sofmax(a)  g = Gelu(b)
            y = If(c) <then_branch = t () => (float[] u) { u = acme.Magic(g) },
                       else_branch = e () => (float[] v) { v = Neg(g) }> }"""
    )
    with pytest.raises(UnsupportedError) as raised:
        load(net)
    assert str(raised.value).splitlines()[1:4] == [
        "  Sofmax: 2 uses, the first is Sofmax 'a' (op 1 of net 'g'). Did you mean Softmax?",
        "  Gelu, which opset 18 does not have: 1 use, Gelu 'g' (op 3 of net 'g')",
        "  acme.Magic: 1 use, acme.Magic 'u' (op 0 of net 't')",
    ]
    assert load(net, outputs=["r"])(X)[0].tolist() == [[1, 0]]


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ("y = Relu(z)", "Relu 'y' .* reads 'z', but no operator writes it"),
        ("z = Relu(x)", "declares the output 'y'"),
        ("y = Relu(x) y = Neg(x)", "writes 'y', which already has a value"),
        ("y = Relu(z) z = Neg(y)", "cycle through"),
        ("y = Add(x)", "number of inputs must be 2, but it is 1"),
        ("y = Relu<slope=1>(x)", "no attribute slope"),
        ("y = Concat(x, x)", "attribute axis is missing"),
        ('y = Softmax<axis="1">(x)', "axis must be of type INT"),
        ('y = Pad<mode="mirror">(x, x)', "mode must be one of"),
        ("s = Shape(x) y = Add(x, s)", "must have the same dtype"),
    ],
)
def test_invalid_models(model, nodes, words):
    with pytest.raises(ModelError, match=words):
        load(model(f"g (float[N,2] x) => (float[N,2] y) {{ {nodes} }}"))(X)


def test_weights_of_the_wrong_length(layer):
    layer.graph.initializer[0].raw_data = b"\0" * 12
    with pytest.raises(ModelError, match=r"tensor 'w': its data does not fit float32\[2, 2\]"):
        load(layer)


@pytest.mark.parametrize(("opset", "words"), [(5, "version_converter"), (999, "install .*onnx>")])
def test_opsets_out_of_range(layer, opset, words):
    layer.opset_import[0].version = opset
    with pytest.raises(UnsupportedError, match=words):
        load(layer)


@pytest.mark.parametrize("opset", [1, 4])
def test_reshape_by_an_attribute(model, agrees, noise, opset):
    net = model("g (float[N,2,3] x) => (float[N,6] y) { y = Reshape<shape=[0, -1]>(x) }", opset)
    agrees(net, {"x": noise(4, 2, 3)})
    del net.graph.node[0].attribute[:]
    with pytest.raises(ModelError, match="the attribute shape is missing"):
        load(net)(noise(4, 2, 3))


def test_listed_weights_beside_empty_raw_data(layer):
    weights = layer.graph.initializer[0]
    weights.raw_data = b""
    with pytest.raises(ModelError, match="its data does not fit"):
        load(layer)
    weights.float_data.extend([1, 0, 3, 1])
    assert load(layer)(X)[0].tolist() == [[1, 1]]


def test_every_truncation_is_refused(layer):
    del layer.opset_import[1:]
    data = layer.SerializeToString()
    for length in range(len(data)):
        with pytest.raises(ModelError):
            load(data[:length])


def test_damaged_bytes_give_only_our_errors(layer):
    data, dice, refused = layer.SerializeToString(), random.Random(0), 0
    for _ in range(1500):
        damaged = bytearray(data)
        damaged[dice.randrange(len(data))] = dice.randrange(256)
        try:
            load(bytes(damaged), device="reference")(X)
        except RecaffeError:
            refused += 1
    assert refused > 500


def test_without_the_onnx_package_the_error_says_what_to_install(layer, tmp_path):
    onnx.save(layer, tmp_path / "model.onnx")
    script = "import sys; sys.modules['onnx'] = None; from recaffe.predictor import load; load(sys.argv[1])"
    run = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "model.onnx"], capture_output=True, text=True, check=False
    )
    assert "needs onnx.\n  Run: " in run.stderr
    assert ('"onnx>=' if os.name == "nt" else "'onnx>=") in run.stderr

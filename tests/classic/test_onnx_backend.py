import numpy as np
import pytest
from graphs import random

from recaffe.predictor.classic import workspace
from recaffe.predictor.classic.onnx import backend
from recaffe.predictor.classic.predictor import mobile_exporter

onnx = pytest.importorskip("onnx")
parser = pytest.importorskip("onnx.parser")

X = random.standard_normal((2, 2, 6, 6), np.float32)


def model_of(body, opset=13, **weights):
    header = f'<ir_version: 7, opset_import: ["" : {opset}]>'
    model = parser.parse_model(f"{header} g (float[1,2,6,6] x) => (float[] y) {{ {body} }}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in weights.items())
    return model


def test_outputs_go_by_position_and_by_name_for_any_batch_size():
    rep = backend.prepare(model_of("y = Relu(x)"), device="CUDA:0")
    for inputs in (X, [X], {"x": X}):
        outputs = rep.run(inputs)
        assert outputs[0] is outputs["y"] is outputs.y
        np.testing.assert_array_equal(outputs, [np.maximum(X, 0)])
    with pytest.raises(RuntimeError, match="takes 1 input"):
        rep.run([X, X])


@pytest.mark.parametrize(
    "body",
    [
        "c = Conv<pads=[1,0,1,0], strides=[2,1]>(x, w, b) y = BatchNormalization(c, b, b, b, b)",
        'y = Conv<auto_pad="SAME_UPPER", strides=[2,2]>(x, w)',
        "y = ConvTranspose<kernel_shape=[3,3], strides=[2,2], output_padding=[1,1]>(x, w, b)",
        "y = MaxPool<kernel_shape=[3,3], strides=[2,2], ceil_mode=1>(x)",
        "y = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(x)",
        "p = GlobalAveragePool(x) f = Flatten(p) g = Gemm<transB=1>(f, m, b) y = Gemm<alpha=2.0, beta=0.5>(g, m, b)",
        "s = Softmax<axis=1>(x) y = LogSoftmax<axis=2>(s)",
        "a, c = Split<axis=1>(x) y = Concat<axis=-1>(c, a)",
        "k = Constant<value=int64[2] {0, -1}>() r = Reshape(x, k) y = Transpose<perm=[1,0]>(r)",
        'k = Constant<value=int64[8] {0,0,1,2,0,0,0,1}>() y = Pad<mode="reflect">(x, k)',
        "k = Constant<value=float[4] {1,1,2,3}>() y = Resize(x, , k)",
        "k = Constant<value=int64[1] {-1}>() r = ReduceSum(x, k) s = Squeeze(r, k) y = Unsqueeze(s, k)",
        "k = Constant<value=int64[1] {-1}>() v = Reshape(x, k) y = MatMul(v, v)",
        "n = LRN<size=3>(x) y = PRelu(n, slopes)",
    ],
)
def test_converted_nets_give_the_answer_of_the_model(body):
    shapes = {"w": (2, 2, 3, 3), "b": (2,), "m": (2, 2), "slopes": (2, 1, 1)}
    model = model_of(body, **{name: random.random(shape, np.float32) for name, shape in shapes.items()})
    converted = workspace.Predictor(*backend.Caffe2Backend.onnx_graph_to_caffe2_net(model))
    np.testing.assert_allclose(converted.run([X]), backend.run_model(model, X), rtol=1e-4, atol=1e-5)


def test_what_cannot_be_converted_is_listed():
    model = model_of("a = Mish(x) y = MaxPool<kernel_shape=[2,2], dilations=[2,2]>(a)", opset=18)
    with pytest.raises(RuntimeError, match="Mish, MaxPool with dilation"):
        backend.Caffe2Backend.onnx_graph_to_caffe2_net(model)


def test_same_padding_that_would_crop_is_not_converted():
    model = model_of('y = MaxPool<kernel_shape=[1,1], strides=[3,3], auto_pad="SAME_UPPER">(x)')
    with pytest.raises(RuntimeError, match="MaxPool with auto_pad=SAME_UPPER"):
        backend.Caffe2Backend.onnx_graph_to_caffe2_net(model)


def test_an_omitted_input_keeps_the_value_that_it_had_when_it_was_fed():
    rep, x = backend.prepare(model_of("y = Neg(x)")), X.copy()
    rep.run(x)
    x[:] = 0
    np.testing.assert_array_equal(rep.run({}), [-X])


def test_a_prepared_model_is_exported_for_mobile():
    rep = backend.prepare(model_of("y = Mul(x, k)", k=np.float32([3])))
    rep.run(X)
    pair = mobile_exporter.Export(rep.workspace, rep.predict_net, rep.predict_net.external_input)
    np.testing.assert_allclose(workspace.Predictor(*pair).run([-X]), [-3 * X])

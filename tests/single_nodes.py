"""ONNX models of one node, held against ONNX Runtime."""

import numpy as np
from onnx import helper

from recaffe.predictor import load


def strings(*items):
    return np.array(items, object)


def single_node(operator, *examples, outputs=1, ml_opset=3, is_row=False, **attributes):
    """Its inputs are x0, x1..., with the examples' dtypes and open sizes, but for a 1 if `is_row`."""
    domain, _, name = operator.rpartition(".")
    inputs = []
    for index, x in enumerate(examples):
        shape = [1 if size == 1 and is_row else None for size in x.shape]
        inputs.append(helper.make_tensor_value_info(f"x{index}", helper.np_dtype_to_tensor_dtype(x.dtype), shape))
    results = [helper.make_empty_tensor_value_info(f"y{index}") for index in range(outputs)]
    given = {key: value for key, value in attributes.items() if not (isinstance(value, list) and not value)}
    node = helper.make_node(name, [x.name for x in inputs], [y.name for y in results], domain=domain, **given)
    opsets = [helper.make_opsetid(*pair) for pair in {"": 21, "ai.onnx.ml": ml_opset, "com.microsoft": 1}.items()]
    return helper.make_model(helper.make_graph([node], "net", inputs, results), ir_version=10, opset_imports=opsets)


def on_runtime(model, feeds):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def assert_close(got, want, tolerance=1e-5):
    if got.dtype == object:
        got = np.array([item.decode() for item in got.flat], object).reshape(got.shape)
    if want.dtype.kind == "f":
        np.testing.assert_allclose(got, want, 10 * tolerance, tolerance, strict=True)
    else:
        np.testing.assert_array_equal(got, want, strict=True)


def check_node(operator, *inputs, devices=("reference",), tolerance=1e-5, **options):
    model, feeds = single_node(operator, *inputs, **options), {f"x{index}": x for index, x in enumerate(inputs)}
    expected = on_runtime(model, feeds)
    for device in devices:
        for got, want in zip(load(model, device=device)(feeds).values(), expected, strict=True):
            assert_close(got, want, tolerance)

"""Linear models, support vector machines and the preprocessing of ai.onnx.ml, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from samples import sampled
from single_nodes import check_node, single_node, strings

from recaffe.predictor import InputError, ModelError, load
from recaffe.predictor.independence import Prover

ML = "ai.onnx.ml."
BOTH = "reference", "cpu"
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]
NAN = float("nan")


def floats(*items):
    return np.array(items, np.float32)


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize(("rows", "labels"), [(1, [3, 8]), (2, ["a", "b"]), (3, [0, 1, 2])])
def test_linear_models(noise, rows, labels, transform):
    weights = {"coefficients": noise(rows * 4), "intercepts": noise(rows), "post_transform": transform}
    named = {"classlabels_strings" if isinstance(labels[0], str) else "classlabels_ints": labels}
    for x in noise(9, 4), noise(4), (3 * noise(9, 4)).astype(np.int64):
        check_node(ML + "LinearClassifier", x, outputs=2, **weights, **named)
    check_node(ML + "LinearRegressor", noise(9, 4), targets=rows, **weights)


def test_spare_coefficients_are_left_out(noise):
    check_node(ML + "LinearRegressor", noise(1, 1), is_row=True, targets=2, coefficients=noise(6))


@pytest.mark.parametrize("kernel", sampled(["LINEAR", "POLY", "RBF", "SIGMOID"], every=4))
@pytest.mark.parametrize("counts", [[3, 2], [2, 0, 4, 3]])
def test_support_vector_machines(noise, counts, kernel):
    vectors, classes, pairs = sum(counts), len(counts), len(counts) * (len(counts) - 1) // 2
    shared = {"kernel_type": kernel, "kernel_params": [0.3, 0.5, 3.0], "support_vectors": noise(vectors * 4)}
    weights = {"coefficients": noise((classes - 1) * vectors), "rho": noise(pairs), "vectors_per_class": counts}
    for extra in {}, {"post_transform": "LOGISTIC"}, {"prob_a": noise(pairs), "prob_b": noise(pairs)}:
        options = {**shared, **weights, **extra, "classlabels_ints": [7, 5, 3, 1][:classes]}
        check_node(ML + "SVMClassifier", noise(30, 4), outputs=2, devices=BOTH[: 1 + (kernel == "RBF")], **options)
    for one_class in 0, 1:
        weights = {"coefficients": noise(vectors), "rho": [0.1], "n_supports": vectors, "one_class": one_class}
        check_node(ML + "SVMRegressor", noise(30, 4), **shared, **weights)


@pytest.mark.parametrize("labels", [["a", "b"], ["a", "b", "c"]])
def test_support_vector_machines_without_vectors(noise, labels):
    shared = {"rho": [0.1], "kernel_params": [0.0] * 3}
    for weights in noise(4 * len(labels)), abs(noise(4 * len(labels))):
        check_node(
            ML + "SVMClassifier", noise(30, 4), outputs=2, coefficients=weights, classlabels_strings=labels, **shared
        )
    check_node(ML + "SVMRegressor", noise(30, 4), coefficients=noise(4), **shared)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_distances_of_any_size_have_the_references_bits(noise, dtype):
    x, points = noise(70, 9).astype(dtype), noise(600, 9).astype(dtype)
    check_node("com.microsoft.CDist", x, points, metric="euclidean")
    model = single_node("com.microsoft.CDist", x, points)
    expected, predictor = load(model, device="reference")([x, points])[0], load(model, device="cpu", threads=2)
    for rows, count in (70, 600), (1, 1), (5, 3), (4, 7), (9, 45):
        np.testing.assert_array_equal(predictor([x[:rows], points[:count]])[0], expected[:rows, :count])


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
def test_scaling_picking_and_joining(noise, dtype):
    x = np.concatenate([4 * noise(5, 3), np.zeros((1, 3))]).astype(dtype)
    for rows in x, x[0]:
        check_node(ML + "Scaler", rows, offset=noise(3), scale=noise(3), tolerance=0)
        check_node(ML + "Scaler", rows, offset=[1.5], scale=[0.1], tolerance=0)
        for norm in "MAX", "L1", "L2":
            check_node(ML + "Normalizer", rows, norm=norm)
        check_node(ML + "ArrayFeatureExtractor", rows, np.array([[2], [0]]))
        check_node(ML + "FeatureVectorizer", rows, rows, rows, inputdimensions=[2, 3, 5])


@pytest.mark.parametrize(
    ("operator", "x", "attributes"),
    [
        ("Binarizer", floats(-1, 0.5, 0.6), {"threshold": 0.5}),
        ("Imputer", floats([NAN, 0], [1, NAN]), {"imputed_value_floats": [7.0, 8.0], "replaced_value_float": NAN}),
        ("Imputer", floats([NAN, 0, 0]), {"imputed_value_floats": [7.0, 8.0]}),
        ("Imputer", np.array([[-1, 0]]), {"imputed_value_int64s": [7], "replaced_value_int64": -1}),
        ("OneHotEncoder", floats([1.5, 9], [2, -4]), {"cats_int64s": [2, 1, -4]}),
        ("OneHotEncoder", strings("b", "", "z"), {"cats_strings": ["", "b", "b"]}),
        ("CategoryMapper", strings("b", "z"), {"cats_strings": ["a", "b"], "cats_int64s": [4, 5]}),
        ("CategoryMapper", np.array([[5], [0]]), {"cats_strings": ["a", "b"], "cats_int64s": [4, 5]}),
        ("LabelEncoder", np.array([1, 2, -1]), {"classes_strings": ["a", "b"], "ml_opset": 1}),
        ("LabelEncoder", strings("b", "c"), {"classes_strings": ["a", "b"], "default_int64": 9, "ml_opset": 1}),
        ("LabelEncoder", strings("é", "c"), {"keys_strings": ["é", "b"], "values_floats": [1.5, 2.0]}),
        ("LabelEncoder", np.arange(-3, 9), {"keys_int64s": [7, -2, 3, 3, 0], "values_strings": list("abcde")}),
        (
            "LabelEncoder",
            floats(NAN, -0.0, -np.inf, 1, np.inf),
            {"keys_floats": [0.0, NAN, -np.inf], "values_int64s": [1, 2, 3], "ml_opset": 4},
        ),
        (
            "LabelEncoder",
            np.array([0.1, 0.2]),
            {
                "keys_tensor": numpy_helper.from_array(np.array([0.1])),
                "values_tensor": numpy_helper.from_array(np.array([0.3])),
                "default_tensor": numpy_helper.from_array(np.array([0.7])),
                "ml_opset": 4,
            },
        ),
    ],
)
def test_encoders(operator, x, attributes):
    check_node(ML + operator, x, devices=BOTH[: 1 + (operator == "LabelEncoder")], **attributes)


def test_an_unknown_category_is_refused_if_the_model_says_so():
    encoder = load(single_node(ML + "OneHotEncoder", strings(""), cats_strings=["a", "b"], zeros=0), device="reference")
    assert encoder([strings("b")])[0].tolist() == [[0, 1]]
    with pytest.raises(InputError, match="a category that it does not know"):
        encoder([strings("a", "c")])


@pytest.mark.parametrize(
    ("operator", "given", "attributes", "expected"),
    [
        (
            "DictVectorizer",
            {"b": 2.5, "z": 1.0, "a": -1.0},
            {"string_vocabulary": ["a", "c", "b", "a"]},
            [-1, 0, 2.5, -1],
        ),
        ("DictVectorizer", {4: "x"}, {"int64_vocabulary": [3, 4]}, [b"", b"x"]),
        ("CastMap", {3: 2.5, -1: 1.0}, {"cast_to": "TO_STRING"}, [b"1.000000", b"2.500000"]),
        ("CastMap", {3: "2.5", 1: "-4", 9: "1"}, {"map_form": "SPARSE", "max_map": 5}, [0, -4, 0, 2.5, 0]),
        ("CastMap", {2: 2.5}, {"map_form": "SPARSE", "max_map": 3, "cast_to": "TO_INT64"}, [0, 0, 2]),
    ],
)
def test_maps_become_rows(operator, given, attributes, expected):
    model = single_node(ML + operator, floats(0), **attributes)
    key, value = (
        {str: TensorProto.STRING, int: TensorProto.INT64}.get(type(x), TensorProto.FLOAT)
        for x in next(iter(given.items()))
    )
    model.graph.input[0].type.CopyFrom(helper.make_map_type_proto(key, helper.make_tensor_type_proto(value, [])))
    predictor = load(model, device="reference")
    assert predictor({"x0": given})["y0"].tolist() == [expected]
    assert predictor({"x0": {}})["y0"].shape[0] == 1


@pytest.mark.parametrize(
    ("operator", "attributes", "message"),
    [
        ("LinearRegressor", {"coefficients": [1.0] * 2, "targets": 3}, "the 2 coefficients do not make 3 rows"),
        ("SVMRegressor", {"coefficients": [1.0], "rho": [0.0], "n_supports": 3}, "support_vectors do not make 3 rows"),
        ("LabelEncoder", {"keys_floats": [1.0, 2.0], "values_int64s": [1]}, "2 keys, but 1 values"),
        ("Normalizer", {"norm": "L3"}, "norm must be one of"),
        ("Scaler", {"scales": [1.0]}, "it has no attribute scales"),
    ],
)
def test_inconsistent_attributes_are_named(operator, attributes, message):
    model = single_node(ML + operator, floats([0]), **attributes)
    with pytest.raises(ModelError, match=message):
        load(model, device="reference")([floats([0])])


def test_models_in_doubles_need_no_numpy(model, agrees, noise):
    shapes = {"mean": [5], "scale": [5], "w": [5, 19], "bias": [19], "v": [19, 1]}
    network = model(
        """net (double[n, 5] x) => (double[n, 1] y, double[n, 5] scaled) {
            centred = Sub(x, mean)  scaled = Mul(centred, scale)
            sums = MatMul(scaled, w)  moved = Add(sums, bias)  hidden = Relu(moved)  y = MatMul(hidden, v) }""",
        **{name: noise(*shape).astype(np.float64) for name, shape in shapes.items()},
    )
    calls = [{"x": noise(rows, 5).astype(np.float64)} for rows in (1, 7)]
    assert agrees(network, *calls, atol=1e-12).startswith("ChannelAffine Dense")
    assert {step.backend.id for step in load(network, device="cpu").plan(calls[0]).steps} == {"cpu"}


@pytest.mark.parametrize("classes", [2, 3])
def test_the_names_of_classes_take_no_step(noise, classes):
    x, count = noise(9, 4), 1 if classes == 2 else classes
    options = {
        "coefficients": noise(4 * count),
        "intercepts": noise(count),
        "classlabels_strings": list("abc"[:classes]),
    }
    check_node(ML + "LinearClassifier", x, outputs=2, devices=BOTH, **options)
    plan = load(single_node(ML + "LinearClassifier", x, outputs=2, **options), device="cpu").plan([x])
    assert {step.backend.id for step in plan.steps} == {"cpu"}


def test_a_class_without_a_name_is_an_error(model):
    namer = model(
        "net (float[n, 3] x) => (string[n] y) { at = ArgMax<axis=1, keepdims=0>(x)  y = Gather(names, at) }",
        names=strings("a", "b"),
    )
    with pytest.raises(InputError, match="index 2 is out of range"):
        load(namer, device="reference")([floats([0, 1, 2])])


def test_rows_of_a_support_vector_machine_may_share_a_call(noise):
    weights = {"support_vectors": noise(12), "coefficients": noise(6), "vectors_per_class": [1, 1, 1]}
    weights |= {"rho": noise(3), "prob_a": noise(3), "prob_b": noise(3), "classlabels_strings": list("abc")}
    machine = single_node(ML + "SVMClassifier", noise(5, 4), outputs=2, kernel_type="RBF", **weights)
    assert Prover(load(machine)).doubt({"x0": noise(5, 4)}) is None

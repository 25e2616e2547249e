"""NVIDIA's client, unchanged, against `recaffe serve`."""

import numpy as np
import pytest

from recaffe import __version__

X = np.array([[1, 5, 3], [0.1, np.nan, -np.inf]], np.float32)
both_ways = pytest.mark.parametrize("is_binary", [False, True], ids=["json", "binary"])


@pytest.fixture
def client(server, triton):
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}") as client:
        yield client


@pytest.fixture
def infer(client, triton):
    def call(model, arrays, is_binary=True, names=("y",), class_count=0, **options):
        inputs = [
            triton.InferInput(name, x.shape, triton.np_to_triton_dtype(x.dtype)).set_data_from_numpy(x, is_binary)
            for name, x in arrays.items()
        ]
        outputs = [triton.InferRequestedOutput(name, is_binary, class_count) for name in names]
        return client.infer(model, inputs, outputs=outputs, **options)

    return call


def test_health_and_metadata(client):
    assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("double", "1")
    assert not client.is_model_ready("double", "2") and not client.is_model_ready("absent")
    assert client.get_server_metadata()["version"] == __version__
    assert client.get_model_metadata("dense")["outputs"] == [{"name": "y", "datatype": "FP32", "shape": [-1, 1]}]
    assert [x["name"] for x in client.get_model_metadata("total")["inputs"]] == ["x"]
    assert client.get_model_config("words")["input"] == [{"name": "x", "data_type": "TYPE_STRING", "dims": [-1]}]


@both_ways
@pytest.mark.parametrize(
    "x",
    [X, X[:0], X.astype(np.float64), np.arange(70_000, dtype=np.float32)[None]],
    ids=lambda x: f"{x.dtype}{x.shape}",
)
def test_floats(infer, is_binary, x):
    result = infer("double", {"x": x}, is_binary, request_id="r1", model_version="1")
    np.testing.assert_array_equal(result.as_numpy("y"), 2 * x.astype(np.float32), strict=True)
    assert result.as_numpy("minus") is None and result.get_response()["id"] == "r1"


@both_ways
def test_float16(infer, is_binary):
    x = np.array([0.1, -30000, 6e-8, np.inf], np.float16)
    np.testing.assert_array_equal(infer("half", {"x": x}, is_binary).as_numpy("y"), x + x, strict=True)


@both_ways
def test_strings(infer, is_binary):
    words = ["", 'a "null"', "größe\n", "zero\0"]
    y = infer("words", {"x": np.array(words, object)}, is_binary).as_numpy("y")
    assert y.tolist() == [word.encode() if is_binary else word for word in words] * 2


@both_ways
def test_booleans_and_integers_keep_every_bit(infer, is_binary):
    given = {"c": np.array([-128, 127], np.int8), "a": np.array([True, False]), "b": np.array([2**64 - 1, 1], "u8")}
    result = infer("same", given, is_binary, names="zyx")
    for x, y in zip("abc", "xyz", strict=True):
        np.testing.assert_array_equal(result.as_numpy(y), given[x], strict=True)


def test_json_and_binary_tensors_may_be_mixed(client, triton):
    x = triton.InferInput("x", X.shape, "FP32").set_data_from_numpy(X, binary_data=False)
    for outputs in [triton.InferRequestedOutput("y", False), triton.InferRequestedOutput("minus")], None:
        result = client.infer("double", [x], outputs=outputs)
        np.testing.assert_array_equal([result.as_numpy("y"), result.as_numpy("minus")], [2 * X, -X])


@pytest.mark.parametrize("method", ["gzip", "deflate"])
def test_compressed_requests(infer, method):
    result = infer("double", {"x": X}, request_compression_algorithm=method, response_compression_algorithm=method)
    np.testing.assert_array_equal(result.as_numpy("y"), 2 * X)


def test_classes(infer):
    y = infer("double", {"x": X}, class_count=2).as_numpy("y")
    assert y.tolist() == [[b"10.0:1:green", b"6.0:2:blue"], [b"0.2:0:red", b"-inf:2:blue"]]


def test_a_zip_map_is_served_as_its_scores(client, infer):
    np.testing.assert_array_equal(infer("zipped", {"x": X[:, :2]}).as_numpy("y"), X[:, :2])
    (output,) = client.get_model_metadata("zipped")["outputs"]
    assert (output["shape"], output["parameters"]) == ([-1, 2], {"label_0": "no", "label_1": "yes"})


@both_ways
def test_each_sequence_has_its_own_memories(infer, triton, is_binary):
    def add(*x, **options):
        return infer("total", {"x": np.array(x, np.float32)}, is_binary, **options).as_numpy("y").item()

    assert add(1, sequence_id=7, sequence_start=True) == 1
    assert add(10, sequence_id="7", sequence_start=True) == 10
    assert [add(100), add(100)] == [100, 100]
    with pytest.raises(triton.InferenceServerException, match="declares the shape"):
        add(1, 1, sequence_id=7, sequence_end=True)
    assert add(2, sequence_id=7) == 3
    assert add(20, sequence_id="7", sequence_end=True) == 30
    with pytest.raises(triton.InferenceServerException, match=r"400.*there is no sequence '7'"):
        add(1, sequence_id="7")
    assert add(5, sequence_id=7, sequence_start=True, sequence_end=True) == 5


@pytest.mark.parametrize(
    ("model", "arrays", "options", "status", "words"),
    [
        ("double", {"z": X}, {}, 400, "no input named 'z'. Its inputs are: x."),
        ("double", {}, {}, 400, "does not feed x"),
        ("double", {"x": X}, {"names": ["z"]}, 400, "no output named 'z'"),
        ("double", {"x": X[0]}, {}, 400, "Send the tensor x as x[None]"),
        ("double", {"x": np.ones((1, 1), "u1")}, {}, 400, "Send it as FP32"),
        ("dense", {"x": X.T}, {}, 400, "it looks transposed"),
        ("dense", {"x": X, "w": X[:1].T}, {}, 400, "no input named 'w'"),
        ("lookup", {"i": np.array([4])}, {}, 400, "Gather"),
        ("words", {"x": np.array([b"a"], object)}, {"class_count": 1}, 400, "holds no scores"),
        ("table", {"x": np.ones(10_000, "f4")}, {}, 400, "max_memory"),
        ("double", {"x": np.ones((1, 2**18), "f4")}, {}, 413, "max_body"),
        ("double", {"x": np.ones((1, 2**18), "f4")}, {"request_compression_algorithm": "gzip"}, 413, "max_body"),
        ("count", {"n": np.array(2**60)}, {"timeout": 50_000}, 504, "within 0.05 s"),
        ("../double.onnx", {"x": X}, {}, 404, "not found"),
        ("double.onnx", {"x": X}, {}, 404, "no model named"),
    ],
)
def test_a_bad_request_is_refused_and_the_connection_goes_on(infer, triton, model, arrays, options, status, words):
    with pytest.raises(triton.InferenceServerException) as raised:
        infer(model, arrays, **options)
    assert int(raised.value.status()) == status and words in raised.value.message()
    assert infer("count", {"n": np.array(3)}).as_numpy("y") == 3


def test_no_request_loads_a_model_or_names_memory(client, triton):
    with pytest.raises(triton.InferenceServerException, match="404"):
        client.load_model("listed")
    with pytest.raises(triton.InferenceServerException, match="no shared memory"):
        client.infer("double", [triton.InferInput("x", [1, 1], "FP32").set_shared_memory("region", 4)])

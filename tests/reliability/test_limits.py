"""A small file cannot ask for the impossible, nor reach beyond its folder."""

import tracemalloc

import numpy as np
import pytest
from nets import init_net, net, operator
from onnx import TensorProto, helper
from text_models import parsed

from recaffe.predictor import DeviceError, InputError, ModelError, RecaffeError, load
from recaffe.predictor.executing.instruments import Instruments, instrumented
from recaffe.predictor.runtime import Frame
from recaffe.proto.base.limits import ARENA_BYTES, TENSOR_BYTES, capped
from recaffe.proto.base.resources import usable_memory

IMAGE, WEIGHT, MILLION = np.ones((1, 1, 2, 2), "f4"), np.ones((1, 1, 2, 2), "f4"), 2**20


def onnx_model(text, functions=""):
    return parsed(f"g (float[1,1,2,2] x) => (float[] y) {text} {functions}")


def alone(*operators, **weights):
    return *[init_net(**weights)] * bool(weights), net(*operators, outputs="y")


def sparse_terabyte():
    model = onnx_model("{y = Add(x, w)}")
    values, places = (
        helper.make_tensor("w", TensorProto.FLOAT, [1], [1]),
        helper.make_tensor("", TensorProto.INT64, [1], [0]),
    )
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [MILLION, MILLION]))
    return (model,)


TERABYTES = {
    "a weight": (net(operator("XavierFill", [], "w", shape=[MILLION] * 2)), net(operator("Add", ["x", "w"], "y"))),
    "a constant to fold": alone(
        operator("ConstantFill", [], "w", shape=[MILLION] * 2), operator("Add", ["x", "w"], "y")
    ),
    "margins": alone(operator("GatherPadding", "x", "y", padding_width=2**40)),
    "tiles": alone(operator("Tile", "x", "y", tiles=2**40, axis=0)),
    "a border": alone(operator("PadImage", "x", "y", pad=MILLION, mode="edge")),
    "pads behind a stride": alone(operator("Conv", ["x", "w"], "y", kernel=2, pad=MILLION, stride=MILLION), w=WEIGHT),
    "a dilation": alone(operator("Conv", ["x", "w"], "y", kernel=2, pad=MILLION // 2, dilation=MILLION), w=WEIGHT),
    "a window": alone(operator("AveragePool", "x", "y", kernel=MILLION, pad=MILLION // 2)),
    "phases": alone(operator("ConvTranspose", ["x", "w"], "y", kernel=2, stride=MILLION, pad=MILLION // 2), w=WEIGHT),
    "samples": alone(operator("RoIAlign", ["x", "r"], "y", sampling_ratio=2**40), r=np.zeros((1, 5), "f4")),
    "a depth": alone(operator("OneHot", ["i", "n"], "y"), i=np.array([0]), n=np.array([2**40])),
    "a range": (onnx_model("<float a = {0}, float b = {1e12}, float c = {1}> {r = Range(a, b, c) y = Add(x, r)}"),),
    "axes to compute": (
        onnx_model(
            "<int64[1] n = {1099511627776}, int64[1] a = {1}> {m = Abs(n) r = Expand(a, m) y = ReduceSum(x, r)}"
        ),
    ),
    "a sparse weight": sparse_terabyte(),
}


@pytest.mark.parametrize(("device", "level"), [("reference", 0), ("cpu", 2)])
@pytest.mark.parametrize("name", TERABYTES)
def test_a_terabyte_is_refused_before_it_is_allocated(name, device, level):
    tracemalloc.start()
    try:
        with pytest.raises(RecaffeError, match="RECAFFE_MAX_TENSOR_BYTES"):
            predictor = load(*TERABYTES[name], device=device, optimization=level)
            predictor([IMAGE] * len(predictor.input_names))
        assert tracemalloc.get_traced_memory()[1] < 2**26
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("variable", "value"), [("TENSOR_BYTES", 15), ("ARENA_BYTES", 15), ("OPERATORS", 1), ("NESTING", 0)]
)
def test_each_limit_is_adjustable(variable, value, monkeypatch):
    body = net(operator("Relu", "x", "y"), operator("Sqr", "y", "y"))
    model, feeds = net(operator("If", "c", [], then_net=body, else_net=body), outputs="y"), {"x": IMAGE, "c": True}
    monkeypatch.setenv(name := f"RECAFFE_MAX_{variable}", str(value))
    with pytest.raises(RecaffeError, match=name):
        load(model, device="reference")(feeds)
    monkeypatch.setenv(name, "a lot")
    with pytest.raises(InputError, match=f"{name} must be a whole number"):
        load(model, device="reference")(feeds)
    monkeypatch.setenv(name, "1000")
    assert load(model, device="reference")(feeds)["y"].sum() == 4


def nested_ifs(depth):
    model = net(operator("Relu", "x", "y"), outputs="y")
    for _ in range(depth):
        model = net(operator("If", "c", [], then_net=model), outputs="y")
    return model


def test_deep_nesting_is_refused():
    with pytest.raises(ModelError, match="RECAFFE_MAX_NESTING"):
        load(nested_ifs(28))


def test_nesting_that_multiplies_the_work_of_lowering_counts_as_operators(monkeypatch):
    monkeypatch.setenv("RECAFFE_MAX_OPERATORS", "1000")
    with pytest.raises(ModelError, match="RECAFFE_MAX_OPERATORS"):
        load(nested_ifs(24))({"x": IMAGE, "c": True})


@pytest.mark.parametrize(("last", "limit"), [("Relu", "OPERATORS"), ("own.f0", "NESTING")])
def test_functions_that_multiply_or_call_themselves_are_refused(last, limit):
    callees = [*(f"own.f{index}" for index in range(1, 20)), last]
    header = '<domain: "own", opset_import: ["": 18, "own": 1]>'
    functions = [f"{header} f{i} (x) => (y) {{a = {f}(x) b = {f}(a) y = {f}(b)}}" for i, f in enumerate(callees)]
    with pytest.raises(ModelError, match=f"RECAFFE_MAX_{limit}"):
        load(onnx_model("{y = own.f0(x)}", " ".join(functions)))


def test_an_endless_loop_cannot_fill_memory(monkeypatch):
    monkeypatch.setenv("RECAFFE_MAX_TENSOR_BYTES", "1000")
    body = "b (int64 i, bool c) => (bool d, float[] row) {d = Identity(c) row = Relu(x)}"
    with pytest.raises(InputError, match="a stacked output"):
        load(onnx_model(f'<bool t = {{1}}> {{y = Loop<body = {body}>("", t)}}'), device="reference")(IMAGE)


def test_a_long_chain_needs_no_deep_recursion():
    steps = [operator(("Tanh", "Negative")[index % 2], "x", "x") for index in range(1500)]
    assert 0 < load(net(*steps, outputs="x"), device="reference")(IMAGE)[0].max() < 0.1


def test_memory_that_runs_out_is_a_device_error():
    class Greedy(Frame):
        def run(self, *arguments):
            np.empty(wanted, "u1")
            return super().run(*arguments)

    with instrumented(Instruments(load=Greedy)):
        predictor = load(*alone(operator("Relu", "x", "y")), device="reference")
    wanted = 1
    predictor(IMAGE)
    wanted = 2**60
    for x in IMAGE, IMAGE[0]:
        with pytest.raises(DeviceError, match="more memory than is available"):
            predictor(x)


@pytest.mark.parametrize("name", ["Save", "Checkpoint", "Python", "Print", "Free", "CreateDB"])
def test_a_model_writes_no_file_and_runs_no_code(name, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    pickled = "cos\nmkdir\n(S'ran'\ntR."
    step = operator(name, "y", "z", db="saved", db_type="minidb", to_file=1, pickled_builder=pickled)
    model = net(operator("Relu", "x", "y"), step, outputs=["y", "z"])
    with pytest.raises(RecaffeError):
        load(model, device="reference")(IMAGE)
    assert load(model, outputs=["y"], device="reference")(IMAGE)[0].sum() == 4
    assert not list(tmp_path.iterdir()) and capfd.readouterr() == ("", "")


def test_free_and_print_change_no_result():
    steps = operator("Add", ["x", "w"], "y"), operator("Print", "y", []), operator("Free", "w", "w")
    predictor = load(init_net(w=WEIGHT), net(*steps), device="reference")
    assert [predictor({"x": IMAGE})["y"].sum() for _ in range(2)] == [8, 8]


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/pod/job", {"pod/memory.max": "5000", "pod/job/memory.max": "max"}, 5000),
        ("4:memory:/host/id\n2:cpu:/", {"memory/memory.limit_in_bytes": "7000", "cpu/memory.max": "1"}, 7000),
        ("4:memory:/", {"memory/memory.limit_in_bytes": "9223372036854771712"}, None),
    ],
)
def test_the_memory_is_the_containers_or_else_the_machines(membership, files, expected, tmp_path):
    groups = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": membership, **groups}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    machines = usable_memory(tmp_path / "no groups")
    assert usable_memory(tmp_path) == (expected or machines)
    assert 2**28 < ARENA_BYTES.default == TENSOR_BYTES.default == usable_memory() <= machines < 2**48


def test_a_cap_holds_for_plans_that_were_made_without_it():
    predictor = load(net(operator("Relu", "x", "y"), outputs="y"), device="reference")
    x = np.ones(1000, np.float32)
    predictor(x)
    with capped({ARENA_BYTES: 3000}, "the cap"), pytest.raises(DeviceError, match=r"3,000 bytes \(the cap changes it"):
        predictor(x)
    assert predictor(x)[0].sum() == 1000

"""Each use of the API must end on the stand-in as it does on ONNX Runtime: with the same value, or the same error."""

import copy
import importlib
import inspect
import pickle
import pkgutil
import queue
import types

import numpy as np
import onnx
import onnxruntime
import pytest
from text_models import saved

from recaffe.predictor import RecaffeError, ort

pytestmark = pytest.mark.filterwarnings("ignore:Specified provider")

X = np.float32([[1, -2]])
W = np.float32([7, 9])
PAIR = saved("g (float[N,2] x) => (float[N,2] a, float[N,2] b) { inner = Abs(x) a = Neg(inner) b = Relu(x) }")
WEIGHTED = saved(
    "g (float[N,2] x, float[2] w) => (float[N,2] y) <float[2] w = {1,2}, float k = {3}> {t = Mul(x, k) y = Add(t, w) }"
)
SCORES = saved(
    "g (float[N,2] x) => (int64[N] label, seq(map(string, float)) scores) { label = ArgMax<axis = 1, keepdims = 0>(x) "
    'scores = ai.onnx.ml.ZipMap<classlabels_strings = ["é", "b"]>(x) }'
)
GATHER = saved("g (float[N] x, int64[M] i) => (float[M] y) { y = Gather(x, i) }")
ADD = saved("g (float[N] x, float[M] z) => (float[M] y) { y = Add(x, z) }")


def identity(type_):
    return saved(f"g ({type_} x) => ({type_} y) {{ y = Identity(x) }}")


def plain(value):
    """What two runtimes' results can be compared by."""
    if isinstance(value, np.ndarray):
        return "array", value.dtype, value.shape, value.tolist(), value.flags.writeable, value.flags.c_contiguous
    if isinstance(value, list | tuple):
        return type(value)(map(plain, value))
    if hasattr(type(value), "__members__"):
        return value.name, int(value), str(value), repr(value)
    return type(value), value


def assert_same_outcome(use):
    onnxruntime.set_default_logger_severity(4)  # under Wine, it crashes when it logs
    try:
        expected = use(onnxruntime)
    except Exception as error:
        theirs = getattr(ort.capi.onnxruntime_pybind11_state, type(error).__name__, type(error))
        with pytest.raises(theirs) as caught:
            use(ort)
        assert isinstance(caught.value, RecaffeError | AttributeError)
    else:
        assert plain(use(ort)) == plain(expected)


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def fields(thing):
    return [(name, value) for name in sorted(public(thing)) if not callable(value := getattr(thing, name))]


def options(api, *calls, **values):
    made = api.SessionOptions()
    for name, value in values.items():
        setattr(made, name, value)
    for name, *arguments in calls:
        getattr(made, name)(*arguments)
    return made


NAMES = sorted(
    name
    for name in public(onnxruntime) - {"import_capi_exception"}
    if not isinstance(getattr(onnxruntime, name), types.ModuleType)
)


@pytest.mark.parametrize("name", NAMES)
def test_every_public_name_is_there(name):
    theirs, ours = getattr(onnxruntime, name), getattr(ort, name)
    if name in ort.refused.__all__:
        with pytest.raises(ort.capi.onnxruntime_pybind11_state.NotImplemented, match=name):
            ours()
    elif hasattr(theirs, "__members__"):
        assert {key: int(x) for key, x in ours.__members__.items()} == {
            key: int(x) for key, x in theirs.__members__.items()
        }
    elif isinstance(theirs, type) and name != "SessionIOBinding":
        instances = {"NodeArg": lambda: ort.InferenceSession(PAIR).get_inputs()[0]}
        have = public(instances.get(name, lambda: ours)()) | set(getattr(ours, "__dataclass_fields__", ()))
        assert public(theirs) <= have
    else:
        assert callable(ours) == callable(theirs)


@pytest.mark.parametrize("name", ["InferenceSession", "IOBinding", "OrtValue", "OrtDevice"])
def test_methods_have_the_same_parameters(name):
    def parameters(owner, method):
        return [(p.name, p.default) for p in inspect.signature(getattr(owner, method)).parameters.values()]

    theirs, ours = getattr(onnxruntime, name), getattr(ort, name)
    for method in public(theirs) | ({"__init__"} if name == "InferenceSession" else set()):
        if ("keywords", inspect.Parameter.empty) not in parameters(ours, method):
            assert parameters(ours, method) == parameters(theirs, method), method


def test_the_inner_modules_have_the_exceptions_and_classes():
    modules = [info.name for info in pkgutil.iter_modules(ort.capi.__path__)]
    assert len(modules) == 3
    for module in modules:
        theirs, ours = (importlib.import_module(f"{api.__name__}.capi.{module}") for api in (onnxruntime, ort))
        classes = {name: value for name in public(theirs) if isinstance(value := getattr(theirs, name), type)}
        assert {name for name, value in classes.items() if issubclass(value, Exception) or name in NAMES} <= public(
            ours
        )


DESCRIBED = {
    "weights": WEIGHTED,
    "weights that must be inputs": saved(
        "g (float[2] x, float[2] w) => (float[2] y) <float[2] w = {1, 2}> { y = Add(x, w) }", ir_version=3
    ),
    "open and empty axes": saved("g (float[0,-1,?,N] x, int64 unread) => (float[0,?,?,N] y) { y = Abs(x) }"),
    "inferred shapes": saved(
        "g (float[N,2] x) => (float[] a, float[N,C] b, int64[?,?] c) { a = Abs(x) b = Neg(x) c = NonZero(x) }"
    ),
    "an output twice": saved("g (float[2] x) => (float[2] y, float[2] y) { y = Abs(x) }"),
    "maps": SCORES,
    "metadata": saved(
        "main (float x) => (float y) { y = Abs(x) }",
        ', producer_name: "p", producer_version: "1", domain: "d", model_version: 0, doc_string: "text", '
        'metadata_props: ["labels": "a,b", "domain": "own"]',
    ),
    **{type_: identity(type_) for type_ in ("float[]", "double[1]", "float16[N]", "uint8[N]", "bool", "string[N]")},
    **{type_: identity(type_) for type_ in ("seq(float[N])", "optional(float[N])", "optional(seq(int64[2]))")},
}


@pytest.mark.parametrize("model", DESCRIBED)
def test_a_model_is_described_alike(model):
    def use(api):
        session = api.InferenceSession(DESCRIBED[model])
        ends = session.get_inputs(), session.get_outputs(), session.get_overridable_initializers()
        return [[(x.name, x.type, x.shape, str(x)) for x in end] for end in ends], fields(session.get_modelmeta())

    assert_same_outcome(use)


CALLS = {
    "all outputs": (PAIR, None, {"x": X}),
    "an empty list of outputs": (PAIR, [], {"x": X}),
    "outputs in another order": (PAIR, ["b", "a"], {"x": X}),
    "an output twice": (PAIR, ("a", "a"), {"x": X}),
    "a set of outputs": (PAIR, {"b"}, {"x": X}),
    "a name in place of a list": (PAIR, "a", {"x": X}),
    "no name": (PAIR, [None], {"x": X}),
    "an inner value": (PAIR, ["inner"], {"x": X}),
    "an output that the model lists twice": (DESCRIBED["an output twice"], None, {"x": W}),
    "a missing input": (PAIR, None, {}),
    "an unknown input": (PAIR, None, {"x": X, "z": X}),
    "None for an unknown input": (PAIR, None, {"x": X, "z": None}),
    "None for an input": (PAIR, None, {"x": None}),
    "float64": (PAIR, None, {"x": X.astype(np.float64)}),
    "integers": (PAIR, None, {"x": X.astype(np.int32)}),
    "another rank": (PAIR, None, {"x": X[0]}),
    "another size": (PAIR, None, {"x": X[:, :1]}),
    "no rows": (PAIR, None, {"x": X[:0]}),
    "columns first": (PAIR, None, {"x": np.asfortranarray([W, -W])}),
    "an unpickled array": (PAIR, None, {"x": pickle.loads(pickle.dumps(X))}),
    "a subclass": (PAIR, None, {"x": X.view(np.recarray)}),
    "nested lists": (PAIR, None, {"x": [[1, -2]]}),
    "a list of rows": (PAIR, None, {"x": [np.ones(2)]}),
    "ragged lists": (PAIR, None, {"x": [[1, 2], [1]]}),
    "tuples": (PAIR, None, {"x": ((1, 2),)}),
    "the default weight": (WEIGHTED, None, {"x": X}),
    "an overridden weight": (WEIGHTED, None, {"w": W, "x": X}),
    "a weight that is no input": (WEIGHTED, None, {"x": X, "k": np.array(1, np.float32)}),
    "a list for integers": (identity("int64[N]"), None, {"x": [1.7, True]}),
    "an empty list": (identity("int64[N]"), None, {"x": []}),
    "int32 for int64": (identity("int64[N]"), None, {"x": np.int32([1])}),
    "a list for booleans": (identity("bool[N]"), None, {"x": [2, 0]}),
    "a scalar": (identity("int64"), None, {"x": np.array(3)}),
    "a vector for a scalar": (identity("int64"), None, {"x": np.array([3])}),
    "a list for a scalar": (identity("int64"), None, {"x": [3, 4]}),
    "a bare number": (identity("int64"), None, {"x": 3}),
    "a list of strings": (identity("string[N,M]"), None, {"x": [["é", ""]]}),
    "an array of strings": (identity("string[N]"), None, {"x": np.array(["é", "b"])}),
    "objects for strings": (identity("string[N]"), None, {"x": np.array(["a", None, np.nan, 2], object)}),
    "numbers for strings": (identity("string[N]"), None, {"x": W}),
    "a sequence": (identity("seq(float[N])"), None, {"x": [W, W[:1]]}),
    "an empty sequence": (identity("seq(float[N])"), None, {"x": []}),
    "a sequence of strings": (identity("seq(string[N])"), None, {"x": [np.array(["é"], object)]}),
    "an optional": (identity("optional(float[N])"), None, {"x": [1]}),
    "an optional that is None": (identity("optional(float[N])"), None, {"x": None}),
    "an optional that is left out": (identity("optional(float[N])"), None, {}),
    "maps": (SCORES, None, {"x": X}),
    "labels without their maps": (SCORES, ["label"], {"x": X}),
    "a bad index": (GATHER, None, {"x": W, "i": [5]}),
    "sizes that do not fit each other": (ADD, None, {"x": W, "z": [1, 2, 3]}),
}


@pytest.mark.parametrize("call", CALLS)
def test_a_call_ends_alike(call):
    model, names, feeds = CALLS[call]
    assert_same_outcome(lambda api: api.InferenceSession(model).run(names, feeds))


FILES = {
    "a model": PAIR,
    "text": b"hello there",
    "half a model": PAIR[:-9],
    "nothing": b"",
    "an unknown standard operator": saved("g (float x) => (float y) { y = Foo(x) }"),
    "a custom operator": saved("g (float x) => (float y) { y = custom.Foo(x) }"),
    "a broken link": saved("g (float x) => (float y) { y = Relu(z) }"),
}


@pytest.mark.parametrize("content", FILES)
def test_a_file_opens_alike(content, tmp_path):
    (tmp_path / "m.onnx").write_bytes(FILES[content])
    for source in FILES[content], tmp_path / "m.onnx", str(tmp_path / "m.onnx"), tmp_path / "absent.onnx", tmp_path, 3:
        assert_same_outcome(lambda api, source=source: api.InferenceSession(source).run(None, {"x": X}))


def terminated(api):
    session, run_options = api.InferenceSession(PAIR), api.RunOptions()
    run_options.terminate = True
    return session.run(None, {"x": X}, run_options)


def called_back(api, names, x):
    session, replies = api.InferenceSession(PAIR, options(api, intra_op_num_threads=2)), queue.Queue()
    session.run_async(names, {"x": x}, lambda *reply: replies.put(reply), "mine")
    results, user_data, message = replies.get(timeout=120)
    return results, user_data, bool(message)


def with_weight(api, name, array):
    value = api.OrtValue.ortvalue_from_numpy(array)
    return api.InferenceSession(WEIGHTED, options(api, ("add_initializer", name, value))).run(None, {"x": X})


def described_value(value):
    if not value.is_tensor():
        return value.data_type(), value.is_tensor_sequence(), value.has_value()
    facts = value.shape(), value.data_type(), value.element_type(), value.tensor_size_in_bytes(), value.device_name()
    return *facts, value.is_tensor_sequence(), value.is_sparse_tensor(), value.numpy(), np.asarray(value)


def updated(api, data):
    array = X.copy()
    value = api.OrtValue.ortvalue_from_numpy(array)
    value.update_inplace(data)
    return array, value.data_ptr() == array.ctypes.data, np.from_dlpack(value).tolist()


def with_values(api, model):
    values = api.InferenceSession(model).run_with_ort_values(None, {"x": api.OrtValue.ortvalue_from_numpy(X)})
    return [described_value(value) for value in values]


def bound(api, *calls):
    session = api.InferenceSession(PAIR)
    binding = session.io_binding()
    for name, *arguments in calls:
        getattr(binding, name)(*arguments)
    session.run_with_iobinding(binding)
    return binding.copy_outputs_to_cpu(), [described_value(value) for value in binding.get_outputs()]


def bound_to_memory(api, shape=(1, 2), dtype=np.float32):
    session, x, a, b = api.InferenceSession(PAIR), X.copy(), np.zeros(shape, dtype), np.zeros_like(X)
    binding = api.IOBinding(session)
    binding.bind_input("x", "cpu", 0, onnx.TensorProto.FLOAT, x.shape, x.ctypes.data)
    binding.bind_output("a", "cpu", 0, dtype, shape, a.ctypes.data)
    binding.bind_ortvalue_output("b", api.OrtValue.ortvalue_from_numpy(b))
    session.run_with_iobinding(binding)
    first = binding.copy_outputs_to_cpu()
    x *= -3
    binding.synchronize_inputs()
    session.run_with_iobinding(binding, api.RunOptions())
    return first, a, b, binding.get_outputs()[0].data_ptr() == a.ctypes.data


def memory_infos(api):
    session = api.InferenceSession(PAIR)
    return [fields(info) for info in (*session.get_input_memory_infos(), *session.get_output_memory_infos())]


def reopened(api, providers):
    session = api.InferenceSession(PAIR, providers=providers)
    session.set_providers(providers)
    return session.get_providers(), session.get_provider_options()


FEED = "bind_cpu_input", "x", X
USES = {
    "the build": lambda api: (api.get_device(), api.has_collective_ops(), api.package_name, api.cuda_version),
    "the version": lambda api: api.__version__ == api.get_version_string() == api.version,
    "the last provider": lambda api: (api.get_available_providers()[-1], api.get_all_providers()[-1]),
    "a severity out of range": lambda api: api.set_default_logger_severity(9),
    "the session's defaults": lambda api: fields(api.SessionOptions()),
    "a call's defaults": lambda api: fields(api.RunOptions()),
    "a misspelt option": lambda api: options(api, intra_op_threads=1),
    "a string for a number": lambda api: options(api, intra_op_num_threads="1"),
    "None for a number": lambda api: options(api, intra_op_num_threads=None),
    "a number for a level": lambda api: options(api, graph_optimization_level=1),
    "converted options": lambda api: fields(options(api, inter_op_num_threads=np.int64(2), enable_mem_pattern=0)),
    "the options of a session": lambda api: fields(
        api.InferenceSession(PAIR, options(api, intra_op_num_threads=-1)).get_session_options()
    ),
    "providers in place of options": lambda api: api.InferenceSession(PAIR, ["CPUExecutionProvider"]),
    "an entry": lambda api: options(api, ("add_session_config_entry", "a", "1")).get_session_config_entry("a"),
    "an entry that is no string": lambda api: options(api, ("add_session_config_entry", "a", 1)),
    "an entry without a key": lambda api: options(api, ("add_session_config_entry", "", "1")),
    "a missing entry": lambda api: api.RunOptions().get_run_config_entry("a"),
    "a missing library": lambda api: options(api, ("register_custom_ops_library", "absent.so")),
    "an added provider": lambda api: options(api, ("add_provider", "CPUExecutionProvider", {})).has_providers(),
    "a cancelled load": lambda api: api.InferenceSession(PAIR, options(api, ("set_load_cancellation_flag", True))),
    "a named axis": lambda api: [
        end()[0].shape
        for session in [api.InferenceSession(PAIR, options(api, ("add_free_dimension_override_by_name", "N", 3)))]
        for end in (session.get_inputs, session.get_outputs)
    ],
    "a replaced weight": lambda api: with_weight(api, "w", W),
    "a weight that the model lacks": lambda api: with_weight(api, "other", W),
    "providers with options": lambda api: reopened(api, [("CPUExecutionProvider", {"a": 1})]),
    "an absent provider": lambda api: reopened(api, ["CUDAExecutionProvider", "CPUExecutionProvider"]),
    "no providers": lambda api: reopened(api, []),
    "memory": memory_infos,
    "no profile": lambda api: api.InferenceSession(PAIR).end_profiling(),
    "a copy": lambda api: copy.copy(api.InferenceSession(PAIR)).run(None, {"x": X}),
    "terminate": terminated,
    "a callback": lambda api: called_back(api, ["b"], X),
    "a callback after an error": lambda api: called_back(api, None, X[0]),
    "a value": lambda api: described_value(api.OrtValue.ortvalue_from_numpy(X)),
    "a scalar value": lambda api: described_value(api.OrtValue.ortvalue_from_numpy(np.array(True))),
    "a value from a view": lambda api: described_value(api.OrtValue.ortvalue_from_numpy(np.arange(6)[::2])),
    "a value of strings": lambda api: api.OrtValue.ortvalue_from_numpy(np.array(["a"])),
    "a value from a list": lambda api: api.OrtValue.ortvalue_from_numpy([1.0]),
    "a value on a GPU": lambda api: api.OrtValue.ortvalue_from_numpy(X, "cuda"),
    "each element type": lambda api: [
        described_value(api.OrtValue.ortvalue_from_shape_and_type([0, 2], code))[:5]
        for code in range(1, 14)
        if code != 8
    ],
    "bits as another type": lambda api: api.OrtValue.ortvalue_from_numpy_with_onnx_type(X, 6).numpy(),
    "bits of another width": lambda api: api.OrtValue.ortvalue_from_numpy_with_onnx_type(X, 7),
    "DLPack": lambda api: [api.OrtValue.from_dlpack(x).numpy().tolist() for x in (X, X.__dlpack__())],
    "an update": lambda api: updated(api, W),
    "an update of another size": lambda api: updated(api, W[:1]),
    "an update from a list": lambda api: updated(api, [1, 2]),
    "a value as a feed": lambda api: api.InferenceSession(PAIR).run(None, {"x": api.OrtValue.ortvalue_from_numpy(X)}),
    "values in and out": lambda api: with_values(api, SCORES),
    "a sequence as a value": lambda api: with_values(
        api, saved("g (float[N,2] x) => (seq(float[N,2]) y) { y = SequenceConstruct(x, x) }")
    ),
    "a binding": lambda api: bound(api, FEED, ("bind_output", "b"), ("bind_output", "a"), ("bind_output", "b")),
    "a cleared binding": lambda api: bound(
        api, FEED, ("bind_output", "b"), ("clear_binding_outputs",), ("bind_output", "a")
    ),
    "no bound output": lambda api: bound(api, FEED),
    "no bound input": lambda api: bound(api, FEED, ("clear_binding_inputs",), ("bind_output", "a")),
    "an unknown bound input": lambda api: bound(api, ("bind_cpu_input", "z", X)),
    "an unknown bound output": lambda api: bound(api, FEED, ("bind_output", "z")),
    "a bound input of another rank": lambda api: bound(api, ("bind_cpu_input", "x", W), ("bind_output", "a")),
    "a pointer without a shape": lambda api: bound(api, ("bind_output", "a", "cpu", 0, None, None, X.ctypes.data)),
    "another session's binding": lambda api: api.InferenceSession(PAIR).run_with_iobinding(
        api.InferenceSession(PAIR).io_binding()
    ),
    "the caller's memory": bound_to_memory,
    "memory of another shape": lambda api: bound_to_memory(api, shape=(3, 2)),
    "memory of another type": lambda api: bound_to_memory(api, dtype=np.float64),
}


@pytest.mark.parametrize("use", USES)
def test_a_use_ends_alike(use):
    assert_same_outcome(USES[use])

"""Valid models with inputs that fit them, for the fuzzer to damage."""

import struct
import warnings
from typing import NamedTuple

import numpy as np
from google.protobuf.message import Message
from nets import init_net, net, operator

from recaffe.ops.caffe2.arguments import Floats, Ints, keyword_parameters
from recaffe.ops.caffe2.table import OPERATORS
from recaffe.proto import BlobProto, MetaNetDef, TensorProto


class Case(NamedTuple):
    files: list[Message | bytes]
    feeds: dict[str, np.ndarray]


def ramp(*shape, dtype="f4"):
    return (np.arange(np.prod(shape, dtype=int)) % 3 + (np.dtype(dtype).kind == "f") / 2).reshape(shape).astype(dtype)


def caffe2_nets():
    image, rows = {"x": ramp(1, 4, 8, 8)}, {"x": ramp(2, 4)}
    statistics = {name: ramp(4) for name in ("scale", "shift", "mean", "variance")}
    weights = init_net(w=ramp(4, 4, 3, 3), dw=ramp(4, 1, 3, 3), b=ramp(4), fc=ramp(4, 4), **statistics)
    layers = [
        operator("PadImage", "x", "y", mode="reflect", pad=1),
        operator("Conv", ["y", "w", "b"], "y", kernel=3, pad=1, stride=1, dilation=1),
        operator("SpatialBN", ["y", *statistics], "y", is_test=1),
        operator("Relu", "y", "y"),
        operator("Conv", ["y", "dw", "b"], "y", kernels=[3, 3], pads=[1] * 4, strides=[1, 1], group=4),
        operator("ChannelShuffle", "y", "y", group=2),
        operator("MaxPool", "y", "y", kernel=2, stride=2, pad=0),
        operator("ConvTranspose", ["y", "w", "b"], "y", kernel=3, stride=2, pad=1, adj=0),
        operator("AveragePool", "y", "y", kernel=3, stride=1, pad=1, legacy_pad=3),
        operator("LRN", "y", "y", size=3, alpha=0.1, beta=0.75),
        operator("ResizeNearest", "y", "y", width_scale=2.0, height_scale=2.0),
        operator("Concat", ["y", "y"], ["y", "sizes"], axis=2),
        operator("Split", "y", ["y", "z"], axis=2),
        operator("Sum", ["y", "z"], "y"),
    ]
    for start in range(len(layers) - 3):
        yield Case([weights, net(operator("Copy", "x", "y"), *layers[start : start + 3], outputs="y")], image)
    dense = [operator("FC", ["x", "fc", "b"], "y"), operator("Softmax", "y", "y")]
    yield Case([weights, net(*dense, inputs=["x", "fc", "b"], outputs="y")], rows)
    branch = operator("If", "c", [], then_net=net(*dense), else_net=net(operator("Tile", "x", "y", tiles=2, axis=0)))
    yield Case([weights, net(branch, outputs="y")], rows | {"c": np.array(True)})
    do = operator(
        "Do", ["x", "s"], ["y", "s"], net=net(operator("Sqr", "a", "r")), inner_blobs=["a", "r"], outer_blobs_idx=[0, 1]
    )
    yield Case([net(operator("CreateScope", [], "s"), do, outputs="y")], rows)
    body = net(operator("Add", ["i", "one"], "i"), operator("Tanh", "x", "x"))
    loop = operator("While", "c", [], loop_net=body, cond_net=net(operator("LT", ["i", "n"], "c")))
    yield Case([init_net(i=np.array(0), one=np.array(1), n=np.array(3)), net(loop, outputs="x")], rows)
    lookup = operator("SparseLengthsSum", ["fc", "ids", "lengths"], "y")
    yield Case([weights, net(lookup, outputs="y")], {"ids": ramp(3, dtype="i8"), "lengths": ramp(3, dtype="i4")})
    boxes = np.array([[0, 1, 1, 6, 6]], "f4")
    for name in "RoIAlign", "RoIPool":
        yield Case(
            [net(operator(name, ["x", "r"], "y", pooled_h=2, pooled_w=2, sampling_ratio=2, is_test=1))],
            image | {"r": boxes},
        )

    meta = MetaNetDef()
    meta.nets.add(key="PREDICT_NET_TYPE", value=net(*dense))
    meta.nets.add(key="GLOBAL_INIT_NET_TYPE", value=init_net(fc=ramp(4, 4), b=ramp(4)))
    meta.blobs.add(key="INPUTS_BLOB_TYPE", value=["x"])
    meta.blobs.add(key="OUTPUTS_BLOB_TYPE", value=["y"])
    yield Case([meta], rows)
    exported = MetaNetDef.FromString(meta.SerializeToString())
    exported.nets[1].value.CopyFrom(net(operator("Load", "!!PREDICTOR_DBREADER", ["fc", "b"])))
    records = {
        b"!!META_NET_DEF": BlobProto(type="std::string", content=exported.SerializeToString()),
        b"fc#%0": BlobProto(type="Tensor", tensor=TensorProto(dims=[4, 4], float_data=range(16))),
        b"b#%0": BlobProto(
            type="Tensor", tensor=TensorProto(dims=[4], float_data=range(4), segment={"begin": 0, "end": 4})
        ),
    }
    encoded = {key: value.SerializeToString() for key, value in records.items()}
    yield Case([b"".join(struct.pack("<ii", len(k), len(v)) + k + v for k, v in encoded.items())], rows)


def guessed_operator(random):
    """A net of any one Caffe2 operator, with inputs and arguments of the kinds that its signature asks for."""
    name = random.choice(sorted(OPERATORS))
    entry = OPERATORS[name]
    shape = random.choice([(3,), (3, 3), (3, 3, 3), (3, 3, 3, 3), (1, 4, 4, 4), (4, 4)])
    arrays = {}
    for index in range(random.randint(entry.min_inputs, min(entry.max_inputs, entry.min_inputs + 2))):
        dtype = (entry.role(index).dtypes or [np.dtype(random.choice(["f4", "f4", "f4", "i4"]))])[0]
        sizes = random.choice([shape, shape, shape[:1], ()] if index else [shape]) if dtype.kind == "f" else shape[:1]
        arrays[f"x{index}"] = ramp(*sizes, dtype=dtype)
    outputs = [f"y{index}" for index in range(random.randint(1, min(max(entry.outputs, 1), 3)))]
    step = operator(name, list(arrays), outputs, **dict(_guessed_arguments(random, entry.function)))
    weights = {
        x: arrays.pop(x)
        for x in list(arrays)[1:]
        if random.random() < 0.3 and arrays[x].dtype in ("f4", "i4", "i8") and arrays[x].ndim
    }
    return Case([*[init_net(**weights)] * bool(weights), net(step, outputs=outputs)], arrays)


def _guessed_arguments(random, function):
    for name, (kind, *_), is_required in keyword_parameters(function):
        small = random.choice([0, 1, 1, 2, 3])
        guesses = {
            int: small,
            bool: small % 2,
            float: small + 0.5,
            Ints: [small] * random.randint(1, 3),
            Floats: [0.5, 1.0],
        }
        if random.random() < 0.15:
            extreme = random.choice([-1, -(2**40), 2**31 - 1, 2**40, 2**63 - 1])
            guesses |= {int: extreme, float: float(extreme), Ints: [extreme] * small or [extreme]}
        if hasattr(kind, "__dataclass_fields__"):
            yield from (pair for pair in _guessed_arguments(random, kind) if random.random() < 0.3)
            yield from {"kernel": 3}.items() if "kernel" in kind.__dataclass_fields__ else ()
        elif kind in guesses and (is_required or random.random() < 0.5):
            yield name, guesses[kind]


def onnx_cases():
    """The standard's own cases, each as it is and with all but its first input as weights."""
    from onnx import ModelProto, numpy_helper
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases(None)
    for case in cases:
        arrays = case.data_sets[0][0]
        is_small = all(isinstance(x, np.ndarray | np.generic) and x.size < 2000 for x in arrays)
        if not is_small or len(case.model.graph.node) > 12:
            continue
        feeds = {info.name: np.asarray(x) for info, x in zip(case.model.graph.input, arrays, strict=False)}
        yield Case([case.model], feeds)
        model = ModelProto.FromString(case.model.SerializeToString())
        model.graph.initializer.extend(numpy_helper.from_array(feeds[name], name) for name in list(feeds)[1:])
        for info in model.graph.input:
            info.type.tensor_type.ClearField("shape")
        yield Case([model], dict(list(feeds.items())[:1]))

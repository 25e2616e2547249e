"""Each form against its op's reference, exported once with open sizes and run at several."""

import itertools

import numpy as np
import pytest
from graphs import noise, random

pytest.importorskip("onnx")

from recaffe.ops.defs.key_cache import Shelf
from recaffe.ops.defs.quantized import Rounding
from recaffe.ops.defs.recurrence import GATES
from recaffe.ops.defs.tables import encode_rows
from recaffe.ops.defs.window import Window
from recaffe.ops.ir.builder import Builder
from recaffe.ops.ir.graph import Value, constant
from recaffe.ops.ir.types import TensorType
from recaffe.ops.onnx.export import ExportedInput, NeedsSizesError, export_graph
from recaffe.predictor import UnsupportedError


@pytest.fixture
def agrees(path, session_of):
    def export(op, x, shape, weights, attrs):
        builder, value = Builder(), Value("x", TensorType(x.dtype, shape))
        node = builder.node(op, value, *(None if w is None else constant(w) for w in weights), **attrs)
        port = ExportedInput("x", tuple(f"size{axis}" if size is None else size for axis, size in enumerate(shape)))
        names = [f"y{index}" for index in range(len(node.outputs))]
        export_graph(builder.graph([value], node.outputs), [port], names, {}).save(path)
        return node, session_of(path)

    def check(op, examples, *weights, **attrs):
        try:
            runs = [export(op, examples[0], (None,) * examples[0].ndim, weights, attrs)] * len(examples)
        except NeedsSizesError:
            runs = [export(op, x, x.shape, weights, attrs) for x in examples]
        for x, (node, session) in zip(examples, runs, strict=True):
            for got, want in zip(session.run(None, {"x": x}), node.evaluate([x, *weights]), strict=True):
                # For the maximum of a window that lies wholly in padding, runtimes give the lowest float, not -inf.
                want = np.where(want == -np.inf, np.finfo(np.float32).min, want) if op == "MaxPool" else want
                np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5, strict=True)

    return check


IMAGES = [noise(2, 2, size, size + 3) for size in (5, 6, 7)]
MODES = ["explicit", "ceil", "caffe", "same_upper", "same_lower", "caffe2_same"]
WINDOWS = [
    ((kernel, kernel), Window((stride, stride), (1, 1), pads, mode))
    for mode, kernel, stride in itertools.product(MODES, (2, 3), (1, 2, 3))
    for pads in [(0, 0, 0, 0), (1, 0, 1, 1)][: 1 if "same" in mode else 2]
]


@pytest.mark.parametrize(("kernel", "window"), WINDOWS)
def test_every_padding_mode_holds_at_every_size(agrees, kernel, window):
    agrees("MaxPool", IMAGES, kernel=kernel, window=window)
    for divisor in "input", "padded", "window":
        agrees("AveragePool", IMAGES, kernel=kernel, window=window, divisor=divisor)
    agrees("Conv", IMAGES, noise(3, 2, *kernel), noise(3), window=window)


@pytest.mark.parametrize("mode", ["explicit", "same_upper", "same_lower"])
@pytest.mark.parametrize(("stride", "extra"), [(1, 0), (2, 1), (4, 0), (4, 3)])
def test_transposed_convolution(agrees, mode, stride, extra):
    window = Window((stride, stride), (1, 1), (1, 0, 0, 1), mode)
    agrees("ConvTranspose", IMAGES, noise(2, 3, 3, 3), noise(3), window=window, output_padding=(extra, 0))


@pytest.mark.parametrize("op", ["Expm1", "Log1p", "Silu", "Gelu", "GeluTanh", "HardSwish", "Softplus"])
def test_activations(agrees, op):
    agrees(op, [np.array([-0.9, -1e-9, 0, 1e-6, 0.4, 3, 50], np.float32)])


def test_a_zero_in_a_shape_copies_unless_the_input_is_empty(agrees):
    agrees("Reshape", [noise(2, 3, 4), noise(2, 0, 4)], np.array([0, -1]), zero_copies="unless_empty")


def test_top_k_pads_a_short_axis(agrees):
    agrees("TopK", [noise(2, 5), noise(3, 2)], np.array(3), axis=1)


@pytest.mark.parametrize("reduction", ["sum", "mean", "max"])
@pytest.mark.parametrize("bits", [8, 4, 2])
def test_embedding_bags_over_fused_tables(agrees, reduction, bits):
    tables = [encode_rows(noise(6, 8) * scale, bits=bits) for scale in (1, 1e-4)]
    lengths, indices = np.array([0, 2, 0, 3, 0], np.int32), np.array([5, 0, 1, 1, 3])
    agrees("SegmentReduce", tables, lengths, indices, noise(5), reduction=reduction, bits=bits)


def test_runs_and_groups(agrees):
    examples = [np.array([2, 0, 3, 2], np.int32), np.array([0, 0], np.int32), np.array([], np.int32)]
    agrees("Runs", examples)
    agrees("Group", examples)


def random_bytes(*shape, dtype=np.uint8):
    return random.integers(0, 256, shape, np.uint8).view(dtype)


@pytest.mark.parametrize("result", ["sums", "floats", "bytes"])
@pytest.mark.parametrize(("dtype", "zeros"), [(np.uint8, ()), (np.int8, ()), (np.int8, (8,))])
@pytest.mark.parametrize(
    ("op", "shape"), [("Dense", (8, 16)), ("Conv", (8, 8, 3, 3)), ("ConvTranspose", (16, 4, 3, 3))]
)
def test_integer_layers_give_the_same_numbers(agrees, op, shape, dtype, zeros, result):
    attrs = {"window": Window((2, 1), (1, 1), (1, 1, 1, 1)), "group": 2, "channels_last": True} if shape[2:] else {}
    attrs |= {"output_padding": (1, 0)} if op == "ConvTranspose" else {}
    bias = noise(8) if result == "floats" else random.integers(-999, 999, 8, np.int32)
    factors = np.abs(noise(8)) / 999
    scales = {"sums": [], "floats": [factors, np.array(0.5, np.float32)], "bytes": [factors]}[result]
    operands = random_bytes(*shape, dtype=dtype), bias, None, random_bytes(), random_bytes(*zeros, dtype=dtype), *scales
    rounding = Rounding(40, 40, 250) if result == "bytes" else None
    agrees(f"Quantized{op}", [random_bytes(2, 9, 8, 16)], *operands, rounding=rounding, **attrs)


def test_arithmetic_on_bytes(agrees):
    x, other, shared = [random_bytes(2, 3, 7, 6)], random_bytes(7, 1), {"rounding": Rounding(128, 9)}
    agrees("QuantizedSum", x, other, zero_points=(100, 7), factors=(0.5, 0.3), offset=-3.0, **shared)
    agrees("QuantizedProduct", x, other, zero_points=(100, 7), factor=0.01, offset=5.0, **shared)
    agrees("Lookup", [x[0].view(np.int8)], table=random_bytes(256).tobytes())
    shared |= {"window": Window((2, 2), (1, 1), (1, 0, 1, 1), "ceil"), "zero_point": 100, "scales": (0.2, 0.1)}
    for kernel, divisor in itertools.product([(), (3, 2)], ["input", "padded", "window"]):
        agrees("QuantizedAveragePool", x, kernel=kernel, divisor=divisor, **shared)


@pytest.mark.parametrize(("shape", "block_size"), [((), 0), ((6,), 0), ((2, 2), 4)])
def test_quantizing_and_back(agrees, shape, block_size):
    scale, spacing = np.full(shape, 0.1, np.float32), {"axis": 1, "block_size": block_size}
    agrees("Quantize", [noise(2, 6)], scale, np.array(1, np.int8), bounds=(-8, 7), **spacing)
    for dtype in np.int8, np.uint16, *[np.int32] * (not block_size):
        agrees("Dequantize", [random_bytes(2, 6).astype(dtype)], scale, np.full(shape, 3, dtype), **spacing)
    agrees("DynamicQuantize", [noise(2, 6)])


def test_attention_within_reach(agrees):
    keys, reach = noise(2, 2, 5, 8), np.array([[[-9, 2], [1, 4], [3, 3]]])
    keys[:, :, 4] = np.nan
    agrees("Attention", [noise(2, 3, 16)], *keys, None, None, reach, heads=4, kv_heads=2, scale=0.5)


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("shape", [(2, 3, 14), (2, 2, 3, 6)])
def test_rotary(agrees, shape, interleaved):
    agrees("Rotary", [noise(*shape)], *noise(2, 1, 3, 6), heads=2, interleaved=interleaved)


def test_a_cache_is_extended(agrees):
    agrees("ExtendCache", [noise(2, 2, n, 3) for n in (4, 9)], noise(2, 2, 2, 3), np.array([4, 1]), np.array(6))


def test_the_ops_on_a_store_are_refused(agrees):
    with pytest.raises(UnsupportedError, match="WriteCache"):
        agrees("WriteCache", [noise(1, 1, 2, 4)], noise(1, 4096), np.array(0), shelf=Shelf(0, 1, 4))


def test_attention_with_shared_keys(agrees):
    agrees("Attention", [noise(2, 3, 16)], noise(2, 5, 8), noise(2, 5, 8), heads=4, kv_heads=2, scale=0.5)
    masks = np.float32([[0, 0, -9], [-np.inf] * 3]), np.float32([1, 1, 0])
    keys = noise(1, 3, 4), noise(1, 3, 4)
    agrees("Attention", [noise(1, 2, 4)], *keys, *masks, heads=1, kv_heads=1, scale=0.5, zeroes_nans=True)


@pytest.mark.parametrize("backwards", [(False,), (True,), (False, True)])
@pytest.mark.parametrize("cell", GATES)
def test_recurrence(agrees, cell, backwards):
    sides, width = len(backwards), GATES[cell] * 5
    states = noise(sides, 3, 5), noise(sides, 3, 5) if cell == "lstm" else None
    inputs = noise(sides, width, 5) / 2, noise(sides, width), *states, np.int32([2, 0, 6])
    examples = [noise(steps, 3, sides * width) for steps in (4, 7)]
    agrees("Recurrence", examples, *inputs, cell=cell, units=5, backwards=backwards)


@pytest.mark.parametrize(("dtype", "lengths"), [(np.int8, None), (np.uint8, np.int32([2, 0, 6]))])
def test_recurrence_with_byte_weights(agrees, dtype, lengths):
    codes = np.random.default_rng(0).integers(0, 256, (2, 20, 6)).astype(dtype)
    inputs = (
        codes[..., 1:],
        noise(2, 20),
        noise(2, 3, 5),
        noise(2, 3, 5),
        lengths,
        codes[..., 0],
        noise(2, 20) / 256,
    )
    examples = [noise(steps, 3, 40) for steps in (1, 4)]
    agrees("Recurrence", examples, *inputs, cell="lstm", units=5, backwards=(False, True))


@pytest.mark.parametrize(("bits", "rounds", "has_zeros"), [(2, False, True), (4, True, False), (8, True, True)])
def test_packed_weights(path, session_of, agrees, bits, rounds, has_zeros):
    codes, sizes = random.integers(0, 256, (5, 5 * bits), np.uint8), {"bits": bits, "block_size": 16, "depth": 37}
    blocks = [noise(5, 3) / 2**bits, noise(5, 3)][: 1 + has_zeros]
    rows = [noise(2, 37), np.zeros((1, 37), np.float32)]
    agrees("BlockDense", rows, codes, noise(5), None, *blocks, rounds_input=rounds, **sizes)

    builder, ids, at = Builder(), Value("ids", TensorType(np.dtype(np.int64), (None,))), np.array([4, -2, 0])
    node = builder.node("BlockGather", constant(codes), ids, *map(constant, blocks), **sizes)
    export_graph(builder.graph([ids], node.outputs), [ExportedInput("ids", ("count",))], ["y"], {}).save(path)
    np.testing.assert_array_equal(session_of(path).run(None, {"ids": at}), node.evaluate([codes, at, *blocks]))

"""The self-test of a step: it runs the plan's own shaders, finds a fault in any of them, and blames no rounding."""

from dataclasses import replace

import numpy as np
import pytest
from graphs import fixed, graph_of, noise, on_reference
from samples import sampled

from recaffe.ops.defs.elementwise import Instruction
from recaffe.ops.defs.quantized import Rounding
from recaffe.ops.defs.resize import Sampling
from recaffe.ops.defs.window import Window
from recaffe.ops.ir.builder import Builder
from recaffe.ops.ir.graph import Node
from recaffe.ops.ir.tracing import hint_of
from recaffe.ops.ir.types import FLOAT32
from recaffe.ops.vulkan.backend import VulkanBackend
from recaffe.ops.vulkan.driver import Commands, Device
from recaffe.ops.vulkan.judging import fault_in
from recaffe.ops.vulkan.self_test import SelfTestingBackend
from recaffe.ops.vulkan.shaders import FOLDER
from recaffe.ops.vulkan.shaders.spirv_module import encoded, instructions
from recaffe.predictor import DeviceError
from recaffe.predictor.executing.executor import Executor
from recaffe.predictor.executing.planner import Planner

WINDOW = Window((1, 1), (1, 1), (1, 1, 1, 1))
IMAGE, MATRIX, WORDS = noise(1, 9, 9, 8), noise(36, 40), np.arange(1440).reshape(36, 40)
FLOAT_ADD, FLOAT_SUBTRACT = 129, 131
HAS_BIAS, TILE_ROWS = 3, 10
"""Ids of specialization constants in the products."""
ARE_ROWS = 4
"""That of LINES_ARE_ROWS in the shaders that work along an axis."""


def step(op, *arrays, constants=(), **attrs):
    return lambda b, *xs: b.node(op, *xs, *map(fixed, constants), **attrs).outputs, *arrays


def convolution(op, weights, x=IMAGE, **attrs):
    return step(op, x, constants=[weights, noise(8)], window=WINDOW, channels_last=True, **attrs)


MOVES = {
    "copy": lambda x: step("Tile", x, constants=[[2, 1]]),
    "gather": lambda x: step("Gather", x, np.arange(7)),
    "take": lambda x: step("Pad", x, constants=[[1, 0, 0, 2]]),
    "transpose": lambda x: step("Transpose", x.astype(f"{x.dtype.kind}4"), perm=(1, 0)),
}
EMBEDDING = step("SegmentReduce", MATRIX, np.int32([2, 0, 5]), np.arange(7))
ARITHMETIC = {
    "blend": step("Resize", MATRIX, constants=[[50]], axes=(0,), sampling=Sampling("linear", "asymmetric")),
    "chain": step("Add", MATRIX, MATRIX + 1),
    "depthwise": convolution("Conv", noise(8, 1, 3, 3), group=8),
    "from_integers": step("Cast", WORDS, to=FLOAT32),
    "layer_norm": step("LayerNorm", MATRIX, epsilon=1e-5),
    "lrn": step("LRN", IMAGE, size=3, alpha=0.5, beta=0.75, bias=1, axis=1),
    "overlap": convolution("ConvTranspose", noise(8, 8, 3, 3), output_padding=(0, 0)),
    "pool": step("AveragePool", IMAGE, kernel=(3, 3), window=WINDOW),
    "product_rows": step("MatMul", noise(2, 36), MATRIX),
    "product_tiles": step("MatMul", noise(20, 36), MATRIX),
    "rank": step("TopK", MATRIX, constants=[[3]], axis=1),
    "recurrence": step(
        "Recurrence",
        noise(5, 2, 24),
        noise(1, 24, 8),
        noise(1, 24),
        noise(1, 2, 8),
        cell="gru",
        units=8,
        backwards=(False,),
    ),
    "reduce": step("ReduceSum", MATRIX, axes=(1,)),
    "segment_reduce": EMBEDDING,
    "softmax": step("Softmax", MATRIX),
    "sum_parts": step("MatMul", noise(1, 17_000), noise(17_000, 4)),
}
PACKED = [np.arange(160, dtype="u1").reshape(8, 20), noise(8, 3)]
ARITHMETIC["gather_packed"] = (
    lambda b, x: b.add("BlockGather", fixed(PACKED[0]), x, fixed(PACKED[1]), bits=4, block_size=16, depth=40),
    np.arange(7),
)
HEADS, ATTRS = noise(2, 3, 5, 8), {"heads": 3, "kv_heads": 3, "scale": 0.5}
ARITHMETIC["rotary"] = step("Rotary", HEADS, *noise(2, 1, 5, 6), heads=3)
ARITHMETIC["extend_cache"] = step("ExtendCache", HEADS, HEADS, np.array([5, 2]), constants=[10])
ARITHMETIC["reach"] = (
    lambda b, x, reach: b.add("Attention", x, x, x, None, None, reach, **ATTRS),
    HEADS,
    np.ones((2, 5, 2), np.int64),
)


def on_bytes(op, x, w, **attrs):
    constants = [np.zeros(w, "i1"), np.zeros(8, "i4"), np.uint8(3), np.int8(0), np.ones(8, "f4")]

    def body(b, x):
        w, bias, *others = map(fixed, constants)
        return b.add(f"Quantized{op}", x, w, bias, None, *others, rounding=Rounding(128), **attrs)

    return body, np.zeros(x, "u1")


ON_BYTES = {
    "depthwise": on_bytes("Conv", IMAGE.shape, (8, 1, 3, 3), window=WINDOW, channels_last=True, group=8),
    "overlap": on_bytes(
        "ConvTranspose", IMAGE.shape, (8, 8, 3, 3), window=WINDOW, channels_last=True, output_padding=(0, 0)
    ),
    "product_rows": on_bytes("Dense", (2, 36), (8, 36)),
    "product_tiles": on_bytes("Dense", (20, 36), (8, 36)),
    "sum_parts": on_bytes("Dense", (1, 17_000), (8, 17_000)),
}
ON_FLOATS = ARITHMETIC | {name: move(MATRIX) for name, move in MOVES.items()}
USERS = {
    **{f"{name}.{variant}": user for name, user in ON_FLOATS.items() for variant in ("float32", "float16")},
    **{f"{name}.words": move(WORDS) for name, move in MOVES.items()},
    **{f"{name}.words": user for name, user in ON_BYTES.items()},
    "segment_bounds.words": EMBEDDING,
    "product_matrices.float16": step("MatMul", noise(70, 36), MATRIX),
}
"""For each shader, a step that needs it."""


@pytest.fixture
def plan_on(tmp_path_factory, monkeypatch):
    """Plans a step on a device about which nothing is remembered."""

    def plan(device, body, *arrays, precision="float32", backend=SelfTestingBackend):
        monkeypatch.setenv("RECAFFE_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        return Executor(graph_of(body, *arrays), Planner([backend(device, precision)])).plan(arrays)

    return plan


@pytest.fixture
def dispatched(monkeypatch):
    """The pipeline and the number of workgroups of each dispatch that is recorded."""
    dispatch, seen = Commands.dispatch, []
    monkeypatch.setattr(Commands, "dispatch", lambda *xs: seen.append((xs[1], xs[4])) or dispatch(*xs))
    return seen


def dispatches_of(plan):
    return [dispatch for step in plan.steps if step.op not in ("Upload", "Download") for dispatch in step.work]


def compiling(device, monkeypatch, change):
    """Make a device's driver compile `change(code, constants)` instead of those two."""
    compile_ = device.pipeline
    monkeypatch.setattr(device, "pipeline", lambda code, constants, full: compile_(*change(code, constants), full))


@pytest.mark.parametrize("shader", sampled(sorted(path.stem for path in (FOLDER / "spirv").glob("*.spv")), every=5))
def test_every_shader_passes_and_is_missed_if_it_does_not_run(plan_on, native, monkeypatch, shader):
    precision = "float16" if shader.endswith("float16") else "float32"
    if (precision == "float16" and not native.adapter.has_float16) or (
        "matrices" in shader and not native.adapter.matrices
    ):
        pytest.skip("the device lacks the feature")
    plan = plan_on(native, *USERS[shader], precision=precision)
    idle = {native.pipeline(*d.specialized) for d in dispatches_of(plan) if d.shader == shader}
    assert idle
    dispatch = Commands.dispatch
    monkeypatch.setattr(Commands, "dispatch", lambda *xs: dispatch(*xs[:-1], 0 if xs[1] in idle else xs[-1]))
    with pytest.raises(DeviceError, match=f"failed its self-test: .*{shader}"):
        plan_on(native, *USERS[shader], precision=precision)


@pytest.mark.parametrize("name", ["chain", "pool", "reduce", "layer_norm"])
def test_a_miscompiled_sum_is_found(plan_on, native, monkeypatch, name):
    def subtracting(code, constants):
        swapped = (encoded(FLOAT_SUBTRACT if op == FLOAT_ADD else op, *xs) for _, op, xs in instructions(code))
        return code[:20] + b"".join(swapped), constants

    compiling(native, monkeypatch, subtracting)
    with pytest.raises(DeviceError, match=f"{name}.float32.* gave .* instead of"):
        plan_on(native, *ARITHMETIC[name])


def test_a_driver_may_keep_the_defaults_of_constants_that_size_arrays(plan_on, minimal, monkeypatch):
    """As old MoltenVK does. The module itself has the tile's rows, so the self-test passes."""
    compiling(minimal, monkeypatch, lambda code, constants: (code, tuple(c for c in constants if c[0] != TILE_ROWS)))
    plan = plan_on(minimal, *step("MatMul", noise(3, 36), MATRIX))
    assert "product_rows.float32" in {dispatch.shader for dispatch in dispatches_of(plan)}


def test_a_driver_that_keeps_another_default_is_found(plan_on, minimal, monkeypatch):
    """A model that needs only the default still passes."""
    compiling(minimal, monkeypatch, lambda code, constants: (code, tuple(c for c in constants if c[0] != ARE_ROWS)))
    plan_on(minimal, *step("Softmax", noise(5, 40), axis=1))
    with pytest.raises(DeviceError, match=r"failed its self-test: Softmax \(softmax.float32\)"):
        plan_on(minimal, *step("Softmax", noise(5, 40, 3), axis=1))


def test_weights_of_zero_hide_no_fault(plan_on, native, monkeypatch):
    compiling(native, monkeypatch, lambda code, constants: (code, tuple(c for c in constants if c[0] != HAS_BIAS)))
    with pytest.raises(DeviceError, match="failed its self-test: Dense"):
        plan_on(native, *step("Dense", noise(2, 8), constants=[np.zeros((8, 8), "f4"), np.zeros(8, "f4")]))


def test_a_large_step_is_tested_in_small_with_the_same_pipelines(plan_on, device, dispatched):
    plan = plan_on(device, *convolution("Conv", noise(8, 8, 3, 3), x=np.zeros((16, 200, 200, 8), "f4")))
    needed = dispatches_of(plan)
    assert {pipeline for pipeline, _ in dispatched} == {device.pipeline(*d.specialized) for d in needed}
    assert sum(groups for _, groups in dispatched) < sum(hint_of(d.groups) for d in needed) / 16


def test_pitches_offsets_and_repeated_operands_are_tested_as_planned(plan_on, native, dispatched):
    def body(b, x):
        left, right = b.node("Split", b.add("Neg", x), fixed([5, 8]), axis=1, count=2).outputs
        return b.add("Concat", b.add("Abs", left), b.add("Mul", right, right), axis=1)

    needed = dispatches_of(plan_on(native, body, noise(6, 13)))
    assert {pipeline for pipeline, _ in dispatched} == {native.pipeline(*d.specialized) for d in needed}


def test_a_step_that_no_test_covers_is_not_built(plan_on, native):
    class Mistaken(SelfTestingBackend):
        def prepare(self, node, memory, dispatches):
            super().prepare(replace(node, op="Sub") if node.op == "Add" else node, memory, dispatches)

    with pytest.raises(DeviceError, match=r"no self-test covers Sub \(chain.float32\)"):
        plan_on(native, *ARITHMETIC["chain"], backend=Mistaken)


def test_a_pass_vouches_for_neither_other_constants_nor_much_more_data(native, dispatched, monkeypatch, tmp_path):
    def is_tested(factor, x):
        dispatched.clear()
        Executor(graph_of(lambda b, x: b.add("Mul", x, fixed(factor, "f4")), x), engine).plan([x])
        return bool(dispatched)

    monkeypatch.setenv("RECAFFE_CACHE_DIR", str(tmp_path))
    engine = Planner([SelfTestingBackend(native)])
    steps = [(2, noise(4)), (2, noise(4)), (3, noise(4)), (2, noise(4000)), (2, noise(80_000))]
    assert [is_tested(*step) for step in steps] == [True, False, True, True, False]


def test_the_self_test_compiles_nothing_that_the_plan_does_not(plan_on, adapter):
    counts = []
    for backend in VulkanBackend, SelfTestingBackend:
        plan_on(device := Device(adapter), *ARITHMETIC["overlap"], backend=backend)
        counts.append(device.live["Pipeline"])
    assert counts[0] == counts[1] > 0


def chain(x, *links):
    program = tuple(Instruction(op, (index,)) for index, op in enumerate(links))
    return Builder().node("Elementwise", fixed(x, "f4"), program=program)


def is_blamed(node: Node, got):
    return bool(fault_in([np.float32(got)], node, [x.array for x in node.operands], FLOAT32, has_nans=True))


def test_rounding_that_a_chain_magnifies_is_no_fault():
    node = chain([20, 0.5, -0.5], "Tanh", "Floor")
    assert not is_blamed(node, [1, 0, -1])
    assert not is_blamed(node, [0, 0, -1])  # the tanh was a last bit short of 1
    assert is_blamed(node, [1, 1, -1])
    assert not is_blamed(chain([40], "Exp", "Sin"), [0.123])
    assert not is_blamed(chain([-100, 1], "Exp", "Log"), [-np.inf, 1])  # the device has no denormal numbers


@pytest.mark.parametrize("op", ["Mul", "LeakyRelu"])
def test_a_product_with_a_literal_zero_may_lose_a_nan(plan_on, native, op):
    operands = {"constants": [np.float32(0)]} if op == "Mul" else {"alpha": 0.0}
    assert dispatches_of(plan_on(native, *step(op, MATRIX, **operands)))


def test_one_small_error_or_a_lost_nan_is_a_fault():
    node = chain([1, 4, -1, np.inf, 1e12], "Sqrt")
    assert not is_blamed(node, [1.000001, 2, np.nan, np.inf, 1e6])
    assert is_blamed(node, [1.002, 2, np.nan, np.inf, 1e6])
    assert is_blamed(node, [1, 2, 0, np.inf, 1e6])
    assert is_blamed(node, [1, 2, np.nan, 3e38, 1e6])
    assert is_blamed(node, [np.nan, 2, np.nan, np.inf, 1e6])


def test_a_tested_plan_gives_the_models_own_answer(native, monkeypatch, tmp_path):
    monkeypatch.setenv("RECAFFE_CACHE_DIR", str(tmp_path))
    body, x = ARITHMETIC["depthwise"]
    graph = graph_of(body, x)
    got = Executor(graph, Planner([SelfTestingBackend(native)]))([x])
    np.testing.assert_allclose(got, on_reference(graph)([x]), atol=1e-5)

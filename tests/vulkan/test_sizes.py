"""One plan serves many sizes. A new size is only recorded, and neither recordings nor memory pile up."""

import numpy as np
import pytest
from graphs import fixed, graph_of, noise, on_reference
from nets import init_net, net, operator
from samples import sampled

from recaffe.ops.defs.epilogue import Activation
from recaffe.ops.defs.resize import Sampling
from recaffe.ops.defs.window import Window
from recaffe.ops.ir.graph import NodeError
from recaffe.ops.vulkan.driver import Commands, Limits
from recaffe.ops.vulkan.recorded_segment import RECORDINGS_KEPT
from recaffe.predictor import FallbackWarning, load

WORDS, WIDTH = noise(50, 32), noise(32, 32) / 4
FILTERS, DEPTHWISE = noise(8, 4, 3, 3), noise(8, 1, 3, 3)
PADDED, HALVING = Window((1, 1), (1, 1), (1,) * 4), Window((2, 2), (1, 1), (1,) * 4)


def encoder(b, tokens):
    x = b.add("LayerNorm", b.add("Gather", fixed(WORDS), tokens), epsilon=1e-5)
    q, k, v = (b.add("Dense", x, fixed(np.roll(WIDTH, shift))) for shift in range(3))
    mixed = b.add("Add", x, b.add("Attention", q, k, v, heads=2, kv_heads=2, scale=0.25))
    return b.add("ReduceMean", b.add("Dense", mixed, fixed(WIDTH), activation=Activation("Gelu")), axes=(1,))


def convnet(b, x):
    x = b.add("Conv", x, fixed(FILTERS), window=PADDED, channels_last=True, activation=Activation("Relu"))
    x = b.add("AveragePool", x, kernel=(3, 3), window=HALVING, channels_last=True)
    x = b.add("Pad", x, fixed([0, 1, 2, 0, 0, 2, 1, 0]), mode="reflect")
    x = b.add("Conv", x, fixed(DEPTHWISE), window=PADDED, group=8, channels_last=True)
    return [
        b.add("Resize", x, fixed([2, 2], "f4"), axes=(1, 2), sampling=Sampling(mode, "half_pixel"))
        for mode in ("nearest", "linear")
    ]


def sentence(length):
    return np.arange(2 * length).reshape(2, length) * 7 % 50


def negation(x):
    return graph_of(lambda b, x: b.add("Neg", x), x)


@pytest.fixture
def recordings(monkeypatch):
    finish, made = Commands.finish, []
    monkeypatch.setattr(Commands, "finish", lambda self: made.append(None) or finish(self))
    return made


@pytest.mark.parametrize(
    ("body", "inputs"),
    sampled(
        [
            (encoder, [sentence(length) for length in range(33, 64)]),
            (convnet, [noise(1, height, width, 4) for height in range(17, 32, 3) for width in range(18, 32, 3)]),
        ],
        every=2,
    ),
    ids=["encoder", "convnet"],
)
def test_many_sizes_take_few_plans_and_give_the_same_bits_in_any_order(on_vulkan, device, body, inputs):
    graph = graph_of(body, inputs[0])
    rising, falling, reference = on_vulkan(graph, device), on_vulkan(graph, device), on_reference(graph)
    answers = [rising([x]) for x in inputs]
    for x, answer in zip(inputs[::-1], answers[::-1], strict=True):
        for got, again, want in zip(answer, falling([x]), reference([x]), strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5 * np.abs(want).max())
            np.testing.assert_array_equal(got, again)
    assert rising.plans_made == falling.plans_made <= 4


def test_an_open_axis_of_one_element_needs_no_other_shaders_than_its_self_test(use_device):
    use_device()
    layer = init_net(w=noise(8, 3, 1, 1), b=noise(8)), net(operator("Conv", ["x", "w", "b"], "y", kernel=1, stride=2))
    predictor, reference = (load(*layer, device=[name], optimization=0) for name in ("vulkan", "reference"))
    for x in noise(2, 3, 13, 1), noise(2, 3, 1, 13), noise(2, 3, 13, 2):
        np.testing.assert_allclose(predictor([x])[0], reference([x])[0], atol=1e-5)


def test_alternating_sizes_are_recorded_once_and_memory_stays(on_vulkan, native, recordings):
    executor = on_vulkan(negation(noise(8)), native)
    executor([noise(1000)])
    recordings.clear()
    for size in [12, 16, 20] * 3:
        np.testing.assert_array_equal(executor([x := noise(size)])[0], -x)
    assert len(recordings) == 3
    before = native.live.copy()
    for size in range(24, 400, 4):
        executor([noise(size)])
    assert native.live["Memory"] <= before["Memory"]
    assert native.live["CommandPool"] - before["CommandPool"] < RECORDINGS_KEPT
    assert executor.plans_made == 1


def test_an_arena_that_grows_frees_the_old_one(on_vulkan, use_device):
    device, held = use_device(), []
    executor = on_vulkan(negation(noise(8)), device)
    for size in range(1000, 20_000, 1000):
        np.testing.assert_array_equal(executor([x := noise(size)])[0], -x)
        held.append(device.live["Memory"])
    assert len(set(held)) == 1


def test_data_that_follows_from_sizes_pins_nothing(on_vulkan, native):
    def body(b, x):
        return b.add("Gather", x, b.add("Sub", b.add("Shape", x), fixed([1])))

    executor = on_vulkan(graph_of(body, noise(9)), native)
    for size in range(9, 20):
        assert executor([x := noise(size)])[0] == x[-1]
    assert executor.plans_made == 1


def test_a_bad_index_is_judged_by_the_sizes_of_its_own_call(on_vulkan, native):
    executor = on_vulkan(graph_of(lambda b, x, at: b.add("Gather", x, at), noise(9), np.array([0])), native)
    executor([noise(21), np.array([20])])
    with pytest.raises(NodeError, match=r"index 20 .* 13"):
        executor([noise(13), np.array([20])])
    assert executor.plans_made == 1


def test_the_limits_of_a_device_hold_at_sizes_that_come_later(use_device):
    use_device(limits=Limits(binding_bytes=2**14, groups=2))
    predictor = load(init_net(), net(operator("Negative", "x", "y")), device="vulkan")
    for size in 2048, 4000:
        np.testing.assert_array_equal(predictor([x := noise(size)])[0], -x)
    assert predictor.plans_made == 1
    with pytest.warns(FallbackWarning, match="binds at once"):
        np.testing.assert_array_equal(predictor([x := noise(8000)])[0], -x)
    assert [predictor.plan([noise(size)]).steps[0].device for size in (8000, 3000)] == ["cpu", "vulkan"]


def test_auto_plans_a_range_of_sizes_for_the_gpu_and_leaves_small_ones_to_the_cpu(use_device, slow_cpu):
    use_device(kind="discrete")
    weights = init_net(w=noise(64, 64, 5, 5), b=noise(64))
    predictor = load(weights, net(operator("Conv", ["x", "w", "b"], "y", kernel=5)), threads=1)

    def devices(side):
        return {step.device for step in predictor.plan([np.zeros((1, 64, side, side), "f4")]).steps}

    assert all(devices(side) == {"vulkan"} for side in range(40, 68, 2))
    assert predictor.plans_made == 1
    assert devices(8) == {"cpu"}
    assert devices(50) == {"vulkan"}

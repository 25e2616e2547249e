"""A float16 model is computed in float32, and rounds only at its outputs and its own Casts."""

import numpy as np
import pytest

from recaffe.predictor import load

WAYS = [{"optimization": 0}, {"optimization": 1}, {"optimization": 2}, {"optimization": 0, "device": "reference"}]
BIG = np.float16([300, -400, 500, 1000])
"""Their squares are beyond float16."""


def assert_gives(source, feeds, *expected, **options):
    for way in WAYS:
        outputs = load(source, **{"device": "cpu", **way, **options})(feeds)
        for got, want in zip(outputs.values(), expected, strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-3, strict=True)


def test_squares_of_a_spelled_out_norm_do_not_overflow(model):
    norm = model(
        """g (float16[4] x) => (float16[4] y) {
            squares = Pow(x, two)
            mean = ReduceMean(squares)
            size = Sqrt(mean)
            y = Div(x, size)
        }""",
        two=np.float16(2),
    )
    wide = BIG.astype(np.float32)
    assert_gives(norm, {"x": BIG}, np.float16(wide / np.sqrt(np.mean(wide**2))))


def test_a_row_that_is_masked_twice_stays_finite(model):
    masked = model(
        "g (float16[4] x) => (float16[4] y) { once = Add(x, mask) twice = Add(once, mask) y = Softmax(twice) }",
        mask=np.float16(-65504),
    )
    assert_gives(masked, {"x": np.zeros(4, np.float16)}, np.full(4, 0.25, np.float16))


@pytest.mark.parametrize(
    "middle",
    [
        "same = Identity(squares)",
        "same = Cast<to=10>(squares)",
        "same = Clip(squares, zero)",
        "same = Mish(squares)",
        "same = Gather(squares, order)",
        "row = Unsqueeze(squares, first) product = Gemm<alpha=1.0>(row, eye) same = Squeeze(product, first)",
        """same = If(yes) <
            then_branch = t () => (float16[4] a) { a = Abs(squares) },
            else_branch = e () => (float16[4] b) { b = Neg(squares) }>""",
        """same = Loop(thrice, yes, squares) <body = b (int64 i, bool go, float16[4] old) => (bool on, float16[4] new) {
            on = Identity(go)
            new = Max(old, x)
        }>""",
    ],
)
def test_nothing_rounds_on_the_way(model, middle):
    source = model(
        f"g (float16[4] x, bool yes) => (float16[4] y) {{ squares = Mul(x, x) {middle} y = Sqrt(same) }}",
        zero=np.float16(0),
        order=np.arange(4),
        first=[0],
        eye=np.eye(4, dtype=np.float16),
        thrice=3,
    )
    assert_gives(source, {"x": BIG, "yes": np.array(True)}, np.abs(BIG))


def test_an_inner_output_is_rounded_for_the_caller_alone(model):
    source = model("g (float16[4] x) => (float16[4] y) { squares = Mul(x, x) y = Sqrt(squares) }")
    assert_gives(source, {"x": BIG}, np.abs(BIG), np.full(4, np.inf, np.float16), extra_outputs=["squares"])


@pytest.mark.parametrize("narrowing", ["Cast<to=10>(x)", "CastLike(x, half)"])
@pytest.mark.parametrize("size", [1, 17, 70_001])
def test_the_models_own_cast_rounds(model, noise, narrowing, size):
    source = model(f"g (float[n] x) => (float[n] y) {{ h = {narrowing} y = Cast<to=1>(h) }}", half=np.float16(0))
    x = noise(size) * np.float32(10) ** np.resize(np.arange(-9, 7, dtype=np.float32), size)
    x[1:8] = np.float32([np.nan, -np.inf, 65519.9, 65520, 2049, 2051, -0.0])[: size - 1]
    with np.errstate(over="ignore"):
        expected = x.astype(np.float16).astype(np.float32)
    for way in WAYS:
        np.testing.assert_array_equal(load(source, threads=3, **way)(x)[0], expected, strict=True)


def test_bits_are_those_of_float16(model):
    source = model("g (float16[4] x) => (uint16[4] y) { twice = Add(x, x) y = BitCast<to=4>(twice) }", opset=26)
    assert_gives(source, {"x": BIG}, (BIG * 2).view(np.uint16))


def test_layers_fuse_and_a_table_stays_half_size(model, noise, runtime):
    table, w = noise(50, 24).astype(np.float16), noise(24, 24).astype(np.float16)
    source = model(
        """g (int64[n] ids) => (float16[n, 24] y) {
            rows = Gather(table, ids)
            product = MatMul(rows, w)
            total = Add(product, rows)
            y = Relu(total)
        }""",
        table=table,
        w=w,
    )
    ids, predictor = np.arange(9), load(source, device="cpu")
    gather, *others = predictor.plan(ids).steps
    assert gather.node.operands[0].type.dtype == np.float16
    assert [step.op for step in others] == ["Cast", "Dense", "Cast"]
    np.testing.assert_allclose(predictor(ids)[0], runtime(source)({"ids": ids})[0], atol=0.02, strict=True)


def test_an_export_computes_in_float32_too(model, runtime, tmp_path):
    source = model("g (float16[4] x) => (float16[4] y) { squares = Mul(x, x) y = Sqrt(squares) }")
    load(source).export_onnx(tmp_path / "model.onnx", BIG)
    np.testing.assert_array_equal(runtime(tmp_path / "model.onnx")({"x": BIG})[0], np.abs(BIG), strict=True)

"""A job gives each row the result that it gets alone."""

import numpy as np
import pytest
from graphs import noise
from nets import init_net, net, operator
from text_models import parsed

from recaffe.predictor import InputError, Predictor, extend, make_predictor_config
from recaffe.predictor.cli import main


@pytest.fixture
def model():
    return lambda graph, **weights: parsed(f"g {graph}", 17, **weights)


@pytest.fixture
def job(score, tmp_path, monkeypatch):
    """Gives the column `y`, the batch size of each call after the first, and the reasons for single rows."""

    def run(config, x=None, **options):
        if x is not None:
            np.save(tmp_path / "data/x.npy", x)
        sizes, reasons, call = [], set(), Predictor.tensors

        def counted(self, feeds):
            sizes.append(len(next(iter(feeds.values()))))
            return call(self, feeds)

        with monkeypatch.context() as patch:
            patch.setattr(Predictor, "tensors", counted)
            rows, _ = score(config, on_progress=lambda state: reasons.add(state.part.one_at_a_time), **options)
        return [row["y"] for row in rows], sizes[1:], " ".join(filter(None, reasons))

    return run


def on_reference(*model, **options):
    return make_predictor_config(*model, device="reference", **options)


def with_late_outliers(count):
    x = noise(count, 16)
    x[25::50, 0] = 300
    return x


@pytest.mark.slow
@pytest.mark.parametrize("batch_axis", ["n", 8])
def test_labels_of_a_dynamically_quantized_classifier(job, model, need, tmp_path, monkeypatch, batch_axis):
    need("onnxruntime")
    for name, axis in ("alone", "n"), ("job", batch_axis):
        graph = f"""(float[{axis},16] x) => (int64[{axis}] y) {{
            h = MatMul(x, w)  r = Relu(h)  s = MatMul(r, v)  y = ArgMax<axis=1, keepdims=0>(s) }}"""
        weights = np.random.default_rng(0).standard_normal((2, 16, 16), np.float32)
        need("onnxruntime.quantization").quantize_dynamic(model(graph, w=weights[0], v=weights[1]), tmp_path / name)
    x, alone = with_late_outliers(2000), Predictor(on_reference(tmp_path / "alone"))
    expected = [alone(row[None])[0].item() for row in x]
    assert alone(x)[0].tolist() != expected
    labels, _, reason = job(on_reference(tmp_path / "job"), x)
    assert labels == expected
    assert "DynamicQuantizeLinear" in reason


def test_labels_after_a_running_sum_along_the_batch(job, model):
    graph = "(float[n,16] x) => (int64[n] y) { s = CumSum(x, axis)  y = ArgMax<axis=1, keepdims=0>(s) }"
    x = with_late_outliers(200)
    x[:20] = np.eye(16)[0] * np.arange(1, 21)[:, None]  # the first rows get one label, alone or together
    labels, sizes, reason = job(on_reference(model(graph, axis=np.array(0))), x)
    assert (labels, set(sizes)) == (x.argmax(1).tolist(), {1})
    assert reason == "CumSum 's' (op 0 of net 'g') works across the rows"


def test_the_last_batch_and_the_halves_of_a_refused_one_have_proofs_of_their_own(job, model):
    graph = """(int64[n] x) => (int64[n] y) {
        n = Shape(x)  odd = Equal(n, three)  extra = Cast<to=7>(odd)  t = Gather(table, x)  y = Add(t, extra) }"""
    config = on_reference(model(graph, three=np.array([3]), table=np.arange(9)))
    labels, sizes, _ = job(config, np.array([0, 1, 2, 3, 4, 99, 6, 7, 8, 0, 1, 2, 3, 4, 5]), batch_size=6)
    assert labels == [0, 1, 2, 3, 4, 6, 7, 8, 0, 1, 2, 3, 4, 5]
    assert set(sizes) == {6, 1}


def test_a_fixed_batch_is_filled_with_copies_where_that_gives_the_row_its_own_result(job):
    below_peak = net(operator("ReduceFrontMax", "x", "peak"), operator("Sub", ["x", "peak"], "y", broadcast=1))
    y, sizes, reason = job(on_reference(below_peak, input_shapes={"x": [4, 2]}), noise(6, 2))
    assert (y, sizes) == ([[0, 0]] * 6, [4] * 6)
    assert "ReduceFrontMax" in reason


@pytest.mark.parametrize("predict", [operator("Softmax", "x", "y", axis=0), operator("ReduceFrontMax", "x", "y")])
def test_a_fixed_batch_is_refused_where_copies_do_not_help(job, tmp_path, predict):
    with pytest.raises(InputError, match="takes 4 rows at once, and does not keep their results apart"):
        job(on_reference(net(predict), input_shapes={"x": [4, 2]}), noise(6, 2))
    assert not (tmp_path / "out").exists()


def test_a_users_operator_gets_one_row_at_a_time(job, registries):
    extend.register_operator("Centre")(lambda x: x - x.mean(0))
    y, _, reason = job(on_reference(net(operator("Centre", "x", "y"))), noise(5, 2))
    assert y == [[0, 0]] * 5
    assert "Centre 'y' (op 0" in reason


def test_seeded_draws_start_afresh_for_each_row(job, model):
    config = on_reference(model("(float[n,2] x) => (float[n,2] y) { y = RandomNormalLike<seed=1.0>(x) }"))
    y, _, reason = job(config, noise(5, 2))
    assert y == Predictor(config)(noise(1, 2))[0].tolist() * 5
    assert "draws random numbers" in reason


def test_memories_start_afresh_for_each_row_of_a_batch(job, model):
    graph = "(float[n,2] x, float[n,2] h) => (float[n,2] y, float[n,2] after) { after = Add(x, h)  y = Neg(after) }"
    x = noise(5, 2)
    y, sizes, _ = job(on_reference(model(graph), memories={"h": "after"}), x, batch_size=3)
    assert (np.reshape(y, x.shape).tolist(), sizes) == ((-x).tolist(), [3, 2])


def test_a_model_with_a_loop_is_batched_and_keeps_its_columns(job, model):
    graph = """(float[n,2] x) => (float[n,2] y) { y = Loop(rounds, yes, x) <body =
        b (int64 i, bool go, float[n,2] v) => (bool more, float[n,2] w) { more = Identity(go)  w = Add(v, v) }> }"""
    config, x = on_reference(model(graph, rounds=np.array(2), yes=np.array(True))), noise(5, 2)
    y, sizes, _ = job(config, x)
    assert (y, sizes) == (job(config, output="alone", batch_size=1)[0], [5])
    assert np.reshape(y, x.shape).tolist() == (4 * x).tolist()


def test_lengths_do_not_reach_into_the_next_row(job, save):
    steps = operator("FlattenToVec", "ids", "flat"), operator("SparseLengthsSum", ["table", "flat", "lengths"], "y")
    config = on_reference(init_net(table=np.float32([1, 10, 100])), net(*steps))
    save("a.parquet", 9, ids=[[0, 0], [0, 1], [1, 1], [1, 2]], lengths=np.int32([2, 2, 3, 1]))
    y, sizes, reason = job(config)
    assert (y, sizes, reason) == ([2, 11], [2, 1, 1], "")


def test_the_command_says_once_why_rows_go_alone(need, tmp_path, capsys):
    need("pyarrow")
    (tmp_path / "data").mkdir()
    for name in "ab":
        np.save(tmp_path / "data" / name, noise(3, 2))
    (tmp_path / "net.pb").write_bytes(net(operator("Softmax", "x", "y", axis=0)).SerializeToString())
    with pytest.raises(SystemExit) as stop:
        main(["batch", str(tmp_path / "net.pb"), "-i", str(tmp_path / "data"), "-o", str(tmp_path / "out")])
    (line,) = capsys.readouterr().err.splitlines()
    assert not stop.value.code
    assert line.startswith("warning: scoring one row at a time, because Softmax 'y'")

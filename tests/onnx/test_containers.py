"""Sequences, maps and optionals as a model's inputs and outputs."""

import pickle

import numpy as np
import onnx
import pytest

from recaffe.predictor import InputError, load


def classifier(labels='classlabels_strings=["cat", "dog", "é"]', keys="string"):
    return onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["": 18, "ai.onnx.ml": 1]>
        g (float[N, K] x) => (int64[N] best, seq(map({keys}, float[])) y) {{
            p = Softmax(x)  best = ArgMax<axis=1, keepdims=0>(p)  z = ai.onnx.ml.ZipMap<{labels}>(p)
            y = Identity(z) }}"""
    )


@pytest.mark.parametrize("rows", [0, 2, 20])
@pytest.mark.parametrize("labels", [{}, {"labels": "classlabels_int64s=[7, -1, 3]", "keys": "int64"}])
def test_zip_map_gives_a_dict_for_each_row(noise, rows, labels):
    predictor, x = pickle.loads(pickle.dumps(load(classifier(**labels), device="reference"))), noise(rows, 3)
    scores = predictor.tensors({"x": x})["y"]
    np.testing.assert_allclose(scores, np.exp(x) / np.exp(x).sum(1, keepdims=True), rtol=1e-5)
    keys = [7, -1, 3] if labels else ["cat", "dog", "é"]
    expected = [dict(zip(keys, row, strict=True)) for row in scores.tolist()]
    assert predictor({"x": x})["y"] == predictor(x)[1] == predictor.start(x).result()[1] == expected
    assert all(list(row) == sorted(keys) for row in predictor(x)[1])
    assert predictor.config.declared["y"].type_text == f"seq(map({labels.get('keys', 'string')},tensor(float)))"
    with pytest.raises(InputError, match="a score for each label"):
        predictor(noise(2, 4))


def test_a_sequence_is_a_list_of_arrays(model, noise):
    graph = """g (seq(float[N]) s, float[2] x) => (seq(float[]) t, int64 n) {
        t = SequenceInsert(s, x)  n = SequenceLength(s) }"""
    predictor, x = load(model(graph), device="reference"), noise(2)
    assert (predictor.input_names, predictor.output_names) == (["s", "x"], ["t", "n"])
    for members in [], [noise(3), noise(0), noise(1)], [noise(2, 3), np.ones(()), noise(4)]:
        longer, count = predictor([members, x])
        assert count == len(members)
        for got, want in zip(longer, [*members, x], strict=True):
            np.testing.assert_array_equal(got, want.astype(np.float32), strict=True)
    for feeds, message in [
        ({"s": x, "x": x}, "must be a list of arrays"),
        ({"x": x}, "does not feed s,"),
        ({"s": [np.arange(2)], "x": x}, "holds int64, but the model needs float32"),
    ]:
        with pytest.raises(InputError, match=message):
            predictor(feeds)


def test_an_optional_is_none_or_its_value(model, noise):
    graph = (
        "g (optional(float[2]) x) => (optional(float[2]) y, bool has) { y = Identity(x)  has = OptionalHasElement(x) }"
    )
    predictor, x = load(model(graph), device="reference"), noise(2)
    assert predictor({}) == predictor({"x": None}) == {"y": None, "has": False}
    y, has = predictor([x])
    assert has
    np.testing.assert_array_equal(y, x)


def test_a_map_is_a_dict(model):
    predictor = load(
        model("g (map(string, float[]) x) => (map(string, float[]) y) { y = Identity(x) }"), device="reference"
    )
    assert predictor([{"a": 1, "é": 2.5}]) == [{"a": 1.0, "é": 2.5}]
    assert predictor([{}]) == [{}]
    with pytest.raises(InputError, match="holds int64, but the model needs strings"):
        predictor([{1: 1.0}])

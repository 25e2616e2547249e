"""Tree ensembles, against ONNX Runtime, and their kernel against the reference."""

import itertools

import numpy as np
import pytest
from onnx import helper, numpy_helper
from single_nodes import check_node, on_runtime, single_node

from recaffe.predictor import InputError, ModelError, UnsupportedError, load
from recaffe.predictor.independence import Prover

REGRESSOR, CLASSIFIER, ENSEMBLE = (f"ai.onnx.ml.TreeEnsemble{kind}" for kind in ("Regressor", "Classifier", ""))
MODES = [f"BRANCH_{test}" for test in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")]
NUMBERS = np.array([-np.inf, -2.5, -1, -0.0, 0, 1e-45, 0.1, 1, 2, 3, 40, np.inf, np.nan], np.float32)
"""So few that features often equal thresholds."""
FEATURES = 5
BOTH = "reference", "cpu"


def rows(count, dtype=np.float32, numbers=NUMBERS):
    return np.random.default_rng(count).choice(numbers, (count, FEATURES)).astype(dtype)


def forest(kind, targets_of, seed=0, trees=11, depth=4, modes=MODES, lowest=-1):
    """Attributes, with each tree's nodes in no order. `targets_of(random, tree)` lists those of a leaf."""
    random, nodes, votes = np.random.default_rng(seed), [], []

    def grow(tree, ids, level):
        own = next(ids)
        if level == depth or random.random() < 0.15:
            nodes.append((tree, own, "LEAF", 0, 0.0, 0, 0, 0))
            votes.extend((tree, own, int(t), random.uniform(lowest, 1) / trees) for t in targets_of(random, tree))
            return own
        mode, children = random.choice(modes), [grow(tree, ids, level + 1), grow(tree, ids, level + 1)]
        test, nan_is_true = (str(mode), int(random.integers(FEATURES))), int(random.integers(2))
        for member in range(random.integers(1, 6) if mode == "BRANCH_EQ" else 1, 0, -1):  # as LightGBM writes a set
            link = next(ids) if member > 1 else own
            nodes.append((tree, link, *test, float(random.choice(NUMBERS)), nan_is_true, *children))
            children[1] = link
        return own

    for tree in range(trees):
        grow(tree, itertools.count(), 0)
    nodes.sort(key=lambda node: (node[0], node[1] > 0))
    names = "treeids nodeids modes featureids values missing_value_tracks_true truenodeids falsenodeids"
    columns = zip([f"nodes_{name}" for name in names.split()], zip(*nodes, strict=True), strict=True)
    weights = zip(
        [f"{kind}_{name}" for name in ("treeids", "nodeids", "ids", "weights")], zip(*votes, strict=True), strict=True
    )
    return {name: list(column) for name, column in (*columns, *weights)}


def every(count):
    return lambda random, tree: range(count)


def one_of(count):
    return lambda random, tree: [random.integers(count)]


def some_of(count):
    return lambda random, tree: random.permutation(count)[: random.integers(1, 3)]


@pytest.mark.parametrize("mode", MODES)
def test_each_test_sends_equal_infinite_and_missing_values_the_right_way(mode):
    trees = forest("target", every(1), modes=[mode], trees=40)
    check_node(REGRESSOR, rows(300), devices=BOTH, tolerance=0, n_targets=1, **trees)


@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
@pytest.mark.parametrize("targets_of", [every, one_of, some_of])
def test_aggregates(aggregate, targets_of):
    base = [0.5, -1.0, 0.0] * 3 if targets_of is every else []
    options = {"n_targets": 9, "aggregate_function": aggregate, "base_values": base}
    check_node(REGRESSOR, rows(40), devices=BOTH, **options, **forest("target", targets_of(9)))


def test_a_target_without_weights_gets_no_base_value():
    check_node(REGRESSOR, rows(9), n_targets=2, base_values=[0.5, 2.0], **forest("target", every(1)))


@pytest.mark.parametrize("transform", ["SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"])
@pytest.mark.parametrize("targets", [1, 4])
def test_transforms(transform, targets):
    trees = forest("target", one_of(targets), lowest=0.2, trees=4)
    check_node(REGRESSOR, rows(40), tolerance=1e-4, n_targets=targets, post_transform=transform, **trees)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_integer_features(dtype):
    x = rows(40, dtype, np.arange(-3, 5))
    check_node(CLASSIFIER, x, outputs=2, classlabels_int64s=[4, 2, 9], **forest("class", every(3)))


def test_doubles_are_compared_as_doubles():
    trees, near = forest("target", every(2)), np.array([0.1, np.float32(0.1), 1, 1 + 1e-12, 1 - 1e-12, np.nan])
    trees["nodes_values"] = np.random.default_rng(0).choice(near[:-1], len(trees["nodes_values"]))
    for name in "nodes_values", "target_weights":
        trees[f"{name}_as_tensor"] = numpy_helper.from_array(np.array(trees.pop(name)))
    check_node(REGRESSOR, rows(200, np.float64, near), devices=BOTH, tolerance=0, n_targets=2, **trees)


def test_a_vector_is_one_row_and_no_rows_give_no_scores():
    model = single_node(REGRESSOR, rows(1), n_targets=2, **(trees := forest("target", every(2))))
    assert load(model)({"x0": rows(0)})["y0"].shape == (0, 2)
    alone = load(single_node(REGRESSOR, rows(1)[0], n_targets=2, **trees))({"x0": rows(1)[0]})["y0"]
    np.testing.assert_array_equal(alone, on_runtime(model, {"x0": rows(1)})[0], strict=True)


@pytest.mark.parametrize("base", [[], [0.05], [0.01, 0.04]])
@pytest.mark.parametrize("voted", [[0], [1], [0, 1], None])
def test_binary_classifiers(voted, base):
    if voted is None and len(base) == 1:
        base = [0.0, 0.0]  # with one, ONNX Runtime leaves a score unwritten
    for lowest, transform in itertools.product([-1, 0], ["NONE", "LOGISTIC", "SOFTMAX"]):
        trees = forest("class", one_of(2) if voted is None else lambda *_: voted, lowest=lowest, trees=3)
        labels = {"classlabels_strings": ["no", "yes"]} if lowest else {"classlabels_int64s": [5, 7]}
        check_node(CLASSIFIER, rows(40), outputs=2, base_values=base, post_transform=transform, **labels, **trees)


@pytest.mark.parametrize("base", [[], [0.1, -0.1, 0.0, -5.0]])
@pytest.mark.parametrize("targets_of", [every(4), every(3), one_of(4), lambda random, tree: [tree % 4]])
def test_a_class_without_a_vote_does_not_win(targets_of, base):
    trees = forest("class", targets_of, lowest=-9, trees=4)
    check_node(CLASSIFIER, rows(60), outputs=2, classlabels_strings=list("abcd"), base_values=base, **trees)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sets_of_opset_5(dtype):
    sets = [[1, 3, 2, 3], [-np.inf, 40], [0.0, -2.5, np.inf]]
    attributes = {
        "tree_roots": [2, 3],
        "nodes_modes": numpy_helper.from_array(np.array([6, 6, 0, 6], np.uint8)),
        "nodes_featureids": [0, 1, 2, 3],
        "nodes_splits": numpy_helper.from_array(np.array([0, 0, 1, 0], dtype)),
        "nodes_missing_value_tracks_true": [0, 1, 1, 0],
        "nodes_truenodeids": [0, 2, 0, 4],
        "nodes_trueleafs": [1, 1, 0, 1],
        "nodes_falsenodeids": [1, 3, 1, 5],
        "nodes_falseleafs": [1, 1, 0, 1],
        "membership_values": numpy_helper.from_array(np.array([x for s in sets for x in (*s, np.nan)], dtype)),
        "leaf_targetids": [0, 0, 0, 0, 1, 1],
        "leaf_weights": numpy_helper.from_array(np.arange(1, 7, dtype=dtype)),
    }
    x = rows(200, dtype)
    left = np.where(np.isin(x[:, 0], sets[0]), 1, 2)
    right = np.where(np.isin(x[:, 1], sets[1]) | np.isnan(x[:, 1]), 3, 4)
    expected = np.stack([np.where(x[:, 2] > 1, right, left), np.where(np.isin(x[:, 3], sets[2]), 5, 6)], 1)
    scores = load(single_node(ENSEMBLE, x, ml_opset=5, n_targets=2, **attributes))({"x0": x})["y0"]
    np.testing.assert_array_equal(scores, expected.astype(dtype), strict=True)


@pytest.mark.parametrize("targets_of", [one_of(3), every(3)])
def test_the_bits_depend_on_neither_threads_nor_batch_and_one_plan_serves_all(targets_of):
    x = rows(300)
    model = single_node(REGRESSOR, x, n_targets=3, **forest("target", targets_of, trees=2501, depth=2))
    expected = load(model, device="reference")({"x0": x})["y0"]
    for threads in 1, 3:
        predictor = load(model, device="cpu", threads=threads)
        for count in 7, 1, 15, 16, 257, 300:
            np.testing.assert_array_equal(predictor({"x0": x[:count]})["y0"], expected[:count])
        assert predictor.plans_made == 1


def test_a_tree_too_wide_for_short_links():
    branches = 2**17 - 1
    ids, is_branch = np.arange(2 * branches + 1), np.arange(2 * branches + 1) < branches
    random = np.random.default_rng(0)
    attributes = {
        "tree_roots": [0],
        "nodes_modes": numpy_helper.from_array(np.zeros(branches, np.uint8)),
        "nodes_splits": numpy_helper.from_array(random.standard_normal(branches, np.float32)),
        "leaf_weights": numpy_helper.from_array(np.arange(branches + 1, dtype=np.float32)),
    }
    lists = {"nodes_featureids": ids[:branches] % FEATURES, "leaf_targetids": 0 * ids[branches:]}
    for side, children in ("true", ids[1::2]), ("false", ids[2::2]):
        lists[f"nodes_{side}leafs"] = 1 - is_branch[children]
        lists[f"nodes_{side}nodeids"] = np.where(is_branch[children], children, children - branches)
    x = random.standard_normal((50, FEATURES), np.float32)
    model = single_node(ENSEMBLE, x, ml_opset=5, n_targets=1, **attributes)
    for name, column in lists.items():
        model.graph.node[0].attribute.add(name=name, type="INTS", ints=column.tolist())
    np.testing.assert_array_equal(load(model, device="cpu")({"x0": x})["y0"], on_runtime(model, {"x0": x})[0])


def test_a_scaled_feature_still_equals_its_threshold():
    random = np.random.default_rng(0)
    x, offset, scale = random.standard_normal((50, FEATURES), np.float32), *random.random((2, FEATURES), np.float32)
    trees = forest("target", every(1), modes=["BRANCH_LT"], trees=40)
    scaled = (x - offset) * scale
    trees["nodes_values"] = [float(random.choice(scaled[:, feature])) for feature in trees["nodes_featureids"]]
    model = single_node(REGRESSOR, x, n_targets=1, **trees)
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_value, model.graph.node[0].input[0] = FEATURES, "scaled"
    model.graph.node.insert(
        0, helper.make_node("Scaler", ["x0"], ["scaled"], domain="ai.onnx.ml", offset=offset, scale=scale)
    )
    np.testing.assert_array_equal(load(model, device="cpu")({"x0": x})["y0"], on_runtime(model, {"x0": x})[0])


STUMP = {
    "nodes_treeids": [0] * 5,
    "nodes_nodeids": [0, 1, 2, 3, 4],
    "nodes_modes": ["BRANCH_LEQ", "BRANCH_EQ", "LEAF", "LEAF", "LEAF"],
    "nodes_featureids": [0, 4, 0, 0, 0],
    "nodes_values": [0.0] * 5,
    "nodes_truenodeids": [1, 3, 0, 0, 0],
    "nodes_falsenodeids": [2, 4, 0, 0, 0],
    "target_treeids": [0] * 3,
    "target_nodeids": [2, 3, 4],
    "target_ids": [0] * 3,
    "target_weights": [1.0, 2.0, 3.0],
    "n_targets": 1,
}


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ({"nodes_truenodeids": [1, 0, 0, 0, 0]}, "a cycle"),
        ({"nodes_falsenodeids": [2, 1, 0, 0, 0]}, "a cycle, which leads to node 1"),
        ({"nodes_falsenodeids": [2, 9, 0, 0, 0]}, "tree 0 has no node 9, which a branch leads to"),
        ({"nodes_falsenodeids": [-1, 4, 0, 0, 0]}, "tree 0 has no node -1"),
        ({"nodes_featureids": [0, -1, 0, 0, 0]}, "node 1 reads feature -1"),
        ({"nodes_featureids": [0, 2**40, 0, 0, 0]}, "node 1 reads feature"),
        ({"nodes_nodeids": [0, 1, 2, 3, 3]}, "two nodes with the id 3"),
        ({"nodes_modes": ["BRANCH_LEQ", "ODD", "LEAF", "LEAF", "LEAF"]}, "node 1 has the unknown mode"),
        ({"nodes_values": [0.0]}, "nodes_values has 1 entries, but nodes_treeids has 5"),
        ({"target_ids": [0, 1, 0]}, "weight 1 is for target 1"),
        ({"target_nodeids": [2, 3, 7]}, "no node 7, which a weight belongs to"),
        ({"aggregate_function": "MEDIAN"}, "aggregate_function must be one of"),
    ],
)
def test_damaged_trees_are_refused_when_loaded(damage, message):
    with pytest.raises(ModelError, match=f"TreeEnsembleRegressor.*{message}"):
        load(single_node(REGRESSOR, rows(1), **STUMP | damage))


def test_too_few_features_are_the_fault_of_whoever_chose_their_number():
    model, x = single_node(REGRESSOR, rows(1), **STUMP), rows(2)[:, :4]
    with pytest.raises(InputError, match="the trees read 5 features"):
        load(model)({"x0": x})
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_value = 4
    with pytest.raises(ModelError, match="its trees read feature 4"):
        load(model)({"x0": x})


def test_rows_may_share_a_call_and_export_names_what_it_cannot_write(tmp_path):
    predictor, feeds = load(single_node(REGRESSOR, rows(1), **STUMP)), {"x0": rows(6)}
    assert Prover(predictor).doubt(feeds) is None
    with pytest.raises(UnsupportedError, match="TreeEnsemble"):
        predictor.export_onnx(tmp_path / "trees.onnx", feeds)

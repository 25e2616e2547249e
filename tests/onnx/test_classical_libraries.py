"""Converted models of scikit-learn, LightGBM and XGBoost give what those libraries do."""

import importlib

import numpy as np
import pytest
from graphs import random

from recaffe.predictor import load

pytestmark = [pytest.mark.libraries, pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning")]

ROWS = (random.standard_normal((400, 6)) * [1, 2, 3, 1, 5, 1]).astype(np.float32)
ROWS[:, 5] = random.integers(40, size=len(ROWS))
VALUES = ROWS[:, 0] + np.sin(ROWS[:, 1]) + 2 * (ROWS[:, 5] % 3) + random.random(len(ROWS))
CLASSES = np.digitize(VALUES, np.quantile(VALUES, [0.3, 0.6]))
NAMES = np.array(["low", "mid", "high"])[CLASSES]
WITH_GAPS = np.where(random.random(ROWS.shape) < 0.1, np.nan, ROWS)
WORDS = ["The", "quick", "brown", "fox", "jumps", "over", "42", "lazy", "dogs,", "and", "then", "it", "sleeps."]
TEXTS = np.array([" ".join(random.choice(WORDS[4 * c :], random.integers(12))) for c in CLASSES], object)


def made(name, *arguments, **options):
    module, _, kind = name.rpartition(".")
    return getattr(importlib.import_module(module), kind)(*arguments, **options)


def sk(name, *arguments, **options):
    return made(f"sklearn.{name}", *arguments, **options)


def assert_agrees(estimator, converted, rows, feeds=None):
    """In one batch, and for the first row alone. A classifier's probabilities come as dicts or as a matrix."""
    predictor = load(converted, device="cpu")
    for count in len(rows), 1:
        given, some = {name: x[:count] for name, x in (feeds or {"X": rows}).items()}, rows[:count]
        first, *others = predictor(given).values()
        expected = np.asarray(estimator.predict(some) if hasattr(estimator, "predict") else estimator.transform(some))
        if expected.dtype.kind in "UO":
            assert [label.decode() for label in first] == list(expected)
        else:
            np.testing.assert_allclose(first.reshape(expected.shape), expected, 1e-4, 1e-4)
        if hasattr(estimator, "predict_proba"):
            (chances,) = others
            matrix = [list(row.values()) for row in chances] if isinstance(chances, list) else chances
            np.testing.assert_allclose(matrix, estimator.predict_proba(some), 1e-4, 1e-4)


@pytest.mark.parametrize("labels", [CLASSES > 0, NAMES], ids=["binary", "named"])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("linear_model.LogisticRegression", {"max_iter": 1000}),
        ("linear_model.RidgeClassifier", {}),
        ("svm.LinearSVC", {}),
        ("svm.SVC", {"probability": True, "random_state": 0}),
        ("svm.SVC", {"kernel": "poly", "probability": True, "random_state": 0}),
        ("tree.DecisionTreeClassifier", {"random_state": 0}),
        ("ensemble.RandomForestClassifier", {"n_estimators": 21, "min_samples_leaf": 3, "random_state": 0}),
        ("ensemble.GradientBoostingClassifier", {"n_estimators": 20, "random_state": 0}),
        ("ensemble.AdaBoostClassifier", {"n_estimators": 9, "random_state": 0}),
        ("naive_bayes.GaussianNB", {}),
        ("neighbors.KNeighborsClassifier", {"n_neighbors": 1}),
        ("neural_network.MLPClassifier", {"max_iter": 30, "random_state": 0}),
    ],
)
def test_classifiers(name, options, labels):
    estimator, rows = sk(name, **options), (ROWS - ROWS.mean(0)) / ROWS.std(0)
    estimator.fit(rows[:300], labels[:300].astype(int) if labels.dtype == bool else labels[:300])
    assert_agrees(estimator, made("skl2onnx.to_onnx", estimator, rows[:1]), rows[300:])


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("linear_model.Ridge", np.float32),
        ("linear_model.Ridge", np.float64),
        ("svm.SVR", np.float32),
        ("ensemble.ExtraTreesRegressor", np.float32),
        ("ensemble.GradientBoostingRegressor", np.float32),
        ("neighbors.KNeighborsRegressor", np.float32),
        ("gaussian_process.GaussianProcessRegressor", np.float64),
        ("decomposition.PCA", np.float64),
        ("preprocessing.Normalizer", np.float32),
        ("preprocessing.PolynomialFeatures", np.float32),
    ],
)
def test_regressors_and_transformers_after_a_scaler(name, dtype):
    rows = ROWS.astype(dtype)
    steps = sk("preprocessing.StandardScaler"), sk(name)
    if "random_state" in steps[1].get_params():
        steps[1].set_params(random_state=0)
    pipeline = sk("pipeline.make_pipeline", *steps).fit(rows[:300], VALUES[:300])
    assert_agrees(pipeline, made("skl2onnx.to_onnx", pipeline, rows[:1]), rows[300:])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("CountVectorizer", {"binary": True}),
        ("TfidfVectorizer", {"ngram_range": (1, 3)}),
        ("TfidfVectorizer", {"lowercase": False, "norm": "l1"}),
    ],
)
def test_texts(name, options):
    vectorizer = sk(f"feature_extraction.text.{name}", token_pattern=r"\w+", **options)
    pipeline = sk("pipeline.make_pipeline", vectorizer, sk("naive_bayes.MultinomialNB")).fit(TEXTS, NAMES)
    types = [("X", made("skl2onnx.common.data_types.StringTensorType", [None]))]
    converted = made("skl2onnx.to_onnx", pipeline, initial_types=types, options={id(vectorizer): {"tokenexp": r"\w+"}})
    assert_agrees(pipeline, converted, TEXTS)


def test_a_table_of_mixed_columns():
    columns = {"age": WITH_GAPS[:, 0], "size": ROWS[:, 1], "code": ROWS[:, 5].astype(np.int64), "text": TEXTS}
    columns["colour"] = np.array(["red", "green", "blé"], object)[random.integers(3, size=len(ROWS))]
    columns["colour"][-1] = "unseen"
    table = made("pandas.DataFrame", columns)
    numbers = sk("pipeline.make_pipeline", sk("impute.SimpleImputer"), sk("preprocessing.RobustScaler"))
    parts = [
        (numbers, ["age", "size"]),
        (sk("preprocessing.OneHotEncoder", handle_unknown="ignore"), ["colour"]),
        (sk("preprocessing.OrdinalEncoder"), ["code"]),
        (sk("feature_extraction.text.TfidfVectorizer"), "text"),
    ]
    steps = sk("compose.make_column_transformer", *parts), sk("linear_model.LogisticRegression", max_iter=2000)
    pipeline = sk("pipeline.make_pipeline", *steps).fit(table[:-1], NAMES[:-1])
    kinds = {"f": "Float", "i": "Int64", "O": "String"}
    types = [
        (name, made(f"skl2onnx.common.data_types.{kinds[x.dtype.kind]}TensorType", [None, 1]))
        for name, x in columns.items()
    ]
    converted = made("skl2onnx.to_onnx", pipeline, initial_types=types)
    assert_agrees(pipeline, converted, table, {name: x[:, None] for name, x in columns.items()})


@pytest.mark.parametrize(
    ("kind", "targets"), [("Regressor", VALUES), ("Classifier", np.minimum(CLASSES, 1)), ("Classifier", CLASSES)]
)
@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_boosted_trees_with_missing_values_and_categories(library, kind, targets):
    if library == "lightgbm":
        options = {"verbose": -1, "min_data_per_group": 3, "cat_smooth": 1, "min_child_samples": 5}
        estimator = made(f"lightgbm.LGBM{kind}", n_estimators=30, n_jobs=1, **options)
        estimator.fit(WITH_GAPS[:300], targets[:300], categorical_feature=[5])
    else:
        estimator = made(f"xgboost.XGB{kind}", n_estimators=30, n_jobs=1).fit(WITH_GAPS[:300], targets[:300])
    types = [("X", made("onnxmltools.convert.common.data_types.FloatTensorType", [None, 6]))]
    converted = made(f"onnxmltools.convert_{library}", estimator, initial_types=types)
    assert_agrees(estimator, converted, WITH_GAPS)

"""Operators on strings, against ONNX Runtime."""

import os

import numpy as np
import pytest
from onnx import TensorProto
from single_nodes import check_node, single_node, strings

from recaffe.predictor import InputError, ModelError, UnsupportedError, load
from recaffe.predictor.independence import Prover

TEXTS = strings("", " ", "It's a  cat, 3 Dogs. ", "naïve ΟΔΟΣ_9\vß", "a\nb\n", "ab", "aab{,2}", "x-]y.z", "cat")
PATTERNS = [
    r"\w+",
    r"\b\w\w+\b",
    r"[^\s,.]+",
    r"\S*",
    r"a|ab|a+b",
    r"\w+|\w+'\w+",
    r"(?i)CAT|dogs",
    r"a(?i:B)|(?P<n>c)(a)t",
    r"(?i)\W+",
    r"(?i)[^[:^alpha:]]+",
    r"^?a$*",
    r"\pL+",
    r"[\p{Lu}\d]\P{Lu}+?",
    r"[[:alpha:][:digit:]]{2,3}",
    r"[^[:^lower:]]+",
    r"^.+$",
    r"(?s)a.*\z",
    r"(?m)^\w$",
    r"[]x-]+y\Q.\Ez",
    r"a+b{,2}",
    r"\x61\142|[\x{e0}-\x{ff}]\B",
]


def tokenize(x, **attributes):
    check_node("com.microsoft.Tokenizer", x, **{"mark": 0, "mincharnum": 1, "pad_value": "#", **attributes})


@pytest.mark.parametrize("pattern", PATTERNS)
def test_patterns_mean_what_they_do_in_re2(pattern):
    check_node("RegexFullMatch", TEXTS, pattern=pattern)
    tokenize(TEXTS, tokenexp=pattern)


@pytest.mark.parametrize(
    "attributes",
    [
        {"tokenexp": "."},
        {"separators": [""], "mark": 1},
        {"separators": [" ", "[.,]", "a+"]},
        {"separators": [" ", "t"], "mincharnum": 2, "mark": 1},
        {"tokenexp": "[a-zï]+", "mincharnum": 3},
        {"tokenexp": "never", "mark": 1},
    ],
)
def test_tokenizer(attributes):
    tokenize(TEXTS.reshape(3, 3), **attributes)


@pytest.mark.parametrize("pattern", ["(a", "a)", "(?=a)", r"(a)\1", "[a"])
def test_what_is_no_pattern_is_refused(pattern):
    with pytest.raises(ModelError, match="no regular expression"):
        load(single_node("RegexFullMatch", TEXTS, pattern=pattern))([TEXTS])


def test_a_script_is_refused_by_name():
    with pytest.raises(UnsupportedError, match="Greek"):
        load(single_node("RegexFullMatch", TEXTS, pattern=r"\p{Greek}"))([TEXTS])


@pytest.mark.parametrize("delimiter", [None, "", " ", "a"])
@pytest.mark.parametrize("maxsplit", [None, 0, 2])
def test_split(delimiter, maxsplit):
    check_node("StringSplit", TEXTS.reshape(3, 3), outputs=2, delimiter=delimiter, maxsplit=maxsplit)


@pytest.mark.parametrize("action", ["NONE", "LOWER", "UPPER"])
@pytest.mark.parametrize("sensitive", [0, 1])
def test_normalizer(action, sensitive):
    if os.name == "nt" and action == "LOWER":
        pytest.skip("ONNX Runtime asks the system for cases, and that of Windows leaves İ as it is")
    locale = "en-US" if os.name == "nt" else "C.UTF-8"
    options = {"case_change_action": action, "is_case_sensitive": sensitive, "locale": locale}
    check_node("StringNormalizer", TEXTS, **options)
    for x in strings("The", "the", "É", "é", "İ"), strings(["the", "é"]):
        check_node("StringNormalizer", x, is_row=True, stopwords=["the", "é"], **options)


def test_concat_broadcasts():
    check_node("StringConcat", TEXTS[:, None], strings("!", "é"))
    check_node("StringConcat", np.array("a", object), np.array("b", object))


def test_casts():
    for x in np.array([1, 0.1, 1e20, np.nan, -np.inf, 123456789], np.float32), np.array([-3, 2**60]), np.array([True]):
        check_node("Cast", x, to=TensorProto.STRING)
    for to in TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.INT64, TensorProto.UINT8, TensorProto.BOOL:
        check_node("Cast", strings("1.5", " 2x", "1e2", "-300", "0", "9007199254740993"), to=to)
    check_node("Cast", strings("-INF", "NaN", "+.5"), to=TensorProto.FLOAT)
    with pytest.raises(InputError, match="'ten' cannot be read as float32"):
        load(single_node("Cast", TEXTS, to=TensorProto.FLOAT))([strings("1", "ten")])


@pytest.mark.parametrize("x", [TEXTS, np.array([3, -1], np.int32), np.array([[2**40]]), np.array([0.5], np.float32)])
def test_murmur_hash(x):
    check_node("com.microsoft.MurmurHash3", x)
    check_node("com.microsoft.MurmurHash3", x, positive=0, seed=-7)


@pytest.mark.parametrize("mode", ["TF", "IDF", "TFIDF"])
@pytest.mark.parametrize(("shortest", "longest", "skips"), [(1, 1, 2), (1, 3, 0), (1, 3, 2), (2, 2, 1), (3, 3, 50)])
def test_ngrams(mode, shortest, longest, skips):
    random, pool = np.random.default_rng(0), np.array([2, 0, 1, 2, 2, 2, 3, 0, 1, 2, 0, 0, 3, 3])
    options = {"mode": mode, "min_gram_length": shortest, "max_gram_length": longest, "max_skip_count": skips}
    options |= {"ngram_counts": [0, 2, 8], "ngram_indexes": random.permutation(7), "weights": random.random(7)}
    x = random.integers(5, size=(4, 30))
    for ids in x, x[0].astype(np.int32), x[:, :1], x[:, :0]:
        check_node("TfIdfVectorizer", ids, pool_int64s=pool, **options)
    check_node("TfIdfVectorizer", x.astype(str).astype(object), pool_strings=list(map(str, pool)), **options)


@pytest.mark.parametrize(("padding", "is_joined"), [("#", True), ("a", False)])
def test_texts_are_counted_without_padding_unless_that_is_a_word(model, agrees, padding, is_joined):
    counter = model(
        f"""net (string[n] texts) => (float[n, 3] counts) {{
            tokens = com.microsoft.Tokenizer<mark=0, mincharnum=1, pad_value="{padding}", tokenexp="[a-z]+">(texts)
            counts = TfIdfVectorizer<mode="TF", min_gram_length=1, max_gram_length=2, max_skip_count=1,
                ngram_counts=[0, 2], ngram_indexes=[0, 1, 2], pool_strings=["a", "b", "b", "a"]>(tokens) }}"""
    )
    feeds = {"texts": strings("a b", "a", "", "b é c a b", "c a")}
    assert (agrees(counter, {"texts": strings("")}, feeds) == "CountTokens") == is_joined
    assert (Prover(load(counter)).doubt(feeds) is None) == is_joined

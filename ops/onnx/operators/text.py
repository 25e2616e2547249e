"""Operators on strings, and the counting of n-grams."""

from typing import Literal

import numpy as np

from ...defs.text import encoded
from ...ir.builder import Builder
from ...ir.fragments import require_rank
from ...ir.graph import Value, constant
from ...ir.schema import checked_count, require_dtype
from ...ir.types import INDICES, INT32, INT64, STRING
from ..re2 import translated
from ..table import NO_LIST, operator
from .common import cast, given_list, index, like, positions_among, require_of_model, squeeze, unsqueeze


@operator("StringConcat")
def string_concat(b: Builder, x: Value, y: Value) -> Value:
    return b.add("JoinStrings", x, y)


@operator("StringSplit")
def string_split(b: Builder, x: Value, *, delimiter: str = "", maxsplit: int = -1) -> tuple[Value, ...]:
    return b.node("SplitStrings", x, delimiter=encoded(delimiter), most_splits=maxsplit).outputs


@operator("RegexFullMatch")
def regex_full_match(b: Builder, x: Value, *, pattern: str) -> Value:
    return b.add("MatchPattern", x, pattern=translated(pattern))


@operator("StringNormalizer")
def string_normalizer(
    b: Builder,
    x: Value,
    *,
    case_change_action: Literal["NONE", "LOWER", "UPPER"],
    is_case_sensitive: int,
    stopwords: np.ndarray = NO_LIST,
) -> Value:
    """Cases follow Unicode, whatever the locale. If only stop words come, one empty string is left."""
    require_dtype((STRING,), x.type)
    if len(stopwords):
        require_rank(x, 1, 2)
        added = range(x.type.rank - 1)
        words, stops = squeeze(b, x, added), constant(stopwords)
        compared, stops = (
            each if is_case_sensitive else b.fold("ChangeCase", each, to="lower") for each in (words, stops)
        )
        is_kept = b.add("Less", positions_among(b, stops.array, compared), index(0))
        is_kept = b.add("Concat", is_kept, b.add("Not", b.add("ReduceMax", is_kept, axes=(0,))), axis=0)
        words = b.add("Concat", words, like(x, [b""]), axis=0)
        x = unsqueeze(b, b.add("Gather", words, squeeze(b, b.add("NonZero", is_kept), [0])), added)
    return x if case_change_action == "NONE" else b.add("ChangeCase", x, to=case_change_action.lower())


@operator("com.microsoft.Tokenizer")
def tokenizer(
    b: Builder,
    x: Value,
    *,
    mark: int,
    mincharnum: int,
    pad_value: str,
    separators: tuple[str, ...] = (),
    tokenexp: str = "",
) -> Value:
    """A single empty separator, or the expression ".", makes a token of each character."""
    require_of_model(separators or tokenexp, "it needs separators or a tokenexp")
    require_of_model(mincharnum > 0, f"mincharnum must be positive, but it is {mincharnum}")
    if separators == ("",) or (not separators and tokenexp == "."):
        separators, tokenexp = (), "(?s)."
    patterns = {"token": () if separators else translated(tokenexp), "separators": tuple(map(translated, separators))}
    return b.add("Tokenize", x, **patterns, shortest=mincharnum, marks=bool(mark), padding=encoded(pad_value))


@operator("com.microsoft.MurmurHash3")
def murmur_hash(b: Builder, x: Value, *, seed: int = 0, positive: int = 1) -> Value:
    hashes = b.add("MurmurHash", x, seed=seed)
    return hashes if positive else cast(b, hashes, INT32)


@operator("TfIdfVectorizer")
def tf_idf_vectorizer(
    b: Builder,
    x: Value,
    *,
    mode: Literal["TF", "IDF", "TFIDF"],
    min_gram_length: int,
    max_gram_length: int,
    max_skip_count: int,
    ngram_counts: np.ndarray,
    ngram_indexes: np.ndarray,
    pool_int64s: np.ndarray = NO_LIST,
    pool_strings: np.ndarray = NO_LIST,
    weights: np.ndarray = NO_LIST,
) -> Value:
    require_dtype((*INDICES, STRING), x.type)
    require_rank(x, 0, 1, 2)
    pool, lengths = (
        given_list(pool_strings, pool_int64s),
        range(min_gram_length, min(max_gram_length, len(ngram_counts)) + 1),
    )
    require_of_model(
        min_gram_length > 0 and lengths and max_skip_count >= 0, "its lengths of n-grams and skips are out of range"
    )
    require_of_model(len(ngram_indexes) and ngram_indexes.min() >= 0, "ngram_indexes must hold columns")
    words, width = np.array(list(dict.fromkeys(pool.tolist())), pool.dtype), int(ngram_indexes.max()) + 1
    grams = _ngrams(b.known(positions_among(b, words, constant(pool))), ngram_counts, ngram_indexes)
    table = _prefixes([grams[length - 1] for length in lengths], len(words))
    ids = positions_among(b, words, x if x.type.dtype == STRING else cast(b, x, INT64))
    sizes = {"words": len(words), "longest": lengths[-1], "most_skips": max_skip_count, "width": width}
    y = b.add("CountNgrams", unsqueeze(b, ids, range(2 - x.type.rank)), *map(constant, table), **sizes)
    if mode == "IDF":
        y = b.add("Min", y, like(y, 1))
    if mode != "TF" and len(weights):
        require_of_model(
            len(weights) == len(ngram_indexes), f"it has {len(weights)} weights for {len(ngram_indexes)} n-grams"
        )
        by_column = np.zeros(checked_count(width), weights.dtype)
        by_column[ngram_indexes] = weights
        y = b.add("Mul", y, constant(by_column))
    return y if x.type.rank == 2 else squeeze(b, y, [0])


def _ngrams(pool: np.ndarray, starts: np.ndarray, columns: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each length, a row of ids for each n-gram, and their columns."""
    found = []
    for length, (start, stop) in enumerate(zip(starts.tolist(), [*starts[1:].tolist(), len(pool)], strict=True), 1):
        count, rest = divmod(stop - start, length)
        fits = 0 <= start <= stop <= len(pool) and not rest and count <= len(columns)
        require_of_model(fits, f"its pool, ngram_counts and ngram_indexes disagree about the {length}-grams")
        found.append((pool[start:stop].reshape(count, length), columns[:count]))
        columns = columns[count:]
    return found


def _prefixes(grams: list[tuple[np.ndarray, np.ndarray]], words: int) -> tuple[np.ndarray, np.ndarray]:
    """The steps and columns of CountNgrams, for n-grams of rising lengths."""
    steps, columns = np.empty(0, INT64), np.empty(0, INT64)
    prefixes = [np.zeros(len(ids), INT64) for ids, _ in grams]
    for at in range(grams[-1][0].shape[1]):
        wanted = {k: prefixes[k] * words + ids[:, at] for k, (ids, _) in enumerate(grams) if at < ids.shape[1]}
        steps = np.concatenate([steps, np.unique(np.concatenate(list(wanted.values())))])
        columns = np.pad(columns, (0, len(steps) - len(columns)), constant_values=-1)
        for k, keys in wanted.items():
            prefixes[k] = np.searchsorted(steps, keys) + 1
            if at + 1 == grams[k][0].shape[1]:
                columns[prefixes[k] - 1] = grams[k][1]
    return steps, columns

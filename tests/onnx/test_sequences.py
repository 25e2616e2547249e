"""Sequences and optionals whose length, members or presence only the run tells."""

import numpy as np
import pytest

from recaffe.predictor import InputError, load

NUMBERS = {"zero": np.int64(0), "one": np.int64(1), "two": np.int64(2), "last": np.int64(-1), "first": [0], "yes": True}


def loop(steps, before="start = SequenceEmpty()", after="y = Identity(all)", result="seq(float[]) y"):
    """Round i sees `row` = x[i], `rows` = x[:i] and the sequence `s`, and gives `t`."""
    return f"""g (float[N,M] x) => ({result}) {{
        sizes = Shape(x)  n = Gather(sizes, zero)  {before}
        all = Loop(n, yes, start) <body = b (int64 i, bool c, seq(float[]) s) => (bool more, seq(float[]) t) {{
            more = Identity(c)  row = Gather(x, i)  end = Unsqueeze(i, first)  rows = Slice(x, first, end)
            {steps} }}>
        {after} }}"""


def branch(condition, then, otherwise="e = Identity(s)"):
    return f"""t = If({condition}) <then_branch = p () => (seq(float[]) a) {{ {then} }},
                                    else_branch = q () => (seq(float[]) e) {{ {otherwise} }}>"""


IS_UP = "total = ReduceSum<keepdims=0>(row)  nil = CastLike(zero, total)  up = Greater(total, nil) "
APPENDS = {
    "ragged": loop("t = SequenceInsert(s, rows)"),
    "in a branch": loop(IS_UP + branch("up", "a = SequenceInsert(s, row)")),
    "in an inner loop": loop(
        """t = Loop(i, yes, s) <body = inner (int64 j, bool d, seq(float[]) u) => (bool on, seq(float[]) v) {
            on = Identity(d)  other = Gather(x, j)  product = Mul(row, other)  v = SequenceInsert(u, product) }>"""
    ),
    "after reading the last": loop(
        "old = SequenceAt(s, last)  new = Add(old, row)  t = SequenceInsert(s, new)",
        "sum = ReduceSum<keepdims=0>(x, first)  start = SequenceConstruct(sum)",
    ),
}
OTHERS = {
    "mixed ranks": loop(IS_UP + branch("up", "a = SequenceInsert(s, rows)", "e = SequenceInsert(s, total)")),
    "reads only later": loop(
        "count = SequenceLength(s)  has = Greater(count, zero) "
        + branch(
            "has",
            "old = SequenceAt(s, last)  new = Add(old, row)  a = SequenceInsert(s, new)",
            "e = SequenceInsert(s, row)",
        )
    ),
    "reads all earlier members": loop(
        """none = SequenceEmpty()
        some = Loop(i, yes, none) <body = inner (int64 j, bool d, seq(float[]) u) => (bool on, seq(float[]) v) {
            on = Identity(d)  old = SequenceAt(s, j)  v = SequenceInsert(u, old) }>
        terms = SequenceInsert(some, row)  stack = ConcatFromSequence<axis=0, new_axis=1>(terms)
        sum = ReduceSum<keepdims=0>(stack, first)  t = SequenceInsert(s, sum)"""
    ),
    "inserts in the middle": loop("middle = Div(i, two)  t = SequenceInsert(s, rows, middle)"),
    "a queue": loop(
        "u = SequenceInsert(s, rows)  v = SequenceInsert(u, row)  head = SequenceAt(v, i)  "
        "w = SequenceErase(v, i)  minus = Neg(head)  t = SequenceInsert(w, minus)"
    ),
    "a list of fixed length": loop(
        "a = SequenceAt(s, zero)  u = SequenceErase(s, zero)  sum = Add(a, row)  t = SequenceInsert(u, sum)",
        "minus = Neg(x)  start = SequenceConstruct(x, minus)",
    ),
    "a list from outside": loop(
        "at = Mod(i, two)  a = SequenceAt(pair, at)  t = SequenceInsert(s, a)",
        "flat = Flatten<axis=0>(x)  pair = SequenceConstruct(x, flat)  start = SequenceEmpty()",
    ),
    "mapped parts": loop(
        "a = SequenceAt(parts, i)  t = SequenceInsert(s, a)",
        "parts = SplitToSequence<keepdims=0>(x)  start = SplitToSequence<axis=1>(x, two)",
        "y = SequenceMap(all, n) <body = f (float[] a, int64 k) => (float[] o) { z = CastLike(k, a)  o = Mul(a, z) }>",
    ),
}


@pytest.mark.parametrize("name", [*APPENDS, *OTHERS])
def test_a_sequence_goes_round_a_loop(model, runtime, noise, name):
    net = model((APPENDS | OTHERS)[name], **NUMBERS)
    oracle, predictor = runtime(net), load(net, device="cpu" if name in APPENDS else "reference")
    for shape in (5, 3), (1, 2), (6, 1):
        x = noise(*shape)
        for got, want in zip(predictor([x])[0], oracle({"x": x})[0], strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6, strict=True)


@pytest.mark.parametrize("name", APPENDS)
def test_appending_copies_nothing_that_is_there_already(model, name):
    predictor, written = load(model(APPENDS[name], **NUMBERS), device="reference"), []

    def observer(step, run, storage):
        run()
        written.extend(storage.array(y).size for y in step.node.outputs)

    elements, *_ = predictor.observe([np.ones((24, 8), np.float32)], observer)
    assert sum(written) < 8 * elements.size


@pytest.mark.parametrize("join", ["axis=0", "axis=-1", "axis=1, new_axis=1"])
def test_members_that_are_known_only_at_run_time_are_joined(model, runtime, noise, join):
    net = model(f"g (seq(float[]) s) => (float[] y) {{ y = ConcatFromSequence<{join}>(s) }}")
    predictor, oracle = load(net, device="reference"), runtime(net)
    shapes = {"axis=0": [(1, 2), (0, 2), (3, 2)], "axis=-1": [(2, 3, 1), (2, 3, 0), (2, 3, 4)]}.get(join, [(2, 3)] * 4)
    members = [noise(*shape) for shape in shapes]
    np.testing.assert_array_equal(predictor([members])[0], oracle({"s": members})[0], strict=True)
    with pytest.raises(InputError, match="do not fit each other"):
        predictor([[*members, noise(*[5] * len(shapes[0]))]])
    with pytest.raises(InputError, match="the sequence is empty"):
        predictor([[]])


def test_one_graph_splits_every_size_and_reads_every_position(model, noise):
    graph = """g (float[N,2] x, int64[K] lengths, int64 at) => (float[] part, float[2] row) {
        parts = SplitToSequence(x, lengths)  part = SequenceAt(parts, at)
        rows = SplitToSequence<keepdims=0>(x)  row = SequenceAt(rows, at) }"""
    predictor, graphs = load(model(graph), device="reference"), set()
    for lengths, at in ([1, 2], 1), ([3, 0, 2], -1), ([2, 2, 1, 1], 0):
        inputs = [x := noise(sum(lengths), 2), np.array(lengths), np.array(at)]
        part, row = predictor(inputs)
        np.testing.assert_array_equal(part, np.split(x, np.cumsum(lengths)[:-1])[at], strict=True)
        np.testing.assert_array_equal(row, x[at], strict=True)
        graphs.add(predictor.graph(inputs))
    assert len(graphs) == 1
    with pytest.raises(InputError, match="out of range for the sequence"):
        predictor([noise(3, 2), np.array([1, 2]), np.array(2)])
    with pytest.raises(InputError, match="do not add up"):
        predictor([noise(3, 2), np.array([1, 1]), np.array(0)])


def test_a_loop_over_the_members_of_an_input_that_may_have_none(model, agrees, noise):
    graph = """g (seq(float[?]) s) => (int64[N] sizes) {
        n = SequenceLength(s)
        sizes = Loop(n, yes) <body = b (int64 i, bool c) => (bool more, int64 size) {
            more = Identity(c)  member = SequenceAt(s, i)  size = Size(member) }> }"""
    agrees(model(graph, yes=True), {"s": []}, {"s": [noise(3), noise(0), noise(1)]})


def test_the_sizes_of_members_are_assumed_where_an_operator_needs_them(model, agrees, noise):
    graph = """g (seq(float[?,?,?,?]) s) => (float[?,?,?,?] y) { q = SequenceAt(s, last)  y = Attention(q, q, q) }"""
    agrees(
        model(graph, opset=23, last=np.int64(-1)),
        {"s": [noise(1, 2, 3, 4)]},
        {"s": [noise(1, 1, 1, 1), noise(2, 3, 5, 2)]},
    )


def test_a_body_that_does_not_fit_never_passes_for_one_that_appends_nothing(model, noise):
    net = model(
        loop("both = Concat<axis=0>(row, x)  t = SequenceInsert(s, both)").replace("Loop(n,", "Loop(k,"), **NUMBERS
    )
    net.graph.input.add(name="k")
    with pytest.raises(InputError, match="Concat 'both'"):
        load(net)([noise(2, 2), np.array(2)])


def test_a_branch_decides_whether_an_optional_is_empty(model):
    graph = """g (float[N] x, bool wanted, bool forced) => (optional(float[N]) maybe, float[N] y) {
        maybe = If(wanted) <then_branch = a () => (optional(float[N]) t) { minus = Neg(x)  t = Optional(minus) },
                            else_branch = b () => (optional(float[N]) e) { e = Optional<type=float[N]>() }>
        has = OptionalHasElement(maybe)  takes = Or(has, forced)
        y = If(takes) <then_branch = c () => (float[N] u) { u = OptionalGetElement(maybe) },
                       else_branch = d () => (float[N] v) { v = Identity(x) }> }"""
    predictor, x = load(model(graph), device="reference"), np.float32([1, 2])
    np.testing.assert_equal(predictor([x, True, False]), [-x, -x])
    np.testing.assert_equal(predictor([x, False, False]), [None, x])
    with pytest.raises(InputError, match="the optional is empty"):
        predictor([x, False, True])

"""One predictor meets many sizes, branches and loops. Each call is repeated, since only a repeat runs natively."""

import itertools

import numpy as np
import pytest
from graphs import noise
from text_models import parsed

from recaffe.ops.process.cancelling import CallCancelledError, cancelled_when
from recaffe.predictor import InputError, load

TRUE = "yes = Constant<value = bool {1}>()"
LENGTHS = 3, 1, 0, 5, 20_000, 2, 0, 30_000, 3


@pytest.fixture(params=["cpu", "reference"])
def predictor_of(request):
    def make(text, **options):
        model = parsed(text, 19)
        return load(model.SerializeToString(), device=request.param, **options)

    return make


def longs(values):
    return np.array(values, np.int64)


def assert_follows(predictor, function, calls):
    """All are compared at the end, so no call may change what an earlier one gave."""
    results = [(inputs, predictor(list(inputs))) for inputs in calls for _ in range(2)]
    for inputs, outputs in results:
        for got, want in zip(outputs, function(*inputs), strict=True):
            np.testing.assert_array_equal(got, want, strict=True)


def test_carried_values_may_be_swapped_and_duplicated(predictor_of):
    predictor = predictor_of(f"""g (int64 n, float[?] a, float[?] b) => (float[?] x, float[?] y, float[?] z) {{
        {TRUE}
        x, y, z = Loop(n, yes, a, b, a)<body = round (int64 i, bool c, float[?] p, float[?] q, float[?] r)
            => (bool c2, float[?] p2, float[?] q2, float[?] r2) {{
            c2 = Identity(c)  p2 = Identity(q)  q2 = Identity(p)  r2 = Identity(p) }}> }}""")
    calls = [(longs(n), noise(a), noise(b)) for n in (3, 0, 2) for a, b in zip(LENGTHS, LENGTHS[2:], strict=False)]
    assert_follows(predictor, lambda n, a, b: (b, a, a) if n % 2 else (a, b, b if n else a), calls)


def test_a_branch_in_nested_loops_and_a_stack_that_is_read_afterwards(predictor_of):
    predictor = predictor_of(f"""g (int64 n, float[?] a) => (float[?] x, float[?,?] s) {{
        {TRUE}
        x, rows = Loop(n, yes, a)<body = outer (int64 i, bool c, float[?] p) => (bool c2, float[?] p2, float[?] row) {{
            c2 = Identity(c)  row = Identity(p)
            p2 = Loop(i, yes, p)<body = inner (int64 j, bool d, float[?] q) => (bool d2, float[?] q2) {{
                d2 = Identity(d)  is_later = Cast<to = 9>(j)
                q2 = If(is_later)<then_branch = t () => (float[?] u) {{ u = Add(q, a) }},
                                  else_branch = e () => (float[?] v) {{ v = Neg(q) }}> }}> }}>
        s = Abs(rows) }}""")

    def by_hand(n, a):
        x, rows = a, []
        for i in range(n):
            rows.append(x)
            for j in range(i):
                x = x + a if j else -x
        return x, np.abs(rows)

    assert_follows(predictor, by_hand, [(longs(n), noise(length)) for n in (3, 1, 6) for length in LENGTHS])


def test_a_loop_that_ends_when_its_data_has_shrunk_to_nothing(predictor_of):
    predictor = predictor_of("""g (float[?] a) => (float[?] largest) {
        n = Size(a)  any = Cast<to = 9>(n)  first = Constant<value = int64[1] {0}>()
        rest, largest = Loop("", any, a)<body = round (int64 i, bool c, float[?] p) => (bool c2, float[?] p2, float m) {
            m = ReduceMax<keepdims = 0>(p)  is_less = Less(p, m)  found = NonZero(is_less)  at = Squeeze(found, first)
            p2 = Gather(p, at)  left = Size(p2)  c2 = Cast<to = 9>(left) }> }""")
    assert_follows(predictor, lambda a: [np.unique(a)[::-1]], [(noise(n).round(1),) for n in (3, 1, 0, 40, 2)])


def test_a_loop_grows_and_stacks_strings(predictor_of):
    predictor = predictor_of(f"""g (int64 n, string[?] a) => (string[?] x, string[?,?] s) {{
        {TRUE}
        x, s = Loop(n, yes, a)<body = round (int64 i, bool c, string[?] p) => (bool c2, string[?] p2, string[?] row) {{
            c2 = Identity(c)  p2 = Concat<axis = 0>(p, a)  row = Identity(a) }}> }}""")
    calls = [(longs(n), np.array([b"a", b"bc", b""][:length], object)) for n in (2, 1, 4) for length in (2, 3, 1)]
    assert_follows(predictor, lambda n, a: (np.tile(a, n + 1), np.tile(a, (n, 1))), calls)


def test_a_call_that_fails_in_a_late_round_leaves_nothing_behind(predictor_of):
    predictor = predictor_of(f"""g (int64 n, float[?] a) => (float[?] s) {{
        {TRUE}
        s = Loop(n, yes)<body = round (int64 i, bool c) => (bool c2, float row) {{
            c2 = Identity(c)  row = Gather(a, i) }}> }}""")
    for n in 5, 0, 2:
        assert_follows(predictor, lambda n, a: [a[:n]], [(longs(n), noise(5))])
        with pytest.raises(InputError, match="Gather"):
            predictor([longs(6), noise(5)])


def test_huge_bounds_after_sane_ones(predictor_of):
    predictor = predictor_of("g (float[?] a, int64[1] s, int64[1] e) => (float[?] y) { y = Slice(a, s, e) }")
    bounds = 1, 3, -2, 2**62, -(2**63), 2**63 - 1, 0
    calls = [(noise(n), longs([start]), longs([end])) for n in (5, 1) for start in bounds for end in bounds]
    assert_follows(predictor, lambda a, start, end: [a[start.item() : end.item()]], calls)


def test_a_split_may_have_an_empty_part_that_nothing_reads(predictor_of):
    predictor = predictor_of("""g (float[?,?] a, int64[2] s) => (float[?,?] y) {
        y, unread = Split<axis = 1>(a, s) }""")
    calls = [(noise(rows, 4), longs([cut, 4 - cut])) for rows in (3, 1) for cut in (1, 4, 0, 2)]
    assert_follows(predictor, lambda a, s: [a[:, : s[0]]], calls)


def test_a_choice_between_sizes_of_which_only_some_can_be_traced(predictor_of):
    predictor = predictor_of("""g (int64[2] s) => (float[?,?] y) {
        two = Constant<value = int64 {2}>()  minus_two = Neg(two)  negated = Neg(s)
        half = Div(negated, minus_two)  is_small = Less(s, two)  shape = Where(is_small, s, half)
        y = ConstantOfShape(shape) }""")
    calls = [(longs(s),) for s in ([1, 7], [6, 0], [4, 5])]
    assert_follows(predictor, lambda s: [np.zeros(np.where(s < 2, s, s // 2), np.float32)], calls)


def test_int32_sizes_wrap_round_as_the_kernels_do(predictor_of):
    predictor = predictor_of("""g (int32[2] s) => (int32[2] square, float[?,?] y) {
        five = Constant<value = int64 {5}>()
        square = Mul(s, s)  wide = Cast<to = 7>(square)  shape = Mod(wide, five)  y = ConstantOfShape(shape) }""")
    calls = [(np.array(s, np.int32),) for s in ([1, 2], [3, 2**16 + 3], [46_341, 1], [2, 3])]
    assert_follows(predictor, lambda s: (s * s, np.zeros(s * s % 5, np.float32)), calls)


def test_large_outputs_share_memory_with_nothing(predictor_of):
    predictor = predictor_of("""g (float[?] a) => (float[?] x, float[?] y, float[?] z) {
        x = Neg(a)  y = Identity(x)  z = Identity(a) }""")
    a = noise(20_000)
    unaligned, read_only = np.zeros(a.nbytes + 1, np.uint8)[1:].view(np.float32), a.copy()
    unaligned[...], read_only.flags.writeable = a, False
    assert_follows(predictor, lambda a: (-a, -a, a), [(x,) for x in (a, unaligned, a[::-1], a[:5], read_only)])
    arrays = [a, *predictor([a]), *predictor([a])]
    assert not any(np.shares_memory(x, y) for at, x in enumerate(arrays) for y in arrays[:at])


def test_a_memory_keeps_its_own_copy_of_a_large_input(predictor_of):
    text = "g (float[20000] a, float[20000] s) => (float[20000] y, float[20000] s2) { s2 = Identity(a)  y = Neg(s) }"
    predictor, a = predictor_of(text, memories={"s": "s2"}), np.zeros(20_000, np.float32)
    for step in range(4):
        a += 1
        np.testing.assert_array_equal(predictor({"a": a})["y"], -step)


def test_a_cancelled_call_ends_even_in_an_endless_loop(predictor_of):
    predictor = predictor_of(f"""g (int64 n, float[?] a) => (float[?] x) {{
        {TRUE}
        x = Loop(n, yes, a)<body = round (int64 i, bool c, float[?] p) => (bool c2, float[?] p2) {{
            c2 = Identity(c)  p2 = Neg(p) }}> }}""")
    asked = itertools.count()
    with pytest.raises(CallCancelledError), cancelled_when(lambda: next(asked) >= 20):
        predictor([longs(2**62), noise(3)])
    np.testing.assert_array_equal(predictor([longs(3), a := noise(3)])[0], -a)

import numpy as np
import pytest

from recaffe.predictor import InputError, load


def test_if_on_data_reads_values_and_weights_from_around_it(model, agrees, noise):
    net = model(
        """g (float[N,4] x) => (float[N,M] y) {
            total = ReduceSum<keepdims=0>(x)  positive = Greater(total, zero)
            y = If(positive) <
                then_branch = a () => (float[N,3] t) { p = MatMul(x, w) t = Relu(p) },
                else_branch = b () => (float[N,4] e) { e = Identity(x) } > }""",
        zero=np.float32(0),
        w=noise(4, 3),
    )
    x = np.abs(noise(2, 4))
    agrees(net, {"x": x}, {"x": -x}, {"x": x[:1]})


def test_if_on_a_size_may_give_different_ranks(model, agrees, noise):
    net = model(
        """g (float[N,M] x) => (float[] y) {
            width = Shape<start=1>(x)  single = Equal(width, one)
            y = If(single) <
                then_branch = a () => (float[] t) { t = Squeeze(x, one) },
                else_branch = b () => (float[] e) { e = Identity(x) } > }""",
        one=[1],
    )
    agrees(net, {"x": noise(3, 1)}, {"x": noise(3, 2)}, {"x": noise(2, 1)})


def test_a_branch_that_is_ruled_out_need_not_fit(model, noise):
    net = model(
        """g (float[] x, bool flag) => (float[] y) { y = If(flag) <
            then_branch = a () => (float[] t) { t = Transpose<perm=[2,1,0]>(x) },
            else_branch = b () => (float[] e) { e = Neg(x) } > }"""
    )
    predictor, x = load(net), noise(2, 3)
    np.testing.assert_array_equal(predictor([x, False])[0], -x)
    with pytest.raises(InputError, match="not a permutation"):
        predictor([x, True])


def test_loop_with_a_growing_value_a_condition_and_a_stacked_output(model, agrees, noise):
    net = model(
        """g (float[N] x, int64 limit) => (float[M] all, float[T] sums) {
            all, sums = Loop(limit, go, x) <body = b (int64 i, bool c, float[K] so_far)
                                                 => (bool more, float[L] longer, float sum) {
                factor = Cast<to=1>(i)  scaled = Mul(x, factor)  longer = Concat<axis=0>(so_far, scaled)
                sum = ReduceSum<keepdims=0>(longer)  size = Size(longer)  more = Less(size, most) }> }""",
        go=True,
        most=np.int64(12),
    )
    agrees(net, *({"x": noise(size), "limit": np.array(limit)} for size, limit in [(2, 3), (3, 100), (2, 0)]))


def test_a_body_may_declare_its_iteration_and_condition_as_vectors(model, agrees, noise):
    net = model(
        """g (float[N,2] x, int64[1] n, bool[1] go) => (float[T,1,2] rows, bool[T,1] seen) {
            rows, seen = Loop(n, go) <body = b (int64[1] i, bool[1] c) => (bool[1] more, float[1,2] row, bool[1] s) {
                more = Identity(c)  s = Identity(c)  row = Gather(x, i) }> }"""
    )
    agrees(net, {"x": noise(3, 2), "n": np.int64([3]), "go": np.array([True])})


def test_a_body_may_shadow_names_from_around_it(model, agrees, noise):
    net = model(
        """g (float[3] x, int64 n, bool c) => (float[3] t) {
            w = Neg(x)
            y = Loop(n, c, w) <body = b (int64 n, bool c, float[3] x) => (bool more, float[3] u) {
                more = Identity(c)  u = Add(x, w) }>
            t = Add(x, y) }"""
    )
    agrees(net, {"x": noise(3), "n": np.array(3), "c": np.array(True)})


def test_nested_loops_in_a_scan(model, agrees, noise):
    net = model(
        """g (float[N,T] x, float[N] start) => (float[N] last, float[N,T] y) {
            last, y = Scan(start, x) <num_scan_inputs=1, scan_input_axes=[1], scan_input_directions=[1],
                scan_output_axes=[1], body = b (float[N] state, float[N] column) => (float[N] next, float[N] row) {
                    next = Loop(three, go, state) <body = c (int64 i, bool ok, float[N] s) => (bool still, float[N] t) {
                        still = Identity(ok)  u = Add(s, column)  t = Tanh(u) }>
                    row = Mul(next, start) }> }""",
        three=np.int64(3),
        go=True,
    )
    agrees(net, {"x": noise(2, 4), "start": noise(2)}, {"x": noise(3, 1), "start": noise(3)})


def test_a_scan_over_no_rows_keeps_the_shape_of_a_row(model, noise):
    graph = """g (float[M] s, float[N,M] x) => (float[M] t, float[N,M] y, float[M,N] z) {
        t, y, z = Scan<num_scan_inputs = 1, scan_output_axes = [0, 1],
            body = b (float[?] a, float[?] r) => (float[?] c, float[?] sum, float[?] o) {
                c = Add(a, r)
                sum = Identity(c)
                o = Neg(r)
            }>(s, x)
    }"""
    predictor = load(model(graph))
    for rows, columns in (0, 3), (2, 3), (0, 5):
        x = noise(rows, columns)
        _, y, z = predictor([np.zeros(columns, np.float32), x])
        np.testing.assert_array_equal(y, x.cumsum(0), strict=True)
        np.testing.assert_array_equal(z, -x.T, strict=True)


@pytest.mark.parametrize("declared", ["3", "?"])
def test_a_loop_of_no_rounds_stacks_the_shape_that_its_body_declares(model, agrees, noise, declared):
    graph = f"""g (int64 n, float[N,M] x) => (float[?,?] y) {{
        y = Loop<body = b (int64 i, bool on) => (bool more, float[{declared}] row) {{
            more = Identity(on)
            row = Gather(x, i)
        }}>(n, yes)
    }}"""
    agrees(model(graph, yes=True), *({"n": np.array(n), "x": noise(2, 3)} for n in (0, 2)))


def test_a_value_that_only_the_first_round_passes_on_is_still_carried(model, agrees, noise):
    graph = """g (float[1] x) => (float[K] all, float[1] y) {
        all, y = Loop(three, yes, x, x) <body = b (int64 i, bool on, float[K] seen, float[1] v)
                                             => (bool more, float[L] longer, float[1] w) {
            more = Identity(on)  longer = Concat<axis=0>(seen, x)  count = Size(seen)  later = Greater(count, one)
            w = If(later) <then_branch = p () => (float[1] t) { t = Add(v, x) },
                           else_branch = q () => (float[1] e) { e = Identity(v) }> }> }"""
    agrees(model(graph, three=np.int64(3), one=np.int64(1), yes=True), {"x": noise(1)})


def test_the_scan_of_opset_8_stops_at_the_length_of_each_item(model, agrees, noise):
    graph = """g (int64[2] lengths, float[2,3] start, float[2,4,3] x) => (float[2,3] last, float[2,4,3] y) {
        last, y = Scan(lengths, start, x) <num_scan_inputs=1, directions=[1],
            body = b (float[3] s, float[3] row) => (float[3] t, float[3] o) { t = Add(s, row)  o = Neg(t) }> }"""
    agrees(model(graph, opset=8), {"lengths": np.array([4, 2]), "start": noise(2, 3), "x": noise(2, 4, 3)})

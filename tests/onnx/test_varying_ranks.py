"""Ranks, axes and steps that only the run tells."""

import numpy as np
import pytest

from recaffe.predictor import InputError, load

SQUEEZES_IF_IT_CAN = """width = Shape<start=1>(x)  single = Equal(width, one)
    v = If(single) <then_branch = a () => (float[] t) { t = Squeeze(x, one) },
                    else_branch = b () => (float[] e) { e = Identity(x) }>"""


def test_squeeze_after_non_zero_and_shapes_that_follow_its_rank(model, agrees):
    graph = """g (float[N] x) => (int64[] found, int64[] doubled, int64[] total) {
        places = NonZero(x)  found = Squeeze(places)
        shape = Shape(found)  longer = Concat<axis=0>(two, shape)  doubled = Expand(found, longer)
        rank = Size(shape)  axes = Range(zero, rank, one)  total = ReduceSum(doubled, axes) }"""
    net = model(graph, two=[2], zero=np.int64(0), one=np.int64(1))
    agrees(net, *({"x": np.float32(x)} for x in ([0, 1, 1], [0, 0, 1], [1, 0, 1, 1])))


def test_a_rank_that_is_soon_settled_leaves_one_graph_for_all_sizes(model, noise):
    graph = f'g (float[N,M] x) => (float[N,N] y) {{ {SQUEEZES_IF_IT_CAN}  y = Einsum<equation="i,j">(v, v) }}'
    predictor = load(model(graph, one=[1]), device="reference")
    for x in noise(2, 1), noise(3, 1):
        np.testing.assert_allclose(predictor([x])[0], x * x.T, strict=True)
    assert predictor.graph([noise(2, 1)]) is predictor.graph([noise(3, 1)])
    with pytest.raises(InputError, match="Einsum"):
        predictor([noise(2, 2)])


def test_sizes_are_assumed_where_many_operators_would_be_repeated(model, noise):
    chain = " ".join(f"v{n + 1} = Neg(v{n or ''})" for n in range(20))
    predictor = load(model(f"g (float[N,M] x) => (float[] v20) {{ {SQUEEZES_IF_IT_CAN} {chain} }}", one=[1]))
    assert not any(node.op == "If" for node in predictor.graph([noise(2, 1)]).nodes)


def test_pads_that_pass_through_a_matrix_are_known_while_lowering(model, noise):
    graph = f"""g (float[2,1] u) => (float[] v) {{
        turned = Transpose(pairs)  pads = Reshape(turned, flat)  x = Pad(u, pads)  {SQUEEZES_IF_IT_CAN} }}"""
    predictor = load(model(graph, pairs=[[1, 2], [0, 0]], flat=[-1], one=[1]), optimization=0)
    assert predictor.graph([noise(2, 1)]).outputs[0].type.shape == (5,)


@pytest.mark.parametrize("step", ["w = Add(v, x)", "w = Unsqueeze(v, first)"])
def test_a_carried_value_may_change_its_rank(model, runtime, noise, step):
    graph = f"""g (int64 n, float[2,M] x) => (float[] y) {{
        y = Loop(n, yes, start) <body = b (int64 i, bool on, float[] v) => (bool more, float[] w) {{
            more = Identity(on)  {step} }}> }}"""
    net = model(graph, yes=True, first=[0], start=np.float32(1))
    predictor = load(net, device="reference")
    for n in 0, 1, 3:
        feeds = {"n": np.array(n), "x": noise(2, 3)}
        np.testing.assert_allclose(predictor(feeds)["y"], runtime(net)(feeds)[0], strict=True)


def test_stacked_rows_whose_rank_depends_on_sizes(model, noise):
    graph = """g (float[N,A,B] x) => (float[] y) {
        y = Scan(x) <num_scan_inputs=1, body = b (float[A,B] item) => (float[] row) { row = Squeeze(item) }> }"""
    predictor = load(model(graph), device="reference")
    for shape in (2, 3, 4), (2, 1, 4), (3, 2, 1), (2, 1, 1):
        np.testing.assert_array_equal(predictor([x := noise(*shape)])[0], x.squeeze(), strict=True)


def test_a_shape_whose_length_depends_on_data(model, noise):
    graph = """g (float[N] x, int64[K] sizes) => (float[] y) {
        used = Greater(sizes, zero)  shape = Compress(sizes, used)  folded = Reshape(x, shape)
        y = Transpose(folded) }"""
    predictor = load(model(graph, zero=np.int64(0)), device="reference")
    for sizes in [2, 0, 3], [6, 0, 0], [3, 1, 2], [0, 0]:
        x = noise(*filter(None, sizes))
        np.testing.assert_array_equal(predictor([x.reshape(-1), np.array(sizes)])[0], x.T, strict=True)
    with pytest.raises(InputError, match="8 sizes at most"):
        predictor([noise(1), np.ones(9, np.int64)])


@pytest.mark.parametrize("operands", ["axes", "axes, steps", "fixed, steps"])
def test_slice_with_axes_and_steps_from_data(model, runtime, noise, operands):
    graph = f"""g (float[4,N,5] x, int64[2] starts, int64[2] ends, int64[2] axes, int64[2] steps) => (float[] y) {{
        y = Slice(x, starts, ends, {operands}) }}"""
    net, random, far = model(graph, fixed=[2, -2]), np.random.default_rng(0), 2**62
    predictor, oracle = load(net, device="reference"), runtime(net)
    for _ in range(30):
        starts, ends = random.choice([-far, -6, -2, -1, 0, 1, 3, 6, far], (2, 2))
        axes, steps = random.permutation([0, -2, 2])[:2], random.choice([-7, -2, -1, 1, 2], 2)
        feeds = {"x": noise(4, 3, 5), "starts": starts, "ends": ends, "axes": axes, "steps": steps}
        np.testing.assert_array_equal(predictor(feeds)["y"], oracle(feeds)[0], strict=True)

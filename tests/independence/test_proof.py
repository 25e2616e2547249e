import numpy as np
import pytest
from graphs import noise
from independence.row_nets import END, config_of, ints, scalar
from nets import init_net, net, operator

from recaffe.ops.defs.key_cache import Shelf
from recaffe.ops.ir.graph import constant
from recaffe.ops.ir.subgraphs import add_if, add_loop
from recaffe.ops.ir.types import BOOL, FLOAT32, INT32, INT64
from recaffe.predictor import Predictor, load
from recaffe.predictor.independence import Prover

WEIGHTS, PLACES = constant(noise(4, 4)), constant(noise(4, 1, 1))
YES = scalar(True, BOOL)


def size(b, x, axis=0):
    return b.add("Gather", b.add("Shape", x), ints(axis))


def sizes(b, *parts):
    return b.add("Concat", *(ints(part) if isinstance(part, int) else part for part in parts), axis=0)


def numbered(b, x):
    return b.add("Range", scalar(0), b.add("Squeeze", size(b, x), axes=(0,)), scalar(1))


def real(b, x):
    return b.add("Cast", x, to=FLOAT32)


def merged_and_split(b, x):
    steps_first = b.add("Reshape", b.add("Transpose", x, perm=(1, 0, 2)), ints(-1, 4))
    layer = b.add("Reshape", b.add("Dense", steps_first, WEIGHTS), sizes(b, 4, size(b, x), 4))
    return b.add("Transpose", layer, perm=(1, 0, 2))


def split_the_wrong_way(b, x):
    steps_first = b.add("Reshape", b.add("Transpose", x, perm=(1, 0, 2)), ints(-1, 4))
    return b.add("Reshape", b.add("Dense", steps_first, WEIGHTS), b.add("Shape", x))


def with_class_token(b, x):
    return b.add("Concat", b.add("Expand", constant(WEIGHTS.array[:1]), sizes(b, size(b, x), 1, 4)), x, axis=1)


def siamese(b, x):
    both = b.add("Dense", b.add("Concat", x, b.add("Neg", x), axis=0), WEIGHTS)
    return b.add("Mul", *b.node("Split", both, axis=0, count=2).outputs)


def picked_by_offsets(b, x, last=3):
    places = b.add("Add", b.add("Mul", numbered(b, x), ints(16)), ints(last))
    return b.add("Gather", b.add("Reshape", x, ints(-1)), places)


def at_peaks(b, x, shift=0):
    peaks = b.add("ArgMax", b.add("ReduceSum", x, axes=(2,), keepdims=False), axis=1, keepdims=False)
    places = b.add("Add", b.add("Add", peaks, ints(shift)), b.add("Mul", numbered(b, x), size(b, x, 1)))
    return b.add("Gather", b.add("MergeAxes", x, start=0, stop=2), places)


def assigned(b, x):
    rows = b.add("Unsqueeze", numbered(b, x), axes=(1,))
    places = b.add("Concat", rows, b.add("Mul", rows, ints(0)), axis=1)
    return b.add("ScatterND", x, places, b.add("Gather", x, scalar(2), axis=1))


def recurrent(b, x):
    h = b.add("Expand", scalar(0, FLOAT32), sizes(b, 1, size(b, x), 4))
    operands = b.add("Transpose", x, perm=(1, 0, 2)), constant(WEIGHTS.array[None]), constant(WEIGHTS.array[:1]), h
    _, last = b.node("Recurrence", *operands, cell="rnn", units=4, backwards=(False,)).outputs
    return b.add("Squeeze", last, axes=(0,))


def looped(b, x, axis=1):
    def body(iteration, carried):
        total = b.add("Add", carried[0], b.add("Gather", x, iteration, axis=axis))
        return YES, total, total

    _, stacked = add_loop(b, size(b, x, axis), YES, [b.add("Gather", x, scalar(0), axis=axis)], body)
    return b.add("Transpose", stacked, perm=(1, 0, 2))


def branched(b, x, by):
    return add_if(b, b.add("Greater", by, scalar(1, FLOAT32)), lambda: [b.add("Exp", x)], lambda: [b.add("Neg", x)])[0]


def all_rows(b, x):
    return b.add("Slice", x, ints(0, 1), sizes(b, size(b, x), 3), axes=(0, 1), steps=(1, 1))


def bags(b, x):
    lengths = b.add("Expand", scalar(4, INT32), size(b, x))
    return b.add("SegmentReduce", b.add("Reshape", x, ints(-1, 4)), lengths)


def decoded(b, x):
    starts = b.add("ArgMax", b.add("ReduceSum", x, axes=(2,), keepdims=False), axis=1, keepdims=False)
    reach = b.add("Add", b.add("Unsqueeze", starts, axes=(1, 2)), ints(-1, 3))
    turned = b.add("Rotary", x, x, b.add("Neg", x), heads=1)
    cache = b.add("ExtendCache", b.add("Unsqueeze", x, axes=(1,)), turned, starts, scalar(8))
    return b.add("Attention", turned, cache, cache, None, None, reach, heads=1, kv_heads=1, scale=0.5)


def reaching_by_number(b, x):
    reach = b.add("Add", b.add("Unsqueeze", numbered(b, x), axes=(1, 2)), ints(0, 2))
    return b.add("Attention", x, x, x, None, None, reach, heads=1, kv_heads=1, scale=0.5)


def stored(b, x):
    store, rows = b.add("Tile", b.add("Reshape", x, ints(1, -1)), ints(1, 256)), b.add("Reshape", x, ints(1, 1, -1, 4))
    return b.add("Add", x, real(b, b.add("WriteCache", rows, store, scalar(0), shelf=Shelf(0, 1, 4))))


INDEPENDENT = {
    "decoder": decoded,
    "merged and split": merged_and_split,
    "class token": with_class_token,
    "siamese": siamese,
    "offsets": picked_by_offsets,
    "found offsets": at_peaks,
    "assignment": assigned,
    "recurrent": recurrent,
    "loop": looped,
    "bags": bags,
    "branch on a width": lambda b, x: branched(b, x, real(b, size(b, x, 1))),
    "interaction": lambda b, x: b.add("MatMul", x, x, transpose_b=True),
    "attention": lambda b, x: b.add("Attention", x, x, x, heads=2, kv_heads=2, scale=0.5),
    "table": lambda b, x: b.add("Gather", WEIGHTS, b.add("ArgMax", x, axis=1)),
    "a width as a value": lambda b, x: b.add("Div", x, real(b, size(b, x, 1))),
    "a slice of all rows": all_rows,
    "a fill": lambda b, x: b.add("Expand", scalar(1, FLOAT32), b.add("Shape", x)),
}

DEPENDENT = {
    "reach by the row's number": ("position", reaching_by_number),
    "store": ("cache", stored),
    "size": ("size of the batch", lambda b, x: b.add("Div", x, real(b, size(b, x)))),
    "size as a fill": ("output 'y'", lambda b, x: b.add("Expand", real(b, size(b, x)), b.add("Shape", x))),
    "size as a bound": (
        "size of the batch",
        lambda b, x: b.add("Slice", x, ints(0), size(b, x), axes=(1,), steps=(1,)),
    ),
    "numbers": ("position", lambda b, x: b.add("Add", x, b.add("Reshape", real(b, numbered(b, x)), ints(-1, 1, 1)))),
    "places": ("size of the batch", lambda b, x: b.add("Add", x, PLACES)),
    "reversed": ("across", lambda b, x: b.add("Slice", x, ints(-1), ints(-END), axes=(0,), steps=(-1,))),
    "offsets into the row before": ("across", lambda b, x: picked_by_offsets(b, x, -1)),
    "found offsets, into the row before": ("other rows", lambda b, x: at_peaks(b, x, -4)),
    "softmax": ("across", lambda b, x: b.add("Softmax", x, axis=0)),
    "running sum": ("across", lambda b, x: b.add("Accumulate", x, axis=-3)),
    "sorted": ("across", lambda b, x: b.node("TopK", x, size(b, x), axis=0).outputs[0]),
    "centred": ("across", lambda b, x: b.add("Sub", x, b.add("ReduceMean", x, axes=(0,)))),
    "pairs": ("with the others", lambda b, x: b.add("Sub", b.add("Unsqueeze", x, axes=(1,)), x)),
    "wrong split": ("output 'y'", split_the_wrong_way),
    "loop over rows": ("across", lambda b, x: looped(b, x, 0)),
    "branch on the size": ("size of the batch", lambda b, x: branched(b, x, real(b, size(b, x)))),
    "branch on data": ("by its data", lambda b, x: branched(b, x, b.add("ReduceMax", x, axes=(0, 1, 2)))),
    "random": ("random", lambda b, x: b.add("Add", x, b.add("RandomNormal", b.add("Shape", x)))),
    "sizes from data": ("depend on the data", lambda b, x: b.add("NonZero", x)),
}


@pytest.mark.parametrize("level", [0, 1, 2])
@pytest.mark.parametrize("name", INDEPENDENT)
def test_independent_rows_are_proved(name, level):
    predictor = Predictor(config_of(INDEPENDENT[name], optimization=level))
    for count in 2, 4, 7:
        x = noise(count, 4, 4)
        assert Prover(predictor).doubt({"x": x}) is None
        alone = np.concatenate([predictor(row[None])[0] for row in x])
        np.testing.assert_allclose(predictor(x)[0], alone, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("level", [0, 2])
@pytest.mark.parametrize("name", DEPENDENT)
def test_other_models_are_doubted_with_a_reason(name, level):
    words, body = DEPENDENT[name]
    doubt = Prover(Predictor(config_of(body, optimization=level))).doubt({"x": noise(4, 4, 4)})
    assert words in doubt.reason


def test_a_proof_holds_for_one_size_and_shape():
    """Groups of four elements lie within a row only where its width is a multiple of four."""

    def grouped(b, x):
        return b.add("Reshape", b.add("Softmax", b.add("Reshape", x, ints(-1, 4))), b.add("Shape", x))

    def scaled_in_threes(b, x):
        return b.add("Mul", x, real(b, b.add("Equal", size(b, x), ints(3))))

    by_width, by_count = (Prover(Predictor(config_of(body))) for body in (grouped, scaled_in_threes))
    assert [by_width.doubt({"x": noise(2, width)}) is None for width in (4, 6, 8)] == [True, False, True]
    assert [by_count.doubt({"x": noise(count, 2)}) is None for count in (4, 3, 2)] == [True, False, True]


def test_a_proof_lapses_with_the_weights_that_it_was_made_for():
    predict = net(operator("Sub", ["x", "means"], "y"), outputs="y")
    predictor = load(init_net(means=np.zeros((2, 3), FLOAT32)), predict, input_shapes={"x": [2, 3]}, device="reference")
    prover, batch = Prover(predictor), {"x": noise(2, 3)}
    assert prover.doubt(batch) is None
    predictor.config.workspace["means"] = noise(2, 3)
    assert "position in the batch" in prover.doubt(batch).reason


def test_a_node_that_is_needed_only_for_its_sizes_may_still_refuse_a_row():
    def needs_a_second_row(b, x):
        return b.add("Slice", x, ints(0), size(b, b.add("Gather", x, scalar(1))), axes=(1,), steps=(1,))

    assert Prover(Predictor(config_of(needs_a_second_row, optimization=0))).doubt({"x": noise(3, 2)})


def test_lengths_are_checked_in_every_batch():
    def summed(b, ids, lengths):
        return b.add("SegmentReduce", WEIGHTS, lengths, b.add("Reshape", ids, ints(-1)))

    prover, ids = Prover(Predictor(config_of(summed, ("ids", "lengths")))), np.ones((3, 2), INT64)
    assert prover.doubt({"ids": ids, "lengths": np.int32([2, 2, 2])}) is None
    assert prover.doubt({"ids": ids, "lengths": np.int32([3, 1, 2])}).is_about_values

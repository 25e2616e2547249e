"""The kernels for boxes, their suppression, and pooling inside them."""

import numpy as np
import pytest
from graphs import assert_kernels_agree, graph_of, noise, on_cpu, random
from samples import sampled

from recaffe.ops.defs.boxes import BoxCoding
from recaffe.ops.defs.regions import Bins
from recaffe.ops.defs.suppression import Suppression
from recaffe.ops.ir.graph import NodeError

IMAGES = np.array([[70.5, 90, 1.5], [64, 64, 1]], np.float32)


def boxes(*shape):
    corners = random.uniform(-10, 60, (*shape, 2))
    return np.concatenate([corners, corners + random.uniform(0, 40, (*shape, 2))], -1).astype(np.float32)


def regions(count):
    return np.concatenate([random.integers(0, 2, (count, 1)), boxes(count)], 1, dtype=np.float32)


@pytest.mark.parametrize(("classes", "flag"), [(1, False), (37, True)])
def test_refining(classes, flag):
    attrs = {"box_size": 4, "coding": BoxCoding((10, 9, 5, 0.5), plus_one=flag), "rescale": flag}
    assert_kernels_agree(lambda b, *xs: b.add("RefineBoxes", *xs, **attrs), regions(50), noise(50, 4 * classes), IMAGES)


def test_proposing():
    attrs = {"coding": BoxCoding(plus_one=True), "stride": 8.0, "min_size": 4.0}
    assert_kernels_agree(lambda b, *xs: b.add("ProposeBoxes", *xs, **attrs), boxes(3), noise(2, 12, 5, 7), IMAGES)


@pytest.mark.parametrize("box_classes", [1, 5])
@pytest.mark.parametrize(
    "rule",
    sampled(
        [
            Suppression(0.3),
            Suppression(0.6, True, threshold=0.1, candidates=60, limit=35),
            Suppression(0.2, threshold=0.1, method="linear", floor=0.05),
            Suppression(0.2, threshold=0.1, method="gaussian", floor=0.05),
        ],
        every=4,
    ),
)
def test_suppression_with_ties_and_missing_boxes(rule, box_classes):
    scores, candidates = random.integers(0, 30, (300, 5)).astype(np.float32) / 30, boxes(300, box_classes)
    candidates[::17] = np.nan
    lengths = np.array([120, 0, 179, 1])
    assert_kernels_agree(lambda b, *xs: b.add("Suppress", *xs, rule=rule), scores, candidates, lengths)


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize(
    ("op", "attrs"),
    [
        ("RegionAlign", {"samples": 0, "aligned": False}),
        ("RegionAlign", {"samples": 3, "aligned": True}),
        ("RegionMax", {}),
    ],
)
def test_pooling(op, attrs, channels_last):
    def pooled(b, *xs):
        return b.add(op, *xs, bins=Bins(3, 2, 0.25), channels_last=channels_last, **attrs)

    assert_kernels_agree(pooled, noise(2, 13, 1 + 10 * channels_last, 83), regions(40))


@pytest.mark.parametrize(
    ("region", "words"),
    [
        ([2, 0, 0, 1, 1], "image 2"),
        ([0, 0, np.nan, 1, 1], "not numbers"),
        ([0, 0, 0, 1e30, 1], "far"),
        ([0, 3, 3, 1, 1], "negative"),
    ],
)
def test_faulty_regions(region, words):
    arrays = noise(2, 3, 4, 4), np.array([region], np.float32)
    graph = graph_of(lambda b, *xs: b.add("RegionAlign", *xs, bins=Bins(2, 2, 1), samples=0, aligned=True), *arrays)
    with pytest.raises(NodeError, match=words):
        on_cpu(graph)(arrays)


@pytest.mark.parametrize("size", [2, 14])
def test_keypoints(size):
    assert_kernels_agree(
        lambda b, *xs: b.add("Keypoints", *xs, with_probability=True), noise(5, 7, size, size), boxes(5)
    )


@pytest.mark.parametrize("centered", [False, True])
def test_onnx_suppression_takes_two_plans_for_all_sizes_and_limits(centered):
    """Whole numbers make for ties, flipped and empty boxes, and overlaps that equal the threshold."""

    def call(images, classes, count, limit, max_overlap, min_score):
        found = random.integers(-4, 9, (images, count, 4)).astype(np.float32)
        scores = random.integers(-3, 4, (images, classes, count)) * random.choice([-1.0, 1.0], count)
        for x in found, scores:
            x[random.random(x.shape) < 0.03] = np.nan
            x[random.random(x.shape) < 0.01] = np.inf
        scores[0, 0, 0] = 9
        return found, scores.astype(np.float32), np.array(limit), *map(np.array, np.float32([max_overlap, min_score]))

    calls = [(2, 3, 50, 7, 0.5, 0), (1, 1, 1, 5, 0, 0), (3, 9, 301, 10**6, 0.25, -np.inf), (1, 2, 17, 1, 1, 2)]
    calls = [call(*numbers) for numbers in (*calls, (2, 2, 99, 80, 0, -2))]
    graph = graph_of(lambda b, *inputs: b.add("NonMaxSuppression", *inputs, centered=centered), *calls[0])
    for threads in 1, 3:
        executor = on_cpu(graph, threads)
        for arrays in calls:
            np.testing.assert_array_equal(executor(arrays)[0], graph.nodes[0].evaluate(arrays)[0], strict=True)
        assert executor.plans_made == 2

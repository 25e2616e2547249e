"""Detection operators, on boxes whose answers can be worked out by hand."""

import numpy as np
import pytest
from nets import init_net, net, operator
from numpy.testing import assert_allclose

from recaffe.predictor import load, on_compile


def floats(values):
    return np.array(values, np.float32)


def test_proposals_shift_decode_clip_and_filter(run):
    deltas = np.zeros((1, 4, 1, 3), np.float32)
    deltas[0, 2, 0, 1] = np.log(0.25)  # the second box becomes too narrow
    scores, anchors = floats([[[[0.5, 0.9, 0.7]]]]), floats([[0, 0, 15, 15]])
    regions, kept = run("GenerateProposals", scores, deltas, floats([[16, 44, 1]]), anchors, min_size=8.0, outputs=2)
    assert_allclose(regions, [[0, 32, 0, 43, 15], [0, 0, 0, 15, 15]])
    assert_allclose(kept, [0.7, 0.5])


def test_boxes_are_transformed_at_their_own_images_scale(run):
    regions, images = floats([[1, 20, 20, 40, 40], [0, 0, 0, 10, 10]]), floats([[100, 100, 1], [50, 50, 2], [9, 9, 1]])
    deltas = floats([[10, 0, 0, 0], [0, 0, 0, 5 * np.log(2)]])
    args = {"weights": [10.0, 10.0, 5.0, 5.0], "apply_scale": 0, "legacy_plus_one": 0}
    boxes, counts = run("BBoxTransform", regions, deltas, images, outputs=2, **args)
    assert_allclose(boxes, [[20, 10, 25, 20], [0, 0, 10, 15]], rtol=1e-6)
    assert counts.tolist() == [1, 1, 0]


def test_detections_go_by_image_class_and_score(run):
    boxes = floats([[0, 0, 10, 10], [0, 0, 10, 9], [20, 20, 30, 30], [0, 0, 5, 5]])
    scores = floats([[1, 0.6, 0.2], [1, 0.7, 0], [1, 0.8, 0.1], [1, 0, 0.3]])
    args = {"cls_agnostic_bbox_reg": 1, "detections_per_im": 3}
    found = run("BoxWithNMSLimit", scores, boxes, floats([3, 1]), outputs=6, **args)
    expected = [0.8, 0.7, 0.2, 0.3], boxes[[2, 1, 0, 3]], [1, 1, 2, 2], [3, 1], [2, 1, 0, 0], [[0, 2, 1], [0, 0, 1]]
    for got, want in zip(found, expected, strict=True):
        assert_allclose(got, want)


def test_soft_suppression_of_rotated_boxes(run):
    """A square and itself turned by 45 degrees share an octagon, and overlap by 1 / sqrt(2)."""
    boxes, scores = floats([[5, 5, 4, 4, 10], [5, 5, 4, 4, 55]]), floats([[0, 0.9], [0, 0.8]])
    args = {"rotated": 1, "cls_agnostic_bbox_reg": 1, "soft_nms_enabled": 1}
    assert_allclose(run("BoxWithNMSLimit", scores, boxes, outputs=3, **args)[0], [0.9, 0.8 * (1 - 0.5**0.5)], rtol=1e-5)


def test_regions_go_to_the_level_of_their_size(run):
    regions = floats([[0, 0, 0, side - 1, side - 1] for side in (448, 10, 224, 223)])
    *levels, places = run("DistributeFpnProposals", regions, outputs=5)
    assert [level[:, 3].tolist() for level in levels] == [[9], [222], [223], [447]]
    assert places.tolist() == [3, 0, 2, 1]


@pytest.mark.parametrize(
    ("type", "region", "args", "want"),
    [
        ("RoIAlign", [0, 1, 1, 5, 3], {}, [22, 24]),
        ("RoIAlign", [0, 1, 1, 5, 3], {"aligned": 1}, [16.5, 18.5]),
        ("RoIAlignRotated", [0, 3, 3, 4, 2, 90], {}, [43, 23]),
        ("RoIPool", [0, 1, 1, 4, 3], {"is_test": 1}, [32, 34]),
    ],
)
def test_pooling_a_ramp(run, type, region, args, want):
    ramp = np.add.outer(10 * np.arange(8), np.arange(8)).astype(np.float32)[None, None]
    assert_allclose(run(type, ramp, floats([region]), pooled_w=2, **args).ravel(), want, rtol=1e-6)


def test_a_keypoint_is_found_between_cells(run):
    rows, columns = np.indices((8, 8))
    heatmap = floats([[5 - (rows - 2.25) ** 2 - (columns - 4.4) ** 2]])
    assert_allclose(run("HeatmapMaxKeypoint", heatmap, floats([[10, 0, 26, 8]])).ravel(), [19.8, 2.75, 5, 0], rtol=1e-5)


@pytest.mark.slow
def test_another_number_of_detections_compiles_nothing(normal):
    model = net(
        operator("BoxWithNMSLimit", ["scores", "boxes"], ["kept", "found", "classes"], cls_agnostic_bbox_reg=1),
        operator("RoIAlign", ["image", "found"], "pooled", pooled_h=4, pooled_w=4),
        operator("Conv", ["pooled", "w"], "masks", kernel=1),
        outputs="masks",
    )
    predictor = load(init_net(w=normal(5, 8, 1, 1)), model, device="cpu", threads=1)
    inputs = {"image": normal(1, 8, 20, 20), "boxes": floats([[3 * i, 0, 3 * i + 1, 9] for i in range(40)])}

    def masks(count):
        return predictor(inputs | {"scores": floats([[0, i < count] for i in range(40)])})["masks"]

    masks(3)
    compiled = []
    with on_compile(compiled.append):
        assert [len(masks(count)) for count in (0, 1, 40, 17)] == [0, 1, 40, 17]
    assert not compiled


def test_rotated_boxes_that_lie_apart_do_not_overlap_at_all():
    random, count = np.random.default_rng(0), 12
    boxes = np.c_[np.arange(count) * 100, random.uniform(10, 30, (count, 3)), random.uniform(-80, 80, count)]
    scores = np.c_[np.zeros(count), np.linspace(0.9, 0.5, count)]
    step = operator("BoxWithNMSLimit", ["s", "b"], ["scores", "boxes", "classes"], rotated=1, nms=0.0)
    kept = load(net(step), device="reference")({"s": scores.astype("f4"), "b": np.c_[boxes, boxes].astype("f4")})
    assert len(kept["scores"]) == count

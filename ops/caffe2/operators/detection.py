"""The R-CNN family: proposals, box regression, suppression, feature pyramids and pooling inside boxes."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ....proto.base.errors import UnsupportedError
from ...defs.boxes import BoxCoding
from ...defs.regions import Bins
from ...defs.suppression import Suppression
from ...ir.builder import Builder
from ...ir.fragments import require_rank, sizes_of
from ...ir.graph import Value
from ...ir.schema import checked_count
from ...ir.types import FLOAT32, INT32, INT64
from ..arguments import Floats, Order, require_argument
from ..table import Float, LazyValue, Number, operator
from .common import (
    ANY,
    as_vector,
    at,
    calculate,
    converted,
    count_of,
    cut,
    expect_shape,
    merged,
    one_per_row,
    reduced,
    reshaped,
    rows_at,
    size_of,
    size_vector,
    true_positions,
    with_trailing_axes,
)


@dataclass(frozen=True, kw_only=True)
class CodingArguments:
    legacy_plus_one: bool = True
    angle_bound_on: bool = True
    angle_bound_lo: int = -90
    angle_bound_hi: int = 90
    clip_angle_thresh: float = 1.0

    def of(self, box_size: int, weights: Floats = (1.0, 1.0, 1.0, 1.0)) -> BoxCoding:
        require_argument(len(weights) == 4, f"there must be 4 weights, not {len(weights)}")
        angles = (self.angle_bound_lo, self.angle_bound_hi) if self.angle_bound_on and box_size == 5 else None
        period = self.angle_bound_hi - self.angle_bound_lo
        require_argument(not angles or (period > 0 and period % 180 == 0), "the angle bounds must span half turns")
        return BoxCoding(weights, self.legacy_plus_one, angles, self.clip_angle_thresh)


@operator("GenerateProposals", "GenerateProposalsCPP", outputs=2)
def generate_proposals(
    b: Builder,
    scores: Float,
    deltas: Float,
    images: Float,
    anchors: Float,
    *,
    coding: CodingArguments,
    spatial_scale: float = 1 / 16,
    pre_nms_topN: int = 6000,
    post_nms_topN: int = 300,
    nms_thresh: float = 0.7,
    min_size: float = 16.0,
) -> tuple[Value, Value]:
    require_argument(spatial_scale > 0, "spatial_scale must be positive")
    require_rank(anchors, 2)
    box_coding = coding.of(b.size(anchors, 1))
    boxes = b.add(
        "ProposeBoxes", anchors, deltas, images, coding=box_coding, stride=1 / spatial_scale, min_size=min_size
    )
    scores = expect_shape(b, scores, sizes_of(b, boxes, range(4)), "for the anchors and their deltas")
    lengths = b.add("Expand", size_of(b, merged(b, scores, 1), 1), sizes_of(b, scores, [0]))
    boxes, scores = (
        b.add("Unsqueeze", merged(b, boxes, 0, 4), axes=(1,)),
        with_trailing_axes(b, as_vector(b, scores), 1),
    )
    rule = Suppression(nms_thresh, coding.legacy_plus_one, candidates=max(pre_nms_topN, 0), limit=max(post_nms_topN, 0))
    survivors = b.add("Suppress", scores, boxes, lengths, rule=rule)
    scores, boxes, owners, *_ = b.node("Detections", survivors, boxes, lengths).outputs
    return b.add("Concat", with_trailing_axes(b, converted(b, owners, FLOAT32), 1), boxes, axis=1), scores


@operator("BBoxTransform", side_outputs=1)
def transform_boxes(
    b: Builder,
    regions: Float,
    deltas: Float,
    images: Float,
    *,
    coding: CodingArguments,
    weights: Floats = (1.0, 1.0, 1.0, 1.0),
    apply_scale: bool = True,
    rotated: bool = False,
) -> tuple[Value, LazyValue]:
    """The second output is the number of regions in each image."""
    size = 4 + rotated
    boxes = b.add(
        "RefineBoxes", regions, deltas, images, box_size=size, coding=coding.of(size, weights), rescale=apply_scale
    )

    def counts() -> Value:
        owners = reduced(b, "ReduceSum", cut(b, regions, 1, 0, -size), 1)  # 0 if there is no such column
        return converted(b, b.node("Group", converted(b, owners, INT64), size_of(b, images)).outputs[0], FLOAT32)

    return boxes, counts


def _without_pixels(b: Builder, x: Value) -> Value:
    """A head may be a convolution that gives one pixel."""
    x = b.add("Squeeze", x, axes=(2, 3)) if x.type.rank == 4 else x
    require_rank(x, 2)
    return x


@operator("BoxWithNMSLimit", outputs=3, side_outputs=3)
def detect(
    b: Builder,
    scores: Float,
    boxes: Float,
    counts: Number | None = None,
    *,
    score_thresh: float = 0.05,
    nms: float = 0.3,
    detections_per_im: int = 100,
    soft_nms_enabled: bool = False,
    soft_nms_method: Literal["linear", "gaussian"] = "linear",
    soft_nms_sigma: float = 0.5,
    soft_nms_min_score_thres: float = 0.001,
    rotated: bool = False,
    cls_agnostic_bbox_reg: bool = False,
    input_boxes_include_bg_cls: bool = True,
    output_classes_include_bg_cls: bool = True,
    legacy_plus_one: bool = True,
) -> list[LazyValue]:
    """Scores, boxes and classes; then how many each image has, their rows in it, and how many each class has there."""
    scores, boxes, size = _without_pixels(b, scores), _without_pixels(b, boxes), 4 + rotated
    box_classes = calculate(b, "Div", size_of(b, boxes, 1), size)
    boxes = reshaped(b, boxes, size_of(b, boxes), [1] if cls_agnostic_bbox_reg else box_classes, [size])
    # The background is the first class, or else a last column of scores that has no boxes.
    scores = cut(b, scores, 1, 1) if input_boxes_include_bg_cls else cut(b, scores, 1, 0, -1)
    if not cls_agnostic_bbox_reg:
        boxes = cut(b, boxes, 1, 1) if input_boxes_include_bg_cls else boxes
        boxes = expect_shape(
            b, boxes, size_vector(b, b.add("Shape", scores), [ANY]), "for the classes that have scores"
        )
    lengths, limit = converted(b, counts, INT64) if counts else sizes_of(b, scores, [0]), max(detections_per_im, 0)
    rule = Suppression(nms, legacy_plus_one, score_thresh, limit=limit)
    if soft_nms_enabled:
        rule = rule._replace(method=soft_nms_method, sigma=soft_nms_sigma, floor=soft_nms_min_score_thres)
    survivors = b.add("Suppress", scores, boxes, lengths, rule=rule)
    scores, boxes, _, classes, rows, totals = b.node("Detections", survivors, boxes, lengths, limit=limit).outputs
    return [
        scores,
        boxes,
        calculate(b, "Add", converted(b, classes, FLOAT32), output_classes_include_bg_cls),
        lambda: converted(b, reduced(b, "ReduceSum", totals, 1), FLOAT32),
        lambda: converted(b, rows, INT32),
        lambda: converted(b, b.add("Pad", totals, size_vector(b, (0, 1, 0, 0))), INT32),
    ]


@operator("CollectRpnProposals")
def collect_proposals(
    b: Builder, *inputs: Float, rpn_min_level: int = 2, rpn_max_level: int = 6, rpn_post_nms_topN: int = 2000
) -> Value:
    """The inputs are each level's regions, then each level's scores."""
    levels = rpn_max_level - rpn_min_level + 1
    require_argument(levels > 0 and len(inputs) == 2 * levels, f"{levels} levels need {2 * levels} inputs")
    regions = b.add("Concat", *inputs[:levels], axis=0)
    scores = one_per_row(b, b.add("Concat", *(as_vector(b, x) for x in inputs[levels:]), axis=0), regions)
    count = (
        calculate(b, "Min", count_of(b, scores), rpn_post_nms_topN) if rpn_post_nms_topN > 0 else count_of(b, scores)
    )
    return rows_at(b, regions, b.node("TopK", scores, count, axis=0).outputs[1])


@dataclass(frozen=True, kw_only=True)
class Pyramid:
    """A region of the canonical size goes to the canonical level, and one twice as large to the next."""

    roi_canonical_scale: int = 224
    roi_canonical_level: int = 4
    roi_min_level: int = 2
    roi_max_level: int = 5
    legacy_plus_one: bool = True


@operator("DistributeFpnProposals", outputs=math.inf)
def distribute_proposals(b: Builder, regions: Float, *, pyramid: Pyramid, output_count: int) -> list[Value]:
    """Each level's regions, and where each region is among all of those."""
    levels = pyramid.roi_max_level - pyramid.roi_min_level + 1
    require_argument(levels > 0 and output_count == levels + 1, f"{levels} levels need an output each, and one more")
    regions = expect_shape(b, regions, size_vector(b, (ANY, 5)), "to be an image's index and a box in each row")
    sides = calculate(b, "Add", b.add("Sub", cut(b, regions, 1, 3), cut(b, regions, 1, 1, 3)), pyramid.legacy_plus_one)
    sizes = b.add("Sqrt", b.add("Relu", b.add("Mul", at(b, sides, 0), at(b, sides, 1))))
    ratios = calculate(b, "Add", calculate(b, "Div", sizes, pyramid.roi_canonical_scale), 1e-6)
    steps = np.arange(1, checked_count(levels)) + float(pyramid.roi_min_level - pyramid.roi_canonical_level)
    is_reached = b.add("GreaterOrEqual", with_trailing_axes(b, ratios, 1), b.constant(2.0**steps, FLOAT32))
    chosen = reduced(b, "ReduceSum", converted(b, is_reached, INT64), 1)
    parts = [rows_at(b, regions, true_positions(b, calculate(b, "Equal", chosen, level))) for level in range(levels)]
    return [*parts, converted(b, b.node("Group", chosen, b.constant(levels, INT64)).outputs[2], INT32)]


@operator("CollectAndDistributeFpnRpnProposals", outputs=math.inf)
def collect_and_distribute(
    b: Builder,
    *inputs: Float,
    pyramid: Pyramid,
    rpn_min_level: int = 2,
    rpn_max_level: int = 6,
    rpn_post_nms_topN: int = 2000,
    output_count: int,
) -> list[Value]:
    regions = collect_proposals(
        b, *inputs, rpn_min_level=rpn_min_level, rpn_max_level=rpn_max_level, rpn_post_nms_topN=rpn_post_nms_topN
    )
    return [regions, *distribute_proposals(b, regions, pyramid=pyramid, output_count=output_count - 1)]


@dataclass(frozen=True, kw_only=True)
class RoiBins:
    spatial_scale: float = 1.0
    pooled_h: int = 1
    pooled_w: int = 1
    sampling_ratio: int = -1
    aligned: bool = False

    @property
    def bins(self) -> Bins:
        return Bins(self.pooled_h, self.pooled_w, self.spatial_scale)

    def align(self, b: Builder, x: Value, regions: Value, order: Order, rotated: bool = False) -> Value:
        sampling = {"samples": max(self.sampling_ratio, 0), "aligned": self.aligned, "rotated": rotated}
        return b.add("RegionAlign", x, regions, bins=self.bins, channels_last=order == "NHWC", **sampling)


@operator("RoIAlign")
def align_regions(b: Builder, x: Float, regions: Float, *, pooling: RoiBins, order: Order = "NCHW") -> Value:
    return pooling.align(b, x, regions, order)


@operator("RoIAlignRotated")
def align_rotated_regions(b: Builder, x: Float, regions: Float, *, pooling: RoiBins, order: Order = "NCHW") -> Value:
    return pooling.align(b, x, regions, order, rotated=True)


@operator("RoIPool", side_outputs=1)
def pool_regions(
    b: Builder, x: Float, regions: Float, *, pooling: RoiBins, order: Order = "NCHW"
) -> tuple[Value, LazyValue]:
    def positions() -> Value:
        raise UnsupportedError("the second output, which only training reads, is not computed")

    return b.add("RegionMax", x, regions, bins=pooling.bins, channels_last=order == "NHWC"), positions


@operator("HeatmapMaxKeypoint")
def find_keypoints(b: Builder, heatmaps: Float, boxes: Float, *, should_output_softmax: bool = False) -> Value:
    return b.add("Keypoints", heatmaps, boxes, with_probability=should_output_softmax)

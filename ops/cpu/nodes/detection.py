"""Boxes, their suppression, and pooling inside them."""

from ...defs.boxes import BoxCoding
from ...defs.epilogue import channel_axis
from ...defs.suppression import Suppression
from ...ir.declined import Declined
from ...ir.graph import Node
from ...ir.tracing import most
from ...ir.types import FLOAT32, INT32
from ..kernels import boxes, regions, suppression
from ..launch import Launch, floats
from ..work import Work
from .copies import with_axis_last, writing_axis_last
from .indexing import indices_of
from .registry import Accepted, answers

_ROTATED = Declined("the boxes are rotated; the kernel takes upright ones")


def _coding(coding: BoxCoding) -> boxes.Coding:
    return boxes.Coding(floats(coding.weights), float(coding.plus_one))


@answers("RefineBoxes")
def refine_boxes(node: Node) -> Accepted | Declined:
    if node.attrs["box_size"] != 4:
        return _ROTATED

    def build(work: Work) -> None:
        found, deltas, images = map(work.operand, node.operands)
        (rows, columns), classes = found.shape, deltas.shape[1] // 4
        per_task, tasks = work.split(rows, 100 + 5 * classes)
        params = boxes.Refinement(
            regions=found.data,
            columns=columns,
            deltas=deltas.data,
            images=images.data,
            image_count=images.shape[0],
            y=work.operand(node.output).data,
            coding=_coding(node.attrs["coding"]),
            rescale=node.attrs["rescale"],
            classes=classes,
            rows=rows,
            rows_per_task=per_task,
        )
        work.add(Launch(boxes.refine_boxes, params, tasks))

    return Accepted(build)


@answers("ProposeBoxes")
def propose_boxes(node: Node) -> Accepted | Declined:
    image_count, anchor_count, height, width, box_size = node.output.type.sizes
    if box_size != 4:
        return _ROTATED

    def build(work: Work) -> None:
        anchors, deltas, images, y = (work.operand(x).data for x in (*node.operands, node.output))
        cells = node.attrs["stride"], width, height * width
        coding, min_size = _coding(node.attrs["coding"]), node.attrs["min_size"]
        params = boxes.Proposal(anchors, anchor_count, *cells, deltas, images, y, coding, min_size)
        work.add(Launch(boxes.propose_boxes, params, image_count * anchor_count, scratch=2 * height * width))

    return Accepted(build)


@answers("Suppress")
def suppress(node: Node) -> Accepted | Declined:
    scores, candidates, lengths = node.operands
    if candidates.type.sizes[2] != 4:
        return _ROTATED
    if lengths.type.size == 0:
        return Declined("there are no images")
    rule: Suppression = node.attrs["rule"]
    (rows, classes), images = scores.type.sizes, lengths.type.size

    def build(work: Work) -> None:
        per_task, tasks = work.split(images * classes, 20 * rows // images)
        found = work.operand(candidates)
        params = suppression.Suppress(
            scores=work.operand(scores).data,
            classes=classes,
            boxes=suppression.Boxes(
                found.data, found.strides[0], rows, floats([rule.overlap]), float(rule.plus_one), "ordered"
            ),
            box_classes=found.shape[1],
            lengths=indices_of(work, lengths),
            images=images,
            y=work.operand(node.output).data,
            threshold=rule.threshold,
            candidates=rule.candidates or rows,
            limit=rule.limit,
            sigma=rule.sigma,
            floor=rule.floor,
            groups_per_task=per_task,
            method=rule.method,
            is_soft=rule.method != "hard",
        )
        work.add(Launch(suppression.suppress, params, tasks, scratch=suppression.COLUMNS * rows))

    return Accepted(build)


@answers("ChooseBoxes")
def choose_boxes(node: Node) -> Accepted | Declined:
    if any(x.type.dtype != FLOAT32 for x in node.operands[3:]):
        return Declined("the kernel takes thresholds of float32")

    def build(work: Work) -> None:
        found, scores, max_overlap, min_score = (work.operand(node.operands[at]).data for at in (0, 1, 3, 4))
        (images, classes, rows), y = node.operands[1].type.sizes, work.operand(node.output)
        per_task, tasks = work.split(images * classes, 10 * rows)
        form = "centered" if node.attrs["centered"] else "corners"
        candidates = suppression.Boxes(found, 4, rows, max_overlap, 0.0, form)
        params = suppression.Choose(
            scores, classes, candidates, min_score, y.data, y.shape[2], images * classes, per_task
        )
        work.add(Launch(suppression.choose_boxes, params, tasks, scratch=suppression.COLUMNS * rows))

    return Accepted(build)


@answers("ListBoxes", dtypes=(INT32,))
def list_boxes(node: Node) -> Accepted:
    def build(work: Work) -> None:
        chosen, y = work.operand(node.operands[0]), work.operand(node.output)
        images, classes, limit = chosen.shape
        params = suppression.Listing(chosen.data, images, classes, limit, y.data, y.shape[0])
        work.add(Launch(suppression.list_boxes, params, 1))

    return Accepted(build)


@answers("RegionAlign", "RegionMax")
def pool_regions(node: Node) -> Accepted | Declined:
    if node.attrs.get("rotated"):
        return _ROTATED
    if node.attrs.get("takes_maxima"):
        return Declined("the kernel averages its samples")
    rows, columns, scale = node.attrs["bins"]

    def build(work: Work) -> None:
        axis = channel_axis(4, node.attrs["channels_last"])
        x, found = with_axis_last(work, work.operand(node.operands[0]), axis), work.operand(node.operands[1])
        images, height, width, channels = x.shape
        per_task, tasks = work.split(found.shape[0], rows * columns * (50 + channels))
        with writing_axis_last(work, work.operand(node.output), axis) as y:
            params = regions.Regions(
                x=x.data,
                x_pitch=x.pitch,
                images=images,
                height=height,
                width=width,
                channels=channels,
                regions=found.data,
                region_columns=found.shape[1],
                scale=scale,
                y=y.data,
                y_pitch=y.pitch,
                rows=rows,
                columns=columns,
                samples=node.attrs.get("samples", 0),
                is_aligned=node.attrs.get("aligned", False),
                count=found.shape[0],
                count_per_task=per_task,
                takes_max=node.op == "RegionMax",
            )
            scratch = (1 + columns) * regions.taps_size(most(height, width))
            work.add(Launch(regions.pool_regions, params, tasks, scratch))

    return Accepted(build, pitched=[node.operands[0], node.output])


@answers("Keypoints")
def keypoints(node: Node) -> Accepted:
    def build(work: Work) -> None:
        maps, found, y = map(work.operand, (*node.operands, node.output))
        count, size = maps.shape[0] * maps.shape[1], maps.shape[2]
        per_task, tasks = work.split(count, 100 + size * size)
        wanted = node.attrs["with_probability"]
        params = regions.Heatmaps(
            maps.data, maps.shape[1], size, found.data, found.shape[1], y.data, wanted, count, per_task
        )
        work.add(Launch(regions.find_keypoints, params, tasks))

    return Accepted(build)

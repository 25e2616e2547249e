"""Softmax, and local response, layer and instance norms."""

import math
from collections.abc import Callable

import numpy as np

from ...ir.declined import Declined
from ...ir.graph import Node
from ...ir.rounding import ceil_div
from ...ir.tracing import least, most, surely
from ..kernels import instance_norm, normalization
from ..kernels.epilogue import Output
from ..launch import Launch, floats
from ..operands import WordView
from ..work import Work
from .copies import with_axis_last, writing_axis_last
from .layers import layer, zeros
from .registry import Accepted, answers

CHUNK_FLOATS = 4096


def _along_axis(
    node: Node, cycles_per_ten: int, launch: Callable[[Work, normalization.RowTasks, int], None]
) -> Accepted:
    """A node that maps each line along its axis. `launch` gets those as rows, and the number of tasks."""
    source = node.operands[0]
    axis = node.attrs.get("axis", -1) % source.type.rank

    def build(work: Work) -> None:
        x, y = work.operand(source), work.operand(node.output)
        if surely(math.prod(x.shape[axis + 1 :]) == 1):
            x, y = (WordView.dense(operand.data, operand.shape[: axis + 1]) for operand in (x, y))
        x = with_axis_last(work, x, axis)
        count, length = math.prod(x.shape[:-1]), x.shape[-1]
        per_task, tasks = work.split(count, 60 + length * cycles_per_ten // 10)
        with writing_axis_last(work, y, axis) as result:
            launch(work, normalization.RowTasks(x.data, result.data, count, length, per_task), tasks)

    return Accepted(build, in_place=[source])


@answers("Softmax")
def softmax(node: Node) -> Accepted:
    return _along_axis(node, 10, lambda work, rows, tasks: work.add(Launch(normalization.softmax, rows, tasks)))


@answers("LRN")
def lrn(node: Node) -> Accepted | Declined:
    size, alpha, beta, bias = (node.attrs[name] for name in ("size", "alpha", "beta", "bias"))
    if not (bias > 0 and alpha >= 0 and beta > 0):
        return Declined("the kernel takes a logarithm, so bias and beta must be positive, and alpha not negative")

    def launch(work: Work, rows: normalization.RowTasks, tasks: int) -> None:
        reach = least(size, 2 * rows.length + 1)  # a wider window only adds zeros
        params = normalization.LocalResponse(rows, reach, alpha / size, bias, -beta, takes_roots=beta == 0.75)
        scratch = normalization.LRN_BATCH * normalization.lrn_scratch_stride(rows.length, reach)
        work.add(Launch(normalization.local_response_norm, params, tasks, scratch))

    return _along_axis(node, 20, launch)


@answers("LayerNorm")
def layer_norm(node: Node) -> Accepted:
    scale, bias = node.input(1), node.input(2)

    def launch(work: Work, rows: normalization.RowTasks, tasks: int) -> None:
        scales = work.operand(scale).data if scale else floats(np.ones(int(rows.length)))
        biases = work.operand(bias).data if bias else zeros(rows.length)
        params = normalization.LayerNorm(rows, scales, biases, node.attrs["epsilon"], bool(node.attrs["centered"]))
        work.add(Launch(normalization.layer_norm, params, tasks))

    return _along_axis(node, 4, launch)


@answers("InstanceNorm")
def instance_norm_(node: Node) -> Accepted:
    return layer(node, _launch_instance_norm, overwrites_input=True)


def _launch_instance_norm(work: Work, node: Node, x: WordView, out: Output) -> None:
    images, channels = x.shape[0], x.shape[-1]
    pixels, size = math.prod(x.shape[1:-1]), most(CHUNK_FLOATS // channels, 64)
    per_image = ceil_div(pixels, size)
    count = images * per_image
    per_task, tasks = work.split(count, least(size, pixels) * (4 + channels // 4))
    moments, factors = work.temporary(count, 2, channels).data, work.temporary(images, 2, channels).data
    chunks = instance_norm.Chunks(x.data, x.pitch, channels, pixels, size, per_image, count, per_task, moments, factors)
    merger = instance_norm.Merger(chunks, work.operand(node.operands[1]).data, node.attrs["epsilon"])
    work.add(Launch(instance_norm.measure_chunks, chunks, tasks))
    work.add(Launch(instance_norm.merge_moments, merger, images))
    work.add(Launch(instance_norm.normalize_chunks, instance_norm.Normalizer(chunks, out), tasks))

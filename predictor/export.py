"""Export a predictor's net to ONNX, leaving open every size that the model and its ONNX form allow."""

import copy
import os
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..ops.constants import Constant
from ..ops.ir.graph import Graph, NodeError, Value, ancestry
from ..ops.model import CALL_COUNT, Declared, Net
from ..opt import PASS_NAMES, optimize, widen_float16
from ..proto.base.destinations import FileKind, check_destination
from ..proto.base.errors import InputError, UnsupportedError
from ..proto.base.wording import listing
from ..proto.wire import PARSE_ERRORS
from .config import PredictorConfig
from .planning.shapes import with_sizes
from .specializing import Feeds, Weights, explained, specialize
from .specializing.declarations import check_declared_shapes
from .specializing.scrambling import check_not_scrambled

try:
    import onnx

    from ..ops.onnx.export import PRODUCER, Exported, ExportedInput, NeedsSizesError, export_graph
    from ..ops.onnx.reading import metadata_of
except ModuleNotFoundError as error:
    raise UnsupportedError(f"exporting to ONNX needs {error.name}", 'Run: pip install "recaffe[onnx]"') from None

Axis = tuple[str, int]
"""An input's name and one of its axes."""


def export_onnx(config: PredictorConfig, weights: Weights, feeds: Feeds, path: str | os.PathLike[str]) -> list[Path]:
    """`feeds` are examples of the inputs and of the state. Returns the files written."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"export_onnx takes the path to write and then the inputs, not a {type(path).__name__} first.")
    try:
        check_not_scrambled(config.net, weights, feeds)
        exported = _exported(config, *_with_constant_count(weights, feeds))
    except (NodeError, InputError) as error:
        raise explained(error, config.net, weights, feeds) from None
    try:
        # A predictor may outlive the names of its files, so content must tell.
        check_destination(Path(path), EXPORT, may_be_input=config.net.metadata.get("producer_name") == PRODUCER)
        return exported.save(Path(os.path.realpath(path)))  # a file of weights goes beside the real file
    except ValueError as error:  # a name that no file can have
        raise InputError(f"{path} cannot be written: {error}") from None


def _with_constant_count(weights: Weights, feeds: Feeds) -> tuple[Weights, Feeds]:
    """Whatever runs the file keeps its own place in a seed's sequence, so the count becomes no input."""
    count = {name: Constant(x) for name, x in feeds.items() if name == CALL_COUNT}
    return {**weights, **count}, {name: x for name, x in feeds.items() if name not in count}


def _exported(config: PredictorConfig, weights: Weights, feeds: Feeds) -> Exported:
    interface = config.net.interface
    labels: dict[Axis, str] | None = None
    axes = {(name, axis) for name, x in feeds.items() for axis in range(x.ndim) if _declared(config.net, name, axis)[0]}
    while True:
        variant = specialize(_with_open_axes(config.net, feeds, axes), weights, feeds)
        graph, culprits = variant.graph, [*variant.guards.sizes]
        if not culprits:
            if labels is None:
                with_sizes(graph.nodes, 0, _sized_inputs(graph, feeds, ()))
                labels = _free_axes(graph, config.net, weights, feeds, axes)
                if axes != labels.keys():
                    axes = set(labels)
                    continue
            graph = widen_float16(graph)
            if config.net.may_optimize:
                graph = optimize(graph, 1, disabled=set(config.disabled_passes).intersection(PASS_NAMES))
            ports = [
                ExportedInput(
                    name, tuple(labels[name, a] if (name, a) in axes else size for a, size in enumerate(x.shape))
                )
                for name, x in feeds.items()
            ]
            try:
                return export_graph(graph, ports, (*interface.outputs, *interface.own_state), config.net.metadata)
            except NeedsSizesError as need:
                sources = ancestry(graph.nodes, [need.value])[1]
                culprits = [name for name, x in zip(feeds, graph.inputs, strict=True) if x in sources] or list(feeds)
        involved = {axis for axis in axes if axis[0] in culprits}
        if not involved:
            raise UnsupportedError(
                f"the model has no ONNX form, so no file was written: which operators it needs depends on the elements "
                f"of {listing(culprits)}",
                "Make such a parameter a constant of the model.",
            )
        axes -= {axis for axis in involved if axis[1] > 0} or involved  # the batch is the last to go


def _declared(net: Net, name: str, axis: int) -> tuple[bool, str | None]:
    """Whether the model's file leaves this size open, and any name that it then has."""
    shape = net.interface.declared.get(name, Declared()).shape
    size = shape[axis] if shape and axis < len(shape) else None
    return not isinstance(size, int), size if isinstance(size, str) else None


def _with_open_axes(net: Net, feeds: Feeds, axes: Collection[Axis]) -> Net:
    """The net, declaring the examples' sizes for all other axes."""
    declared = dict(net.interface.declared)
    check_declared_shapes(net.interface, feeds)
    for name, x in feeds.items():
        shape = tuple(None if (name, axis) in axes else size for axis, size in enumerate(x.shape))
        declared[name] = declared.get(name, Declared())._replace(shape=shape)
    twin = copy.copy(net)
    twin.interface = replace(net.interface, declared=declared, state=net.interface.own_state)
    return twin


def _sized_inputs(graph: Graph, feeds: Feeds, grown: Collection[Axis]) -> dict[Value, Value]:
    """The inputs in the examples' shapes, with some axes twice as long."""
    sized = {}
    for x, (name, array) in zip(graph.inputs, feeds.items(), strict=True):
        shape = [(2 * size or 1) if (name, axis) in grown else size for axis, size in enumerate(array.shape)]
        sized[x] = Value(name, x.type.with_shape(shape))
    return sized


def _free_axes(graph: Graph, net: Net, weights: Weights, feeds: Feeds, axes: Collection[Axis]) -> dict[Axis, str]:
    """A name for each of `axes` that the shape rules allow another size, alone or together with others."""

    def may_grow(grown: Collection[Axis]) -> bool:
        sized = _sized_inputs(graph, feeds, grown)
        larger = {
            x.name: np.zeros_like(feeds[x.name], shape=x.type.sizes)
            for x in sized.values()
            if x.name in net.interface.examples
        }
        try:
            with_sizes(graph.nodes, 0, sized)
            check_not_scrambled(net, weights, {**feeds, **larger})
        except (NodeError, InputError):
            return False
        return True

    sizes = {(name, a): size for name, x in feeds.items() for a, size in enumerate(x.shape) if (name, a) in axes}
    labels = {axis: label for axis in sizes if (label := _declared(net, *axis)[1])}
    for axis, size in sizes.items():
        if axis in labels:
            continue
        equal = [other for other in sizes if sizes[other] == size]
        aligned = [other for other in sizes if other[1] == axis[1]]
        groups = dict.fromkeys(map(tuple, ([axis], [other for other in aligned if other in equal], equal, aligned)))
        # Only sizes that are sure to be equal may share a name, so each axis gets its own.
        for other in next(filter(may_grow, groups), ()):
            is_batch = other == (next(iter(feeds)), 0) and "batch" not in labels.values()
            labels.setdefault(other, "batch" if is_batch else f"{other[0]}_{other[1]}")
    return labels


def _is_export(path: Path) -> bool:
    if path.suffix.lower() != ".onnx":
        return False
    try:
        return metadata_of(onnx.ModelProto.FromString(path.read_bytes())).get("producer_name") == PRODUCER
    except PARSE_ERRORS:
        return False


EXPORT = FileKind("an earlier export", (), _is_export)

"""Export a predictor's net to ONNX, leaving open every size that the model and its ONNX form allow."""

import copy
import os
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from ..ops.constants import Constant
from ..ops.ir.graph import Graph, NodeError, Value, ancestry, equations_of
from ..ops.ir.sizes import Symbol, symbols_in
from ..ops.model import CALL_COUNT, Declared, Net
from ..opt import PASS_NAMES, optimize, widen_float16
from ..proto.base.destinations import FileKind, check_destination
from ..proto.base.errors import InputError, UnsupportedError
from ..proto.base.extras import needing_extra
from ..proto.base.wording import listing
from ..proto.wire import PARSE_ERRORS
from .config import PredictorConfig
from .planning.shapes import with_sizes
from .specializing import Axis, Feeds, Weights, open_axes, specialize
from .specializing.declarations import check_declared_shapes
from .specializing.diagnosis import explained
from .specializing.scrambling import check_not_scrambled, scrambling_symbols

with needing_extra("onnx", "exporting to ONNX"):
    import onnx

    from ..ops.onnx.export import PRODUCER, Exported, ExportedInput, NeedsSizesError, export_graph
    from ..ops.onnx.reading import metadata_of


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
    axes = _free_axes(config.net, weights, feeds)
    while True:
        variant = specialize(_with_open_axes(config.net, feeds, axes), weights, feeds, guards_emptiness=False)
        graph, culprits, labels = variant.graph, [*variant.guards.sizes], _labels(config.net, feeds, axes)
        if not culprits:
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
        axes -= _to_give_up(axes, culprits)


def _to_give_up(axes: Collection[Axis], culprits: Collection[str]) -> set[Axis]:
    """The axes to fix next, since the sizes of some inputs are needed. The batch is the last to go."""
    involved = {axis for axis in axes if axis[0] in culprits}
    if not involved:
        raise UnsupportedError(
            f"the model has no ONNX form, so no file was written: which operators it needs depends on the elements "
            f"of {listing(culprits)}",
            "Make such a parameter a constant of the model.",
        )
    return {axis for axis in involved if axis[1] > 0} or involved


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


def _free_axes(net: Net, weights: Weights, feeds: Feeds) -> set[Axis]:
    """Those that the model's file names, and the other open ones that no shape rule ties to a number."""
    axes = {(name, axis) for name, x in feeds.items() for axis in range(x.ndim) if _declared(net, name, axis)[0]}
    while True:
        variant = specialize(_with_open_axes(net, feeds, axes), weights, feeds)
        graph, symbols = variant.graph, open_axes(variant.graph, feeds)
        if variant.guards.sizes:
            axes -= _to_give_up(axes, variant.guards.sizes)
            continue
        pairs = zip(graph.inputs, feeds.values(), strict=True)
        with_sizes(graph.nodes, {x: Value(x.name, x.type.with_shape(array.shape)) for x, array in pairs})
        saved = {symbol for symbol, (name, _) in symbols.items() if name in net.interface.examples}
        tied = _tied_symbols(graph, symbols) | (saved and saved & scrambling_symbols(graph, feeds))
        fixed = {symbols[symbol] for symbol in tied if not _declared(net, *symbols[symbol])[1]}
        if not fixed:
            return axes
        axes -= fixed  # which may tie others


def _tied_symbols(graph: Graph, inputs: Collection[Symbol]) -> set[Symbol]:
    """Those of the inputs in a size that must be a certain number. Sizes that must only match may change together."""
    tied: set[Symbol] = set()
    for equation in set(equations_of(graph.nodes)):
        sides = [set(symbols_in(side)) for side in equation.reduced()]
        if not all(sides) and (symbols := sides[0] | sides[1]).issubset(inputs):
            tied |= symbols
    return tied


def _labels(net: Net, feeds: Feeds, axes: Collection[Axis]) -> dict[Axis, str]:
    """Only sizes that are sure to be equal may share a name, so each axis without one gets its own."""
    declared = {axis: _declared(net, *axis)[1] for axis in axes}
    batch = None if "batch" in declared.values() else (next(iter(feeds), ""), 0)
    return {axis: label or ("batch" if axis == batch else f"{axis[0]}_{axis[1]}") for axis, label in declared.items()}


def _is_export(path: Path) -> bool:
    if path.suffix.lower() != ".onnx":
        return False
    try:
        return metadata_of(onnx.ModelProto.FromString(path.read_bytes())).get("producer_name") == PRODUCER
    except PARSE_ERRORS:
        return False


EXPORT = FileKind("an earlier export", (), _is_export)

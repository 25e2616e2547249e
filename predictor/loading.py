"""From a model's files to its front end and its weights."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from ..ops.caffe2 import Caffe2Model
from ..ops.ir.builder import Builder
from ..ops.ir.graph import Node, NodeError, constant
from ..ops.model import Model, Net, Outline
from ..ops.process.interrupts import importing
from ..ops.process.weight_file import Keep, in_memory, on_disk, on_disk_if_possible
from ..ops.reference import ReferenceBackend
from ..proto.base.errors import ModelError, within_memory
from ..proto.base.extras import needing_extra
from ..proto.base.sightings import note_chance
from ..proto.saved import OnnxSource, SavedModel, read_model
from .executing.executor import Executor
from .executing.planner import Planner
from .workspace import Workspace


def read_weights(
    model: Any, predict_net: Any, workspace: Workspace, run_init: bool = True, release_weights: bool | None = False
) -> tuple[Model, Collection[str]]:
    """Fill the workspace, and return the model's front end and the names of the blobs made."""
    saved = read_model(model, predict_net, run_init=run_init)
    # Unless the caller asks for it, what has never been in a file is not written to one.
    by_default = on_disk_if_possible if saved.folder else in_memory
    keep = by_default if release_weights is None else on_disk if release_weights else in_memory
    front_end = Caffe2Model(saved) if isinstance(saved, SavedModel) else _onnx_model(saved, run_init, keep)
    made: set[str] = set()
    for index in range(front_end.init_count() if run_init else 0):
        blobs = run_init_net(front_end.init_net(index, workspace), workspace)
        made.update(blobs)
        for name in list(blobs):
            workspace.adopt({name: keep(blobs.pop(name))})
    return front_end, made


def _onnx_model(saved: OnnxSource, with_weights: bool, keep: Keep) -> Model:
    with needing_extra("onnx", f"{saved.label} is an ONNX model, and reading it"), importing():
        from ..ops.onnx import OnnxModel
    return OnnxModel(saved, with_weights, keep)


def run_init_net(net: Net, weights: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The outputs of a net that has no inputs."""
    planner = Planner([ReferenceBackend()])  # such a net runs once, so compiling kernels would not pay
    builder = Builder()
    try:
        values = net.lower(builder, {name: constant(weights[name], name) for name in net.interface.defaults})
        if _draws_by_chance(builder.nodes):
            note_chance()
        blobs: dict[str, np.ndarray] = {name: y.array for name, y in values.items() if y.is_constant}
        computed = {name: y for name, y in values.items() if not y.is_constant}
        blobs.update(zip(computed, Executor(builder.graph([], list(computed.values())), planner)([]), strict=True))
    except NodeError as error:
        raise error.blamed_on(ModelError) from None
    return blobs


def _draws_by_chance(nodes: Iterable[Node]) -> bool:
    return any(
        node.attrs.get("seed", 0) is None or any(_draws_by_chance(graph.nodes) for graph in node.subgraphs.values())
        for node in nodes
    )


@within_memory()
def read_outline(model: Any, predict_net: Any = None) -> tuple[Outline, Workspace]:
    """What a model's file says and the weights that it makes, even if its predict net cannot run."""
    workspace = Workspace()
    return read_weights(model, predict_net, workspace)[0].outline(), workspace

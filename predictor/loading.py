"""From a model's files to its front end and its weights."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from ..ops.builder import Builder
from ..ops.caffe2 import Caffe2Model
from ..ops.graph import NodeError, constant
from ..ops.interrupts import uninterrupted
from ..ops.locks import Lock
from ..ops.model import Model, Net, Outline
from ..ops.reference import ReferenceBackend
from ..proto.errors import ModelError, UnsupportedError, within_memory
from ..proto.saved import SavedModel, read_model
from .planning import Engine, Executor
from .workspace import Workspace

_importing = Lock(delays_fork=True)


def read_front_end(model: Any, predict_net: Any, run_init: bool) -> Model:
    saved = read_model(model, predict_net, run_init=run_init)
    if isinstance(saved, SavedModel):
        return Caffe2Model(saved)
    try:
        with _importing, uninterrupted():
            from ..ops.onnx import OnnxModel
    except ModuleNotFoundError as error:
        raise UnsupportedError(
            f'{saved.label} is an ONNX model, and reading it needs {error.name}. Run: pip install "recaffe[onnx]"'
        ) from None
    return OnnxModel(saved, run_init)


def run_init_nets(model: Model, workspace: Workspace) -> Collection[str]:
    """Fill the workspace, and return the names of the blobs made."""
    made: set[str] = set()
    for index in range(model.init_count()):
        blobs = run_init_net(model.init_net(index, workspace), workspace)
        workspace.adopt(blobs)
        made.update(blobs)
    return made


def run_init_net(net: Net, weights: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The outputs of a net that has no inputs."""
    engine = Engine([ReferenceBackend()])  # such a net runs once, so compiling kernels would not pay
    builder = Builder()
    try:
        values = net.lower(builder, {name: constant(weights[name], name) for name in net.interface.defaults})
        blobs: dict[str, np.ndarray] = {name: y.array for name, y in values.items() if y.is_constant}
        computed = {name: y for name, y in values.items() if not y.is_constant}
        blobs.update(zip(computed, Executor(builder.graph([], list(computed.values())), engine)([]), strict=True))
    except NodeError as error:
        raise ModelError(str(error)) from None
    return blobs


@within_memory()
def read_outline(model: Any, predict_net: Any = None) -> tuple[Outline, Workspace]:
    """What a model's file says and the weights that it makes, even if its predict net cannot run."""
    front_end, workspace = read_front_end(model, predict_net, run_init=True), Workspace()
    run_init_nets(front_end, workspace)
    return front_end.outline(), workspace

"""caffe2.python.predictor.mobile_exporter: a net and its weights as an init net and a predict net."""

from collections.abc import Iterable
from copy import deepcopy
from typing import Any

import numpy as np

from ....proto import NetDef
from ....proto.writing import fills
from ...converting.arrays import as_tensor
from .._errors import classic_errors
from .._workspace import net_def


@classic_errors
def add_tensor(net: NetDef, name: str, blob: Any) -> None:
    net.op.extend(fills(name, as_tensor(name, blob)))


@classic_errors
def Export(workspace: Any, net: Any, params: Iterable[Any]) -> tuple[NetDef, NetDef]:
    """What is read but is not among `params` is an input, and gets a placeholder. What nothing reads is an output."""
    init_net, predict_net = NetDef(), deepcopy(net_def(net))
    parameters = dict.fromkeys(map(str, params))
    read = dict.fromkeys(name for op in predict_net.op for name in op.input)
    made = dict.fromkeys(name for op in predict_net.op for name in op.output)
    outside = dict.fromkeys([*predict_net.external_input, *read])
    inputs = [name for name in outside if name not in made and name not in parameters]
    for name in parameters:
        add_tensor(init_net, name, workspace.FetchBlob(name))
    for name in inputs:
        add_tensor(init_net, name, np.zeros((1, 1), np.float32))
    predict_net.external_input[:] = list(dict.fromkeys([*inputs, *predict_net.external_input]))
    predict_net.external_output[:] = [name for name in made if name not in read]
    return init_net, predict_net

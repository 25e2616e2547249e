"""caffe2.python.onnx.backend. A prepared model runs on the ONNX front end, without being converted."""

import functools
from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any, Self

import numpy as np

from ....proto import NetDef
from ...converting.feeds import named
from ...predictor import load
from .._errors import classic_errors
from .._workspace import ClassicWorkspace


class Outputs(tuple[np.ndarray, ...]):
    """Also by name, as an index or as an attribute."""

    @classmethod
    def of(cls, names: Sequence[str], arrays: Mapping[str, np.ndarray]) -> Self:
        outputs = cls(arrays[name] for name in names)
        vars(outputs).update(arrays, _fields=tuple(names))
        return outputs

    def __getitem__(self, key: Any) -> Any:
        return vars(self)[key] if isinstance(key, str) else super().__getitem__(key)


class Caffe2Rep:
    """`init_net`, `predict_net` and `workspace` convert the model when they are first used."""

    @classic_errors
    def __init__(self, model: Any, weights: Mapping[str, bytes] | None = None) -> None:
        if weights:
            model = deepcopy(model)
            for tensor in model.graph.initializer:
                if tensor.name in weights:
                    tensor.raw_data = weights[tensor.name]
        self._model = model
        weight_names = {tensor.name for tensor in model.graph.initializer}
        self.uninitialized = [info.name for info in model.graph.input if info.name not in weight_names]
        # Caffe2 ignores declared shapes, and scripts rely on that to run other batch sizes.
        self._predictor = load(model, input_shapes=dict.fromkeys(self.uninitialized))
        self._feeds: dict[str, Any] = {}

    @classic_errors
    def run(self, inputs: Any, **kwargs: Any) -> Outputs:
        """One array, a list or a dict. What a dict leaves out keeps its last value."""
        predictor = self._predictor
        given = inputs if isinstance(inputs, Mapping) else named(predictor.config.net.interface, inputs)
        feeds = self._feeds | deepcopy(dict(given))
        outputs = predictor(feeds)
        self._feeds = feeds
        return Outputs.of(predictor.output_names, outputs)

    @property
    def init_net(self) -> NetDef:
        return self._nets[0]

    @property
    def predict_net(self) -> NetDef:
        return self._nets[1]

    @property
    def workspace(self) -> ClassicWorkspace:
        """A new workspace with the weights and the blobs of the last run."""
        own = ClassicWorkspace()
        own.RunNetOnce(self.init_net)
        for name in self.uninitialized:
            own.CreateBlob(name)
        for name, array in self._feeds.items():
            own.FeedBlob(name, array)
        if self._feeds:
            own.RunNetOnce(self.predict_net)
        return own

    @functools.cached_property
    def _nets(self) -> tuple[NetDef, NetDef]:
        return Caffe2Backend.onnx_graph_to_caffe2_net(self._model)


class Caffe2Backend:
    """`device` has no say in where a model runs."""

    @staticmethod
    def prepare(
        model: Any, device: str = "CPU", raw_values_dict: Mapping[str, bytes] | None = None, **kwargs: Any
    ) -> Caffe2Rep:
        return Caffe2Rep(model, raw_values_dict)

    @staticmethod
    def run_model(model: Any, inputs: Any, device: str = "CPU", **kwargs: Any) -> Outputs:
        return prepare(model, device, **kwargs).run(inputs)

    @staticmethod
    def supports_device(device_str: str) -> bool:
        return device_str.partition(":")[0] == "CPU"

    @staticmethod
    @classic_errors
    def onnx_graph_to_caffe2_net(model: Any, device: str = "CPU", opset_version: int = 9) -> tuple[NetDef, NetDef]:
        """An init net and a predict net. `opset_version` counts only for a bare graph, which does not give its own."""
        from ._conversion import to_nets

        return to_nets(model, opset_version)


prepare = Caffe2Backend.prepare
run_model = Caffe2Backend.run_model
supports_device = Caffe2Backend.supports_device

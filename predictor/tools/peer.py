"""The real ONNX Runtime, to set a model beside. Its telemetry is turned off before it is imported."""

import contextlib
import importlib
import os
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...ops.ir.types import STRING
from ...ops.model import Interface
from ...ops.process.interrupts import importing
from ...proto.base.errors import InputError, UnsupportedError
from ...proto.base.extras import Install
from ...proto.saved import ModelArgument, OnnxSource, read_model
from ..converting.arrays import as_tensor
from ..converting.feeds import given_names, named
from ..session import Inputs

PEER = "onnxruntime"


class Peer:
    """One model. `interface` is that of the predictor beside which it stands."""

    def __init__(self, model: ModelArgument, interface: Interface) -> None:
        source = interface.heading and read_model(model)
        if not isinstance(source, OnnxSource):
            raise InputError("ONNX Runtime reads only ONNX models", "`recaffe export` writes one.")
        self._source, self._interface, self._api = source, interface, _real_package()
        self.output_names = list(interface.output_names)

    def feeds(self, inputs: Inputs) -> dict[str, Any]:
        """It converts no dtype by itself, and takes text only as `str`."""
        given = inputs if isinstance(inputs, Mapping) else named(self._interface, inputs)
        feeds: dict[str, Any] = {name: given[spelled] for name, spelled in given_names(self._interface, given).items()}
        for name in feeds.keys() & self._interface.declared.keys() - self._interface.input_adapters.keys():
            array = as_tensor(name, feeds[name])
            if array.dtype == STRING:
                array = np.array([x.decode(errors="replace") for x in array.flat], STRING).reshape(array.shape)
            feeds[name] = np.asarray(array, self._interface.declared[name].dtype, order="C")
        return feeds

    def session(self, threads: int, inner_blobs: Collection[str] = ()) -> Any:
        """With its default options. If it also returns `inner_blobs`, it runs the model as written."""
        options, source, heading = self._api.SessionOptions(), self._source, self._interface.heading
        options.intra_op_num_threads, options.log_severity_level = threads, 4
        if inner_blobs:
            options.graph_optimization_level = self._api.GraphOptimizationLevel.ORT_DISABLE_ALL
        model: bytes | Path = source.folder / Path(source.label).name if source.folder else source.data
        if added := {*inner_blobs, *self.output_names}.difference(heading.outputs if heading else ()):
            model = _with_outputs(source.data, added)
            if source.folder:
                key = "session.model_external_initializers_file_folder_path"
                options.add_session_config_entry(key, str(source.folder))
        with blamed_on_peer():
            return self._api.InferenceSession(model, options, ["CPUExecutionProvider"], enable_fallback=False)

    def results(self, inputs: Inputs, threads: int, inner_blobs: Collection[str] = ()) -> dict[str, Any]:
        """Strings are bytes, as recaffe's are."""
        session, feeds = self.session(threads, inner_blobs), self.feeds(inputs)
        with blamed_on_peer():
            results = session.run(None, feeds)
        return {y.name: _with_bytes(result) for y, result in zip(session.get_outputs(), results, strict=True)}


@contextlib.contextmanager
def blamed_on_peer() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # its exceptions share no base
        raise InputError(f"ONNX Runtime does not run this: {error}") from None


def _real_package() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    try:
        with importing():
            api = importlib.import_module(PEER)
    except ImportError:
        raise UnsupportedError("ONNX Runtime is not installed", Install((PEER,))) from None
    if api.__name__ != PEER:
        raise InputError("`onnxruntime` is recaffe's own stand-in here", "Run this in a process without it.")
    api.disable_telemetry_events()
    return api


def _with_outputs(saved: bytes, names: Collection[str]) -> bytes:
    """Names that no operator of the main graph writes are passed over."""
    import onnx

    model = onnx.ModelProto.FromString(saved)
    model.graph.output.extend(
        onnx.ValueInfoProto(name=y) for node in model.graph.node for y in node.output if y in names
    )
    return model.SerializeToString()


def _with_bytes(result: Any) -> Any:
    if isinstance(result, list):
        return [*map(_with_bytes, result)]
    return as_tensor("result", result) if isinstance(result, np.ndarray) and result.dtype == STRING else result

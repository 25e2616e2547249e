"""caffe2.python.workspace: the current workspace's blobs and nets."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...ops.process.locks import Lock
from ...proto import NetDef, OperatorDef
from ...proto.tensors import QuantizedArray
from ._absent import absent
from ._errors import ClassicError, classic_errors
from ._nets import CreatedNet
from ._workspace import ClassicWorkspace, net_def, net_name
from .scope import CurrentNameScope

has_gpu_support = has_cuda_support = has_hip_support = False
GpuDeviceType = 1

GetNetName = net_name
GetNameScope = CurrentNameScope
RunPlan = absent("workspace.RunPlan")
StartMint = absent("workspace.StartMint")
InferShapesAndTypes = absent("workspace.InferShapesAndTypes")

_current = "default"
_workspaces = {_current: ClassicWorkspace()}


def GlobalInit(args: Sequence[str]) -> None:
    """Caffe2's flags set up logging and its own allocators, so none of them applies."""


def NumCudaDevices() -> int:
    return 0


NumGpuDevices = NumCudaDevices


def CurrentWorkspace() -> str:
    return _current


def Workspaces() -> list[str]:
    return list(_workspaces)


def SwitchWorkspace(name: str, create_if_missing: bool | None = False) -> None:
    global _current
    if name not in _workspaces:
        if not create_if_missing:
            raise ClassicError(f"there is no workspace named '{name}'", "Pass create_if_missing=True to make it.")
        _workspaces[name] = ClassicWorkspace()
    _current = name


@contextmanager
def WorkspaceGuard(workspace_name: str) -> Iterator[None]:
    before = _current
    SwitchWorkspace(workspace_name, True)
    try:
        yield
    finally:
        SwitchWorkspace(before)


def ResetWorkspace(root_folder: str | None = None) -> bool:
    """Forget the blobs and nets. Relative paths in Load start at `root_folder`."""
    _workspaces[_current] = ClassicWorkspace(Path(RootFolder() if root_folder is None else root_folder))
    return True


def RootFolder() -> str:
    return str(_workspaces[_current].store.root_folder)


@contextmanager
def rooted_at(folder: Path) -> Iterator[None]:
    """Not one of Caffe2's names. The nets that are created meanwhile take `folder` for the root folder."""
    store = _workspaces[_current].store
    before, store.root_folder = store.root_folder, folder
    try:
        yield
    finally:
        store.root_folder = before


def Blobs() -> list[str]:
    return _workspaces[_current].Blobs()


def HasBlob(name: Any) -> bool:
    return _workspaces[_current].HasBlob(name)


def CreateBlob(name: Any) -> bool:
    return _workspaces[_current].CreateBlob(name)


def FeedBlob(name: Any, arr: Any, device_option: Any = None) -> bool:
    """Store a copy of an array, or a string."""
    return _workspaces[_current].FeedBlob(name, arr)


def FetchBlob(name: Any) -> Any:
    """A new array, or bytes for a string."""
    return _workspaces[_current].FetchBlob(name)


def FetchBlobs(names: Iterable[Any]) -> list[Any]:
    return [FetchBlob(name) for name in names]


class Int8Tensor(NamedTuple):
    data: np.ndarray
    scale: float
    zero_point: int


def FetchInt8Blob(name: Any) -> Int8Tensor:
    array = FetchBlob(name)
    if not isinstance(array, QuantizedArray):
        raise ClassicError(f"blob '{name}' is not quantized", "Use FetchBlob.")
    return Int8Tensor(np.asarray(array), array.scale, array.zero_point)


def FetchInt8BlobRealVal(name: Any) -> np.ndarray:
    data, scale, zero_point = FetchInt8Blob(name)
    return (data.astype(np.int32) - zero_point).astype(np.float32) * scale


class _BlobDict:
    def __getitem__(self, name: Any) -> Any:
        return FetchBlob(name)

    def __setitem__(self, name: Any, value: Any) -> None:
        FeedBlob(name, value)

    def __contains__(self, name: Any) -> bool:
        return HasBlob(name)

    def __iter__(self) -> Iterator[str]:
        return iter(Blobs())

    def __len__(self) -> int:
        return len(Blobs())


blobs = _BlobDict()


def Nets() -> list[str]:
    return list(_workspaces[_current].nets)


def CreateNet(net: Any, overwrite: bool = False, input_blobs: Iterable[Any] | None = None) -> bool:
    return _workspaces[_current].CreateNet(net, overwrite, input_blobs)


def RunNet(name: Any, num_iter: int = 1, allow_fail: bool = False) -> bool:
    return _workspaces[_current].RunNet(name, num_iter, allow_fail)


def RunNetOnce(net: Any) -> bool:
    return _workspaces[_current].RunNetOnce(net)


def RunOperatorOnce(operator: OperatorDef | bytes) -> bool:
    return RunNetOnce(NetDef(op=[OperatorDef.FromString(operator) if isinstance(operator, bytes) else operator]))


def RunOperatorsOnce(operators: Iterable[OperatorDef | bytes]) -> bool:
    return all(RunOperatorOnce(operator) for operator in operators)


def BenchmarkNet(name: Any, warmup: int, runs: int, per_op: bool) -> list[float]:
    """Milliseconds for a run, and then NaN for each operator: fused operators have no times of their own."""
    RunNet(name, max(warmup, 1))  # the first run optimizes and plans
    start = time.perf_counter()
    RunNet(name, runs)
    milliseconds = (time.perf_counter() - start) * 1000 / max(runs, 1)
    print(f"Main run finished. Milliseconds per iter: {milliseconds:.6g}. Iters per second: {1000 / milliseconds:.6g}")
    return [milliseconds, *[float("nan")] * _workspaces[_current].created(name).operator_count]


class Predictor:
    """Two nets in a workspace of their own, which also reads the blobs of the current one.

    As in Caffe2, what the net writes to a blob that the current workspace has too can be fetched from there.
    """

    @classic_errors
    def __init__(self, init_net: Any, predict_net: Any) -> None:
        parent, net = _workspaces[_current].store, net_def(predict_net)
        own = ClassicWorkspace(parent.root_folder, parent)
        own.RunNetOnce(init_net)
        self._inputs, self._outputs = list(net.external_input), list(net.external_output)
        for name in self._inputs:
            own.CreateBlob(name)
        self._store, self._turn = own.store, Lock()
        self._net = CreatedNet(deepcopy(net), self._store)
        self._run_count = 0

    @classic_errors
    def run(self, inputs: Mapping[str, np.ndarray] | Sequence[np.ndarray]) -> list[Any]:
        """A list follows `external_input`. What is left out keeps its last value."""
        if not isinstance(inputs, Mapping):
            if len(inputs) > len(self._inputs):
                raise ClassicError(f"the net has {len(self._inputs)} external inputs, but run got {len(inputs)}.")
            inputs = dict(zip(self._inputs, inputs, strict=False))
        with self._turn:
            for name, value in inputs.items():
                if self._store.find(str(name)) is None:
                    raise ClassicError(f"Blob does not exist: {name}. The net's first inputs are {self._inputs[:3]}.")
                self._store.feed(str(name), value)
            self._net.run(self._run_count)
            self._run_count += 1
            self._store.show_to_parent(self._net.writes)
            return [self._store.fetch(name) for name in self._outputs]

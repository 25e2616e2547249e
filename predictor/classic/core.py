"""caffe2.python.core: writing operators and nets."""

import functools
import itertools
from collections.abc import Callable, Iterable
from copy import deepcopy
from typing import Any, Self

from ...ops.caffe2.reading import WITHOUT_EFFECT
from ...ops.caffe2.table import OPERATORS
from ...proto import Argument, NetDef, OperatorDef, TensorProto, caffe2_pb2
from ...proto.writing import make_operator
from ._absent import absent
from ._files import allow_files_of
from .scope import CurrentDeviceScope, CurrentNameScope, DeviceScope, NameScope
from .workspace import GlobalInit

__all__ = [
    "BlobReference",
    "CreateOperator",
    "DataType",
    "DeviceOption",
    "DeviceScope",
    "GlobalInit",
    "IsOperator",
    "NameScope",
    "Net",
    "ScopedBlobReference",
    "ScopedName",
]

DataType = TensorProto.DataType
Plan = absent("core.Plan")
ExecutionStep = absent("core.ExecutionStep")
execution_step = absent("core.execution_step")
GradientRegistry = absent("core.GradientRegistry")

_NOT_IN_THE_TABLE = ("Do", *WITHOUT_EFFECT)
_net_names: set[str] = set()


def IsOperator(op_type: str) -> bool:
    return op_type in OPERATORS or op_type in _NOT_IN_THE_TABLE


def IsGPUDeviceType(device_type: int) -> bool:
    return device_type in (caffe2_pb2.CUDA, caffe2_pb2.HIP)


def DeviceOption(
    device_type: int,
    device_id: int = 0,
    random_seed: int | None = None,
    node_name: str | None = None,
    numa_node_id: int | None = None,
    extra_info: Iterable[str] | None = None,
) -> caffe2_pb2.DeviceOption:
    return caffe2_pb2.DeviceOption(
        device_type=device_type,
        device_id=device_id,
        random_seed=random_seed,
        node_name=node_name,
        numa_node_id=numa_node_id,
        extra_info=extra_info,
    )


class BlobReference:
    """A blob's name. `blob.Relu([], "y")` adds an operator to its net, with the blob as the first input."""

    def __init__(self, name: Any, net: "Net | None" = None) -> None:
        self._name = name.decode() if isinstance(name, bytes) else str(name)
        self._net = net

    def Net(self) -> "Net | None":
        return self._net

    def GetNameScope(self) -> str:
        return self._name.removesuffix(self.GetUnscopedName())

    def GetUnscopedName(self) -> str:
        return self._name.rpartition("/")[2]

    def __getattr__(self, op_type: str) -> Callable[..., Any]:
        if not IsOperator(op_type) or self._net is None:
            raise AttributeError(f"'{op_type}' is no operator, or this blob belongs to no net")
        add = getattr(self._net, op_type)
        return lambda inputs=(), *args, **kwargs: add([self, *_references(inputs)], *args, **kwargs)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, str | bytes | BlobReference) and self._name == BlobReference(other)._name

    def __hash__(self) -> int:
        return hash(self._name)

    def __add__(self, suffix: str) -> "BlobReference":
        return BlobReference(self._name + suffix, self._net)

    def __radd__(self, prefix: str) -> "BlobReference":
        return BlobReference(prefix + self._name, self._net)

    def __str__(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return f'BlobReference("{self._name}")'


def ScopedName(name: str) -> str:
    return CurrentNameScope() + name


def ScopedBlobReference(name: Any, net: "Net | None" = None) -> BlobReference:
    return BlobReference(ScopedName(str(BlobReference(name))), net)


def _references(blobs: Any) -> list[BlobReference]:
    """Plain names get the current name scope."""
    listed = [blobs] if isinstance(blobs, str | bytes | BlobReference) else blobs
    return [blob if isinstance(blob, BlobReference) else ScopedBlobReference(blob) for blob in listed]


def _names(blobs: Any) -> list[str]:
    return [str(blob) for blob in _references(blobs)]


def CreateOperator(
    operator_type: str,
    inputs: Any,
    outputs: Any,
    name: str = "",
    control_input: Any = None,
    device_option: caffe2_pb2.DeviceOption | None = None,
    arg: Iterable[Argument] | None = None,
    engine: str | None = None,
    debug_info: str | None = None,
    **kwargs: Any,
) -> OperatorDef:
    """Other keywords become the operator's arguments."""
    seed = kwargs.pop("random_seed", None)
    operator = OperatorDef(
        name=name,
        control_input=_names(control_input or ()),
        device_option=CurrentDeviceScope() if device_option is None else device_option,
        arg=arg,
        engine=engine,
        debug_info=debug_info,
    )
    operator.MergeFrom(make_operator(operator_type, _names(inputs), _names(outputs), **kwargs))
    allow_files_of(operator)
    if seed is not None:
        operator.device_option.random_seed = seed
    return operator


class Net:
    """A NetDef with a name that no other Net has. `net.Relu("x", "y")` adds an operator."""

    def __init__(self, name_or_proto: str | NetDef, inplace: bool = False) -> None:
        if isinstance(name_or_proto, str):
            self._net = NetDef(name=name_or_proto)
        else:
            self._net = name_or_proto if inplace else deepcopy(name_or_proto)
        self._net.name = _unused(self._net.name, _net_names.__contains__, first=1)
        _net_names.add(self._net.name)

    def Proto(self) -> NetDef:
        return self._net

    def Name(self) -> str:
        return self._net.name

    def Clone(self, name: str) -> "Net":
        copy = deepcopy(self._net)
        copy.name = name
        return Net(copy, inplace=True)

    @property
    def external_inputs(self) -> list[BlobReference]:
        return [BlobReference(name, self) for name in self._net.external_input]

    @property
    def external_outputs(self) -> list[BlobReference]:
        return [BlobReference(name, self) for name in self._net.external_output]

    def BlobIsDefined(self, blob: Any) -> bool:
        return str(blob) in self._net.external_input or any(str(blob) in op.output for op in self._net.op)

    def GetBlobRef(self, blob_name: Any) -> BlobReference:
        if not self.BlobIsDefined(blob_name):
            raise KeyError(f"net '{self.Name()}' does not define the blob '{blob_name}'")
        return BlobReference(blob_name, self)

    def AddExternalInput(self, *inputs: Any) -> Any:
        self._net.external_input.extend(map(str, inputs))
        return self._handed_back(map(str, inputs))

    def AddExternalOutput(self, *outputs: Any) -> None:
        self._net.external_output.extend(map(str, outputs))

    AddExternalInputs, AddExternalOutputs = AddExternalInput, AddExternalOutput

    def AppendNet(self, net: "Net") -> Self:
        self._net.external_input.extend([name for name in net.Proto().external_input if not self.BlobIsDefined(name)])
        self.AddExternalOutput(*(name for name in net.Proto().external_output if name not in self._net.external_output))
        self._net.op.extend(net.Proto().op)
        return self

    def RunAllOnGPU(self, gpu_id: int = 0, use_cudnn: bool = False) -> None:
        self._net.device_option.CopyFrom(DeviceOption(caffe2_pb2.CUDA, gpu_id))

    def RunAllOnIDEEP(self) -> None:
        self._net.device_option.CopyFrom(DeviceOption(caffe2_pb2.IDEEP))

    AddGradientOperators = absent("Net.AddGradientOperators")

    def __getattr__(self, op_type: str) -> Callable[..., Any]:
        if not IsOperator(op_type):
            raise AttributeError(f"'{op_type}' is neither a method of Net nor an operator that recaffe runs")
        return functools.partial(self._add, op_type)

    def __str__(self) -> str:
        return self.Name()

    def _add(self, op_type: str, inputs: Any, outputs: Any = None, **kwargs: Any) -> Any:
        """`outputs` may also be how many there are."""
        if outputs is None or isinstance(outputs, int):
            suffixes = [""] if outputs is None else [f":{index}" for index in range(outputs)]
            stems = [f"{self.Name()}/{op_type}{suffix}" for suffix in suffixes]
            outputs = [_unused(stem, lambda name: self.BlobIsDefined(ScopedName(name)), first=2) for stem in stems]
        operator = CreateOperator(op_type, inputs, outputs, **kwargs)
        self.AddExternalInput(*(name for name in dict.fromkeys(operator.input) if not self.BlobIsDefined(name)))
        self._net.op.append(operator)
        return self._handed_back(operator.output)

    def _handed_back(self, names: Iterable[str]) -> Any:
        blobs = tuple(BlobReference(name, self) for name in names)
        return blobs[0] if len(blobs) == 1 else blobs or None


def _unused(stem: str, is_taken: Callable[[str], bool], first: int) -> str:
    candidates = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(first)))
    return next(itertools.filterfalse(is_taken, candidates))

"""Add operators, kernels, passes and back ends. Register them before loading the models that need them."""

import functools
import importlib.util
import inspect
import runpy
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

import numpy as np
from numpy.typing import DTypeLike

from ..ops.backend import Backend, Kernel, Run, Step, Storage
from ..ops.caffe2 import table as caffe2_table
from ..ops.custom import KERNELS, CustomKernel
from ..ops.ir.builder import Builder
from ..ops.ir.declined import Declined
from ..ops.ir.graph import Graph, Node, Value
from ..ops.ir.schema import OPS, ShapeRule, op, require
from ..ops.ir.tracing import is_traced, pinned
from ..ops.ir.types import TensorType
from ..opt.levels import Added, add_pass
from ..opt.rewriting.context import Context, Pass
from ..opt.rewriting.pattern import Const, Match, Operand
from ..opt.rewriting.rules import Rules, Site, rule
from ..proto.base.errors import InputError
from .caching.keys import extensions
from .devices.choice import ADDED_BACKENDS, DEVICE_NAMES

__all__ = [
    "Backend",
    "Const",
    "Context",
    "Declined",
    "Graph",
    "Kernel",
    "Match",
    "Node",
    "Operand",
    "Rules",
    "Run",
    "Site",
    "Step",
    "Storage",
    "TensorType",
    "Value",
    "load_extension",
    "register_backend",
    "register_kernel",
    "register_operator",
    "register_pass",
    "require",
    "rule",
]

Function = TypeVar("Function", bound=Callable[..., Any])

loaded_files: list[Path] = []


def _like_first_input(x: TensorType, *others: TensorType | None, **attrs: Any) -> TensorType:
    return x.with_shape(x.shape)


def register_operator(
    name: str, *, infer: ShapeRule = _like_first_input, outputs: int = 1, domain: str = ""
) -> Callable[[Function], Function]:
    """Make the decorated numpy function an operator of Caffe2 and ONNX models, and of passes.

    Its parameters before `*` are the inputs. Those after it are the attributes, typed by annotation or default.

    infer: takes the same arguments with a TensorType for each array, and returns the type of each output.
    outputs: how many there are.
    domain: that of the operator in ONNX files.
    """

    def register(function: Function) -> Function:
        lower = _lowering(name, function)
        entries: list[tuple[Any, str, dict[str, int]]] = [(caffe2_table, name, {"outputs": outputs})]
        if importlib.util.find_spec("onnx"):
            from ..ops.onnx import table as onnx_table

            entries.append((onnx_table, f"{domain}.{name}" if domain else name, {}))
        if name in OPS or any(known_as in table.OPERATORS for table, known_as, _ in entries):
            raise InputError(f"there is already an operator named {name!r}.")
        op(name, infer=_with_own_sizes(infer), data_inputs=slice(1), keeps_dtypes=True)(_on_copies(function))
        extensions.append(name)
        for table, known_as, options in entries:
            table.operator(known_as, **options)(lower)
        return function

    return register


def _with_own_sizes(infer: ShapeRule) -> ShapeRule:
    """A user's rule says only that a size is open. That it gives one type twice does not make two sizes equal."""

    def rule(*inputs: TensorType | None, **attrs: Any) -> list[TensorType]:
        types = infer(*(x and _with_real_numbers(x) for x in inputs), **attrs)
        return [y.with_shape(y.shape) for y in ([types] if isinstance(types, TensorType) else types)]

    return rule


def _with_real_numbers(x: TensorType) -> TensorType:
    """A user's rule may do anything with a size, so it gets no traced one."""
    if not any(map(is_traced, (*x.dims, *(x.elements or ())))):
        return x
    return TensorType(x.dtype, map(pinned, x.dims), x.elements and tuple(map(pinned, x.elements)), x.quantization)


def _on_copies(function: Callable[..., Any]) -> Callable[..., Any]:
    """A change to an input would reach the other operators that read it."""

    @functools.wraps(function)
    def reference(*inputs: Any, **attrs: Any) -> Any:
        return function(*(x.copy() if x is not None and x.flags.writeable else x for x in inputs), **attrs)

    return reference


def _lowering(name: str, function: Callable[..., Any]) -> Callable[..., tuple[Value, ...]]:
    """A function that adds the op's node. Front ends read their schema from its signature."""

    def lower(builder: Builder, *inputs: Value | None, **attrs: Any) -> tuple[Value, ...]:
        absent = [None] * (input_count - len(inputs))
        return builder.node(name, *inputs, *absent, **attrs).outputs

    hints, own = get_type_hints(function), inspect.signature(function).parameters.values()
    input_count = sum(p.kind is p.POSITIONAL_OR_KEYWORD for p in own)
    for p in own:
        if p.kind not in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY):
            raise InputError(f"operator {name!r} must name each input and attribute, which '{p}' does not.")
        if p.kind is p.KEYWORD_ONLY and p.name not in hints and not isinstance(p.default, int | float | str):
            raise InputError(f"the attribute {p.name!r} of operator {name!r} needs a type, as in '{p.name}: float'.")
    builder = inspect.Parameter("_builder", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    lower.__signature__ = inspect.Signature([builder, *own])  # type: ignore[attr-defined]
    lower.__annotations__ = {
        p.name: hints.get(p.name, type(p.default)) if p.kind is p.KEYWORD_ONLY else Value for p in own
    }
    lower.__defaults__ = function.__defaults__
    return lower


def register_kernel(name: str, *, dtypes: Sequence[DTypeLike] = ("float32",)) -> Callable[[Function], Function]:
    """Run a registered operator on the CPU with the decorated function, usually one that numba compiles.

    It gets the inputs, then the outputs to fill, all in C order, and the attributes as keywords. Where the first
    input has none of `dtypes`, the operator's numpy function runs.
    """
    if name not in OPS:
        raise InputError(f"there is no operator named {name!r}", "Call register_operator first.")

    def register(function: Function) -> Function:
        extensions.append(name)
        KERNELS[name] = CustomKernel(function, [np.dtype(dtype) for dtype in dtypes])
        return function

    return register


def register_pass(name: str, run: Pass, *, level: int = 1, before: str = "simplify_shapes") -> None:
    """Run a pure function from graph to graph, such as `Rules(...)`, from `level` up and ahead of the pass `before`."""
    if level not in (1, 2):
        raise InputError(f"a pass's level must be 1 or 2, not {level!r}.")
    add_pass(Added(level, name, run), before)
    extensions.append(name)


def register_backend(name: str, make: Callable[[int, str], Backend]) -> None:
    """Let `device` name a back end. `make(threads, precision)` is called once for the predictors of a config."""
    if name in ("auto", *DEVICE_NAMES, *ADDED_BACKENDS):
        raise InputError(f"there is already a device named {name!r}.")
    ADDED_BACKENDS[name] = make


def load_extension(file: str | Path) -> None:
    """Run a Python file that registers things, once. The workers of a batch job on Ray run it too."""
    path = Path(file).resolve()
    if not path.is_file():
        raise InputError(f"the extension {file} is not a file.")
    if path not in loaded_files:
        runpy.run_path(str(path))
        loaded_files.append(path)

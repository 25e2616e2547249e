"""Find the first blob on which two ways of running a model disagree."""

import functools
import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ...ops.backend import Run, Step, Storage
from ...ops.buffers import HOST
from ...ops.defs.quantized import Rounding
from ...ops.ir.graph import Node, Value
from ...ops.ir.schema import OPS
from ...ops.ir.types import INT8, UINT8, TensorType
from ...ops.model import Declared
from ...proto.base.errors import InputError
from ...proto.saved import ModelArgument
from ..converting.adapting import adapted_outputs
from ..predictor import Predictor
from ..session import Inputs
from .peer import Peer
from .step_details import stand_in

Excuse = Literal["random", "rounding"]
TOLERANCES = {"float32": 1e-3, "float16": 2e-2, "bfloat16": 5e-2}
_ORDINARY_SPREAD = 256
"""A value is no outlier up to this multiple of the lowest decile, which is 32 deviations of a normal distribution."""


@dataclass(frozen=True)
class Difference:
    step: int | None
    """None for an output of the model."""
    op: str
    origin: str
    device: str
    blob: str
    type: str
    error: float
    """The largest difference as a share of the expected magnitude around it. Infinite where exact values differ."""


@dataclass(frozen=True)
class Comparison:
    blobs: list[Difference]
    """In running order."""
    first: Difference | None
    """The first that is beyond the tolerance."""
    tolerance: float
    skipped: int
    """How many results had nothing to be compared with."""
    excuse: Excuse | None = None
    """What happens up to the first difference that may explain it without any fault."""


def compare(
    predictor: Predictor, inputs: Inputs, baseline: Predictor | None = None, *, tolerance: float | None = None
) -> Comparison:
    """Each step's results against the baseline's blobs of the same names, and then the outputs.

    The baseline is by default the same model and state at level 0 on the numpy reference. Neither is changed by this.
    It may be another model with the same inputs, whose outputs are paired in order.
    """
    if baseline is None:
        baseline = stand_in(predictor, optimization=0, device="reference", precision="float32")
    if len(predictor.config.net.interface.outputs) != len(baseline.config.net.interface.outputs):
        raise InputError(f"the outputs {predictor.output_names} cannot be paired with {baseline.output_names}")
    if tolerance is None:
        tolerance = max(TOLERANCES[each.config.precision] for each in (predictor, baseline))
    recording = _Recording(tolerance)
    expected = stand_in(baseline).observe(inputs, recording.record)
    results, actual, rounded, excuses = _judged_steps(predictor, inputs, recording, tolerance)
    for name, y, wanted in zip(predictor.config.net.interface.outputs, actual, expected, strict=True):
        results.append(Difference(None, "output", "", "", name, str(TensorType.of(y)), _error(y, wanted, rounded)))
    return _concluded(results, tolerance, excuses)


def compare_with_onnxruntime(
    predictor: Predictor, inputs: Inputs, model: ModelArgument, *, tolerance: float | None = None
) -> Comparison:
    """`compare` with the real ONNX Runtime on `model` as the baseline.

    The outputs are those of its default options. Inner blobs come from a second run, without its optimizer.
    """
    interface, threads = predictor.config.net.interface, predictor.config.thread_count
    tolerance = TOLERANCES[predictor.config.precision] if tolerance is None else tolerance
    peer, recording, written = Peer(model, interface), _Recording(tolerance), set[str]()

    def note_names(step: Step, run: Run, storage: Storage) -> None:
        run()
        written.update(y.name for y in step.node.outputs)

    stand_in(predictor).observe(inputs, note_names)
    expected = peer.results(inputs, threads)
    recording.add(peer.results(inputs, threads, written))
    results, actual, rounded, excuses = _judged_steps(predictor, inputs, recording, tolerance)
    for name, y in zip(interface.output_names, adapted_outputs(interface, actual), strict=True):
        type_ = (
            str(TensorType.of(y)) if isinstance(y, np.ndarray) else interface.declared.get(name, Declared()).type_text
        )
        results.append(Difference(None, "output", "", "", name, type_, _nested_error(y, expected[name], rounded)))
    return _concluded(results, tolerance, excuses)


def _judged_steps(
    predictor: Predictor, inputs: Inputs, recording: "_Recording", tolerance: float
) -> tuple[list[Difference | None], list[np.ndarray], set[np.dtype], dict[Excuse, int]]:
    """A verdict on each result, the outputs, the dtypes that count as quantized, and where each excuse begins."""
    results: list[Difference | None] = []
    suspects: dict[tuple[str, str], list[int]] = defaultdict(list)
    rounded: set[np.dtype] = set()
    excuses: dict[Excuse, int] = {}
    steps_run = 0

    def observer(step: Step, run: Run, storage: Storage) -> None:
        nonlocal steps_run
        run()
        rounded.update(_rounded_dtypes(step.node))
        if rounded or any(part.attrs.get("rounds_input") for part in step.node.parts):
            excuses.setdefault("rounding", steps_run)
        if any(part.attrs.get("seed", 0) is None for part in step.node.parts):
            excuses.setdefault("random", steps_run)
        for y in step.node.outputs:
            array = storage.array(y)
            error = recording.least_error(y, array, rounded)
            if error is not None and error > tolerance and _borrows_name(step.node, y):
                error = None
            found = None if error is None else _difference(steps_run, step, y, array, error)
            if found and found.origin and found.error > tolerance:
                suspects[y.name, found.origin].append(len(results))
            elif found:  # an operator of several steps names them all after its blob, which only the last one holds
                for earlier in suspects.pop((y.name, found.origin), ()):
                    results[earlier] = None
            results.append(found)
        steps_run += 1

    return results, stand_in(predictor).observe(inputs, observer), rounded, excuses


def _borrows_name(node: Node, y: Value) -> bool:
    """A helper of a lowering or a pass is named after what it reads, and need not hold that blob."""
    is_own = any(operator.output == y.name for operator in node.operators)
    return not is_own and any(x.name == y.name for x in node.operands)


def check_steps(predictor: Predictor, inputs: Inputs, *, tolerance: float | None = None) -> Comparison:
    """Each step alone against its numpy reference, so that no error is inherited. This judges kernels, not passes."""
    results: list[Difference | None] = []
    steps_run = 0

    def observer(step: Step, run: Run, storage: Storage) -> None:
        nonlocal steps_run
        node = step.node
        if node.op not in OPS or not node.definition.is_deterministic:
            run()
            results.append(None)
        else:
            expected = [y.copy() for y in node.evaluate([x and storage.array(x) for x in node.inputs])]
            run()
            for y, wanted in zip(node.outputs, expected, strict=True):
                array = storage.array(y)
                results.append(_difference(steps_run, step, y, array, _error(array, wanted, _rounded_dtypes(node))))
                if step.backend.memory == HOST and array.shape == wanted.shape:
                    array[...] = wanted  # the next step gets the reference's inputs
        steps_run += 1

    stand_in(predictor).observe(inputs, observer)
    return _concluded(results, TOLERANCES[predictor.config.precision] if tolerance is None else tolerance, {})


class _Recording:
    """Every value that a blob had. A Caffe2 net or a loop writes one name many times."""

    def __init__(self, tolerance: float) -> None:
        self._tolerance = tolerance
        self._arrays: dict[str, list[np.ndarray]] = defaultdict(list)
        self._seen: set[Value] = set()
        self._latest_match: dict[str, int] = defaultdict(int)

    def record(self, step: Step, run: Run, storage: Storage) -> None:
        # Inputs and views come from no step.
        self._keep([x for x in step.node.operands if not x.is_constant and x not in self._seen], storage)
        run()
        self._keep(list(step.node.outputs), storage)

    def add(self, blobs: Mapping[str, Any]) -> None:
        for name, blob in blobs.items():
            if isinstance(blob, np.ndarray):
                self._arrays[name].append(blob)

    def least_error(self, value: Value, array: np.ndarray, rounded: Collection[np.dtype]) -> float | None:
        versions, latest = self._arrays[value.name], self._latest_match[value.name]
        errors = []
        for index in (*range(latest, len(versions)), *range(latest)):
            errors += [_error(form, versions[index], rounded) for form in _forms(array, versions[index])]
            if errors and min(errors) <= self._tolerance:
                self._latest_match[value.name] = index
                break
        return min(errors, default=None)

    def _keep(self, values: list[Value], storage: Storage) -> None:
        self._seen.update(values)
        for value in values:
            self._arrays[value.name].append(storage.array(value).copy())


def _forms(array: np.ndarray, expected: np.ndarray) -> Iterator[np.ndarray]:
    """`array` in the shape of `expected`, if it can be that blob with its channels moved or axes of size 1 changed."""
    if (array.dtype, expected.dtype) == (UINT8, INT8):  # the optimizer makes signed bytes unsigned
        array = (np.asarray(array) ^ 0x80).view(np.int8)
    if array.dtype == expected.dtype:
        moved = [np.moveaxis(array, -1, 1), np.moveaxis(array, 1, -1)] if array.ndim >= 3 else []
        for form in array, *moved:
            if form.squeeze().shape == expected.squeeze().shape:
                yield form.reshape(expected.shape)


def _rounded_dtypes(node: Node) -> set[np.dtype]:
    """The integers into which a node quantizes. From there on, tensors of those dtypes count as quantized."""
    dtypes = {
        part.outputs[0].type.dtype
        for part in node.parts
        if part.op in ("Quantize", "DynamicQuantize", "Lookup") or isinstance(part.attrs.get("rounding"), Rounding)
    }
    return dtypes | {INT8} if UINT8 in dtypes else dtypes


def _nested_error(actual: Any, expected: Any, rounded: Collection[np.dtype]) -> float:
    """Of a tensor, a sequence, a map or an empty optional."""
    if type(actual) is not type(expected):
        return math.inf
    if isinstance(actual, list):
        errors = [_nested_error(*pair, rounded) for pair in zip(actual, expected, strict=False)]
        return max(errors, default=0.0) if len(actual) == len(expected) else math.inf
    if isinstance(actual, dict):
        if actual.keys() != expected.keys():
            return math.inf
        actual, expected = (np.array([each[key] for key in sorted(each)]) for each in (actual, expected))
    return 0.0 if actual is None else _error(actual, expected, rounded)


def _error(actual: np.ndarray, expected: np.ndarray, rounded: Collection[np.dtype]) -> float:
    if actual.shape != expected.shape:
        return math.inf
    actual, expected = np.asarray(actual), np.asarray(expected)
    if actual.dtype == expected.dtype and actual.dtype in rounded:  # a value between two steps may round either way
        steps = np.abs(actual.astype(np.int64) - expected).max(initial=0)
        return float(steps / (256**actual.itemsize - 1)) if steps > 1 else 0.0
    if expected.dtype.kind != "f":
        return 0.0 if np.array_equal(actual, expected) else math.inf
    finite = np.isfinite(expected) & np.isfinite(actual)
    if not np.array_equal(actual[~finite], expected[~finite], equal_nan=True):
        return math.inf
    got, wanted = (np.where(finite, x, 0).astype(np.float64) for x in (actual, expected))
    return float((np.abs(got - wanted) / _scales(np.abs(wanted))).max(initial=0))


def _scales(magnitudes: np.ndarray) -> np.ndarray | float:
    """What each element's error is measured against: the largest magnitude, unless that is an outlier far from it.

    An element is near an outlier if a line through it meets one along every axis but the batch. Its own size would
    not do, since large terms may cancel.
    """
    peak = magnitudes.max(initial=0)
    if peak <= 1:
        return peak or 1.0
    ordinary = max(_ORDINARY_SPREAD * np.quantile(magnitudes[magnitudes > 0], 0.1), 1)
    axes = [axis for axis, size in enumerate(magnitudes.shape) if size > 1 and (axis or magnitudes.ndim < 3)]
    nearby = functools.reduce(np.minimum, (magnitudes.max(axis, keepdims=True) for axis in axes), peak)
    return np.maximum(nearby, min(ordinary, peak))


def _difference(index: int, step: Step, y: Value, array: np.ndarray, error: float) -> Difference:
    type_ = str(TensorType(array.dtype, array.shape))
    return Difference(index, step.op, str(step.node.origin or ""), step.device, y.name, type_, error)


def _concluded(results: list[Difference | None], tolerance: float, excuses: Mapping[Excuse, int]) -> Comparison:
    blobs = [found for found in results if found]
    first = next((found for found in blobs if found.error > tolerance), None)
    begun = [why for why, step in excuses.items() if first and (first.step is None or step <= first.step)]
    return Comparison(blobs, first, tolerance, len(results) - len(blobs), min(begun, default=None))

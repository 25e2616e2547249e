"""What a call costs when its size has never been seen."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ...ops.model import Declared
from ...proto.base.errors import RecaffeError
from ..converting.adapting import plain_inputs
from ..converting.feeds import checked_feeds, named
from ..predictor import Predictor
from ..session import Inputs
from ..specializing.specialize import Axis
from .step_details import stand_in
from .timing import time_calls

_SIZES_TIMED = _REPEATS = 3
_STRIDES = -1, 1, -8, 8, -32, 32
"""Models that halve and double a picture take only multiples. Smaller sizes come first, as they need no more memory."""


@dataclass(frozen=True)
class NewSize:
    shapes: dict[str, tuple[int, ...]]
    """Of the inputs that were resized."""
    first_seconds: float
    repeat_seconds: float
    plans: int
    """How many the first call had to make."""

    @property
    def extra_seconds(self) -> float:
        return self.first_seconds - self.repeat_seconds


@dataclass(frozen=True)
class NewSizes:
    calls: list[NewSize]
    """Empty if the model took no other size."""
    is_fixed: bool
    """The model declares every size of its inputs, so that none was tried."""
    replanning_devices: list[str]
    """Those in use that plan each size anew."""


def time_new_sizes(predictor: Predictor, inputs: Inputs) -> NewSizes:
    """Cut or repeat the inputs along the last open axis on which the model accepts that."""
    interface = predictor.config.net.interface
    given = inputs if isinstance(inputs, Mapping) else named(interface, inputs)
    arrays = checked_feeds(interface, plain_inputs(interface, given))
    groups = _open_axes({name: arrays[name] for name in interface.input_names if name in arrays}, interface.declared)
    if not groups:
        is_fixed = all(None not in (interface.declared.get(name, Declared()).sizes or ()) for name in interface.inputs)
        return NewSizes([], is_fixed, [])
    # A config of its own has plans of its own, so that sizes which the user's predictor has seen are new too.
    with stand_in(predictor, threads=predictor.config.thread_count) as fresh:
        time_calls(fresh, arrays, _REPEATS)
        devices = sorted({step.device for step in fresh.plan(arrays).steps if not step.backend.takes_any_size})
        calls = next(filter(None, (list(_neighbours(fresh, arrays, axes)) for axes in groups)), [])
    return NewSizes(calls, False, devices)


def _open_axes(arrays: Mapping[str, np.ndarray], declared: Mapping[str, Declared]) -> list[tuple[Axis, ...]]:
    """Sets of axes that may have to change together: those of one size, and of one name or one position."""
    groups: dict[tuple[str | int, int], list[Axis]] = defaultdict(list)
    for name, array in arrays.items():
        stated = declared.get(name, Declared()).shape or (None,) * array.ndim
        for axis, (size, word) in enumerate(zip(array.shape, stated, strict=True)):
            if size and isinstance(word, str):
                groups[word, size].append((name, axis))
            if size and not isinstance(word, int):
                groups[axis, size].append((name, axis))
    distinct = dict.fromkeys(map(tuple, groups.values()))
    return sorted(distinct, key=lambda axes: -max(axis for _, axis in axes))


def _neighbours(predictor: Predictor, arrays: Mapping[str, np.ndarray], axes: Sequence[Axis]) -> Iterator[NewSize]:
    name, axis = axes[0]
    own, count = arrays[name].shape[axis], 0
    for stride in _STRIDES:
        size = own + stride
        while size > 0 and (call := _timed(predictor, arrays, axes, size)):
            yield call
            size, count = size + stride, count + 1
            if count == _SIZES_TIMED:
                return


def _timed(predictor: Predictor, arrays: Mapping[str, np.ndarray], axes: Sequence[Axis], size: int) -> NewSize | None:
    """None if the model refuses the size."""
    resized = dict(arrays)
    for name, axis in axes:
        resized[name] = resized[name].take(np.arange(size), axis, mode="wrap")
    before = predictor.plans_made
    try:
        (first,) = time_calls(predictor, resized, 1)
        plans = predictor.plans_made - before
        repeat = statistics.median(time_calls(predictor, resized, _REPEATS))
    except RecaffeError:
        return None
    return NewSize({name: resized[name].shape for name, _ in axes}, first, repeat, plans)
